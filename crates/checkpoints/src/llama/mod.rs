//! Llama-like decoders: Llama, Mistral, Qwen 2 and 3, SmolLM and the text model of Gemma 3.

mod settings;

use crate::attention::{Attention, positions_after_cache};
use crate::config::{self, Config};
use crate::net::Net;
use crate::rope::Rotation;
use crate::{Checkpoint, Decoder, Result, Store, Task, sentences};
use modelc_frontend::Setting::Float;
use modelc_ir::Tensor;
use settings::Settings;

const ROOTS: [&str; 4] = ["model.", "", "language_model.model.", "model.language_model."];
/// Angles that old checkpoints stored, Gemma's eyes, and the output layer of a model that embeds.
const IDLE: &str = "*rotary_emb.inv_freq vision_tower.* multi_modal_projector.* model.vision_tower.* \
    model.multi_modal_projector.* lm_head.weight";

pub(crate) fn build(store: &Store, context: Option<usize>) -> Result<Checkpoint> {
    let (settings, mut net) = (Settings::read(&store.config)?, Net::new(store));
    let g = &mut net;
    let llama = Llama { root: g.root(&ROOTS, "embed_tokens.weight"), generates: !sentences::pools(store), settings };
    let ids = g.token_input("input_ids");
    let task = if llama.generates {
        llama.check_generates(&Config::of_model(&store.config))?;
        let context = config::context(context, None, llama.settings.context)?;
        let x = llama.hidden_states(g, &ids)?;
        llama.logits(g, &x)?;
        Task::Generate(Decoder::new(store, context, llama.settings.vocabulary)?)
    } else {
        g.token_input("token_type_ids");
        let x = llama.hidden_states(g, &ids)?;
        sentences::embed(g, &x, llama.settings.width, context, llama.settings.context)?
    };
    let model = g.model();
    net.finish(IDLE)?;
    Ok(Checkpoint::new(task, vec![(String::new(), model)]))
}

struct Llama {
    settings: Settings,
    root: &'static str,
    /// It keeps a KV cache, and gives the last token's state. Otherwise it gives every token's, to be pooled.
    generates: bool,
}

impl Llama {
    fn check_generates(&self, config: &Config) -> Result<()> {
        let class = config.architecture();
        match class.is_empty() || class.ends_with("ForCausalLM") || class.ends_with("ForConditionalGeneration") {
            true if self.settings.attention.is_causal => Ok(()),
            true => Err(config.refusal("use_bidirectional_attention", "false, unless a modules.json pools the tokens")),
            false => Err(config.refusal("architectures", "a ForCausalLM, unless a modules.json pools the tokens")),
        }
    }

    fn hidden_states(&self, g: &mut Net, ids: &str) -> Result<String> {
        let Self { settings: Settings { width, vocabulary, layers, ropes, is_gemma, .. }, root, generates } = self;
        g.scope = format!("{root}rotary_emb");
        let positions = if *generates { positions_after_cache(g, ids) } else { g.positions(ids) };
        let rotations = ropes.each_ref().map(|rope| rope.at(g, &positions));
        let mut x = g.embedding(&format!("{root}embed_tokens"), ids, [*vocabulary, *width])?;
        if *is_gemma {
            x = g.with_number("Mul", &x, (*width as f64).sqrt());
        }
        for (number, layer) in layers.iter().enumerate() {
            let at = format!("{root}layers.{number}");
            g.scope = at.clone();
            let rotation = layer.rotates.then(|| &rotations[usize::from(layer.reach.is_some())]);
            let attention = Attention { reach: layer.reach, ..self.settings.attention };
            let y = self.norm(g, &format!("{at}.input_layernorm"), &x, *width)?;
            let mut y = self.attend(g, &at, &y, attention, rotation, generates.then_some(number))?;
            // The cache has all that later tokens need of the others.
            if *generates && number + 1 == layers.len() {
                (x, y) = (g.token(&x, -1), g.token(&y, -1));
            }
            x = self.after_attention(g, &at, &x, &y)?;
        }
        self.norm(g, &format!("{root}norm"), &x, *width)
    }

