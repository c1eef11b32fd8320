//! From BERT's `vocab.txt`, which older folders have alone, to the `tokenizer.json` that transformers makes of it.

use crate::Result;
use crate::config::Config;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// Other families, such as Japanese BERT, have the same file and split text otherwise.
const FAMILIES: [&str; 6] = ["bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert"];
const SPECIAL: [&str; 5] = ["cls", "sep", "unk", "pad", "mask"];

/// `settings` is `tokenizer_config.json`, and `added` is `added_tokens.json`.
pub(crate) fn tokenizer(words: &str, model: &Value, settings: &Value, added: &Value) -> Result<Value> {
    let keys = Config::new("tokenizer_config.json", settings);
    let class = settings["tokenizer_class"].as_str().or(model["tokenizer_class"].as_str());
    let family = class.map(|class| class.trim_end_matches("Fast").trim_end_matches("Tokenizer").to_lowercase());
    if !FAMILIES.contains(&family.as_deref().or(model["model_type"].as_str()).unwrap_or_default()) {
        return Ok(Value::Null);
    }
    keys.require("do_basic_tokenize", true)?;
    keys.require("never_split", json!([]))?;
    let flag = |key| keys.parse(key, "true or false", Value::as_bool);
    let normalizer = json!({
        "type": "BertNormalizer",
        "clean_text": true,
        "handle_chinese_chars": flag("tokenize_chinese_chars")?.unwrap_or(true),
        "strip_accents": flag("strip_accents")?,
        "lowercase": flag("do_lower_case")?.unwrap_or(true),
    });

    let vocabulary = Map::from_iter(
        words.trim_start_matches('\u{feff}').lines().zip(0..).map(|(word, id)| (word.into(), json!(id))),
    );
    let text_of = |token: &Value| token.as_str().or(token["content"].as_str()).map(String::from);
    let special =
        SPECIAL.map(|name| text_of(&settings[format!("{name}_token")]).unwrap_or(format!("[{}]", name.to_uppercase())));
    let further = settings["additional_special_tokens"].as_array().into_iter().flatten().filter_map(text_of);
    let all_special = Vec::from_iter(special.iter().cloned().chain(further));
    let id_of = |text: &String| vocabulary.get(text).or(added.get(text)).and_then(Value::as_u64);
    let mut tokens = BTreeMap::new();
    for text in all_special.iter().chain(added.as_object().into_iter().flat_map(Map::keys)) {
        let is_special = all_special.contains(text);
        let flags = json!({"special": is_special, "normalized": !is_special, "single_word": false, "lstrip": false, "rstrip": false});
        tokens.extend(id_of(text).map(|id| (id, (json!(text), flags))));
    }
    for (id, token) in settings["added_tokens_decoder"].as_object().into_iter().flatten() {
        tokens.extend(
            id.parse().ok().filter(|_| token.is_object()).map(|id| (id, (token["content"].clone(), token.clone()))),
        );
    }
    let whole = |(id, (text, mut token)): (u64, (Value, Value))| {
        (token["id"], token["content"]) = (id.into(), text);
        token
    };
    let [first, last] =
        [0, 1].map(|end| id_of(&special[end]).ok_or(format!("vocab.txt lacks the token {:?}", special[end])));
    Ok(json!({
        "added_tokens": Value::from_iter(tokens.into_iter().map(whole)),
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": [special[0], first?], "sep": [special[1], last?]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {
            "type": "WordPiece",
            "unk_token": special[2],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    }))
}
