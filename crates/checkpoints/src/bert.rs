//! BERT-like encoders: BERT, DistilBERT, RoBERTa and XLM-R, with the heads that classify.

use crate::attention::Attention;
use crate::config::Config;
use crate::net::{Activation, Net};
use crate::scores::Classes;
use crate::{Checkpoint, Result, Store, sentences};
use modelc_ir::ElementType::I64;
use serde_json::json;

/// Buffers, and the heads for pretraining.
const IDLE: &str = "*embeddings.position_ids *embeddings.token_type_ids *pooler.dense.weight *pooler.dense.bias cls.* \
    lm_head.* vocab_transform.* vocab_layer_norm.* vocab_projector.*";

/// What a family calls the keys of its config and the modules of a layer.
struct Names {
    width: &'static str,
    inner_width: &'static str,
    heads: &'static str,
    layer_count: &'static str,
    activation: &'static str,
    layers: &'static str,
    projections: [&'static str; 3],
    /// The output layer and the norm.
    attention: [&'static str; 2],
    /// Two layers and the norm.
    feed_forward: [&'static str; 3],
}

const BERT: Names = Names {
    width: "hidden_size",
    inner_width: "intermediate_size",
    heads: "num_attention_heads",
    layer_count: "num_hidden_layers",
    activation: "hidden_act",
    layers: "encoder.layer",
    projections: ["attention.self.query", "attention.self.key", "attention.self.value"],
    attention: ["attention.output.dense", "attention.output.LayerNorm"],
    feed_forward: ["intermediate.dense", "output.dense", "output.LayerNorm"],
};

const DISTILBERT: Names = Names {
    width: "dim",
    inner_width: "hidden_dim",
    heads: "n_heads",
    layer_count: "n_layers",
    activation: "activation",
    layers: "transformer.layer",
    projections: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention: ["attention.out_lin", "sa_layer_norm"],
    feed_forward: ["ffn.lin1", "ffn.lin2", "output_layer_norm"],
};

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Bert,
    Distil,
    Roberta,
}

pub(crate) fn build(store: &Store, context: Option<usize>) -> Result<Checkpoint> {
    let defaults = json!({
        "hidden_act": "gelu", "activation": "gelu", "layer_norm_eps": 1e-12, "max_position_embeddings": 512,
        "type_vocab_size": 2, "pad_token_id": 1,
    });
    let (config, mut net) = (&Config::of_model(&store.config).with_defaults(&defaults), Net::new(store));
    let g = &mut net;
    let bert = Bert::read(config, g)?;
    let classes = Classes::read(store, config)?;
    let mut x = bert.embeddings(g)?;
    for number in 0..bert.layers {
        x = bert.layer(g, &format!("{}{}.{number}", bert.root, bert.names.layers), &x)?;
    }
    let most = bert.positions - bert.padding.map_or(0, |padding| padding + 1);
    let task = match classes {
        Some(classes) => {
            let logits = bert.classify(g, &x, &classes)?;
            classes.score(g, &logits, context, most)?
        }
        None => sentences::embed(g, &x, bert.width, context, most)?,
    };
    let model = g.model();
    net.finish(IDLE)?;
    Ok(Checkpoint::new(task, vec![(String::new(), model)]))
}

struct Bert {
    family: Family,
    names: &'static Names,
    root: &'static str,
    vocabulary: usize,
    positions: usize,
    /// DistilBERT has none.
    token_types: Option<usize>,
    /// RoBERTa's positions start after the number of this token, and do not count it.
    padding: Option<usize>,
    width: usize,
    inner_width: usize,
    layers: usize,
    attention: Attention,
    activation: Activation,
    epsilon: f64,
}

impl Bert {
    fn read(config: &Config, g: &Net) -> Result<Self> {
        let (family, names, root) = match config.get("model_type").and_then(|name| name.as_str()) {
            Some("bert") => (Family::Bert, &BERT, "bert."),
            Some("distilbert") => (Family::Distil, &DISTILBERT, "distilbert."),
            _ => (Family::Roberta, &BERT, "roberta."),
        };
        let (width, positions) = (config.size(names.width)?, config.size("max_position_embeddings")?);
        let is_distilled = family == Family::Distil;
        let bert = Self {
            family,
            names,
            root: g.root(&[root, ""], "embeddings.word_embeddings.weight"),
            vocabulary: config.size("vocab_size")?,
            positions,
            token_types: if is_distilled { None } else { Some(config.size("type_vocab_size")?) },
            padding: if family == Family::Roberta { config.whole("pad_token_id", 0, positions - 1)? } else { None },
            width,
            inner_width: config.size(names.inner_width)?,
            layers: config.layers(names.layer_count)?,
            attention: Attention::new(width, config.divisor(names.heads, width)?),
            activation: Activation::read(config, names.activation)?,
            epsilon: if is_distilled { 1e-12 } else { config.number("layer_norm_eps")? },
        };
        // Sinusoidal positions are stored like learnt ones. The rest came with Google's first checkpoints.
        config.ignore("sinusoidal_pos_embds directionality pooler_* sbert_ce_* sentence_transformers");
        config.require("position_embedding_type", "absolute")?;
        config.require("embedding_size", width)?;
        ["is_decoder", "is_encoder_decoder"].into_iter().try_for_each(|key| config.require(key, false))?;
        config.finish_model().map(|()| bert)
    }

    fn embeddings(&self, g: &mut Net) -> Result<String> {
        let (at, width) = (format!("{}embeddings", self.root), self.width);
        g.scope = at.clone();
        let (ids, types) = (g.token_input("input_ids"), g.token_input("token_type_ids"));
        let mut x = g.embedding(&format!("{at}.word_embeddings"), &ids, [self.vocabulary, width])?;
        if let Some(count) = self.token_types {
            let module = format!("{at}.token_type_embeddings");
            // With one type, the second text of a pair has that too.
            let types = if count == 1 { g.integers(&[0]) } else { types };
            let rows = g.embedding(&module, &types, [count, width])?;
            x = g.op("Add", &[&x, &rows]);
        }
        let positions = match self.padding {
            Some(padding) => positions_around(g, &ids, padding as i64),
            None => g.positions(&ids),
        };
        let rows = g.embedding(&format!("{at}.position_embeddings"), &positions, [self.positions, width])?;
        let x = g.op("Add", &[&x, &rows]);
        g.layer_norm(&format!("{at}.LayerNorm"), &x, width, self.epsilon)
    }

    fn layer(&self, g: &mut Net, at: &str, x: &str) -> Result<String> {
        let Self { names: Names { projections, attention, feed_forward, .. }, width, inner_width, epsilon, .. } = *self;
        let module = |name: &str| format!("{at}.{name}");
        g.scope = at.into();
        let [q, k, v] = projections.map(|name| g.linear(&module(name), x, [width, width], true));
        let y = self.attention.apply(g, [&q?, &k?, &v?], None);
        let y = g.linear(&module(attention[0]), &y, [width, width], true)?;
        let x = g.op("Add", &[x, &y]);
        let x = g.layer_norm(&module(attention[1]), &x, width, epsilon)?;
        let y = g.linear(&module(feed_forward[0]), &x, [inner_width, width], true)?;
        let y = g.activate(&y, self.activation);
        let y = g.linear(&module(feed_forward[1]), &y, [width, inner_width], true)?;
        let x = g.op("Add", &[&x, &y]);
        g.layer_norm(&module(feed_forward[2]), &x, width, epsilon)
    }

    fn classify(&self, g: &mut Net, x: &str, classes: &Classes) -> Result<String> {
        let dims = [classes.labels.len(), self.width];
        g.scope = "classifier".into();
        if classes.is_for_each_token {
            return g.linear("classifier", x, dims, true);
        }
        let (pooler, activation, last) = match self.family {
            Family::Bert => (format!("{}pooler.dense", self.root), Activation::Tanh, "classifier"),
            Family::Distil => ("pre_classifier".into(), Activation::Relu, "classifier"),
            Family::Roberta => ("classifier.dense".into(), Activation::Tanh, "classifier.out_proj"),
        };
        let first = g.token(x, 0);
        let y = g.linear(&pooler, &first, [self.width; 2], true)?;
        let y = g.activate(&y, activation);
        g.linear(last, &y, dims, true)
    }
}

/// A text can hold the padding token too.
fn positions_around(g: &mut Net, ids: &str, padding: i64) -> String {
    let ids = g.cast(ids, I64);
    let is_padding = g.with_integer("Equal", &ids, padding);
    let counts = g.op("Not", &[&is_padding]);
    let counts = g.cast(&counts, I64);
    let so_far = g.with_integer("CumSum", &counts, 1);
    let positions = g.op("Mul", &[&so_far, &counts]);
    g.with_integer("Add", &positions, padding)
}
