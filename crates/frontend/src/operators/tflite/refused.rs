//! Why some of TFLite's operators are not in the table.

const REASONS: &[(&str, &str)] = &[
    ("HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE", "its hash table maps to or from strings"),
    ("SKIP_GRAM", "it works on strings"),
    ("LSH_PROJECTION", "it hashes the bytes of strings"),
    ("STABLEHLO_RNG_BIT_GENERATOR", "its generator is not built in"),
    ("CALL CONCAT_EMBEDDINGS DELEGATE", "LiteRT does not run it either"),
    ("edgetpu-custom-op ethos-u", "it holds code for an accelerator; take the file from before that was compiled"),
];

/// What follows "is not supported".
pub(crate) fn because(name: &str) -> String {
    let reason = match REASONS.iter().find(|(names, _)| names.split(' ').any(|other| other == name)) {
        Some((_, reason)) => reason,
        None if name.starts_with("STABLEHLO_") => "LiteRT does not run it either",
        None if name.starts_with("Flex") => "it calls TensorFlow itself; convert the model with builtin operators only",
        None => return String::new(),
    };
    format!(": {reason}")
}
