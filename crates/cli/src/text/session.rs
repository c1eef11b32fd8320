//! A checkpoint's running program: compiled, or taken from the cache without reading the weights.

use crate::stamps::{own_file, stamp};
use crate::subject::{cache_for_weights, pass_on_warnings};
use crate::terminal::{self, working};
use anyhow::{Context, Result, bail};
use modelc_build::driver::{Caller, Patience, Source};
use modelc_build::{Embed, Options};
use modelc_harness::{Harness, Language, TextAnswer, TextCall, TextMain, TextProgram};
use modelc_loops::TextTask;
use modelc_passes::Compiled;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const ERR_SHAPE: i32 = 3;
const ERR_TEXT: i32 = 12;

pub struct Session {
    program: TextProgram,
    /// The `task`, and the numbers and labels that belong to it.
    pub about: Value,
}

struct Build {
    language: Language,
    main: Option<TextMain>,
}

impl Caller for Build {
    const PATIENCE: Option<Patience> = None;

    fn working<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
        working(doing, work)
    }

    fn note(&mut self, note: &str) {
        terminal::note(note);
    }

    fn warning(&mut self, warning: &str) {
        terminal::warning(warning);
    }

    fn compiled(&mut self, Compiled { module, .. }: &Compiled) {
        let text = module.text.as_ref().expect("a checkpoint has text calls");
        let mut about = match &text.task {
            TextTask::Tokenize => json!({"task": "tokenize"}),
            TextTask::Embed { .. } => json!({"task": "embed"}),
            TextTask::Classify { is_for_each_token } => {
                let labels = &module.vocabularies[0].labels;
                json!({"task": if *is_for_each_token { "tag" } else { "classify" }, "labels": labels})
            }
            TextTask::Generate { has_chat, chunk } => json!({"task": "generate", "has_chat": has_chat, "chunk": chunk}),
            TextTask::Transcribe { sample_rate } => json!({"task": "transcribe", "sample_rate": sample_rate}),
        };
        (about["context"], about["text_bytes"]) = (text.context.into(), text.text_bytes.into());
        self.main = Some(TextMain::new(module, self.language, &about.to_string()));
    }
}

/// The files that reading the checkpoint may touch.
fn files_around(model: &Path) -> Vec<PathBuf> {
    let within = |folder: &Path| Vec::from_iter(crate::case::entries(folder).into_iter().flatten());
    let folder = if model.is_dir() { model } else { model.parent().unwrap_or(model) }.join(".");
    let mut all = if folder.join("config.json").exists() { within(&folder) } else { vec![model.into()] };
    all.extend(Vec::from_iter(all.iter().filter(|path| !path.ends_with(".git")).flat_map(|inner| within(inner))));
    all.into_iter().filter(|path| path.is_file()).filter_map(|path| std::path::absolute(path).ok()).collect()
}

impl Session {
    pub fn open(model: &Path, options: &Options, harness: &Harness) -> Result<Self> {
        let language = harness.toolchain.language;
        let mut options = options.clone().embed(Embed::None).name("net");
        options.out = if language == Language::C { "net.c" } else { "net.rs" }.into();
        let harness = &Harness { cache: cache_for_weights("checkpoints"), ..harness.clone() };

        let mut stamped = files_around(model);
        stamped.extend(options.tuning.iter().flat_map(std::path::absolute).chain(own_file()));
        let stamps = stamped.iter().map(stamp).collect::<Option<String>>();
        let has_side_effects = options.report.is_some() || !options.dump_after.is_empty();
        let key =
            stamps.filter(|_| !has_side_effects).map(|stamps| format!("{:?} {options:?} {stamps}", model.file_name()));
        let mut program = match key.as_ref().and_then(|key| TextProgram::cached(harness, key)) {
            Some(program) => program,
            None => {
                let (source, mut build) =
                    (working("reading", || Source::read(model, &options))?, Build { language, main: None });
                let mut files = source.generate(&mut build, &mut std::io::stdout())?.files;
                let report = files.split_off(files.len() - usize::from(options.report.is_some()));
                crate::overwriting::write(&report, &source.files)?;
                let is_covered = source.files.iter().flat_map(std::path::absolute).all(|file| stamped.contains(&file));
                let (main, key) = (build.main.expect("it was compiled"), key.filter(|_| is_covered));
                drop(source);
                let (program, warnings) =
                    working("compiling", || TextProgram::compile(harness, main, files, key.as_deref()))?;
                pass_on_warnings(&warnings);
                program
            }
        };
        let about = serde_json::from_str(&program.call(TextCall::About, &[], &[], &mut |_| ())?.text)?;
        Ok(Self { program, about })
    }

    pub fn task(&self) -> &str {
        self.about["task"].as_str().unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> usize {
        self.about[key].as_u64().unwrap_or(0) as usize
    }

    pub fn call(&mut self, call: TextCall, first: &[u8], second: &[u8]) -> Result<TextAnswer> {
        self.stream(call, first, second, &mut |_| ())
    }

    /// A status becomes an error that names its cause.
    pub fn stream(
        &mut self,
        call: TextCall,
        first: &[u8],
        second: &[u8],
        pieces: &mut dyn FnMut(&str),
    ) -> Result<TextAnswer> {
        let answer = self.program.call(call, first, second, pieces).context("cannot run the model")?;
        let (context, most_bytes) = (self.number("context"), self.number("text_bytes"));
        let (bytes, replies) = (first.len().max(second.len()), matches!(call, TextCall::Generate | TextCall::Chat));
        let help = "help: shorten it, or raise --context if the model allows";
        match (answer.status, call) {
            (0, _) => Ok(answer),
            (ERR_TEXT, TextCall::Transcribe) => {
                bail!(
                    "the model has no language {:?}\n  help: give a code such as en or de",
                    String::from_utf8_lossy(second)
                )
            }
            (ERR_SHAPE, TextCall::Transcribe) => {
                bail!("the transcript does not end within the context of {context} tokens")
            }
            (ERR_TEXT, _) => bail!("the text is not UTF-8\n  help: convert it, as with iconv -t UTF-8"),
            (ERR_SHAPE, _) if bytes > most_bytes => {
                bail!("the text has {bytes} bytes, and the limit is {most_bytes}\n  {help}")
            }
            (ERR_SHAPE, _) if replies && !answer.numbers.is_empty() => bail!(
                "the reply does not end within the context of {context} tokens\n  help: end it with --max-tokens, or raise --context"
            ),
            (ERR_SHAPE, TextCall::Tokenize) => bail!("normalizing makes the text too long\n  {help}"),
            (ERR_SHAPE, TextCall::Chat) => {
                bail!("the conversation would be longer than the context of {context} tokens\n  {help}")
            }
            (ERR_SHAPE, TextCall::EncodePair) => {
                bail!("the texts are longer than the context of {context} tokens\n  {help}")
            }
            (ERR_SHAPE, TextCall::Generate | TextCall::Encode) => {
                match self.call(TextCall::Tokenize, first, &[])?.numbers.len() {
                    0 => bail!("the text has no tokens"),
                    count => bail!("the text has {count} tokens, and the context is {context}\n  {help}"),
                }
            }
            (status, _) => bail!("the generated code gives the status {status}"),
        }
    }
}
