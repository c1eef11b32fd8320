//! The options that trade accuracy for size.

use crate::Weights;
use crate::error::{Error, Result};
use modelc_passes::Narrowing;

/// Shorter blocks would spend more on their scales than they save.
const LEAST_BLOCK: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct NarrowOptions {
    pub weights: Option<Weights>,
    pub weights_block: Option<usize>,
    pub keep_float: Vec<String>,
}

impl NarrowOptions {
    /// Whether the generated code differs from the model on purpose.
    pub fn narrows(&self) -> bool {
        self.weights.is_some()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.weights_block.is_some() && !matches!(self.weights, Some(Weights::Int8 | Weights::Int4)) {
            return Err(Error::new("--weights-block is for integer weights").help("add --weights int8 or int4"));
        }
        if self.weights_block.is_some_and(|block| block < LEAST_BLOCK) {
            return Err(Error::new(format!("--weights-block must be at least {LEAST_BLOCK}")));
        }
        if !self.keep_float.is_empty() && !self.narrows() {
            return Err(Error::new("--keep-float has nothing to exempt a layer from").help("add --weights"));
        }
        Ok(())
    }

    pub(crate) fn for_passes(&self) -> Narrowing {
        Narrowing {
            precision: self.weights.map(Into::into),
            block: self.weights_block,
            exempt: self.keep_float.clone(),
        }
    }

    /// As they would be typed.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.weights.map(|weights| format!("--weights {weights}")));
        words.extend(self.weights_block.map(|block| format!("--weights-block {block}")));
        words.extend(self.keep_float.iter().map(|layer| format!("--keep-float {layer}")));
        words
    }
}
