//! What the config of a Llama-like model says, with each family's defaults.

use crate::Result;
use crate::attention::Attention;
use crate::config::{Config, whole};
use crate::net::Activation;
use crate::rope::Rope;
use serde_json::{Value, json};

const LARGEST_HEAD: usize = 1 << 14;

pub(super) struct Settings {
    pub vocabulary: usize,
    pub width: usize,
    pub inner_width: usize,
    pub context: usize,
    pub layers: Vec<Layer>,
    pub attention: Attention,
    /// Of the layers that see every token, and of those with a sliding window.
    pub ropes: [Rope; 2],
    pub activation: Activation,
    pub epsilon: f64,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
    pub has_mlp_bias: bool,
    pub norms_heads: bool,
    /// It scales the embedding, adds one to the weights of norms, and also has a norm after each block.
    pub is_gemma: bool,
    pub is_tied: bool,
    pub logit_cap: Option<f64>,
}

pub(super) struct Layer {
    /// How many tokens away a key may be, in a sliding window.
    pub reach: Option<usize>,
    pub rotates: bool,
}

/// What transformers assumes for an absent key, where the families differ.
fn defaults(family: &str) -> Value {
    match family {
        "llama" => json!({"max_position_embeddings": 2048}),
        "mistral" => json!({"max_position_embeddings": 131_072, "num_key_value_heads": 8, "sliding_window": 4096}),
        "qwen2" => json!({"max_position_embeddings": 32_768, "sliding_window": 4096}),
        "qwen3" => json!({"max_position_embeddings": 32_768, "sliding_window": 4096, "head_dim": 128}),
        "smollm3" => json!({
            "max_position_embeddings": 32_768, "num_key_value_heads": 4, "rope_theta": 2e6, "tie_word_embeddings": true,
        }),
        _ => json!({
            "max_position_embeddings": 131_072, "vocab_size": 262_208, "hidden_size": 2304, "intermediate_size": 9216,
            "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
            "hidden_activation": "gelu_pytorch_tanh", "query_pre_attn_scalar": 256, "sliding_window": 4096,
            "rope_theta": 1e6, "tie_word_embeddings": true,
        }),
    }
}

impl Settings {
    pub fn read(mut object: &Value) -> Result<Self> {
        let family = object["model_type"].as_str().unwrap_or_default();
        if family == "gemma3" {
            let outer = Config::of_model(object);
            outer.ignore("text_config vision_config mm_tokens_per_image *_token_index");
            outer.finish_model()?;
            object = &object["text_config"];
        }
        let (defaults, is_gemma) = (defaults(family), family.starts_with("gemma3"));
        let config = &Config::of_model(object).with_defaults(&defaults);
        let (width, context) = (config.size("hidden_size")?, config.size("max_position_embeddings")?);
        let attention = attention(config, width, is_gemma)?;
        let has_bias = config.flag("attention_bias")?;
        let settings = Self {
            vocabulary: config.size("vocab_size")?,
            width,
            inner_width: config.size("intermediate_size")?,
            context,
            layers: layers(config, family, attention.is_causal)?,
            attention,
            ropes: ropes(config, is_gemma, attention.size, context)?,
            activation: match is_gemma {
                true => Activation::read(config, "hidden_activation")?,
                false if config.get("hidden_act").is_none() => Activation::Silu,
                false => Activation::read(config, "hidden_act")?,
            },
            epsilon: config.optional_number("rms_norm_eps")?.unwrap_or(1e-6),
            has_qkv_bias: has_bias || family == "qwen2",
            has_output_bias: has_bias && family != "qwen2",
            has_mlp_bias: config.flag("mlp_bias")?,
            norms_heads: is_gemma || family == "qwen3",
            is_gemma,
            is_tied: config.flag("tie_word_embeddings")?,
            logit_cap: if is_gemma { config.optional_number("final_logit_softcapping")? } else { None },
        };
        config.ignore("is_llama_config is_decoder hidden_act max_sequence_length");
        config.require("partial_rotary_factor", 1)?;
        for key in ["rope_interleaved", "use_mrope", "is_encoder_decoder"] {
            config.require(key, false)?;
        }
        config.finish_model().map(|()| settings)
    }
}

