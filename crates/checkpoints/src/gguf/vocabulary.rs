//! From a GGUF file's vocabulary to a `tokenizer.json`, and to what the configs say about its tokens.

use crate::config::Config;
use crate::{Result, Store};
use serde_json::{Map, Value, json};
use std::collections::HashMap;

/// Deriving merges takes the square of a piece's length.
const LONGEST_PIECE: usize = 512;
/// A file may name only one of the tokens that end a reply. llama.cpp knows the others by their text.
const STOPS: [&str; 8] =
    ["<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>", "<end_of_turn>", "<eos>"];
const HARMLESS: &str = "tokenizer.ggml.*_token_id tokenizer.chat_template* tokenizer.huggingface.json \
    tokenizer.ggml.token_type_count tokenizer.ggml.add_sep_token tokenizer.ggml.clean_spaces";

const LLAMA3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// What a name in `tokenizer.ggml.pre` stands for.
#[derive(Clone, Copy)]
struct Splitting {
    /// In place of GPT-2's.
    pattern: Option<&'static str>,
    isolates_digits: bool,
    composes: bool,
    ignores_merges: bool,
    adds_bos: bool,
}

const SPLITTINGS: [(&str, Splitting); 13] = {
    let gpt2 =
        Splitting { pattern: None, isolates_digits: false, composes: false, ignores_merges: false, adds_bos: false };
    let llama3 = Splitting { pattern: Some(LLAMA3), ignores_merges: true, adds_bos: true, ..gpt2 };
    let (qwen2, tekken) =
        (Splitting { pattern: Some(QWEN2), composes: true, ..gpt2 }, Splitting { pattern: Some(TEKKEN), ..llama3 });
    let digits = Splitting { isolates_digits: true, ..gpt2 };
    [
        ("gpt-2", gpt2),
        ("llama-bpe", llama3),
        ("llama3", llama3),
        ("llama-v3", llama3),
        ("smaug-bpe", Splitting { adds_bos: false, ..llama3 }),
        ("dbrx", Splitting { pattern: Some(LLAMA3), ..gpt2 }),
        ("qwen2", qwen2),
        ("deepseek-r1-qwen", qwen2),
        ("smollm", digits),
        ("starcoder", digits),
        ("refact", digits),
        ("tekken", tekken),
        ("pixtral", tekken),
    ]
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Normal,
    Unknown,
    Control,
    UserDefined,
    Unused,
    Byte,
}

struct Vocabulary<'a> {
    keys: &'a Config<'a>,
    tokens: Vec<(&'a str, Kind)>,
    is_sentencepiece: bool,
}

fn key(rest: &str) -> String {
    format!("tokenizer.ggml.{rest}")
}

/// One item for each token, if there are `len`.
fn list<'a, T>(
    keys: &Config<'a>,
    rest: &str,
    len: Option<usize>,
    item: impl Fn(&'a Value) -> Option<T>,
) -> Result<Option<Vec<T>>> {
    let items = |list: &'a Value| list.as_array().filter(|list| len.is_none_or(|len| len == list.len()));
    let wanted = if len.is_some() { "a list with a number for each token" } else { "a list of texts" };
    keys.parse(&key(rest), wanted, |list| items(list)?.iter().map(item).collect())
}

pub(super) fn read<'a>(keys: &'a Config<'a>, store: &mut Store) -> Result<()> {
    keys.ignore(HARMLESS);
    let models = [("gpt2", Some(false)), ("llama", Some(true)), ("none", None), ("no_vocab", None)];
    let Some(is_sentencepiece) = keys.choice(&key("model"), &models)?.flatten() else { return Ok(()) };
    let texts = list(keys, "tokens", None, Value::as_str)?.ok_or_else(|| keys.refusal(&key("tokens"), "a list"))?;
    let kind = |code: &Value| {
        use Kind::*;
        [Unused, Normal, Unknown, Control, UserDefined, Unused, Byte].get(code.as_u64()? as usize).copied()
    };
    let kinds = list(keys, "token_type", Some(texts.len()), kind)?.unwrap_or(vec![Kind::Normal; texts.len()]);
    let vocabulary = Vocabulary { keys, tokens: texts.into_iter().zip(kinds).collect(), is_sentencepiece };
    store.tokenizer = vocabulary.tokenizer()?;
    let text = |name: &str| Ok::<_, String>(vocabulary.special(name)?.map(|(_, text)| text));
    store.tokenizer_config = json!({
        "bos_token": text("bos")?,
        "eos_token": text("eos")?,
        "chat_template": keys.parse("tokenizer.chat_template", "a text", Value::as_str)?,
    });
    store.generation_config = json!({"eos_token_id": vocabulary.stops()?});
    Ok(())
}

