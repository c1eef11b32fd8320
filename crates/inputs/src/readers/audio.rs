//! Sound from WAV, FLAC, MP3, Ogg Vorbis and AIFF files, at the rate that a model takes.

use super::wav;
use anyhow::{Context, Result, bail, ensure};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};
use std::io::Cursor;
use std::ops::RangeInclusive;
use symphonia::core::codecs::audio::AudioDecoderOptions;
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::errors::Error;
use symphonia::core::formats::TrackType;
use symphonia::core::io::MediaSourceStream;

/// Over all channels. Silence compresses to almost nothing.
const MOST_SAMPLES: usize = 1 << 28;
const RATES: RangeInclusive<u32> = 1..=1_000_000;
/// The least length of the resampler's filter, in samples at the lower rate.
const FILTER_LEN: usize = 512;

pub fn recognises(file: &[u8]) -> bool {
    wav::recognises(file) || [&b"fLaC"[..], b"OggS", b"FORM", b"ID3"].iter().any(|start| file.starts_with(start))
}

pub struct Sound {
    /// From -1 to 1, with the channels innermost.
    pub samples: Vec<f32>,
    pub channels: usize,
    pub rate: u32,
}

fn explained(error: Error) -> anyhow::Error {
    match error {
        Error::Unsupported(what) => anyhow::anyhow!(
            "it is in a format that modelc does not read ({what})\n  help: convert it to WAV, FLAC, MP3 or Ogg Vorbis"
        ),
        Error::IoError(_) => anyhow::anyhow!("it is cut short"),
        other => other.into(),
    }
}

impl Sound {
    pub fn decode(file: Vec<u8>) -> Result<Self> {
        let file = if wav::recognises(&file) { wav::tidied(&file)? } else { file };
        let stream = MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default());
        let probed = symphonia::default::get_probe().probe(&Default::default(), stream, <_>::default(), <_>::default());
        let mut packets = probed.map_err(explained)?;
        let track = packets.default_track(TrackType::Audio).context("it has no sound")?.clone();
        let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).context("it has no sound")?;
        let options = AudioDecoderOptions::default().verify(true);
        let mut decoder = symphonia::default::get_codecs().make_audio_decoder(codec, &options).map_err(explained)?;
        let (mut samples, mut block, mut form) = (Vec::new(), Vec::<f32>::new(), None);
        while let Some(packet) = packets.next_packet().map_err(explained)? {
            if packet.track_id == track.id {
                let decoded = decoder.decode(&packet).map_err(explained)?;
                let own = (decoded.num_planes(), decoded.spec().rate());
                ensure!(*form.get_or_insert(own) == own, "its channels or its rate change on the way");
                decoded.copy_to_vec_interleaved(&mut block);
                samples.extend_from_slice(&block);
                require_bounded(samples.len())?;
            }
        }
        let (channels, rate) = form.unwrap_or((1, 0));
        // The length of an MP3 may be an estimate.
        let promised = track.num_frames.filter(|_| codec.codec != CODEC_ID_MP3).unwrap_or(0);
        ensure!((samples.len() / channels) as u64 >= promised, "it is cut short");
        ensure!(!samples.is_empty(), "it has no sound");
        ensure!(decoder.finalize().verify_ok != Some(false), "it is damaged: its checksum differs");
        Ok(Self { samples, channels, rate })
    }

    pub fn len(&self) -> usize {
        self.samples.len() / self.channels
    }

    /// Several are mixed into one, and one is repeated.
    pub fn with_channels(self, channels: usize) -> Result<Self> {
        let samples = match (self.channels, channels) {
            (own, wanted) if own == wanted => self.samples,
            (own, 1) => self.samples.chunks(own).map(|frame| frame.iter().sum::<f32>() / own as f32).collect(),
            (1, wanted) => self.samples.iter().flat_map(|&sample| std::iter::repeat_n(sample, wanted)).collect(),
            (own, wanted) => bail!("it has {own} channels, and the input takes {wanted}"),
        };
        Ok(Self { samples, channels, rate: self.rate })
    }

    pub fn at_rate(self, rate: u32) -> Result<Self> {
        for rate in [self.rate, rate] {
            ensure!(RATES.contains(&rate), "{rate} Hz is no rate from {} to {}", RATES.start(), RATES.end());
        }
        if rate == self.rate {
            return Ok(self);
        }
        let (from, to, channels) = (self.rate as usize, rate as usize, self.channels);
        let len = ((self.len() * to + from / 2) / from).max(1);
        require_bounded(len * channels)?;
        // The delay is half a chunk. It is taken off exactly if that half is whole at both rates.
        let period = (1..=from).find(|period| (period * to).is_multiple_of(from)).unwrap_or(from);
        let chunk = 2 * period * FILTER_LEN.min(from.min(to)).div_ceil(2 * period.min(period * to / from));
        let mut resampler =
            Fft::new_custom(from, to, chunk, 1, channels, WindowFunction::BlackmanHarris2, FixedSync::Both)?;
        let own = InterleavedSlice::new(&self.samples, channels, self.len())?;
        let mut samples = resampler.process_all(&own, self.len(), None)?.take_data();
        samples.resize(len * channels, 0.0);
        Ok(Self { samples, channels, rate })
    }
}

fn require_bounded(samples: usize) -> Result<()> {
    ensure!(samples <= MOST_SAMPLES, "it has more than the limit of {MOST_SAMPLES} samples\n  help: cut it into parts");
    Ok(())
}
