//! WAV headers as recorders and pipes leave them, put in the form that the decoder insists on.

use anyhow::{Context, Result, ensure};

/// A program that writes to a pipe cannot know the length. It claims none, or at least this.
const ENDLESS: usize = 0x7fff_0000;
const PCM: usize = 1;
const EXTENSIBLE: usize = 0xfffe;

pub fn recognises(file: &[u8]) -> bool {
    matches!(file.get(..4), Some(b"RIFF" | b"RF64")) && file.get(8..12) == Some(b"WAVE")
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte))
}

/// The same sound with only its format and its data, true lengths, and samples that fill their bytes.
pub fn tidied(file: &[u8]) -> Result<Vec<u8>> {
    let (mut rest, mut format, mut data, mut long_len) = (&file[12..], None, None, None);
    // A recording of nothing may have tags after its data.
    let is_finished = number(&file[4..8]) + 8 == file.len();
    while let Some((head, body)) = rest.split_at_checked(8).filter(|_| format.is_none() || data.is_none()) {
        let len = match (&head[..4], number(&head[4..])) {
            (b"data", 0) if is_finished && body.iter().take(4).all(|byte| matches!(byte, b' '..=b'~')) => 0,
            (b"data", 0 | ENDLESS..) => long_len.filter(|&len| len > 0).unwrap_or(body.len()),
            (_, len) => len,
        };
        let (chunk, after) = body.split_at_checked(len).context("it is cut short")?;
        match &head[..4] {
            b"fmt " => format = Some(chunk),
            b"data" => data = Some(chunk),
            b"ds64" => long_len = chunk.get(8..16).map(number),
            _ => {}
        }
        // Not every program pads an odd chunk.
        rest = &after[usize::from(len % 2 == 1 && after.first().is_some_and(|byte| !byte.is_ascii_graphic()))..];
    }
    let (format, data) = format.filter(|format| format.len() >= 16).zip(data).context("it has no sound")?;
    let (mut format, mut data) = (format.to_vec(), data.to_vec());
    let mut bits = number(&format[14..16]);
    if number(&format[..2]) == EXTENSIBLE && format.len() >= 40 {
        bits = number(&format[18..20]);
        format.copy_within(24..26, 0);
        format.truncate(16);
    }
    let (channels, frame_bytes) = (number(&format[2..4]), number(&format[12..14]));
    ensure!((1..=32).contains(&channels), "it has {channels} channels");
    let sample_bytes = frame_bytes / channels;
    if number(&format[..2]) == PCM && (bits.div_ceil(8).max(1)..=4).contains(&sample_bytes) {
        format[14..16].copy_from_slice(&(8 * sample_bytes as u16).to_le_bytes());
    }
    if format.len() == 16 {
        format.extend([0, 0]);
    }
    if sample_bytes == 4 && bits == 24 {
        raise_low_bytes(&mut data);
    }
    let chunk = |name: &[u8], body: &[u8]| [name, &(body.len() as u32).to_le_bytes(), body].concat();
    ensure!(u32::try_from(data.len()).is_ok(), "it is too long");
    Ok([b"RIFF\xff\xff\xff\xffWAVE".to_vec(), chunk(b"fmt ", &format), chunk(b"data", &data)].concat())
}

/// The format puts 24 bits in the high bytes of 32, and ALSA puts them in the low ones.
fn raise_low_bytes(data: &mut [u8]) {
    let samples = || data.chunks_exact(4);
    if samples().any(|sample| sample[0] != 0) && samples().all(|sample| matches!(sample[3], 0 | 0xff)) {
        data.chunks_exact_mut(4).for_each(|sample| sample.copy_from_slice(&[0, sample[0], sample[1], sample[2]]));
    }
}
