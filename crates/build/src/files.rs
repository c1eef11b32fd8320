//! Writes a set of files so that all appear whole, or the old ones stay.

use crate::error::{Error, Result};
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A file's new contents, in a temporary file beside it until [`Staged::commit`].
struct Staged {
    temporary: PathBuf,
    destination: PathBuf,
}

impl Staged {
    fn new(destination: &Path, mut contents: impl Read) -> io::Result<Self> {
        let temporary = destination.with_file_name(format!(".modelc-{}.tmp", unique_tag()));
        let staged = Self { temporary, destination: destination.into() };
        let mut file = fs::File::create_new(&staged.temporary)?;
        let old = fs::metadata(destination).ok();
        // First, so that what was private is never readable.
        old.iter().try_for_each(|old| file.set_permissions(old.permissions()))?;
        io::copy(&mut contents, &mut file)?;
        if old.is_some() {
            // Some file systems tell of a full disk only now, and a crash must not leave neither contents.
            file.sync_data()?;
        }
        Ok(staged)
    }

    fn commit(&self) -> io::Result<()> {
        fs::rename(&self.temporary, &self.destination)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // After a commit there is nothing to remove.
        let _ = fs::remove_file(&self.temporary);
    }
}

fn unique_tag() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// Missing folders are made. A file that already has its contents is left alone, so that nothing is rebuilt for it.
/// `inputs` are files that must not be replaced.
pub fn write_all_or_nothing(files: &[(PathBuf, Vec<u8>)], inputs: &[PathBuf]) -> Result<()> {
    // The first file is the source. It goes last, so that whatever watches it finds the others in place.
    stage(files, inputs)?
        .iter()
        .rev()
        .try_for_each(|file| file.commit().map_err(|error| failure(&file.destination, &error)))
}

/// The same for one file that may be too large for memory.
pub fn write_streamed(path: &Path, contents: impl Read, inputs: &[PathBuf]) -> Result<()> {
    require_writable(path, inputs)?;
    resolve(path)
        .and_then(|destination| Staged::new(&destination, contents)?.commit())
        .map_err(|error| failure(path, &error))
}

/// Fails as writing the file would, for use before long work.
pub fn require_writable(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    stage(&[(path.into(), Vec::new())], inputs).map(drop)
}

fn failure(path: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::new(format!("cannot write {}: {why}", path.display()))
}

fn stage(files: &[(PathBuf, Vec<u8>)], inputs: &[PathBuf]) -> Result<Vec<Staged>> {
    let inputs: Vec<_> = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
    let (mut destinations, mut staged) = (Vec::new(), Vec::new());
    for (path, bytes) in files {
        let destination = resolve(path).map_err(|error| failure(path, &error))?;
        if inputs.contains(&destination) {
            return Err(failure(path, &"it is one of the files that were read").help("choose another name"));
        }
        if destinations.contains(&destination) {
            return Err(failure(path, &"two outputs have that name"));
        }
        if !holds(&destination, bytes).unwrap_or(false) {
            staged.push(Staged::new(&destination, &bytes[..]).map_err(|error| failure(path, &error))?);
        }
        destinations.push(destination);
    }
    Ok(staged)
}

/// Reads piece by piece, since the file may be as large as the weights.
fn holds(path: &Path, mut bytes: &[u8]) -> io::Result<bool> {
    let mut file = io::BufReader::with_capacity(1 << 20, fs::File::open(path)?);
    loop {
        let piece = file.fill_buf()?;
        let len = piece.len();
        match bytes.strip_prefix(piece) {
            Some(rest) if len > 0 => bytes = rest,
            rest => return Ok(rest.is_some_and(<[u8]>::is_empty)),
        }
        file.consume(len);
    }
}

/// The real place of a file that may not exist yet, with links followed.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => path.canonicalize(),
        Ok(_) => Err(io::Error::other("it exists and is not a plain file")),
        Err(_) => {
            let path = std::path::absolute(path)?;
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidFilename)?;
            fs::create_dir_all(folder)?;
            Ok(folder.canonicalize()?.join(name))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_path_leaves_the_folder_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        let [source, header] = ["net.c", "net.h"].map(|name| folder.path().join(name));
        fs::write(&source, "old").unwrap();
        fs::create_dir(&header).unwrap();
        let error = write_all_or_nothing(&[(source.clone(), b"new".into()), (header, b"new".into())], &[]).unwrap_err();
        assert!(error.to_string().contains("net.h: it exists and is not a plain file"), "{error}");
        assert_eq!(fs::read(&source).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    #[test]
    fn an_unchanged_file_keeps_its_time() {
        let folder = tempfile::tempdir().unwrap();
        let files = [(folder.path().join("new/folder/net.rs"), b"same".to_vec())];
        write_all_or_nothing(&files, &[]).unwrap();
        fs::File::options().write(true).open(&files[0].0).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        write_all_or_nothing(&files, &[]).unwrap();
        assert_eq!(fs::metadata(&files[0].0).unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
    }

    #[test]
    fn a_longer_shorter_or_other_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("net.rs");
        for contents in ["ab", "abc", "a", "b", ""] {
            write_all_or_nothing(&[(path.clone(), contents.into())], &[]).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), contents);
        }
    }

    #[test]
    fn an_input_is_known_under_another_spelling() {
        let folder = tempfile::tempdir().unwrap();
        let model = folder.path().join("net.json");
        fs::write(&model, "model").unwrap();
        let detour = folder.path().join("new/../net.json");
        assert!(write_all_or_nothing(&[(detour, b"report".into())], std::slice::from_ref(&model)).is_err());
        assert_eq!(fs::read(&model).unwrap(), b"model");
    }
}
