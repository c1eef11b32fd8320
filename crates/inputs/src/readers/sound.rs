//! Fits a sound to an input.

use super::audio::Sound;
use super::levels::Levels;
use super::{Data, Reader, Sizes, fixed, misfit};
use anyhow::{Context, Result, ensure};
use modelc_frontend::{Declared, Size};
use modelc_ir::Tensor;

/// A longer axis is not one of channels.
const MOST_CHANNELS: usize = 8;

impl Reader<'_> {
    /// In pieces, if it is too long for the input and the model has state.
    pub(super) fn sound(
        &self,
        bytes: Vec<u8>,
        input: &Declared,
        sizes: Option<Sizes>,
        beside: &[(String, Tensor)],
        data: &mut Data,
    ) -> Result<Vec<Tensor>> {
        let (name, sound, sizes) = (&input.name, Sound::decode(bytes)?, sizes.unwrap_or(vec![None, None]));
        let mut dims = Vec::from_iter(fixed(&sizes).into_iter().map(|size| size.unwrap_or(1)));
        let (time_axis, channel_axis) = axes(&fixed(&sizes), sound.channels).with_context(|| misfit(input, "sound"))?;
        let (channels, own_rate, rate) =
            (channel_axis.map_or(1, |axis| dims[axis]), sound.rate, self.rate(beside, data)?);
        let sound = sound.with_channels(channels)?.at_rate(rate.unwrap_or(own_rate))?;
        let (len, piece_len) = (sound.len(), piece_len(sizes[time_axis].as_ref(), sound.len()));
        ensure!(piece_len > 0, misfit(input, "sound"));
        dims[time_axis] = piece_len;
        modelc_ir::limits::check_extents(modelc_ir::ElementType::F32, &dims)?;
        let count = len.div_ceil(piece_len);
        let seconds = |len: usize| len as f64 / f64::from(sound.rate);
        ensure!(
            count == 1 || self.model.has_state() || !self.options.states.is_empty(),
            "it is too long: it has {len} samples at {} Hz ({:.2} s), and the input takes {piece_len} ({:.2} s)\n  \
             help: {}cut the sound, or if the model carries state from run to run, name that with --state",
            sound.rate,
            seconds(len),
            seconds(piece_len),
            if rate.is_none() { "give the model's rate with --sample-rate if it is another; else " } else { "" },
        );
        if rate.is_none() {
            data.assumed_rate = Some(own_rate);
            data.warnings.push(format!(
                "the model does not say its sample rate, so input {name:?} gets the file's {own_rate} Hz\n  \
                 help: give the rate that it was trained on, as in --sample-rate 16000"
            ));
        }
        let mut note = format!("input {name:?} gets {len} samples at {} Hz", sound.rate);
        note.extend((sound.rate != own_rate).then(|| format!(", resampled from {own_rate} Hz")));
        note.extend((count * piece_len > len).then(|| format!(", and silence up to {}", count * piece_len)));
        note.extend((count > 1).then(|| format!(", in {count} pieces of {piece_len}")));
        data.notes.push(note);
        data.rate = Some(sound.rate);

        let mut values = sound.samples;
        values.resize(count * piece_len * channels, 0.0);
        let samples = Levels { values, channels, is_deep: false }.stored(self, input, data)?;
        let is_planar = channel_axis.is_some_and(|axis| axis < time_axis);
        let source = |n: usize| if is_planar { n % piece_len * channels + n / piece_len } else { n };
        let piece = |first: usize| Tensor::from_fn(samples.ty(), &dims[..], |n| samples.get(first + source(n)));
        Ok((0..samples.len()).step_by(piece_len * channels).map(piece).collect())
    }
}

/// The least length that the axis allows and that holds the sound, or else the greatest.
fn piece_len(size: Option<&Size>, len: usize) -> usize {
    match size {
        None => len,
        Some(Size::One(size)) => *size,
        Some(Size::Range(range)) => len.max(*range.start()).min(*range.end()),
        Some(list @ Size::List(sizes)) => {
            sizes.iter().copied().filter(|&size| size >= len).min().unwrap_or(list.most())
        }
    }
}

/// The axis of time, and that of the channels if there are several.
fn axes(sizes: &[Option<usize>], own_channels: usize) -> Option<(usize, Option<usize>)> {
    let mut long =
        Vec::from_iter((0..sizes.len()).filter_map(|axis| Some((sizes[axis].filter(|&size| size != 1)?, axis))));
    long.sort();
    match (&long[..], sizes.iter().rposition(Option::is_none)) {
        ([], open) => Some((open?, None)),
        // An open first axis is more often the batch.
        (&[(count @ 2..=MOST_CHANNELS, axis)], Some(open)) if open > 0 || count == 2 || count == own_channels => {
            Some((open, Some(axis)))
        }
        (&[(_, time)], _) => Some((time, None)),
        (&[(2..=MOST_CHANNELS, axis), (_, time)], _) => Some((time, Some(axis))),
        _ => None,
    }
}
