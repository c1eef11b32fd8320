//! The two passes for sizes that are left to run time. Neither changes a model that has none.
//!
//! Tensors keep the strides of their bounds, so only the lengths of their axes vary. `follow-sizes` spells out what
//! would need more than that, and `cut-blocks` gives each step lengths that its kernel can take.

pub mod blocks;
pub mod follow;

use modelc_ir::{Error, Origin, Sizes};

/// The error for a node that cannot take a range.
pub fn refusal(origin: &Origin, what: &str, sizes: &Sizes) -> Error {
    let ranges: Vec<_> = sizes.dimensions.iter().filter(|one| one.list.is_empty()).map(|one| one.as_list()).collect();
    let help = match ranges.is_empty() {
        true => "the data decides that size; in the model, pad or cut the node's inputs to a fixed one".into(),
        false => format!("list the sizes that you need, such as {}", ranges.join(" ")),
    };
    Error(format!("node \"{origin}\": its {what} cannot be left to run time\n    help: {help}"))
}
