//! Writes a command's files. One that the user did not name is replaced only if modelc wrote it.

use crate::{integration, interrupt};
use anyhow::{Result, bail};
use clap::Args;
use modelc_build::driver::{require_writable, write_all_or_nothing};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// A mark lies within so many bytes of one end of its file.
const MARK_BYTES: u64 = 1024;

#[derive(Args)]
pub struct Overwriting {
    /// Replace a file that the command does not name and modelc did not write
    #[arg(long)]
    force: bool,
}

impl Overwriting {
    /// `named` are those among `files` that the user spelled out, and `protected` what the command was given.
    pub fn write(&self, files: &[(PathBuf, Vec<u8>)], named: &[&Path], protected: &[PathBuf]) -> Result<()> {
        let is_at_stake = |path: &Path| path.metadata().is_ok_and(|about| about.is_file() && about.len() > 0);
        let mut unnamed = files.iter().map(|(path, _)| path.as_path()).filter(|path| !named.contains(path));
        if let Some(path) = unnamed.find(|path| !self.force && is_at_stake(path) && !is_own(path).unwrap_or(false)) {
            // A file that was read has a refusal of its own, which `--force` does not lift.
            interrupt::deferred(|| require_writable(path, protected))?;
            bail!(
                "cannot write {}: it exists, and modelc did not write it\n  \
                 help: move it or choose another name for the output, or replace it with --force",
                path.display()
            );
        }
        write(files, protected)
    }
}

/// For files that the user named. Ctrl-C waits for it, so that it leaves neither half of them nor temporary ones.
pub fn write(files: &[(PathBuf, Vec<u8>)], protected: &[PathBuf]) -> Result<()> {
    Ok(interrupt::deferred(|| write_all_or_nothing(files, protected))?)
}

/// Asks the writer of that kind of file, which knows what every release has put in one.
fn is_own(path: &Path) -> io::Result<bool> {
    let part = |start| {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(start))?;
        file.take(MARK_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let end = || part(path.metadata()?.len().saturating_sub(MARK_BYTES));
    Ok(match path.extension().and_then(|extension| extension.to_str()) {
        Some("h") => modelc_emit::is_own_header(&part(0)?),
        Some("1") => integration::is_own_page(&part(0)?),
        Some("npy") => modelc_frontend::is_own_npy(&part(0)?),
        Some("bin") => modelc_emit::is_own_side_file(&end()?),
        Some("wav") => crate::sound_file::is_own_sound(&end()?),
        Some("safetensors") => modelc_frontend::is_own_safetensors(File::open(path)?)?,
        _ => false,
    })
}
