//! Compiled programs, kept between commands under a hash of all that went into them.
//!
//! An entry appears whole, by a rename, and is never changed. So any number of processes can share the
//! folder, and any of them can remove an entry at any time. Entries hold weights, so only their owner may read them.

use crate::Toolchain;
use crate::temporary::TemporaryFolder;
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

/// Of entries. No other file is ever removed.
const EXTENSION: &str = "modelc-program";
/// An entry that is being written, in a folder of its own.
const STAGED: &str = "staged.modelc-program";
/// No copy takes this long, so an older staging folder was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug)]
pub struct Cache {
    pub folder: PathBuf,
    /// Those used longest ago are removed to stay within it.
    pub most_bytes: u64,
    /// The processor, since flags such as `-march=native` depend on it.
    pub machine: String,
}

impl Cache {
    /// The entry for the program that the toolchain makes of the files in `sources`.
    pub(crate) fn entry(&self, toolchain: &Toolchain, sources: &Path) -> io::Result<PathBuf> {
        let mut files = sources.read_dir()?.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?;
        files.sort();
        // A source holds the fingerprint of the weights beside it.
        files.retain(|file| file.extension().is_none_or(|extension| extension != "bin"));
        self.entry_of(toolchain, files.iter().map(fs::read).collect::<io::Result<Vec<_>>>()?)
    }

    /// The entry for what the toolchain makes of sources that these parts decide.
    pub fn entry_of(&self, toolchain: &Toolchain, parts: impl IntoIterator<Item: AsRef<[u8]>>) -> io::Result<PathBuf> {
        let version = Command::new(&toolchain.compiler[0]).args(&toolchain.compiler[1..]).arg("--version").output()?;
        let command = format!("{:?}", toolchain.compile_command(Path::new("folder/source"), Path::new("program")));
        let mut hash = Sha256::new();
        let mut add = |part: &[u8]| {
            hash.update(part.len().to_le_bytes());
            hash.update(part);
        };
        [self.machine.as_bytes(), command.as_bytes(), &version.stdout].into_iter().for_each(&mut add);
        parts.into_iter().for_each(|part| add(part.as_ref()));
        Ok(self.folder.join(format!("{:x}.{EXTENSION}", hash.finalize())))
    }

    pub(crate) fn fetch(&self, entry: &Path, program: &Path) -> io::Result<()> {
        fs::copy(entry, program)?;
        Self::mark_used(entry)
    }

    /// Unix lets nobody write a program that runs, and Windows wants that right for the time.
    pub fn mark_used(entry: &Path) -> io::Result<()> {
        File::options().read(true).write(cfg!(windows)).open(entry)?.set_modified(SystemTime::now())
    }

    pub fn store(&self, entry: &Path, program: &Path) -> io::Result<()> {
        let Some(room) = self.most_bytes.checked_sub(program.metadata()?.len()) else { return Ok(()) };
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&self.folder)?;
        self.remove_abandoned()?;
        self.shrink_to(room)?;
        let staging = TemporaryFolder::new_in(&self.folder)?;
        let staged = staging.path().join(STAGED);
        fs::copy(program, &staged)?;
        make_private(&staged)?;
        File::options().write(true).open(&staged)?.sync_all()?;
        fs::rename(staged, entry)
    }

    fn remove_abandoned(&self) -> io::Result<()> {
        let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
        for entry in self.folder.read_dir()?.flatten() {
            if entry.metadata().is_ok_and(|about| about.is_dir() && about.modified().is_ok_and(is_old)) {
                // Any other folder has no such file, and stays.
                fs::remove_file(entry.path().join(STAGED)).and_then(|()| fs::remove_dir(entry.path())).ok();
            }
        }
        Ok(())
    }

    fn shrink_to(&self, mut room: u64) -> io::Result<()> {
        let paths = self.folder.read_dir()?.flatten().map(|entry| entry.path());
        let described = |path: PathBuf| {
            let metadata = path
                .symlink_metadata()
                .ok()
                .filter(|about| about.is_file() && path.extension().is_some_and(|own| own == EXTENSION))?;
            // The first release left its entries open to all.
            make_private(&path).ok();
            Some((metadata.modified().ok()?, metadata.len(), path))
        };
        let mut entries: Vec<_> = paths.filter_map(described).collect();
        entries.sort();
        for (_, bytes, path) in entries.into_iter().rev() {
            match room.checked_sub(bytes) {
                Some(left) => room = left,
                // Another process may have been quicker.
                None => drop(fs::remove_file(path)),
            }
        }
        Ok(())
    }
}

#[cfg(unix)]
fn make_private(program: &Path) -> io::Result<()> {
    fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

/// There, a user's folder for caches is private.
#[cfg(not(unix))]
fn make_private(_program: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::UNIX_EPOCH;

    #[test]
    fn the_entries_used_longest_ago_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().into(), most_bytes: 25, machine: String::new() };
        let [program, copy] = ["program", "copy"].map(|name| folder.path().join(name));
        let [a, b, c, huge] = ["a", "b", "c", "huge"].map(|name| folder.path().join(format!("{name}.{EXTENSION}")));
        fs::write(&program, [7; 10]).unwrap();
        for (seconds, entry) in [(1, &a), (2, &b)] {
            cache.store(entry, &program).unwrap();
            File::options()
                .write(true)
                .open(entry)
                .unwrap()
                .set_modified(UNIX_EPOCH + Duration::from_secs(seconds))
                .unwrap();
        }
        cache.fetch(&a, &copy).unwrap();
        cache.store(&c, &program).unwrap();
        fs::write(&program, [7; 26]).unwrap();
        cache.store(&huge, &program).unwrap();
        assert_eq!([a, b, c, huge, program].map(|file| file.exists()), [true, false, true, false, true]);
        assert_eq!(fs::read(copy).unwrap(), [7; 10]);
    }

    #[test]
    #[cfg(unix)]
    fn what_a_killed_process_staged_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().into(), most_bytes: 1000, machine: String::new() };
        let [killed, running, users] =
            ["killed", "running", "users"].map(|name| folder.path().join(format!("modelc-{name}")));
        for (own, file) in [(&killed, STAGED), (&running, STAGED), (&users, "program")] {
            fs::create_dir(own).unwrap();
            fs::write(own.join(file), [7; 10]).unwrap();
        }
        for old in [&killed, &users] {
            File::open(old).unwrap().set_modified(UNIX_EPOCH).unwrap();
        }
        cache.store(&folder.path().join(format!("a.{EXTENSION}")), &users.join("program")).unwrap();
        assert_eq!(
            [killed, running.join(STAGED), users.join("program")].map(|path| path.exists()),
            [false, true, true]
        );
    }
}
