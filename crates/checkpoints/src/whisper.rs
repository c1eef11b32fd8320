//! Whisper: `encode` turns a window of sound into the keys and values that `decode` attends to.

use crate::attention::{Attention, positions_after_cache};
use crate::config::{self, Config, whole};
use crate::mel::Spectrogram;
use crate::net::{Activation, Net};
use crate::{Checkpoint, Decoder, Result, Speech, Store, Task};
use modelc_frontend::DeclaredDim::Fixed;
use modelc_frontend::Setting::Ints;
use modelc_ir::ElementType::F32;
use serde_json::{Value, json};

const EPSILON: f64 = 1e-5;
const MOST_BANDS: usize = 1024;
const MOST_POSITIONS: usize = 1 << 16;
/// Of the encoder's second convolution.
const STRIDE: usize = 2;
const PROMPT_TOKENS: usize = 4;

pub(crate) fn build(store: &Store, context: Option<usize>) -> Result<Checkpoint> {
    let mut g = Net::new(store);
    let whisper = Whisper::read(&g)?;
    let decoder = Decoder::new(store, config::context(context, None, whisper.context)?, whisper.vocabulary)?;
    if decoder.context <= PROMPT_TOKENS {
        return Err(format!(
            "a context of {} is too short\n  help: Whisper's prompt alone has {PROMPT_TOKENS} tokens",
            decoder.context
        ));
    }
    let speech = speech(store, &whisper.spectrogram, whisper.vocabulary)?;
    whisper.encode(&mut g)?;
    let encode = g.model();
    whisper.decode(&mut g)?;
    let entries = vec![("encode".into(), encode), ("decode".into(), g.model())];
    g.finish("").map(|()| Checkpoint::new(Task::Transcribe(decoder, speech), entries))
}

struct Whisper {
    spectrogram: Spectrogram,
    vocabulary: usize,
    width: usize,
    /// The encoder's, for a window.
    positions: usize,
    context: usize,
    encoder: Stack,
    decoder: Stack,
    activation: Activation,
    is_tied: bool,
}

struct Stack {
    name: String,
    layers: usize,
    attention: Attention,
    inner_width: usize,
}

impl Whisper {
    fn read(g: &Net) -> Result<Self> {
        let defaults = json!({"activation_function": "gelu", "tie_word_embeddings": true});
        let config = &Config::of_model(&g.store.config).with_defaults(&defaults);
        if !["", "WhisperForConditionalGeneration", "WhisperModel"].contains(&config.architecture()) {
            return Err(config.refusal("architectures", "WhisperForConditionalGeneration"));
        }
        let (width, positions) = (config.size("d_model")?, config.size_up_to("max_source_positions", MOST_POSITIONS)?);
        let stack = |name: &str| -> Result<_> {
            Ok(Stack {
                name: format!("{}{name}", g.root(&["model.", ""], "encoder.conv1.weight")),
                layers: config.layers(&format!("{name}_layers"))?,
                attention: Attention::new(width, config.divisor(&format!("{name}_attention_heads"), width)?),
                inner_width: config.size(&format!("{name}_ffn_dim"))?,
            })
        };
        let preprocessor = g.store.parts.get("preprocessor_config.json").unwrap_or(&Value::Null);
        let bands = config.size_up_to("num_mel_bins", MOST_BANDS)?;
        let whisper = Self {
            spectrogram: Spectrogram::read(preprocessor, bands, STRIDE * positions)?,
            vocabulary: config.size("vocab_size")?,
            width,
            positions,
            context: config.size("max_target_positions")?,
            encoder: stack("encoder")?,
            decoder: stack("decoder")?,
            activation: Activation::read(config, "activation_function")?,
            is_tied: config.flag("tie_word_embeddings")?,
        };
        config.ignore("num_hidden_layers apply_spec_augment mask_* median_filter_width classifier_proj_size");
        config.ignore("use_weighted_layer_sum is_encoder_decoder is_decoder");
        config.require("scale_embedding", false)?;
        config.finish_model().map(|()| whisper)
    }

