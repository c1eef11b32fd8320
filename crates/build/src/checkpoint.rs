//! Reads a published checkpoint, a GGUF file or a tokenizer, as a model that keeps what its text calls are made of.

use crate::error::{Error, Result};
use crate::options::{Options, require_none};
use crate::source::Source;
use modelc_checkpoints::Checkpoint;
use std::path::Path;

pub use crate::text::Wording;
pub use modelc_checkpoints::is_checkpoint;

pub fn read(path: &Path, options: &Options) -> Result<Source> {
    let decided = [
        (!options.dims.is_empty() || !options.shapes.is_empty(), "--dim or --shape"),
        (!options.states.is_empty(), "--state"),
        (!options.constants.is_empty(), "--const"),
        (!options.outputs.is_empty(), "--output"),
        (!options.input_formats.is_empty(), "--input-format"),
        (options.entry.is_some(), "--entry"),
    ];
    require_none(
        &decided,
        "a checkpoint",
        "its inputs and outputs follow from its task; --context N sets how many tokens it takes",
    )?;
    let help = "leave that out, or compile an ONNX export of the model, which has no text calls";
    let unsupported = [&options.of_single_graphs()[..], &[(!options.externs.is_empty(), "--extern")]].concat();
    require_none(&unsupported, "a checkpoint", help)?;

    let Checkpoint { task, mut entries, dims, states, tokenizer, tokenizer_config, files } =
        modelc_checkpoints::open(path, options.context).map_err(Error::new)?;
    let own = Options { dims, states, ..options.clone() };
    let mut source = match entries.len() {
        1 => Source::of(entries.remove(0).1, &own)?,
        _ => {
            let (names, models) = entries.into_iter().unzip();
            Source::join(names, models, false, &own)?
        }
    };
    let others = Vec::from_iter(files.into_iter().filter(|file| !source.files.contains(file)));
    source.files.extend(others);
    source.wording = Some(Wording { task, tokenizer, tokenizer_config, options: options.clone() });
    Ok(source)
}
