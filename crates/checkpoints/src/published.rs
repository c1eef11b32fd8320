//! A published ONNX file, with nodes around it that give it the signature of its task.

use crate::config::{self, Config, whole};
use crate::net::Net;
use crate::scores::Classes;
use crate::{Checkpoint, Decoder, Result, Store, Task, sentences};
use modelc_frontend::DeclaredDim::{Fixed, Named};
use modelc_frontend::{Declared, Model};
use modelc_ir::ElementType::{F32, I64};
use modelc_ir::Tensor;

const CACHE: &str = "past_key_values.";
const HELP: &str = "help: compile the ONNX file by itself, and feed it tensors";

pub(crate) fn build(store: &Store, context: Option<usize>) -> Result<Checkpoint> {
    let config = &Config::of_model(&store.config);
    config.require("is_encoder_decoder", false).map_err(|_| {
        "it has an encoder and a decoder, and of those only Whisper's safetensors are read\n  \
         help: compile its ONNX files as entry points, and feed them tensors"
    })?;
    let model = Model::read(&store.files[0]).map_err(|problems| problems.to_string())?;
    let files = [model.files(), &store.files[1..]].concat();
    let (inputs, outputs) = (Vec::from_iter(model.inputs().into_iter().cloned()), model.outputs().to_vec());
    let (asks_for_bytes, mut g) = (model.asks_for_bytes(), Net::new(store));
    (g.draft, g.scope) = (model.into_draft(), "modelc".into());

    let generates = inputs.iter().any(|input| input.name.starts_with(CACHE));
    let task = if generates && !sentences::pools(store) {
        feed(&mut g, &inputs, true)?;
        let (logits, vocabulary) = (result(&mut g, &outputs, &["logits"])?.0, config.size("vocab_size")?);
        let logits = g.token(&logits, -1);
        let logits = g.reshape(&logits, &[1, vocabulary as i64]);
        g.output("logits", &logits);
        outputs
            .iter()
            .filter(|output| output.name.starts_with("present."))
            .for_each(|output| g.draft.output(&output.name));
        Task::Generate(Decoder::new(store, config::context(context, None, longest(store, config)?)?, vocabulary)?)
    } else {
        if !sentences::pools(store) && config.architecture().ends_with("ForCausalLM") {
            return Err("its ONNX file has no past_key_values\n  help: export it for text-generation-with-past".into());
        }
        feed(&mut g, &inputs, false)?;
        encoder(&mut g, config, &outputs, context)?
    };
    Ok(Checkpoint::new(task, vec![(String::new(), Model::from_draft(g.draft, files, asks_for_bytes))]))
}

fn encoder(g: &mut Net, config: &Config, outputs: &[Declared], context: Option<usize>) -> Result<Task> {
    // Families like RoBERTa have more positions than tokens, and only the tokenizer says so.
    let limit = whole(&g.store.tokenizer_config["model_max_length"]).unwrap_or(usize::MAX);
    let most = longest(g.store, config)?.min(limit);
    if let Some(classes) = Classes::read(g.store, config)? {
        let (logits, _) = result(g, outputs, &["logits"])?;
        return classes.score(g, &logits, context, most);
    }
    let (x, width) = result(g, outputs, &["last_hidden_state", "token_embeddings"])?;
    let width = width.map_or_else(|| config.size("hidden_size"), Ok)?;
    sentences::embed(g, &x, width, context, most)
}

/// The most tokens that the model can take.
fn longest(store: &Store, config: &Config) -> Result<usize> {
    let keys = ["max_position_embeddings", "n_positions", "max_seq_len", "seq_length"];
    match keys.into_iter().find(|key| config.get(key).is_some()) {
        Some(key) => config.size(key),
        None => Config::new("tokenizer_config.json", &store.tokenizer_config).size("model_max_length"),
    }
}

/// The first of these outputs that the file has, as `F32` under a new name, with its last size if that is declared.
fn result(g: &mut Net, outputs: &[Declared], names: &[&str]) -> Result<(String, Option<usize>)> {
    let found = names.iter().find_map(|name| outputs.iter().find(|output| output.name == *name));
    let output = found.ok_or_else(|| format!("its ONNX file has no output {:?}\n  {HELP}", names[0]))?;
    let name = format!("onnx.{}", output.name);
    g.draft.rename(&output.name, &name);
    let last =
        output.dims.iter().flatten().last().and_then(|dim| if let Fixed(size) = dim { Some(*size) } else { None });
    Ok((g.cast(&name, F32), last))
}

/// Computes the file's inputs from the task's. Without `keeps_cache`, any cache is empty.
fn feed(g: &mut Net, inputs: &[Declared], keeps_cache: bool) -> Result<()> {
    let (cache, others): (Vec<_>, Vec<_>) = inputs.iter().partition(|input| input.name.starts_with(CACHE));
    others.iter().for_each(|input| g.draft.rename(&input.name, &format!("onnx.{}", input.name)));
    let ids = g.token_input("input_ids");
    if !keeps_cache {
        g.token_input("token_type_ids");
    }
    let mut past = g.constant(Tensor::scalar(0i64));
    for Declared { name, ty, dims, .. } in cache {
        let (Some(ty), Some([_, Fixed(heads), _, Fixed(size)])) = (ty, dims.as_deref()) else {
            return Err(format!("the input {name:?} of its ONNX file is not [batch, heads, past, size]\n  {HELP}"));
        };
        if keeps_cache {
            g.draft.input(name, *ty, vec![Fixed(1), Fixed(*heads), Named("past".into()), Fixed(*size)]);
            past = g.size(name, 2);
        } else {
            let empty = Tensor::from_bytes(*ty, [1, *heads, 0, *size], Vec::new());
            g.draft.weight(name, empty.map_err(|error| error.to_string())?);
        }
    }
    for Declared { name, ty, .. } in others {
        let value = match name.as_str() {
            "input_ids" => ids.clone(),
            "token_type_ids" if keeps_cache => {
                let ids = g.cast(&ids, I64);
                g.with_integer("Mul", &ids, 0)
            }
            "token_type_ids" => name.clone(),
            "attention_mask" => {
                let (count, one) = (g.size(&ids, 1), g.constant(Tensor::new([1, 1], vec![1i64])));
                let total = g.op("Add", &[&past, &count]);
                let total = g.reshape(&total, &[1]);
                g.op("Expand", &[&one, &total])
            }
            "position_ids" => {
                let positions = g.positions_from(&past, &ids);
                g.reshape(&positions, &[1, -1])
            }
            "use_cache_branch" => g.integers(&[keeps_cache.into()]),
            "num_logits_to_keep" | "logits_to_keep" => g.constant(Tensor::scalar(1i64)),
            _ => return Err(format!("its ONNX file has an input {name:?}, which a text does not give\n  {HELP}")),
        };
        let value = g.cast(&value, ty.unwrap_or(I64));
        g.named(&format!("onnx.{name}"), "Identity", &[&value], &[]);
    }
    Ok(())
}
