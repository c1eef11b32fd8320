//! `modelc completions`, `man` and `cmake`: the files that other tools want. The command prints them, so that they are
//! there however it was installed.

use crate::overwriting::Overwriting;
use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

#[derive(Args)]
pub struct Man {
    /// The command whose page to print [default: modelc itself]
    command: Option<String>,
    /// Write all the pages to this folder
    #[arg(short, value_name = "DIR", conflicts_with = "command")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwriting: Overwriting,
}

pub fn completions(Completions { shell }: Completions, mut modelc: Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut modelc, "modelc", &mut script);
    std::io::Write::write_all(&mut std::io::stdout(), &script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man(Man { command, out, overwriting }: Man, modelc: Command) -> Result<ExitCode> {
    let mut modelc = modelc.disable_help_subcommand(true);
    modelc.build();
    let page = |command: &Command| {
        let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
        page.render(&mut text).map(|()| (page.get_filename(), text))
    };
    if let Some(folder) = out {
        let pages = [&modelc].into_iter().chain(modelc.get_subcommands()).map(page);
        let files =
            pages.map(|page| page.map(|(name, text)| (folder.join(name), text))).collect::<Result<Vec<_>, _>>()?;
        overwriting.write(&files, &[], &[])?;
    } else {
        let named = |name| modelc.find_subcommand(&name).with_context(|| format!("there is no command {name:?}"));
        std::io::Write::write_all(&mut std::io::stdout(), &page(command.map_or(Ok(&modelc), named)?)?.1)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether `man` wrote the page that starts so.
pub fn is_own_page(start: &[u8]) -> bool {
    String::from_utf8_lossy(start).lines().any(|line| line.starts_with(".TH modelc"))
}

pub fn cmake() -> Result<ExitCode> {
    print!("{}", include_str!("modelc.cmake"));
    Ok(ExitCode::SUCCESS)
}