impl<'a> Vocabulary<'a> {
    fn flag(&self, rest: &str, usual: bool) -> Result<bool> {
        if self.keys.get(&key(rest)).is_some() { self.keys.flag(&key(rest)) } else { Ok(usual) }
    }

    /// Such as `bos`. None if it is outside the vocabulary, which is how some files say that there is none.
    fn special(&self, name: &str) -> Result<Option<(usize, &'a str)>> {
        let usual = ["unknown", "bos", "eos"].iter().position(|own| *own == name && self.is_sentencepiece);
        let id = self.keys.whole(&key(&format!("{name}_token_id")), 0, usize::MAX)?.or(usual);
        Ok(id.and_then(|id| Some((id, self.tokens.get(id)?.0))))
    }

    fn added(&self) -> impl Iterator<Item = (usize, &(&'a str, Kind))> {
        self.tokens
            .iter()
            .enumerate()
            .filter(|(_, (_, kind))| matches!(kind, Kind::Unknown | Kind::Control | Kind::UserDefined))
    }

    fn stops(&self) -> Result<Vec<usize>> {
        let mut stops = Vec::from_iter(self.added().filter(|(_, (text, _))| STOPS.contains(text)).map(|(id, _)| id));
        for name in ["eos", "eot", "eom"] {
            stops.extend(self.special(name)?.map(|(id, _)| id).filter(|id| !stops.contains(id)));
        }
        Ok(stops)
    }

    fn tokenizer(&self) -> Result<Value> {
        for rest in ["normalizer.lowercase", "normalizer.strip_accents", "remove_extra_whitespaces"] {
            self.keys.require(&key(rest), false)?;
        }
        let (mut tokenizer, adds_bos) =
            if self.is_sentencepiece { (self.sentencepiece()?, true) } else { self.byte_level()? };
        let mut ids = Map::new();
        for (id, (text, _)) in self.tokens.iter().enumerate().filter(|(_, (_, kind))| *kind != Kind::Unused) {
            if let Some(first) = ids.insert((*text).into(), id.into()) {
                return Err(format!("its tokens {first} and {id} are both {text:?}\n  help: convert the model again"));
            }
        }
        let added = |(id, &(text, kind)): (usize, &(&str, Kind))| {
            json!({
                "id": id, "content": text, "special": kind != Kind::UserDefined,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        };
        tokenizer["version"] = "1.0".into();
        tokenizer["model"]["vocab"] = ids.into();
        tokenizer["added_tokens"] = self.added().map(added).collect();
        tokenizer["post_processor"] = self.template(adds_bos)?;
        Ok(tokenizer)
    }

    /// The tokens around a text.
    fn template(&self, adds_bos: bool) -> Result<Value> {
        let wanted = |name: &str, usual: bool| {
            let is_added = self.flag(&format!("add_{name}_token"), usual)?;
            self.special(name).map(|token| token.filter(|_| is_added))
        };
        let ends = [wanted("bos", adds_bos)?, wanted("eos", false)?];
        let around = |sequence: &str, type_id: u32| {
            let [before, after] = ends.map(|end| Some(json!({"SpecialToken": {"id": end?.1, "type_id": type_id}})));
            Vec::from_iter(
                [before, Some(json!({"Sequence": {"id": sequence, "type_id": type_id}})), after].into_iter().flatten(),
            )
        };
        let special = |(id, text): (usize, &str)| (text.into(), json!({"id": text, "ids": [id], "tokens": [text]}));
        let (tokens, pair) =
            (Map::from_iter(ends.into_iter().flatten().map(special)), [around("A", 0), around("B", 1)].concat());
        Ok(json!({"type": "TemplateProcessing", "single": around("A", 0), "pair": pair, "special_tokens": tokens}))
    }

    /// And whether it starts a text with `bos` unless a key says otherwise.
    fn byte_level(&self) -> Result<(Value, bool)> {
        let Self { keys, .. } = self;
        let unnamed = || keys.refusal(&key("pre"), "there to say how text is split, so convert the model again");
        let splitting = keys.choice(&key("pre"), &SPLITTINGS)?.ok_or_else(unnamed)?;
        let merges = list(keys, "merges", None, |merge| merge.as_str()?.split_once(' '))?;
        let bytes = |splits: bool| {
            json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false,
            "use_regex": splits})
        };
        let split =
            |pattern| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
        let digits = splitting.isolates_digits.then(|| json!({"type": "Digits", "individual_digits": true}));
        let steps = [digits, splitting.pattern.map(split), Some(bytes(splitting.pattern.is_none()))];
        keys.ignore("tokenizer.ggml.scores tokenizer.ggml.add_space_prefix");
        let tokenizer = json!({
            "normalizer": self.flag("normalizer.nfc", splitting.composes)?.then(|| json!({"type": "NFC"})),
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": Vec::from_iter(steps.into_iter().flatten())},
            "model": {
                "type": "BPE",
                "merges": merges.ok_or_else(|| keys.refusal(&key("merges"), "a list"))?,
                "ignore_merges": splitting.ignores_merges,
            },
            "decoder": bytes(true),
        });
        Ok((tokenizer, splitting.adds_bos))
    }

    fn sentencepiece(&self) -> Result<Value> {
        let Self { keys, .. } = self;
        keys.require(&key("normalizer.nfc"), false)?;
        // llama.cpp reads neither for such a vocabulary.
        keys.ignore("tokenizer.ggml.pre tokenizer.ggml.merges");
        let schemes = ["always", "first", "never"].map(|scheme| (scheme, scheme));
        let (scheme, prepends) =
            (keys.choice(&key("metaspace.prepend_scheme"), &schemes)?, self.flag("add_space_prefix", true)?);
        let (scheme, prepends) = (scheme.filter(|_| prepends), prepends && scheme != Some("never"));
        let replace = |from: &str, to: &str| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
        let normalizers = [prepends.then(|| json!({"type": "Prepend", "prepend": "▁"})), Some(replace(" ", "▁"))];
        let normalizer = json!({"type": "Sequence", "normalizers": Vec::from_iter(normalizers.into_iter().flatten())});
        let mut decoders = vec![replace("▁", " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
        decoders.extend(prepends.then(|| json!({"type": "Strip", "content": " ", "start": 1, "stop": 0})));
        let metaspace =
            |scheme| json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false});
        Ok(json!({
            "normalizer": scheme.is_none().then_some(normalizer),
            "pre_tokenizer": scheme.map(metaspace),
            "model": {
                "type": "BPE",
                "merges": self.derived_merges()?,
                "unk_token": self.special("unknown")?.map(|(_, text)| text),
                "fuse_unk": true,
                "byte_fallback": true,
            },
            "decoder": {"type": "Sequence", "decoders": decoders},
        }))
    }

    /// Every way to join two pieces into a third, in the order of that one's score.
    fn derived_merges(&self) -> Result<Vec<(&'a str, &'a str)>> {
        let score = |score: &Value| if score.is_null() { Some(f64::MIN) } else { score.as_f64() };
        let scores = list(self.keys, "scores", Some(self.tokens.len()), score)?.unwrap_or(vec![0.0; self.tokens.len()]);
        let pieces = || {
            self.tokens
                .iter()
                .enumerate()
                .filter(|(_, (_, kind))| *kind == Kind::Normal)
                .map(|(id, token)| (token.0, id))
        };
        let (ids, mut merges) = (HashMap::<_, _>::from_iter(pieces()), Vec::new());
        // A file that was converted from a `tokenizer.json` has one score for all. Its pieces are still in their order.
        let has_scores = pieces().zip(pieces().skip(1)).any(|((_, id), (_, next))| scores[id] != scores[next]);
        for (piece, id) in pieces() {
            if piece.len() > LONGEST_PIECE {
                return Err(format!("its token {id} is longer than the limit of {LONGEST_PIECE} bytes"));
            }
            let parts = piece.char_indices().skip(1).map(|(at, _)| piece.split_at(at));
            let score = if has_scores { scores[id] + 0.0 } else { -(id as f64) };
            merges.extend(
                parts
                    .filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right))
                    .map(|parts| (score, parts)),
            );
        }
        let lens = |(left, right): (&str, &str)| (left.chars().count(), right.chars().count());
        merges.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| lens(b.1).cmp(&lens(a.1))));
        Ok(merges.into_iter().map(|(_, parts)| parts).collect())
    }
}
