//! The part of the generated API that gives the text of a label, and the position of a category.

use crate::Language;
use crate::constants::literal_text;
use crate::entries::Calls;
use crate::names::{snake_case, unique};
use crate::template::{Template, indent};
use modelc_loops::Module;
use std::collections::BTreeSet;

/// Fills in the text once for each entry point. `prefix` is C's.
pub fn describe(module: &Module, all: &[Calls], language: Language, prefix: &str, text: &str) -> String {
    let literal = |text: &str| match language {
        Language::C => literal_text(text.as_bytes(), language),
        Language::Rust => format!("\"{}\"", text.escape_default()),
    };
    let levels = if language == Language::C { 2 } else { 1 };
    let mut described = String::new();
    for (calls, vocabulary) in all.iter().filter_map(|calls| Some((calls, module.vocabularies.get(calls.number)?))) {
        let (mut template, stem) = (Template::with_prefix(prefix), calls.stem.to_uppercase());
        template.set("stem", &calls.stem);
        template.set("STEM", &stem);
        template.flag("labels", !vocabulary.labels.is_empty());
        template.set("label_count", vocabulary.labels.len());
        template.set(
            "labels",
            indent(&String::from_iter(vocabulary.labels.iter().map(|own| literal(own) + ",\n")), levels),
        );

        let (mut taken, mut features, mut entries) = (BTreeSet::new(), String::new(), Vec::new());
        for (feature, (name, texts)) in vocabulary.categories.iter().enumerate() {
            let name = unique(&mut taken, &snake_case(name, "column"), str::to_uppercase);
            features += &match language {
                Language::C => format!("#define {}{stem}FEATURE_{name} {feature}\n", prefix.to_uppercase()),
                Language::Rust => format!(
                    "/// A feature that [`{}category`] knows.\n#[allow(dead_code)]\npub const {stem}FEATURE_{name}: usize = {feature};\n\n",
                    calls.stem
                ),
            };
            entries.extend(texts.iter().enumerate().map(|(position, text)| (feature, text.len(), text, position)));
        }
        // In the order that the lookup searches.
        entries.sort();
        let entry = |&(feature, bytes, text, position): &(usize, usize, &String, usize)| match language {
            Language::C => format!("{{{feature}, {bytes}, {position}, {}}},\n", literal(text)),
            Language::Rust => format!("    ({feature}, {}, {position}),\n", literal(text)),
        };
        template.flag("categories", !entries.is_empty());
        template.set("features", features);
        template.set("category_count", entries.len());
        template.set("categories", indent(&String::from_iter(entries.iter().map(entry)), levels));
        described += &template.fill(text);
    }
    described
}
