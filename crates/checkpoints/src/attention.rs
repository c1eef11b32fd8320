//! Attention with or without a KV cache, and the positions that follow from that cache.

use crate::net::Net;
use modelc_frontend::DeclaredDim::{Fixed, Named};
use modelc_frontend::Setting::{Float, Int};
use modelc_ir::ElementType;

#[derive(Clone, Copy)]
pub(crate) struct Attention {
    pub heads: usize,
    pub key_heads: usize,
    /// Of a head.
    pub size: usize,
    pub scale: f64,
    pub is_causal: bool,
    /// How many tokens away a key may be.
    pub reach: Option<usize>,
}

impl Attention {
    /// Every token sees every other.
    pub fn new(width: usize, heads: usize) -> Self {
        let size = width / heads;
        Self { heads, key_heads: heads, size, scale: (size as f64).sqrt().recip(), is_causal: false, reach: None }
    }

    /// The operands are `[1, seq, heads * size]`, like the result. `cache` is the number of a layer that keeps one.
    pub fn apply(&self, g: &mut Net, [q, k, v]: [&str; 3], cache: Option<usize>) -> String {
        let [k, v] = [k, v].map(|x| self.split(g, x, self.key_heads));
        self.over_heads(g, q, [&k, &v], cache)
    }

    /// As `[1, heads, seq, size]`.
    pub fn split(&self, g: &mut Net, x: &str, heads: usize) -> String {
        let x = g.reshape(x, &[1, -1, heads as i64, self.size as i64]);
        g.transpose(&x, &[0, 2, 1, 3])
    }

    /// For keys and values that are split already.
    pub fn over_heads(&self, g: &mut Net, q: &str, [k, v]: [&str; 2], cache: Option<usize>) -> String {
        let y = g.fresh_name("Attention");
        let (mut inputs, mut outputs) = (vec![self.split(g, q, self.heads), k.into(), v.into()], vec![y.clone()]);
        if let Some(layer) = cache {
            // In place of a mask.
            inputs.push(String::new());
            for kind in ["key", "value"] {
                let (past, present) = (format!("past_key_values.{layer}.{kind}"), format!("present.{layer}.{kind}"));
                let dims = vec![Fixed(1), Fixed(self.key_heads), Named("past".into()), Fixed(self.size)];
                g.draft.input(&past, ElementType::F32, dims);
                g.draft.output(&present);
                inputs.push(past);
                outputs.push(present);
            }
        }
        let reach = Int(self.reach.map_or(-1, |reach| reach as i64));
        let settings = [
            ("scale", Float(self.scale as f32)),
            ("is_causal", Int(self.is_causal.into())),
            ("left_window_size", reach),
            ("right_window_size", reach),
        ];
        g.draft.node("Attention", inputs, outputs, &settings);
        let y = g.transpose(&y, &[0, 2, 1, 3]);
        g.reshape(&y, &[1, -1, (self.heads * self.size) as i64])
    }
}

/// Of tokens that follow those in the cache.
pub(crate) fn positions_after_cache(g: &mut Net, ids: &str) -> String {
    let past = g.size("past_key_values.0.key", 2);
    g.positions_from(&past, ids)
}
