//! An output of a streaming model as a WAV file.

use modelc_ir::{ElementType, Quantization, Tensor};

const MOST_CHANNELS: usize = 8;
/// Steps that go by more slowly are frames or scores.
const LOWEST_RATE: usize = 2000;
/// The chunk that names the program which wrote a file.
const MARK: &[u8] = b"LIST\x14\0\0\0INFOISFT\x08\0\0\0modelc\0\0";

pub struct SoundFile {
    pub bytes: Vec<u8>,
    /// How many samples lay outside of -1 to 1.
    pub clipped: usize,
}

/// In 16 bits. `scale` is what the input's samples were multiplied by. None if the tensor is no sound.
pub fn sound_file(
    tensor: &Tensor,
    time_axis: usize,
    rate: usize,
    quantization: Option<&Quantization>,
    scale: Option<f32>,
) -> Option<SoundFile> {
    let (len, inner) = (tensor.dims()[time_axis], tensor.dims()[time_axis + 1..].iter().product::<usize>());
    let channels = tensor.dims()[..time_axis].iter().product::<usize>() * inner;
    let (zero, unit) = match (quantization.filter(|own| own.scales.len() == 1), tensor.ty()) {
        (_, ty) if ty.is_float() => (0.0, 1.0 / f64::from(scale.unwrap_or(1.0))),
        (Some(own), _) => (own.zero_points[0].into(), f64::from(own.scales[0] / scale.unwrap_or(1.0))),
        (None, ElementType::I16) => (0.0, 1.0 / 32768.0),
        _ => return None,
    };
    ((1..=MOST_CHANNELS).contains(&channels) && rate >= LOWEST_RATE).then_some(())?;
    let (mut data, mut clipped) = (Vec::new(), 0);
    for (step, channel) in (0..len).flat_map(|step| (0..channels).map(move |channel| (step, channel))) {
        let sample = (tensor.get((channel / inner * len + step) * inner + channel % inner).to_f64() - zero) * unit;
        clipped += usize::from(sample.abs() > 1.0);
        data.extend(((sample * 32768.0).round() as i16).to_le_bytes());
    }
    let [rate, byte_rate] = [rate, rate * 2 * channels].map(|number| u32::try_from(number).map(u32::to_le_bytes).ok());
    let [pcm, channels, frame_bytes, bits] =
        [1, channels, 2 * channels, 16].map(|number| (number as u16).to_le_bytes());
    let chunk = |name: &[u8], body: &[u8]| Some([name, &u32::try_from(body.len()).ok()?.to_le_bytes(), body].concat());
    let (rate, byte_rate) = rate.zip(byte_rate)?;
    let format = [&pcm[..], &channels, &rate, &byte_rate, &frame_bytes, &bits].concat();
    let body = [b"WAVE".to_vec(), chunk(b"fmt ", &format)?, chunk(b"data", &data)?, MARK.to_vec()].concat();
    Some(SoundFile { bytes: chunk(b"RIFF", &body)?, clipped })
}

/// Whether modelc wrote the WAV file that ends so.
pub fn is_own_sound(end: &[u8]) -> bool {
    end.ends_with(MARK)
}
