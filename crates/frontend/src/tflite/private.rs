//! What the custom operators of TensorFlow Lite Micro keep between calls. A file does not mention it.

use super::tensors::Entry;
use crate::network::{Attribute, Call};
use crate::problem::{Refusal, Result, ensure};
use modelc_ir::ElementType::I32;

fn option(call: &Call, name: &str) -> Result<usize> {
    let size = call.attributes.iter().find_map(|(key, value)| match value {
        &Attribute::Int(size @ 0..0x8000_0000) if key == name => Some(size as usize),
        _ => None,
    });
    size.ok_or_else(|| Refusal::new(format!("its operator {} lacks a usable option {name:?}", call.operator)))
}

/// Each part's name, and a tensor of its type and shape. The operator takes them after its own inputs.
pub(super) fn parts(call: &Call, input: &Entry, output: &Entry) -> Result<Vec<(&'static str, Entry)>> {
    let option = |name| option(call, name);
    // The input, with one axis of this length in place of its last few.
    let rows = |axes: usize, len: usize| {
        input.resized([&input.dims[..input.dims.len().saturating_sub(axes)], &[len]].concat())
    };
    let count = || ("count", Entry::plain(I32, Vec::new()));
    Ok(match call.operator.as_str() {
        "CIRCULAR_BUFFER" => {
            let mut dims = output.dims.clone();
            dims.iter_mut().skip(1).take(1).for_each(|slots| *slots = slots.saturating_sub(1));
            vec![("history", output.resized(dims)), count()]
        }
        "SignalDelay" => vec![("history", rows(1, option("delay_length")?))],
        "SignalFilterBankSpectralSubtraction" => vec![("noise", input.resized(input.dims.clone()))],
        "SignalFramer" => {
            let (size, step) = (option("frame_size")?, option("frame_step")?.max(1));
            let reach = if option("prefill")? != 0 { size } else { size.next_multiple_of(step) };
            vec![("history", rows(1, reach.saturating_sub(step))), count()]
        }
        "SignalOverlapAdd" => {
            let size = input.dims.last().copied().unwrap_or(0);
            vec![("overlap", rows(2, size.saturating_sub(option("frame_step")?)))]
        }
        "SignalStacker" => {
            let frames = option("stacker_left_context")? + option("stacker_right_context")?;
            vec![("history", input.resized(vec![frames, option("num_channels")?])), count()]
        }
        _ => Vec::new(),
    })
}

/// Gives a `CIRCULAR_BUFFER` the stride that Micro assumes where the file has none, and says what it is.
pub(super) fn settle_stride(call: &mut Call, output: &Entry) -> Result<usize> {
    if let Ok(stride @ 1..) = option(call, "cycles_max") {
        return Ok(stride);
    }
    let stride = if matches!(output.dims[..], [_, 5 | 13 | 25, ..]) { 1 } else { 2 };
    // For this shape, Micro's stride depends on how many such operators the process has prepared before.
    ensure!(stride == 1 || !output.dims.ends_with(&[2, 96]), "its CIRCULAR_BUFFER needs the option \"cycles_max\"");
    call.attributes.retain(|(name, _)| name != "cycles_max");
    call.attributes.push(("cycles_max".into(), Attribute::Int(stride as i64)));
    Ok(stride)
}