    fn attend(
        &self,
        g: &mut Net,
        at: &str,
        x: &str,
        attention: Attention,
        rotation: Option<&Rotation>,
        cache: Option<usize>,
    ) -> Result<String> {
        let Settings { width, has_qkv_bias, norms_heads, .. } = self.settings;
        let Attention { heads, key_heads, size, .. } = attention;
        let [q, k, v] = [("q", heads), ("k", key_heads), ("v", key_heads)].map(|(name, heads)| -> Result<_> {
            let mut y = g.linear(&format!("{at}.self_attn.{name}_proj"), x, [heads * size, width], has_qkv_bias)?;
            if name != "v" && norms_heads {
                y = g.reshape(&y, &[1, -1, heads as i64, size as i64]);
                y = self.norm(g, &format!("{at}.self_attn.{name}_norm"), &y, size)?;
                y = g.reshape(&y, &[1, -1, (heads * size) as i64]);
            }
            Ok(rotation.filter(|_| name != "v").map(|rotation| rotation.apply(g, &y, heads)).unwrap_or(y))
        });
        Ok(attention.apply(g, [&q?, &k?, &v?], cache))
    }

    fn after_attention(&self, g: &mut Net, at: &str, x: &str, attended: &str) -> Result<String> {
        let Settings { width, attention, has_output_bias, is_gemma, .. } = self.settings;
        let norm = |g: &mut Net, name: &str, x: &str| self.norm(g, &format!("{at}.{name}_layernorm"), x, width);
        let dims = [width, attention.heads * attention.size];
        let y = g.linear(&format!("{at}.self_attn.o_proj"), attended, dims, has_output_bias)?;
        let y = if is_gemma { norm(g, "post_attention", &y)? } else { y };
        let x = g.op("Add", &[x, &y]);
        let y = norm(g, if is_gemma { "pre_feedforward" } else { "post_attention" }, &x)?;
        let y = self.feed_forward(g, at, &y)?;
        let y = if is_gemma { norm(g, "post_feedforward", &y)? } else { y };
        Ok(g.op("Add", &[&x, &y]))
    }

    fn feed_forward(&self, g: &mut Net, at: &str, x: &str) -> Result<String> {
        let Settings { width, inner_width, has_mlp_bias, activation, .. } = self.settings;
        let gate = g.linear(&format!("{at}.mlp.gate_proj"), x, [inner_width, width], has_mlp_bias)?;
        let gate = g.activate(&gate, activation);
        let up = g.linear(&format!("{at}.mlp.up_proj"), x, [inner_width, width], has_mlp_bias)?;
        let gated = g.op("Mul", &[&gate, &up]);
        g.linear(&format!("{at}.mlp.down_proj"), &gated, [width, inner_width], has_mlp_bias)
    }

    fn norm(&self, g: &mut Net, module: &str, x: &str, width: usize) -> Result<String> {
        let name = format!("{module}.weight");
        let scale = if self.settings.is_gemma {
            let scales = g.tensor(&name, &[width])?.elements::<f32>().iter().map(|weight| 1.0 + weight).collect();
            g.constant(Tensor::new([width], scales))
        } else {
            g.weight(&name, &[width])?
        };
        Ok(g.named(module, "RMSNormalization", &[x, &scale], &[("epsilon", Float(self.settings.epsilon as f32))]))
    }

    fn logits(&self, g: &mut Net, x: &str) -> Result<()> {
        let Settings { vocabulary, width, is_tied, logit_cap, .. } = self.settings;
        let module = if self.root.starts_with("language_model.") { "language_model.lm_head" } else { "lm_head" };
        let embedding = format!("{}embed_tokens.weight", self.root);
        g.scope = module.into();
        let mut logits = g.logits(module, is_tied.then_some(&embedding), x, [vocabulary, width])?;
        if let Some(cap) = logit_cap {
            logits = g.with_number("Div", &logits, cap);
            logits = g.op("Tanh", &[&logits]);
            logits = g.with_number("Mul", &logits, cap);
        }
        g.output("logits", &logits);
        Ok(())
    }
}
