//! The options that several commands share, and how their values are spelled.

use crate::flags::Given;
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use modelc_build::driver::named_size;
use modelc_build::{Embed, Options, Size, Target};
use modelc_harness::{Board, Harness, Language};
use std::time::Duration;

pub type ModelOptions = Given<false>;

impl ModelOptions {
    pub fn for_build(self) -> Options {
        self.over(Options::default())
    }

    /// For code that is compiled and run at once. Of `auto`'s paths, only this machine's is worth compiling.
    pub fn for_harness(self, lang: Lang, board: Option<Board>) -> anyhow::Result<(Options, Harness)> {
        let language = match lang {
            Lang::C => Language::C,
            Lang::Rust => Language::Rust,
        };
        let mut harness = match (self.over(Options::default()).target, board, lang) {
            (Target::Cuda, None, Lang::C) => Harness::on_gpu()?,
            (Target::Cuda, ..) => anyhow::bail!(
                "code for --target cuda is CUDA, and runs on this machine's GPU\n  help: leave out --lang and --board"
            ),
            (_, Some(board), _) => Harness::on_board(language, board)?,
            (_, None, _) => Harness::new(language)?,
        };
        let target = match board {
            Some(board) => board.name.parse().unwrap_or(Target::Portable),
            None if harness.toolchain.runner.is_empty() => Target::Native,
            None => Target::Auto,
        };
        let options = self.over(Options { target, no_std: harness.no_std, ..Options::default() }).or_embed(Embed::File);
        let name = options.name.clone().unwrap_or(harness.name);
        let (embed, no_std) = (options.embed.unwrap_or(Embed::File).into(), options.no_std);
        if no_std && matches!(lang, Lang::Rust) && options.target == Target::Native {
            // Without std, the compiler's flags decide which instruction sets a model may use.
            harness.toolchain.flags.insert(0, "-Ctarget-cpu=native".into());
        }
        Ok((options, Harness { name, embed, no_std, timeout: None, ..harness }))
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Lang {
    C,
    Rust,
}

pub fn board() -> impl TypedValueParser<Value = Board> {
    let named = |name: String| Board::ALL.into_iter().find(|board| board.name == name).expect("a listed name");
    PossibleValuesParser::new(Board::ALL.map(|board| board.name)).map(named)
}

pub fn one_size(text: &str) -> Result<(String, usize), String> {
    match named_size(text)? {
        (name, Size::One(size)) => Ok((name, size)),
        _ => Err("it takes one size".into()),
    }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "it is not a number of seconds".into())
}