fn attention(config: &Config, width: usize, is_gemma: bool) -> Result<Attention> {
    let heads = config.size("num_attention_heads")?;
    let size = config.optional_size("head_dim")?.unwrap_or(width / heads);
    if !(2..=LARGEST_HEAD).contains(&size) || !size.is_multiple_of(2) {
        return Err(config.refusal("head_dim", &format!("an even number up to {LARGEST_HEAD}")));
    }
    let has_groups = config.get("num_key_value_heads").is_some();
    Ok(Attention {
        heads,
        key_heads: if has_groups { config.divisor("num_key_value_heads", heads)? } else { heads },
        size,
        scale: if is_gemma { config.number("query_pre_attn_scalar")? } else { size as f64 }.sqrt().recip(),
        is_causal: !(is_gemma && config.flag("use_bidirectional_attention")?),
        reach: None,
    })
}

fn layers(config: &Config, family: &str, is_causal: bool) -> Result<Vec<Layer>> {
    let count = config.layers("num_hidden_layers")?;
    let each = |key, wanted: &str, item: fn(&Value) -> Option<bool>| {
        let items = |list: &Value| list.as_array()?.get(..count)?.iter().map(item).collect::<Option<Vec<_>>>();
        config.parse(key, &format!("a list with {wanted} for each layer"), items)
    };
    let all_but_every = |period: usize| Vec::from_iter((1..=count).map(|number| !number.is_multiple_of(period)));
    let mut rotates = vec![true; count];
    if family == "smollm3" {
        let usual = all_but_every(config.optional_size("no_rope_layer_interval")?.unwrap_or(4));
        rotates = each("no_rope_layers", "0 or 1", |item| whole(item).map(|number| number != 0))?.unwrap_or(usual);
    }
    let has_window = match family {
        "llama" => false,
        "qwen2" | "qwen3" | "smollm3" => {
            config.ignore("sliding_window max_window_layers");
            config.flag("use_sliding_window")?
        }
        "mistral" => true,
        // Gemma's layers with a window have other angles too.
        _ => config.size("sliding_window").map(|_| true)?,
    };
    let window = if has_window { config.optional_size("sliding_window")? } else { None };
    let usual = match family {
        "qwen2" | "qwen3" => {
            let first = config.whole("max_window_layers", 0, usize::MAX)?.unwrap_or(28);
            (0..count).map(|layer| layer >= first).collect()
        }
        "smollm3" => rotates.iter().map(|rotates| !rotates).collect(),
        "gemma3" | "gemma3_text" => all_but_every(config.optional_size("sliding_window_pattern")?.unwrap_or(6)),
        _ => vec![true; count],
    };
    let is_sliding =
        |item: &Value| (item == "sliding_attention" || item == "full_attention").then(|| item != "full_attention");
    let stated = each("layer_types", "\"full_attention\" or \"sliding_attention\"", is_sliding)?;
    if window.is_none() && stated.as_ref().is_some_and(|slides| slides.contains(&true)) {
        return Err(config.refusal("layer_types", "\"full_attention\" throughout, as the model has no sliding window"));
    }
    let reach = window.map(|window| if is_causal { window - 1 } else { window / 2 });
    let layer = |(slides, rotates)| Layer { reach: reach.filter(|_| slides), rotates };
    Ok(stated.unwrap_or(usual).into_iter().zip(rotates).map(layer).collect())
}

fn ropes(config: &Config, is_gemma: bool, head_size: usize, context: usize) -> Result<[Rope; 2]> {
    let theta = config.optional_number("rope_theta")?.unwrap_or(1e4);
    let [old, new] = ["rope_scaling", "rope_parameters"].map(|key| config.get(key).map(|value| (key, value)));
    let (key, parameters) = old.or(new).unwrap_or(("", &Value::Null));
    let rope = |parameters, theta| Rope::read(key, parameters, theta, head_size, context);
    if !is_gemma {
        return Ok([rope(parameters, theta)?, rope(parameters, theta)?]);
    }
    let local_theta = config.optional_number("rope_local_base_freq")?.unwrap_or(1e4);
    if key != "rope_parameters" {
        return match new {
            Some(_) => Err(config.refusal("rope_scaling", "absent beside \"rope_parameters\"")),
            None => Ok([rope(parameters, theta)?, rope(&Value::Null, local_theta)?]),
        };
    }
    let by_type = Config::new("the config's \"rope_parameters\"", parameters);
    let [full, sliding] = ["full_attention", "sliding_attention"].map(|key| by_type.get(key).unwrap_or(&Value::Null));
    by_type.finish()?;
    Ok([rope(full, theta)?, rope(sliding, local_theta)?])
}
