//! A JSON object whose keys are ticked off as they are read, so that one that is not understood can be refused by name.

use crate::{Result, Store};
use modelc_frontend::starred_part;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeSet;

const LARGEST_SIZE: usize = 1 << 24;
const MOST_LAYERS: usize = 1024;
const DEFAULT_CONTEXT: usize = 2048;

/// Keys that change no model's result: about training, saving, other runtimes, or defaults of `generate`.
const HARMLESS: &str = "_* name name_or_path model_name language transformers_version transformers.js_config unsloth* \
    *dtype use_bfloat16 use_cache cache_implementation attn_implementation use_flash_attn* torchscript torch_compile \
    *dropout *dropout_prob *layerdrop initializer_range init_std gradient_checkpointing tf_legacy_loss pretraining_tp \
    chunk_size_feed_forward keys_to_ignore_at_inference finetuning_task task_specific_params tokenizer_class prefix \
    output_attentions output_hidden_states output_past output_scores return_dict* *_token_id *_token_ids \
    model_type architectures id2label label2id num_labels problem_type tie_word_embeddings tie_weights_ \
    do_sample temperature top_k top_p typical_p max_length min_length num_beam* num_return_sequences early_stopping \
    *_penalty *no_repeat_ngram_size bad_words_ids remove_invalid_values *suppress_tokens forced_decoder_ids";

pub(crate) struct Config<'a> {
    /// Such as `the config`.
    place: String,
    object: &'a Value,
    defaults: &'a Value,
    read: RefCell<BTreeSet<String>>,
}

impl<'a> Config<'a> {
    pub fn new(place: impl Into<String>, object: &'a Value) -> Self {
        Self { place: place.into(), object, defaults: &Value::Null, read: RefCell::default() }
    }

    /// That of a whole model.
    pub fn of_model(object: &'a Value) -> Self {
        let config = Self::new("the config", object);
        config.ignore(HARMLESS);
        config
    }

    /// They count for a key that is absent, and not for one that is null.
    pub fn with_defaults(self, defaults: &'a Value) -> Self {
        Self { defaults, ..self }
    }

