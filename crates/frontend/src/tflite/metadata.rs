//! What a model's `TFLITE_METADATA`, a flatbuffer of its own, says about pictures and sound as inputs.

use super::flatbuffer::{Table, entry};
use crate::problem::Result;
use modelc_ir::limits::Allowance;

/// Positions in the unions of a tensor's properties and of its steps of processing.
const AUDIO: u8 = 4;
const NORMALIZATION: u8 = 1;

/// The keys `sample_rate`, `pixel_mean` and `pixel_std`. The model runs without them, so damage here is no error.
pub(super) fn read(model: Table, subgraph: usize) -> Vec<(String, String)> {
    let find = || -> Result<_> {
        let Some(own) = model.tables(6)?.into_iter().find(|one| one.bytes(0) == Ok(b"TFLITE_METADATA")) else {
            return Ok(Vec::new());
        };
        of_inputs(entry(&model.tables(4)?, own.number(1, 0u32)?, "buffer")?.data(0, 1)?, subgraph)
    };
    find().unwrap_or_default()
}

fn of_inputs(bytes: &[u8], subgraph: usize) -> Result<Vec<(String, String)>> {
    let (allowance, mut found) = (Allowance::for_weights(bytes.len()), Vec::new());
    let graphs = Table::root(bytes, &allowance)?.tables(3)?;
    let inputs = graphs.get(subgraph).map(|graph| graph.tables(2)).transpose()?.unwrap_or_default();
    for input in &inputs {
        if let Some(content) = input.table(3)?
            && content.number(0, 0u8)? == AUDIO
            && let Some(audio) = content.table(1)?
        {
            found.push(("sample_rate".into(), audio.number(0, 0u32)?.to_string()));
        }
        // The keys do not say which input they are for.
        for step in input.tables(4)?.into_iter().filter(|_| inputs.len() == 1) {
            if let Some(options) = step.table(1)?.filter(|_| step.number(0, 0u8) == Ok(NORMALIZATION)) {
                for (field, key) in ["pixel_mean", "pixel_std"].into_iter().enumerate() {
                    let numbers = Vec::from_iter(options.numbers::<f32>(field)?.iter().map(f32::to_string));
                    found.push((key.into(), numbers.join(",")));
                }
            }
        }
    }
    Ok(found)
}
