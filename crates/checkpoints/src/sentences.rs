//! One embedding from the states of all tokens, by the modules of sentence-transformers, or else by their mean.

use crate::config::{self, Config, whole};
use crate::net::{Activation, Net};
use crate::{Result, Store, Task};
use modelc_frontend::Setting::{Int, Ints};
use modelc_ir::ElementType::F32;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MODULES: &str = "modules.json";
const TRANSFORMER: &str = "sentence_bert_config.json";
const SHARED: &str = "config_sentence_transformers.json";

#[derive(Clone, Copy)]
enum Pooling {
    First,
    Max,
    Mean,
    SumOverRoot,
    WeightedMean,
    Last,
}

/// Each with its name, and the flag that older files have for it, in the order in which those are joined.
const POOLINGS: [(&str, &str, Pooling); 6] = [
    ("cls", "pooling_mode_cls_token", Pooling::First),
    ("max", "pooling_mode_max_tokens", Pooling::Max),
    ("mean", "pooling_mode_mean_tokens", Pooling::Mean),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::SumOverRoot),
    ("weightedmean", "pooling_mode_weightedmean_tokens", Pooling::WeightedMean),
    ("lasttoken", "pooling_mode_lasttoken", Pooling::Last),
];

fn part<'a>(store: &'a Store, name: &str) -> Config<'a> {
    Config::new(name, store.parts.get(name).unwrap_or(&Value::Null))
}

/// The class and the folder of each.
fn modules(store: &Store) -> Vec<(&str, &str)> {
    let listed = store.parts.get(MODULES).and_then(Value::as_array).into_iter().flatten();
    let texts = listed.map(|module| ["type", "path"].map(|key| module[key].as_str().unwrap_or_default()));
    let short = |class| {
        Some(class)
            .filter(|class: &&str| class.starts_with("sentence_transformers."))
            .and_then(|class| class.rsplit('.').next())
    };
    texts.map(|[class, path]| (short(class).unwrap_or(class), path)).collect()
}

/// Whether modules follow the transformer.
pub(crate) fn pools(store: &Store) -> bool {
    store.parts.contains_key(MODULES) && modules(store) != [("Transformer", "")]
}

/// With the lower-casing that sentence-transformers would do before it.
pub(crate) fn with_casing(mut tokenizer: Value, parts: &BTreeMap<String, Value>) -> Value {
    if tokenizer.is_object() && parts.get(TRANSFORMER).is_some_and(|part| part["do_lower_case"] == true) {
        let steps = [json!({"type": "Lowercase"}), tokenizer["normalizer"].take()];
        let steps = Vec::from_iter(steps.into_iter().filter(|step| !step.is_null()));
        tokenizer["normalizer"] = json!({"type": "Sequence", "normalizers": steps});
    }
    tokenizer
}

/// `x` is `[1, seq, width]`, and `most` is the longest text that the encoder can take.
pub(crate) fn embed(g: &mut Net, x: &str, width: usize, context: Option<usize>, most: usize) -> Result<Task> {
    let (store, mut len) = (g.store, width);
    g.scope = "pooling".into();
    let mut y;
    match &modules(store)[..] {
        _ if !pools(store) => y = pool(g, x, Pooling::Mean, width),
        [("Transformer", ""), ("Pooling", path), rest @ ..] => {
            let poolings = poolings(store, path, width)?;
            let parts = Vec::from_iter(poolings.into_iter().map(|pooling| pool(g, x, pooling, width)));
            y = g.op_with("Concat", &Vec::from_iter(parts.iter().map(String::as_str)), &[("axis", Int(1))]);
            len *= parts.len();
            for &(class, path) in rest {
                (y, len) = module(g, class, path, &y, len)?;
            }
        }
        other => {
            return Err(format!(
                "{MODULES} lists {other:?}\n  \
                 help: it must start with a Transformer in the folder itself, and a Pooling"
            ));
        }
    }
    g.output("embedding", &y);
    Ok(Task::Embed { context: config::context(context, usual_length(store)?, most)?, len })
}

/// What sentence-transformers cuts texts to. Also refuses what else it would do to them.
fn usual_length(store: &Store) -> Result<Option<usize>> {
    if !pools(store) {
        return Ok(None);
    }
    let (shared, own) = (part(store, SHARED), part(store, TRANSFORMER));
    let prompt = shared.get("default_prompt_name").and_then(Value::as_str).zip(shared.get("prompts"));
    if prompt.is_some_and(|(name, prompts)| prompts[name] != "") {
        return Err(shared.refusal("default_prompt_name", "null; put the prompt before each text yourself"));
    }
    shared.ignore("__version__ similarity_fn_name model_type requirements");
    shared.finish()?;
    own.flag("do_lower_case")?;
    own.require("transformer_task", "feature-extraction")?;
    own.require("module_output_name", "token_embeddings")?;
    own.require("modality_config", json!({"text": {"method": "forward", "method_output_name": "last_hidden_state"}}))?;
    for key in ["model_args", "tokenizer_args", "config_args", "processing_kwargs"] {
        own.require(key, json!({}))?;
    }
    own.ignore("unpad_inputs");
    let length = own.optional_size("max_seq_length")?.or(whole(&store.tokenizer_config["model_max_length"]));
    own.finish().map(|()| length)
}