    fn encode(&self, g: &mut Net) -> Result<()> {
        let Self { width, encoder: stack @ Stack { name, .. }, .. } = self;
        g.draft.input("samples", F32, vec![Fixed(1), Fixed(self.spectrogram.window)]);
        let mut x = self.spectrogram.apply(g, "samples");
        g.scope = name.clone();
        for (module, channels, stride) in [("conv1", self.spectrogram.bands, 1), ("conv2", *width, STRIDE as i64)] {
            let weight = g.weight(&format!("{name}.{module}.weight"), &[*width, channels, 3])?;
            let bias = g.weight(&format!("{name}.{module}.bias"), &[*width])?;
            let settings = [("pads", Ints(&[1, 1])), ("strides", Ints(&[stride]))];
            x = g.named(&format!("{name}.{module}"), "Conv", &[&x, &weight, &bias], &settings);
            x = g.activate(&x, Activation::Gelu);
        }
        x = g.transpose(&x, &[0, 2, 1]);
        let positions = g.tensor(&format!("{name}.embed_positions.weight"), &[self.positions, *width])?;
        let positions = g.constant(positions.plain());
        x = g.op("Add", &[&x, &positions]);
        for number in 0..stack.layers {
            let at = format!("{name}.layers.{number}");
            x = self.attend_to_self(g, &at, &x, stack.attention, None)?;
            x = self.feed_forward(g, &at, &x, stack)?;
        }
        x = g.layer_norm(&format!("{name}.layer_norm"), &x, *width, EPSILON)?;

        let Stack { name, layers, attention, .. } = &self.decoder;
        for number in 0..*layers {
            let [keys, values] = ["k", "v"].map(|kind| -> Result<_> {
                let y = self.project(g, &format!("{name}.layers.{number}.encoder_attn"), kind, &x)?;
                Ok(attention.split(g, &y, attention.heads))
            });
            // One query meets keys fastest where they lie side by side.
            let keys = g.transpose(&keys?, &[0, 1, 3, 2]);
            g.output(&format!("cross.{number}.key"), &keys);
            g.output(&format!("cross.{number}.value"), &values?);
        }
        Ok(())
    }

    fn decode(&self, g: &mut Net) -> Result<()> {
        let Self { width, vocabulary, decoder: stack @ Stack { name, .. }, .. } = self;
        g.scope = name.clone();
        let ids = g.token_input("input_ids");
        let positions = positions_after_cache(g, &ids);
        let positions = g.embedding(&format!("{name}.embed_positions"), &positions, [self.context, *width])?;
        let mut x = g.embedding(&format!("{name}.embed_tokens"), &ids, [*vocabulary, *width])?;
        x = g.op("Add", &[&x, &positions]);
        for number in 0..stack.layers {
            let at = format!("{name}.layers.{number}");
            x = self.attend_to_self(g, &at, &x, Attention { is_causal: true, ..stack.attention }, Some(number))?;
            x = self.attend_to_sound(g, &at, &x, number)?;
            x = self.feed_forward(g, &at, &x, stack)?;
        }
        x = g.token(&x, -1);
        x = g.layer_norm(&format!("{name}.layer_norm"), &x, *width, EPSILON)?;
        let embedding = format!("{name}.embed_tokens.weight");
        let logits = g.logits("proj_out", self.is_tied.then_some(&embedding), &x, [*vocabulary, *width])?;
        g.output("logits", &logits);
        Ok(())
    }

    fn project(&self, g: &mut Net, module: &str, kind: &str, x: &str) -> Result<String> {
        g.linear(&format!("{module}.{kind}_proj"), x, [self.width; 2], kind != "k")
    }

    fn attend_to_self(
        &self,
        g: &mut Net,
        at: &str,
        x: &str,
        attention: Attention,
        cache: Option<usize>,
    ) -> Result<String> {
        let module = format!("{at}.self_attn");
        g.scope = at.into();
        let y = g.layer_norm(&format!("{module}_layer_norm"), x, self.width, EPSILON)?;
        let [q, k, v] = ["q", "k", "v"].map(|kind| self.project(g, &module, kind, &y));
        let y = attention.apply(g, [&q?, &k?, &v?], cache);
        let y = self.project(g, &module, "out", &y)?;
        Ok(g.op("Add", &[x, &y]))
    }

