//! `modelc run` on a checkpoint: text or speech in, and text, an embedding or labels out.

pub mod bench;
mod labels;
mod session;

pub use session::Session;

use crate::terminal;
use anyhow::{Result, bail, ensure};
use clap::Args;
use modelc_harness::{TextAnswer, TextCall};
use serde_json::{Value, json};
use std::ffi::OsString;
use std::io::{BufRead, IsTerminal, Write};

const JSON_FORMAT: u32 = 1;

#[derive(Args)]
#[command(next_help_heading = "Text and speech")]
pub struct TextOptions {
    /// What a checkpoint replies to, embeds or classifies; twice for a pair [default: each line of stdin]
    #[arg(long, allow_hyphen_values = true)]
    text: Vec<OsString>,
    /// Continue the text, without the chat template
    #[arg(long)]
    raw: bool,
    /// End the reply after this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: Option<u32>,
    /// Draw each token, from logits divided by this [default: take the likeliest]
    #[arg(long, value_name = "X", value_parser = |text: &str| within(text, 0.0, 100.0))]
    temperature: Option<f32>,
    /// Draw only from this many of the likeliest tokens
    #[arg(long, value_name = "N", requires = "temperature")]
    top_k: Option<u32>,
    /// Draw only from the likeliest tokens that have this probability together
    #[arg(long, value_name = "X", requires = "temperature", value_parser = |text: &str| within(text, f32::MIN_POSITIVE, 1.0))]
    top_p: Option<f32>,
    /// Drop tokens with less than this share of the likeliest one's probability
    #[arg(long, value_name = "X", requires = "temperature", value_parser = |text: &str| within(text, 0.0, 1.0))]
    min_p: Option<f32>,
    /// Above 1, it makes tokens that came before less likely
    #[arg(long, value_name = "X", value_parser = |text: &str| within(text, 0.01, 100.0))]
    repetition_penalty: Option<f32>,
    /// Of the draws, and of a model's random operators [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// That of the speech, as in en [default: detected]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Print a line of JSON for each text
    #[arg(long)]
    json: bool,
}

fn within(text: &str, least: f32, most: f32) -> Result<f32, String> {
    text.parse()
        .ok()
        .filter(|number| (least..=most).contains(number))
        .ok_or(format!("it is no number from {least:.2} to {most}"))
}

fn floats(answer: &TextAnswer) -> Vec<f32> {
    answer.numbers.iter().copied().map(f32::from_bits).collect()
}

/// With the digits that an `f32` has.
fn json_number(number: f32) -> Value {
    number.to_string().parse::<f64>().map_or(Value::Null, Value::from)
}

fn spaced(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(" ")
}

