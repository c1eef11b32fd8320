//! From llama.cpp's keys and names of tensors to those of transformers.

use crate::Result;
use crate::config::Config;
use modelc_ir::Tensor;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// Each with its `model_type`. Mistral's files say `llama`.
const ARCHITECTURES: [(&str, &str); 5] =
    [("llama", "llama"), ("qwen2", "qwen2"), ("qwen3", "qwen3"), ("smollm3", "smollm3"), ("gemma3", "gemma3_text")];
const EMBEDDING: &str = "model.embed_tokens.weight";
const ROPE_FREQS: &str = "rope_freqs.weight";
/// No key says so, but a Gemma 3 of so many layers scales its queries by another size than that of its heads.
const LAYERS_OF_LARGEST_GEMMA: usize = 62;

pub(super) struct Architecture<'a> {
    keys: &'a Config<'a>,
    name: &'static str,
    model_type: &'static str,
    width: usize,
    heads: usize,
    head_size: usize,
}

impl<'a> Architecture<'a> {
    pub fn read(keys: &'a Config<'a>) -> Result<Self> {
        const KEY: &str = "general.architecture";
        let known = keys.choice(KEY, &ARCHITECTURES.map(|both| (both.0, both)))?;
        let (name, model_type) = known.ok_or_else(|| keys.refusal(KEY, "a name"))?;
        let key = |rest: &str| format!("{name}.{rest}");
        // Before their tensors are refused, which would say less.
        for (rest, usual) in [("expert_count", json!(0)), ("expert_used_count", json!(0)), ("pooling_type", json!(0))] {
            keys.require(&key(rest), usual)?;
        }
        keys.require(&key("attention.causal"), true)?;
        let (width, heads) = (keys.size(&key("embedding_length"))?, keys.size(&key("attention.head_count"))?);
        let head_size = keys.optional_size(&key("attention.key_length"))?.unwrap_or(width.div_ceil(heads));
        keys.require(&key("attention.value_length"), head_size)?;
        keys.require(&key("rope.dimension_count"), head_size)?;
        Ok(Self { keys, name, model_type, width, heads, head_size })
    }

    fn key(&self, rest: &str) -> String {
        format!("{}.{rest}", self.name)
    }

    fn is_gemma(&self) -> bool {
        self.name == "gemma3"
    }

