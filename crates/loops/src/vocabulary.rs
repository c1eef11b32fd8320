//! The texts that some of a model's numbers stand for.

/// All of it is data: escape it.
#[derive(Clone, Debug, Default)]
pub struct Vocabulary {
    /// By the position that an output gives or scores.
    pub labels: Vec<String>,
    /// For each feature that takes the position of a text, its name and the texts.
    pub categories: Vec<(String, Vec<String>)>,
}
