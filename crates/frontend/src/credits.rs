//! The part of a model's metadata that may go into generated source, which is often published.

/// Exporters fill other keys with whatever they had at hand.
const CREDITS: [&str; 5] = ["producer", "version", "author", "license", "licence"];

/// A net.json is text that its user reads and writes, so all of its keys count but a converted model's description.
pub(crate) fn among(metadata: &[(String, String)], is_net_json: bool) -> Vec<(String, String)> {
    let is_public = |key: &str| match is_net_json {
        true => key != "description",
        false => CREDITS.contains(&key.to_lowercase().trim_start_matches("model_")),
    };
    metadata.iter().filter(|(key, value)| is_public(key) && !has_path(value)).cloned().collect()
}

fn has_path(text: &str) -> bool {
    let is_web = |word: &str| word.contains("http://") || word.contains("https://");
    text.split_whitespace().any(|word| word.contains(['/', '\\']) && !is_web(word))
}