fn module_config<'a>(store: &'a Store, path: &str) -> Result<Config<'a>> {
    let name = format!("{path}/config.json");
    match store.parts.contains_key(&name) {
        true => Ok(part(store, &name)),
        false => Err(format!("it lacks {name:?}, which {MODULES} needs\n  help: download the subfolders too")),
    }
}

fn poolings(store: &Store, path: &str, width: usize) -> Result<Vec<Pooling>> {
    let (config, mut flagged) = (module_config(store, path)?, Vec::new());
    for (_, flag, pooling) in POOLINGS {
        flagged.extend(config.flag(flag)?.then_some(pooling));
    }
    let named = |names: &Value| -> Option<Vec<_>> {
        let find = |name: &Value| POOLINGS.iter().find(|(own, ..)| name == own).map(|&(.., pooling)| pooling);
        names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice).iter().map(find).collect()
    };
    let wanted = format!("one or more of {:?}", POOLINGS.map(|(name, ..)| name));
    let poolings = config.parse("pooling_mode", &wanted, named)?.unwrap_or(flagged);
    config.require("word_embedding_dimension", width)?;
    config.require("embedding_dimension", width)?;
    // No prompt is ever added.
    config.ignore("include_prompt");
    config.finish()?;
    Ok(if poolings.is_empty() { vec![Pooling::Mean] } else { poolings })
}

/// As `[1, width]`.
fn pool(g: &mut Net, x: &str, pooling: Pooling, width: usize) -> String {
    let reduce = |g: &mut Net, operator, x: &str| g.op_with(operator, &[x], &[("axes", Ints(&[1]))]);
    let y = match pooling {
        Pooling::First => g.token(x, 0),
        Pooling::Last => g.token(x, -1),
        Pooling::Max => reduce(g, "ReduceMax", x),
        Pooling::Mean => reduce(g, "ReduceMean", x),
        Pooling::SumOverRoot => {
            let (sum, count) = (reduce(g, "ReduceSum", x), g.size(x, 1));
            let count = g.cast(&count, F32);
            let root = g.op("Sqrt", &[&count]);
            g.op("Div", &[&sum, &root])
        }
        Pooling::WeightedMean => {
            let weights = g.positions(x);
            let weights = g.cast(&weights, F32);
            let weights = g.with_number("Add", &weights, 1.0);
            let weights = g.reshape(&weights, &[1, -1, 1]);
            let weighted = g.op("Mul", &[x, &weights]);
            let sums = [weighted, weights].map(|x| reduce(g, "ReduceSum", &x));
            g.op("Div", &[&sums[0], &sums[1]])
        }
    };
    g.reshape(&y, &[1, width as i64])
}

/// With the length of its result.
fn module(g: &mut Net, class: &str, path: &str, x: &str, len: usize) -> Result<(String, usize)> {
    g.scope = path.into();
    let (config, result) = match class {
        "Dropout" => return Ok((x.into(), len)),
        "Normalize" => {
            let norm = g.op_with("ReduceL2", &[x], &[("axes", Ints(&[1]))]);
            let norm = g.with_number("Max", &norm, 1e-12);
            (part(g.store, &format!("{path}/config.json")), (g.op("Div", &[x, &norm]), len))
        }
        "Dense" => {
            let config = module_config(g.store, path)?;
            let functions = [
                ("torch.nn.modules.linear.Identity", Activation::Identity),
                ("torch.nn.modules.activation.Tanh", Activation::Tanh),
                ("torch.nn.modules.activation.ReLU", Activation::Relu),
                ("torch.nn.modules.activation.GELU", Activation::Gelu),
                ("torch.nn.modules.activation.SiLU", Activation::Silu),
                ("torch.nn.modules.activation.Sigmoid", Activation::Sigmoid),
            ];
            let activation = config.choice("activation_function", &functions)?.unwrap_or(Activation::Tanh);
            let (outputs, has_bias) =
                (config.size("out_features")?, config.get("bias").is_none() || config.flag("bias")?);
            config.require("in_features", len)?;
            config.require("use_residual", false)?;
            let y = g.linear(&format!("{path}.linear"), x, [outputs, len], has_bias)?;
            (config, (g.activate(&y, activation), outputs))
        }
        _ => {
            return Err(format!(
                "{MODULES} has a module {class:?}, which is not supported\n  \
                 help: only Dense, Normalize and Dropout may follow the Pooling"
            ));
        }
    };
    config.require("module_input_name", "sentence_embedding")?;
    config.require("module_output_name", "sentence_embedding")?;
    config.finish().map(|()| result)
}
