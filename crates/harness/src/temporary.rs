//! Folders for work in progress. They hold a model's weights, so only their owner may look in.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};
use tempfile::TempDir;

static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn live() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child of a fork leaves it to the process that made it.
pub struct TemporaryFolder(PathBuf, u32);

impl TemporaryFolder {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let (mut live, mut builder) = (live(), tempfile::Builder::new());
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let path = builder.prefix("modelc-").tempdir_in(parent).map(TempDir::keep)?;
        live.push(path.clone());
        Ok(Self(path, std::process::id()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        if self.1 != std::process::id() {
            return;
        }
        let mut live = live();
        fs::remove_dir_all(&self.0).ok();
        live.retain(|path| *path != self.0);
    }
}

/// For a process that is about to end without unwinding. No folder can be made afterwards.
pub fn remove_temporary_folders() {
    let live = live();
    for path in live.iter() {
        // Under another name, a compiler that still runs can add nothing to it.
        let away = path.with_extension("ended");
        fs::remove_dir_all(if fs::rename(path, &away).is_ok() { &away } else { path }).ok();
    }
    std::mem::forget(live);
}
