//! `modelc bench` on a checkpoint that generates or transcribes.

use super::{JSON_FORMAT, Session, read_speech};
use crate::display::duration;
use crate::terminal::working;
use anyhow::{Result, bail, ensure};
use clap::Args;
use modelc_harness::TextCall;
use serde_json::json;
use std::time::{Duration, Instant};

const PROMPT_TOKENS: usize = 256;
const NEW_TOKENS: usize = 64;
const LEAST_SAMPLES: usize = 3;

#[derive(Args)]
#[command(next_help_heading = "Text and speech")]
pub struct Lengths {
    /// The length of the prompt that a checkpoint reads [default: 256, or half its context]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    prompt_tokens: Option<u32>,
    /// The tokens that it then adds one by one [default: 64, or half its context]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    new_tokens: Option<u32>,
}

/// The median seconds of each part of the work, after one round to warm up, and the number of rounds.
fn medians<const N: usize>(time: Duration, mut round: impl FnMut() -> Result<[f64; N]>) -> Result<([f64; N], usize)> {
    round()?;
    let (start, mut rounds) = (Instant::now(), Vec::new());
    while rounds.len() < LEAST_SAMPLES || start.elapsed() < time {
        rounds.push(round()?);
    }
    let median = |part: usize| {
        rounds.sort_by(|a, b| a[part].total_cmp(&b[part]));
        rounds[rounds.len() / 2][part]
    };
    Ok((std::array::from_fn(median), rounds.len()))
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_| start.elapsed().as_secs_f64())
}

impl Lengths {
    pub fn are_given(&self) -> bool {
        self.prompt_tokens.is_some() || self.new_tokens.is_some()
    }

    pub fn time(&self, session: &mut Session, sounds: &[String], time: Duration, as_json: bool) -> Result<()> {
        match (session.task(), sounds) {
            ("generate", []) => self.time_tokens(session, time, as_json),
            ("transcribe", [file]) if !self.are_given() => time_speech(session, file, time, as_json),
            ("transcribe", _) => {
                bail!("this model is timed on speech\n  help: give it one --input talk.wav, and no numbers of tokens")
            }
            ("generate", _) => bail!("this model is timed on tokens of its own\n  help: leave --input out"),
            (task, _) => {
                bail!("this model's task is to {task}\n  help: time a text of some length with --size seq=128")
            }
        }
    }

    /// No token is chosen, so no stop token can end it.
    fn time_tokens(&self, session: &mut Session, time: Duration, as_json: bool) -> Result<()> {
        let (context, chunk) = (session.number("context"), session.number("chunk"));
        let length = |given: Option<u32>, usual: usize| given.map_or(usual.min(context / 2).max(1), |own| own as usize);
        let (prompt, new) = (length(self.prompt_tokens, PROMPT_TOKENS), length(self.new_tokens, NEW_TOKENS));
        ensure!(
            prompt + new <= context,
            "{prompt} and {new} tokens do not fit the context of {context}\n  help: raise --context"
        );
        let words = session.call(TextCall::Tokenize, b"The quick brown fox jumps over the lazy dog.", &[])?.numbers;
        let ids = Vec::from_iter(words.into_iter().cycle().take(prompt + new).flat_map(u32::to_le_bytes));
        let (prompt_ids, new_ids) = ids.split_at(ids.len().min(4 * prompt));
        let round = || {
            session.call(TextCall::Reset, &[], &[])?;
            let mut feed = |ids: &[u8], step: usize| {
                timed(|| ids.chunks(4 * step).try_for_each(|part| session.call(TextCall::Feed, part, &[]).map(drop)))
            };
            Ok([feed(prompt_ids, chunk)?, feed(new_ids, 1)?])
        };
        let ([reading, writing], samples) = working("timing", || medians(time, round))?;
        let (reads, writes) = (prompt as f64 / reading, new as f64 / writing);
        let result = json!({
            "format": JSON_FORMAT,
            "prompt_tokens": prompt,
            "new_tokens": new,
            "prompt_tokens_per_second": reads,
            "tokens_per_second": writes,
            "samples": samples,
        });
        match as_json {
            true => println!("{result:#}"),
            false => println!(
                "{reads:.1} tokens/s for a prompt of {prompt}, then {writes:.1} tokens/s for {new} ({samples} samples)"
            ),
        }
        Ok(())
    }
}

fn time_speech(session: &mut Session, file: &str, time: Duration, as_json: bool) -> Result<()> {
    let sound = read_speech(session, file)?;
    let length = (sound.len() / 4) as f64 / session.number("sample_rate") as f64;
    let round = || Ok([timed(|| session.call(TextCall::Transcribe, &sound, &[]))?]);
    let ([median], samples) = working("timing", || medians(time, round))?;
    let result = json!({"format": JSON_FORMAT, "median_seconds": median, "sound_seconds": length, "samples": samples});
    match as_json {
        true => println!("{result:#}"),
        false => println!("median {} for {} of sound ({samples} samples)", duration(median), duration(length)),
    }
    Ok(())
}
