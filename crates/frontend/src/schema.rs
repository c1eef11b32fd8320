//! What a classical model knows of the table that it scores: names of features, categories and classes.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub inputs: Vec<Columns>,
    /// The texts that labels stand for, by position, and the outputs that hold such positions.
    pub labels: Vec<String>,
    pub label_outputs: Vec<String>,
    /// What the scores of a row are for, be they texts or numbers.
    pub classes: Vec<String>,
}

/// The features that one input has along its last axis.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub input: String,
    /// One for each, or none if the model does not name them.
    pub names: Vec<String>,
    /// For each that takes the position of a text, the texts.
    pub categories: BTreeMap<usize, Vec<String>>,
    /// Whether the first one's categories are those of all.
    pub is_one_vocabulary: bool,
    /// For each feature that the library reads in 64 bits where the input has 32, what it is compared with. They rise.
    pub thresholds: BTreeMap<usize, Vec<f64>>,
}

impl Schema {
    /// Empty unless the output holds the positions of texts.
    pub fn labels_of(&self, output: &str) -> &[String] {
        if self.label_outputs.iter().any(|own| own == output) { &self.labels } else { &[] }
    }
}