    pub fn tensor_name(&self, name: &str) -> Result<String> {
        let renamed = || {
            let (module, kind) = name.rsplit_once('.')?;
            let Some((layer, module)) = module.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) else {
                let module = match module {
                    "token_embd" => "model.embed_tokens",
                    "output_norm" => "model.norm",
                    "output" => "lm_head",
                    _ => return (name == ROPE_FREQS).then(|| name.into()),
                };
                return Some(format!("{module}.{kind}"));
            };
            let module = match module {
                "attn_norm" => "input_layernorm",
                "attn_q" => "self_attn.q_proj",
                "attn_k" => "self_attn.k_proj",
                "attn_v" => "self_attn.v_proj",
                "attn_output" => "self_attn.o_proj",
                "attn_q_norm" => "self_attn.q_norm",
                "attn_k_norm" => "self_attn.k_norm",
                "ffn_gate" => "mlp.gate_proj",
                "ffn_up" => "mlp.up_proj",
                "ffn_down" => "mlp.down_proj",
                "ffn_norm" if self.is_gemma() => "pre_feedforward_layernorm",
                "ffn_norm" => "post_attention_layernorm",
                "post_attention_norm" if self.is_gemma() => "post_attention_layernorm",
                "post_ffw_norm" => "post_feedforward_layernorm",
                _ => return None,
            };
            Some(format!("model.layers.{layer}.{module}.{kind}"))
        };
        renamed().ok_or_else(|| {
            format!(
                "modelc knows no tensor {name:?} in the architecture {:?}\n  \
                 help: give the model's Hugging Face folder",
                self.name
            )
        })
    }

    /// The size of a head, if the converter has put this tensor's rows in pairs.
    pub fn paired_head(&self, name: &str) -> Option<usize> {
        let is_rotated = name.contains(".q_proj.") || name.contains(".k_proj.");
        (is_rotated && matches!(self.name, "llama" | "smollm3")).then_some(self.head_size)
    }

    /// The converter has added one to the weights of Gemma's norms.
    pub fn vector(&self, name: &str, stored: Tensor) -> Tensor {
        match self.is_gemma() && name.ends_with("norm.weight") {
            true => Tensor::new(stored.dims(), stored.elements::<f32>().iter().map(|weight| weight - 1.0).collect()),
            false => stored,
        }
    }

    /// Takes the tensor that is a part of the config.
    pub fn config(&self, tensors: &mut BTreeMap<String, Tensor>) -> Result<Value> {
        let (keys, size) = (self.keys, |rest: &str| self.keys.size(&self.key(rest)));
        let embedding = tensors.get(EMBEDDING).ok_or("it has no \"token_embd.weight\"\n  help: give a whole model")?;
        let layers = keys.layers(&self.key("block_count"))?;
        let mut config = json!({
            "model_type": self.model_type,
            "vocab_size": embedding.dims()[0],
            "hidden_size": self.width,
            "intermediate_size": size("feed_forward_length")?,
            "num_hidden_layers": layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": keys.optional_size(&self.key("attention.head_count_kv"))?.unwrap_or(self.heads),
            "head_dim": self.head_size,
            "max_position_embeddings": size("context_length")?,
            "rms_norm_eps": keys.number(&self.key("attention.layer_norm_rms_epsilon"))?,
            "rope_theta": keys.optional_number(&self.key("rope.freq_base"))?.unwrap_or(1e4),
            "tie_word_embeddings": !tensors.contains_key("lm_head.weight"),
            "attention_bias": tensors.contains_key("model.layers.0.self_attn.o_proj.bias"),
            "mlp_bias": tensors.contains_key("model.layers.0.mlp.up_proj.bias"),
        });
        config["rope_scaling"] = self.rope_scaling(tensors.remove(ROPE_FREQS))?;
        let window = || keys.whole(&self.key("attention.sliding_window"), 0, u32::MAX as usize);
        match self.name {
            "llama" => {
                if let Some(window @ 1..) = window()? {
                    (config["model_type"], config["sliding_window"]) = ("mistral".into(), window.into());
                }
            }
            "smollm3" => config["no_rope_layers"] = self.for_each_layer("attention.rope_pattern", [0, 1])?,
            "gemma3" => {
                config["sliding_window"] = window()?.filter(|&window| window > 0).into();
                self.add_gemma(&mut config, layers)?;
            }
            _ => {}
        }
        keys.ignore(
            &["vocab_size", "attention.layer_norm_epsilon", "rope.scaling.finetuned"]
                .map(|rest| self.key(rest))
                .join(" "),
        );
        Ok(config)
    }

    fn add_gemma(&self, config: &mut Value, layers: usize) -> Result<()> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        let (keys, cap) = (self.keys, self.key("final_logit_softcapping"));
        let scalar = if layers == LAYERS_OF_LARGEST_GEMMA { self.width / self.heads } else { self.head_size };
        config["query_pre_attn_scalar"] = scalar.into();
        config["rope_local_base_freq"] = keys.optional_number(&self.key("rope.freq_base_swa"))?.into();
        config["final_logit_softcapping"] = keys.get(&cap).filter(|cap| **cap != 0.0).cloned().into();
        match keys.get(&self.key(PATTERN)) {
            Some(Value::Array(_)) => {
                config["layer_types"] = self.for_each_layer(PATTERN, ["full_attention", "sliding_attention"])?;
            }
            _ => config["sliding_window_pattern"] = keys.optional_size(&self.key(PATTERN))?.into(),
        }
        Ok(())
    }

    /// A list of flags in other words, or null.
    fn for_each_layer(&self, rest: &str, words: [impl Into<Value> + Copy; 2]) -> Result<Value> {
        let word = |flag: &Value| Some(words[usize::from(flag.as_bool().or(flag.as_i64().map(|n| n != 0))?)].into());
        let list = |flags: &Value| flags.as_array()?.iter().map(word).collect::<Option<Vec<Value>>>();
        Ok(self.keys.parse(&self.key(rest), "a flag for each layer", list)?.into())
    }

    fn rope_scaling(&self, divisors: Option<Tensor>) -> Result<Value> {
        let (keys, mut scaling) = (self.keys, Map::new());
        let kind = keys.choice(&self.key("rope.scaling.type"), &["none", "linear", "yarn"].map(|kind| (kind, kind)))?;
        let [factor, older] = ["rope.scaling.factor", "rope.scale_linear"].map(|rest| keys.get(&self.key(rest)));
        if let Some(factor) = factor.or(older).filter(|factor| **factor != 0.0 && kind != Some("none")) {
            scaling.extend([("rope_type".into(), kind.unwrap_or("linear").into()), ("factor".into(), factor.clone())]);
        }
        let of_yarn = [
            ("original_context_length", "original_max_position_embeddings"),
            ("yarn_beta_fast", "beta_fast"),
            ("yarn_beta_slow", "beta_slow"),
            ("yarn_attn_factor", "attention_factor"),
            ("yarn_truncate", "truncate"),
        ];
        for (rest, key) in of_yarn {
            let value = keys.get(&self.key(&format!("rope.scaling.{rest}")));
            scaling.extend(
                value
                    .filter(|_| scaling.contains_key("factor") && kind == Some("yarn"))
                    .map(|value| (key.into(), value.clone())),
            );
        }
        keys.require(&self.key("rope.scaling.attn_factor"), 1)?;
        scaling.extend(divisors.map(|divisors| ("rope_freqs".into(), divisors.to_vec::<f32>().into())));
        Ok(Some(scaling).filter(|scaling| !scaling.is_empty()).into())
    }
}
