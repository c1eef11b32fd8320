//! A package's name, which must also be an identifier in its language.

use anyhow::{Result, ensure};

/// The keywords of Python and Rust, and what a package's own code or its user's first lines import.
const TAKEN: &str = "abstract and arduino as assert async await become box break class const continue core crate ctypes \
    def del do dyn elif else enum except extern false final finally fn for from gen global if impl import in is json lambda \
    let loop macro match math mod modelc move mut nonlocal not numpy or os override pass priv pub queue raise random ref \
    return self static std struct super sys test time trait true try type typeof unsafe unsized use virtual where while with yield";
const MOST_LETTERS: usize = 64;

#[derive(Clone, Debug)]
pub struct Name(String);

impl Name {
    pub fn new(given: &str) -> Result<Self> {
        let nearest = Self::nearest(given);
        ensure!(
            nearest.0 == given,
            "{given:?} cannot name a package\n  help: use lower-case letters, digits, _ and -, and no keyword: --name {}",
            nearest.0
        );
        Ok(nearest)
    }

    /// For any text, such as a file's stem.
    pub fn nearest(text: &str) -> Self {
        let letter = |own: char| if own.is_ascii_alphanumeric() || own == '-' { own.to_ascii_lowercase() } else { '_' };
        let name: String = text.chars().take(MOST_LETTERS).map(letter).collect();
        Self(match name.trim_matches(['_', '-']) {
            "" => "net".into(),
            name if name.starts_with(|first: char| first.is_ascii_digit()) => format!("net_{name}"),
            name if TAKEN.split(' ').any(|word| word == name) => format!("{name}_net"),
            name => name.into(),
        })
    }

    pub fn as_given(&self) -> &str {
        &self.0
    }

    pub fn identifier(&self) -> String {
        self.0.replace('-', "_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stem_gives_a_name_that_is_accepted() {
        let table = [
            ("all-MiniLM-L6.v2", "all-minilm-l6_v2"),
            ("3d", "net_3d"),
            ("class", "class_net"),
            ("模型", "net"),
            ("../x", "x"),
        ];
        for (stem, name) in table {
            assert_eq!(Name::nearest(stem).as_given(), name);
            assert!(Name::new(name).is_ok() && Name::new(stem).is_err(), "{stem}");
        }
    }
}