    fn attend_to_sound(&self, g: &mut Net, at: &str, x: &str, layer: usize) -> Result<String> {
        let (module, attention @ Attention { heads, size, .. }) =
            (format!("{at}.encoder_attn"), self.decoder.attention);
        let (keys, values) = (format!("cross.{layer}.key"), format!("cross.{layer}.value"));
        g.draft.input(&keys, F32, [1, heads, size, self.positions].map(Fixed).into());
        g.draft.input(&values, F32, [1, heads, self.positions, size].map(Fixed).into());
        let keys = g.transpose(&keys, &[0, 1, 3, 2]);
        let y = g.layer_norm(&format!("{module}_layer_norm"), x, self.width, EPSILON)?;
        let q = self.project(g, &module, "q", &y)?;
        let y = attention.over_heads(g, &q, [&keys, &values], None);
        let y = self.project(g, &module, "out", &y)?;
        Ok(g.op("Add", &[x, &y]))
    }

    fn feed_forward(&self, g: &mut Net, at: &str, x: &str, stack: &Stack) -> Result<String> {
        let y = g.layer_norm(&format!("{at}.final_layer_norm"), x, self.width, EPSILON)?;
        let y = g.linear(&format!("{at}.fc1"), &y, [stack.inner_width, self.width], true)?;
        let y = g.activate(&y, self.activation);
        let y = g.linear(&format!("{at}.fc2"), &y, [self.width, stack.inner_width], true)?;
        Ok(g.op("Add", &[x, &y]))
    }
}

fn speech(store: &Store, spectrogram: &Spectrogram, vocabulary: usize) -> Result<Speech> {
    const WANTED: &str = "as in the generation_config.json of the Whisper that this one was trained from";
    let as_token = |value: &Value| whole(value).filter(|&token| token < vocabulary).map(|token| token as u32);
    let token = |key: &str| {
        let config = config::generation(store, key);
        config.parse(key, WANTED, as_token)?.ok_or_else(|| config.refusal(key, WANTED))
    };
    let tokens = |key| config::generation(store, key).tokens(key, vocabulary);
    token("eos_token_id")?;
    let no_timestamps = token("no_timestamps_token_id")?;
    let config = Config::new("the generation config", &store.generation_config);
    config.require("task", "transcribe")?;
    let (mut languages, mut transcribe) = (None, None);
    if config.get("is_multilingual").is_none_or(|is_multilingual| is_multilingual != false) {
        let language =
            |(name, token): (&String, &Value)| Some((name.trim_matches(['<', '|', '>']).into(), as_token(token)?));
        languages = config.parse("lang_to_id", WANTED, |all| all.as_object()?.iter().map(language).collect())?;
        transcribe = config.parse("task_to_id", WANTED, |tasks| as_token(&tasks["transcribe"]))?;
        if languages.is_none() || transcribe.is_none() {
            return Err(config.refusal(if languages.is_none() { "lang_to_id" } else { "task_to_id" }, WANTED));
        }
    }
    let last = vocabulary.saturating_sub(no_timestamps as usize + 2);
    let latest = config.whole("max_initial_timestamp_index", 0, usize::MAX)?.map_or(last, |index| index.min(last));
    Ok(Speech {
        sample_rate: spectrogram.sample_rate as u32,
        window: spectrogram.window,
        start: token("decoder_start_token_id")?,
        languages: languages.unwrap_or_default(),
        transcribe,
        no_timestamps,
        samples_per_timestamp: STRIDE * spectrogram.hop,
        latest_first_timestamp: latest as u32,
        suppressed: tokens("suppress_tokens")?,
        suppressed_at_first: tokens("begin_suppress_tokens")?,
    })
}
