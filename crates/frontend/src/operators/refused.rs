//! Why an operator is not in the table, and a way round.

use super::{Operator, TFLITE};
use crate::problem::{Refusal, nearest};

/// Operators, the reason, and the way round.
const OUT_OF_SCOPE: &[(&str, &str, &str)] = &[
    (
        "RegexFullMatch StringConcat StringNormalizer StringSplit Tokenizer",
        "strings are not supported",
        "turn text into numbers in your program, and export the model from there on",
    ),
    ("Adagrad Adam Gradient Momentum", "training is not supported", "export the model for inference"),
    ("CastMap", "maps are not supported", "export the model with a tensor of the map's values as its input"),
    ("ImageDecoder", "decoding images is not supported", "decode in your program, and export the model from there on"),
];

pub(super) fn explain(domain: &str, name: &str, known: impl Iterator<Item = &'static Operator>, ways: &str) -> Refusal {
    if let Some((_, reason, help)) = OUT_OF_SCOPE.iter().find(|(names, ..)| names.split(' ').any(|other| other == name))
    {
        return Refusal::new(*reason).help(*help);
    }
    let shown = name.escape_debug();
    let refusal = Refusal::new(match domain {
        "" => format!("the operator {shown} is unknown"),
        TFLITE => format!("TFLite's operator {shown} is not supported{}", super::tflite::refused::because(name)),
        _ => format!("the operator {shown} of domain {domain:?} is unknown"),
    });
    // TFLite's names differ from ONNX's mostly in case, and would crowd out the one that was meant.
    let known: Vec<_> = known.filter(|operator| operator.domain != TFLITE || operator.name == name).collect();
    let similar = nearest(name, known.iter().map(|operator| operator.name));
    match known.iter().find(|operator| Some(operator.name) == similar) {
        _ if domain == TFLITE => refusal.help(ways),
        Some(other) if other.domain == domain => refusal.help(format!("did you mean {}? If not, {ways}", other.name)),
        Some(other) if other.name == name => {
            refusal.help(format!("it is known in the domain {:?}; or {ways}", other.domain))
        }
        _ => refusal.help(ways),
    }
}
