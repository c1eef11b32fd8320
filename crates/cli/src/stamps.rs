//! How a cache knows, without reading them, that files and modelc itself are as they were.

use std::path::PathBuf;
use std::sync::OnceLock;

static OWN_FILE: OnceLock<PathBuf> = OnceLock::new();

/// For a process in which modelc is a library.
pub fn set_own_file(file: PathBuf) {
    OWN_FILE.get_or_init(|| file);
}

pub fn own_file() -> Option<PathBuf> {
    OWN_FILE.get().cloned().or_else(|| std::env::current_exe().ok())
}

/// It changes whenever the file does.
pub fn stamp(file: &PathBuf) -> Option<String> {
    let about = file.metadata().ok()?;
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (about.ino(), about.ctime(), about.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = about.created().ok();
    Some(format!("{file:?} {} {:?} {changed:?}\n", about.len(), about.modified().ok()?))
}
