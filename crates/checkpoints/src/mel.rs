//! Whisper's log-mel spectrogram, as part of the graph.

use crate::Result;
use crate::config::Config;
use crate::net::Net;
use modelc_frontend::Setting::{Int, Text};
use modelc_ir::Tensor;
use serde_json::{Value, json};
use std::f64::consts::LN_10;

const LONGEST_FRAME: usize = 8192;
/// Whatever the sample rate.
const HIGHEST_HERTZ: f64 = 8000.0;
/// Quieter parts than the loudest by so many powers of ten are raised to that.
const RANGE: f64 = 8.0;

pub(crate) struct Spectrogram {
    pub sample_rate: usize,
    /// In samples, like the next two.
    pub window: usize,
    pub hop: usize,
    frame: usize,
    pub bands: usize,
}

impl Spectrogram {
    /// The encoder takes so many bands and frames.
    pub fn read(preprocessor: &Value, bands: usize, frames: usize) -> Result<Self> {
        let defaults = json!({"sampling_rate": 16_000, "hop_length": 160, "n_fft": 400});
        let config = Config::new("preprocessor_config.json", preprocessor).with_defaults(&defaults);
        let (sample_rate, frame) = (config.size("sampling_rate")?, config.size_up_to("n_fft", LONGEST_FRAME)?);
        let hop = config.size_up_to("hop_length", frame / 2)?;
        let window = frames.saturating_mul(hop);
        config.require("feature_size", bands)?;
        config.require("chunk_length", window as f64 / sample_rate as f64)?;
        config.require("padding_side", "right")?;
        config.require("do_normalize", false)?;
        ["dither", "padding_value"].into_iter().try_for_each(|key| config.require(key, 0))?;
        // transformers computes the last three anew.
        config
            .ignore("feature_extractor_type processor_class return_attention_mask mel_filters n_samples nb_max_frames");
        config.finish().map(|()| Self { sample_rate, window, hop, frame, bands })
    }

    /// From `[1, window]` to `[1, bands, frames]`.
    pub fn apply(&self, g: &mut Net, samples: &str) -> String {
        g.scope = "spectrogram".into();
        // Frames are centred on their hops, and the one at the very end is left out.
        let (half, bins) = (self.frame as i64 / 2, self.frame / 2 + 1);
        let pads = g.integers(&[0, half, 0, self.frame as i64 - half - self.hop as i64]);
        let padded = g.op_with("Pad", &[samples, &pads], &[("mode", Text("reflect"))]);
        let [hop, frame] = [self.hop, self.frame].map(|size| g.constant(Tensor::scalar(size as i64)));
        let hann = g.op("HannWindow", &[&frame]);
        let spectrum = g.op("STFT", &[&padded, &hop, &hann]);
        let [real, imaginary] = [0, 1].map(|part| {
            let index = g.constant(Tensor::scalar(part as i64));
            let part = g.op_with("Gather", &[&spectrum, &index], &[("axis", Int(3))]);
            g.op("Mul", &[&part, &part])
        });
        let power = g.op("Add", &[&real, &imaginary]);
        let power = g.transpose(&power, &[0, 2, 1]);
        // On the left the filters are no weights, so `--weights` leaves them exact.
        let filters = g.constant(Tensor::new([self.bands, bins], self.filters(bins)));
        let mel = g.op("MatMul", &[&filters, &power]);
        let mel = g.with_number("Max", &mel, 1e-10);
        let level = g.op("Log", &[&mel]);
        let level = g.with_number("Div", &level, LN_10);
        let loudest = g.op("ReduceMax", &[&level]);
        let floor = g.with_number("Sub", &loudest, RANGE);
        let level = g.op("Max", &[&level, &floor]);
        let level = g.with_number("Add", &level, 4.0);
        g.with_number("Div", &level, 4.0)
    }

    /// Triangles of equal area on Slaney's scale, which is linear up to 15 mels at 1 kHz, and logarithmic above.
    fn filters(&self, bins: usize) -> Vec<f32> {
        let log_step = libm::log(6.4) / 27.0;
        let highest = 15.0 + libm::log(HIGHEST_HERTZ / 1000.0) / log_step;
        let edge = |number: usize| match highest * number as f64 / (self.bands + 1) as f64 {
            mel @ ..15.0 => mel * 1000.0 / 15.0,
            mel => 1000.0 * libm::exp((mel - 15.0) * log_step),
        };
        let band = |band: usize| {
            let [low, centre, high] = [band, band + 1, band + 2].map(edge);
            (0..bins).map(move |bin| {
                let hertz = (self.sample_rate / 2 * bin) as f64 / (bins - 1) as f64;
                let height = ((hertz - low) / (centre - low)).min((high - hertz) / (high - centre)).max(0.0);
                (2.0 * height / (high - low)) as f32
            })
        };
        (0..self.bands).flat_map(band).collect()
    }
}