impl TextOptions {
    /// The first that is given of those which only a reply has.
    fn of_replies(&self) -> Option<&'static str> {
        let given = [
            (self.raw, "--raw"),
            (self.max_tokens.is_some(), "--max-tokens"),
            (self.temperature.is_some(), "--temperature"),
            (self.repetition_penalty.is_some(), "--repetition-penalty"),
            (self.seed.is_some(), "--seed"),
        ];
        given.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag))
    }

    pub fn first_given(&self) -> Option<&'static str> {
        let given = [(!self.text.is_empty(), "--text"), (self.language.is_some(), "--language"), (self.json, "--json")];
        given.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag)).or(self.of_replies())
    }

    /// As the generated code lays it out.
    fn sampling(&self) -> Vec<u8> {
        let [temperature, top_p, min_p, penalty] =
            [self.temperature, self.top_p, self.min_p, self.repetition_penalty].map(|own| own.unwrap_or(0.0).to_bits());
        let fields = [temperature, self.top_k.unwrap_or(0), top_p, min_p, penalty, self.max_tokens.unwrap_or(0)];
        fields.map(u32::to_le_bytes).concat()
    }

    pub fn run(&self, session: &mut Session, sounds: &[String]) -> Result<()> {
        let task = session.task().to_owned();
        if let Some(flag) = self.of_replies().filter(|_| task != "generate") {
            bail!("{flag} is for a model that generates text, and this one's task is to {task}");
        }
        if task == "transcribe" {
            ensure!(
                self.text.is_empty() && !sounds.is_empty(),
                "this model takes speech\n  help: give it --input talk.wav"
            );
            let language = self.language.as_deref().unwrap_or_default().to_lowercase();
            return sounds.iter().try_for_each(|file| {
                self.reply(session, TextCall::Transcribe, &read_speech(session, file)?, language.as_bytes())
            });
        }
        ensure!(
            sounds.is_empty() && self.language.is_none(),
            "this model takes text\n  help: give it --text, or name a tensor, as in --input input_ids=ids.npy"
        );
        if let Some(seed) = self.seed {
            session.call(TextCall::Seed, &seed.to_le_bytes(), &[])?;
        }
        match &Vec::from_iter(self.text.iter().map(|text| text.as_encoded_bytes()))[..] {
            [] => self.converse(session),
            [text] => self.answer(session, text, None),
            [first, second] if task == "classify" => self.answer(session, first, Some(second)),
            _ => bail!("--text is given too often\n  help: give several texts on stdin, one in each line"),
        }
    }

    /// On a terminal, a text that is refused does not end it.
    fn converse(&self, session: &mut Session) -> Result<()> {
        let is_terminal = std::io::stdin().is_terminal();
        let prompt = || is_terminal.then(|| eprint!("> "));
        is_terminal.then(|| terminal::note("type a text in each line, and end with Ctrl-D"));
        prompt();
        for (number, line) in std::io::stdin().lock().split(b'\n').enumerate() {
            let line = line?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| number == 0).unwrap_or(&line);
            let text = line.strip_suffix(b"\r").unwrap_or(line);
            // Other tasks print a line for each line.
            let is_skipped = session.task() == "generate" && text.trim_ascii().is_empty();
            match if is_skipped { Ok(()) } else { self.answer(session, text, None) } {
                Err(error) if is_terminal => terminal::error(format_args!("{error:#}")),
                outcome => outcome.map_err(|error| error.context(format!("in line {}", number + 1)))?,
            }
            prompt();
        }
        Ok(())
    }

    fn answer(&self, session: &mut Session, text: &[u8], second: Option<&[u8]>) -> Result<()> {
        let (key, value, plain) = match session.task() {
            "generate" => {
                let chats = session.about["has_chat"] == true && !self.raw;
                return self.reply(
                    session,
                    if chats { TextCall::Chat } else { TextCall::Generate },
                    text,
                    &self.sampling(),
                );
            }
            "tokenize" => {
                let ids = session.call(TextCall::Tokenize, text, &[])?.numbers;
                ("tokens", json!(ids), spaced(&ids))
            }
            "embed" => {
                let embedding = floats(&session.call(TextCall::Encode, text, &[])?);
                ("embedding", embedding.iter().copied().map(json_number).collect(), spaced(&embedding))
            }
            _ => {
                let labels = labels::of(session, text, second)?;
                ("labels", labels.iter().map(labels::Scored::json).collect(), labels::table(&labels))
            }
        };
        println!("{}", if self.json { json!({"format": JSON_FORMAT, key: value}).to_string() } else { plain });
        Ok(())
    }

    fn reply(&self, session: &mut Session, call: TextCall, first: &[u8], second: &[u8]) -> Result<()> {
        if self.json {
            let TextAnswer { text, numbers, .. } = session.stream(call, first, second, &mut |_| ())?;
            println!("{}", json!({"format": JSON_FORMAT, "text": text, "tokens": numbers}));
            return Ok(());
        }
        let mut has_begun = false;
        let outcome = session.stream(call, first, second, &mut |piece| {
            // Whisper starts each phrase with a space.
            print!("{}", if call == TextCall::Transcribe && !has_begun { piece.trim_start() } else { piece });
            std::io::stdout().flush().ok();
            has_begun = true;
        });
        if has_begun || outcome.is_ok() {
            println!("");
        }
        outcome.map(drop)
    }
}

/// The samples' bytes.
fn read_speech(session: &Session, file: &str) -> Result<Vec<u8>> {
    let samples = modelc_inputs::read_speech(file.as_ref(), session.number("sample_rate") as u32)?;
    Ok(samples.into_iter().flat_map(f32::to_le_bytes).collect())
}
