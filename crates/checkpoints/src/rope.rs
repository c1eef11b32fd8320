//! Rotary positions, and the ways to stretch them over a longer context.

use crate::Result;
use crate::config::Config;
use crate::net::Net;
use modelc_frontend::Setting::Int;
use modelc_ir::{ElementType, Tensor};
use serde_json::Value;
use std::f64::consts::TAU;

pub(crate) struct Rope {
    /// For each pair of a head's features, in radians for each token.
    frequencies: Vec<f64>,
    /// Of the cosines and the sines.
    gain: f64,
}

#[derive(Clone, Copy)]
enum Scaling {
    None,
    Linear,
    Llama3,
    Yarn,
}

impl Rope {
    /// `parameters` is the config's `key`, and may overrule `theta`. `most` is the model's own context.
    pub fn read(key: &str, parameters: &Value, theta: f64, head_size: usize, most: usize) -> Result<Self> {
        let config = Config::new(format!("the config's {key:?}"), parameters);
        let theta = config.optional_number("rope_theta")?.unwrap_or(theta);
        let frequency = |pair: usize| libm::pow(theta, -2.0 * pair as f64 / head_size as f64);
        let mut rope = Self { frequencies: (0..head_size / 2).map(frequency).collect(), gain: 1.0 };
        let kinds = [
            ("default", Scaling::None),
            // It changes nothing within the model's own context.
            ("dynamic", Scaling::None),
            ("linear", Scaling::Linear),
            ("llama3", Scaling::Llama3),
            ("yarn", Scaling::Yarn),
        ];
        let kind = config.choice("rope_type", &kinds)?.or(config.choice("type", &kinds)?);
        let trained = config.optional_size("original_max_position_embeddings")?.unwrap_or(most) as f64;
        match kind.unwrap_or(Scaling::None) {
            Scaling::None if kind.is_some() => config.ignore("factor"),
            Scaling::None => {}
            Scaling::Linear => rope.slow_down(config.number("factor")?, |_, _| 1.0),
            Scaling::Llama3 => {
                let (low, high) = (config.number("low_freq_factor")?, config.number("high_freq_factor")?);
                let share = |_, frequency: f64| 1.0 - ramp(trained * frequency / TAU, low, high);
                rope.slow_down(config.number("factor")?, share);
            }
            Scaling::Yarn => {
                let factor = config.optional_number("factor")?.unwrap_or(most as f64 / trained);
                rope.yarn(&config, factor, |turns| {
                    head_size as f64 * libm::log(trained / (turns * TAU)) / (2.0 * libm::log(theta))
                })?;
            }
        }
        // A GGUF file has what Llama 3's scaling comes to, in place of its parameters.
        let positive = |number: &Value| number.as_f64().filter(|number| *number > 0.0);
        let list =
            |list: &Value| list.as_array().filter(|list| list.len() == head_size / 2)?.iter().map(positive).collect();
        let divisors: Vec<_> = config.parse("rope_freqs", "a divisor for each frequency", list)?.unwrap_or_default();
        rope.frequencies.iter_mut().zip(divisors).for_each(|(frequency, divisor)| *frequency /= divisor);
        config.require("partial_rotary_factor", 1)?;
        config.finish().map(|()| rope)
    }

    /// `share` says, from a pair's number and frequency, how much of the slowing it gets.
    fn slow_down(&mut self, factor: f64, share: impl Fn(usize, f64) -> f64) {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            *frequency *= 1.0 + share(pair, *frequency) * (factor.recip() - 1.0);
        }
    }

    /// `pair_with` gives the pair that makes so many turns in the context that was trained.
    fn yarn(&mut self, config: &Config, factor: f64, pair_with: impl Fn(f64) -> f64) -> Result<()> {
        let mut low = pair_with(config.optional_number("beta_fast")?.unwrap_or(32.0));
        let mut high = pair_with(config.optional_number("beta_slow")?.unwrap_or(1.0));
        if config.get("truncate").is_none() || config.flag("truncate")? {
            (low, high) = (low.floor(), high.ceil());
        }
        let (low, high) = (low.max(0.0), high.min(2.0 * self.frequencies.len() as f64 - 1.0));
        self.slow_down(factor, |pair, _| ramp(pair as f64, low, high));
        let gain = |weight: f64| 1.0 + 0.1 * weight * libm::log(factor.max(1.0));
        let weights = config.optional_number("mscale")?.zip(config.optional_number("mscale_all_dim")?);
        let usual = weights.map_or(gain(1.0), |(own, all)| gain(own) / gain(all));
        self.gain = config.optional_number("attention_factor")?.unwrap_or(usual);
        config.ignore("finetuned");
        Ok(())
    }

    /// Each run computes its own angles: a table would grow with the context, and `--weights` would round it.
    pub fn at(&self, g: &mut Net, positions: &str) -> Rotation {
        let frequencies = Vec::from_iter(self.frequencies.iter().map(|&frequency| frequency as f32));
        let frequencies = g.constant(Tensor::new([frequencies.len()], frequencies));
        let positions = g.cast(positions, ElementType::F32);
        let positions = g.reshape(&positions, &[1, -1, 1]);
        let angles = g.op("Mul", &[&positions, &frequencies]);
        Rotation(["Cos", "Sin"].map(|function| {
            let values = g.op(function, &[&angles]);
            if self.gain == 1.0 { values } else { g.with_number("Mul", &values, self.gain) }
        }))
    }
}

/// From 0 at `low` to 1 at `high`.
fn ramp(x: f64, low: f64, high: f64) -> f64 {
    if low == high { f64::from(x > low) } else { ((x - low) / (high - low)).clamp(0.0, 1.0) }
}

/// The cosines and the sines of a run's tokens.
pub(crate) struct Rotation([String; 2]);

impl Rotation {
    /// To `[1, seq, heads * size]`.
    pub fn apply(&self, g: &mut Net, x: &str, heads: usize) -> String {
        g.op_with("RotaryEmbedding", &[x, &self.0[0], &self.0[1]], &[("num_heads", Int(heads as i64))])
    }
}