    /// None if it is null.
    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.read.borrow_mut().insert(key.into());
        self.object.get(key).or(self.defaults.get(key)).filter(|value| !value.is_null())
    }

    /// The patterns have blanks between them, and one `*` at most.
    pub fn ignore(&self, patterns: &str) {
        let keys = self.object.as_object().into_iter().flat_map(|object| object.keys());
        let fits = |key: &&String| patterns.split(' ').any(|pattern| starred_part(pattern, key).is_some());
        self.read.borrow_mut().extend(keys.filter(fits).cloned());
    }

    pub fn refusal(&self, key: &str, wanted: &str) -> String {
        const SHOWN: usize = 80;
        let Some(value) = self.get(key) else {
            return format!("{} lacks the key {key:?}\n  help: it must be {wanted}", self.place);
        };
        let shown: String = value.to_string().chars().take(SHOWN).collect();
        format!("in {}, the key {key:?} is {shown}, which is not supported\n  help: it must be {wanted}", self.place)
    }

    pub fn parse<T>(&self, key: &str, wanted: &str, parse: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(key).map(|value| parse(value).ok_or_else(|| self.refusal(key, wanted))).transpose()
    }

    pub fn whole(&self, key: &str, least: usize, most: usize) -> Result<Option<usize>> {
        let wanted = format!("a whole number from {least} to {most}");
        self.parse(key, &wanted, |value| whole(value).filter(|number| (least..=most).contains(number)))
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        self.whole(key, 1, LARGEST_SIZE)
    }

    pub fn size_up_to(&self, key: &str, most: usize) -> Result<usize> {
        self.whole(key, 1, most)?.ok_or_else(|| self.refusal(key, "a whole number"))
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        self.size_up_to(key, LARGEST_SIZE)
    }

    pub fn layers(&self, key: &str) -> Result<usize> {
        self.size_up_to(key, MOST_LAYERS)
    }

    /// A size that goes into another evenly.
    pub fn divisor(&self, key: &str, of: usize) -> Result<usize> {
        let size = self.size(key)?;
        if of.is_multiple_of(size) { Ok(size) } else { Err(self.refusal(key, &format!("a divisor of {of}"))) }
    }

    pub fn optional_number(&self, key: &str) -> Result<Option<f64>> {
        let fits = |number: &f64| *number > 0.0 && (*number as f32).is_normal();
        self.parse(key, "a positive number", |value| value.as_f64().filter(fits))
    }

    pub fn number(&self, key: &str) -> Result<f64> {
        self.optional_number(key)?.ok_or_else(|| self.refusal(key, "a positive number"))
    }

    /// False if it is absent.
    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.parse(key, "true or false", Value::as_bool)?.unwrap_or(false))
    }

    /// What goes with its text among the choices.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let wanted = format!("one of {:?}", Vec::from_iter(choices.iter().map(|(name, _)| name)));
        self.parse(key, &wanted, |value| choices.iter().find(|(name, _)| value == name).map(|(_, meaning)| *meaning))
    }

    /// It is absent or has this value.
    pub fn require(&self, key: &str, value: impl Into<Value>) -> Result<()> {
        let wanted = value.into();
        let fits = |given: &Value| *given == wanted || given.is_number() && given.as_f64() == wanted.as_f64();
        self.parse(key, &wanted.to_string(), |given| fits(given).then_some(())).map(drop)
    }

    /// One token or a list. Those outside the vocabulary are left out, since they are never generated.
    pub fn tokens(&self, key: &str, vocabulary: usize) -> Result<Vec<u32>> {
        let list = |value: &Value| -> Option<Vec<_>> {
            value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(Value::as_i64).collect()
        };
        let tokens = self.parse(key, "a token or a list of tokens", list)?.unwrap_or_default().into_iter();
        Ok(tokens.filter(|token| (0..vocabulary as i64).contains(token)).map(|token| token as u32).collect())
    }

    /// The first class that `architectures` names, or nothing.
    pub fn architecture(&self) -> &'a str {
        self.get("architectures").and_then(|names| names[0].as_str()).unwrap_or_default()
    }

    /// Like `finish`, with the keys that older versions of transformers saved for every model.
    pub fn finish_model(&self) -> Result<()> {
        self.require("pruned_heads", json!({}))?;
        ["add_cross_attention", "tie_encoder_decoder"].into_iter().try_for_each(|key| self.require(key, false))?;
        self.finish()
    }

    /// Refuses the keys that nothing has read.
    pub fn finish(&self) -> Result<()> {
        let Some(object) = self.object.as_object() else {
            return if self.object.is_null() { Ok(()) } else { Err(format!("{} is not a JSON object", self.place)) };
        };
        let unread = object.iter().filter(|(key, value)| !value.is_null() && !self.read.borrow().contains(*key));
        match Vec::from_iter(unread.map(|(key, _)| format!("{key:?}"))).join(", ") {
            keys if keys.is_empty() => Ok(()),
            keys => Err(format!(
                "{} has keys that modelc does not understand, and that may change the result: {keys}\n  \
                 help: if you know that a key does not, remove it in a copy of the model",
                self.place
            )),
        }
    }
}

pub(crate) fn whole(value: &Value) -> Option<usize> {
    value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as usize)
}

/// Where a key about generating is found: older models have such keys in their config.
pub(crate) fn generation<'a>(store: &'a Store, key: &str) -> Config<'a> {
    let candidates = [
        ("the generation config", &store.generation_config),
        ("the config", &store.config),
        ("the config", &store.config["text_config"]),
    ];
    let (place, object) = candidates.into_iter().find(|(_, object)| !object[key].is_null()).unwrap_or(candidates[0]);
    Config::new(place, object)
}

/// `usual` is what the model's makers cut texts to, and `most` is what it can take.
pub(crate) fn context(asked: Option<usize>, usual: Option<usize>, most: usize) -> Result<usize> {
    match asked.unwrap_or(usual.unwrap_or(most).min(most).min(DEFAULT_CONTEXT)) {
        context if context > most => {
            Err(format!("--context {context} is more than the model's own {most} tokens\n  help: give at most {most}"))
        }
        context @ ..2 => Err(format!("a context of {context} is too short\n  help: it must be at least 2 tokens")),
        context => Ok(context),
    }
}
