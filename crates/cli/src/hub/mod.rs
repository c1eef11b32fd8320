//! `hf:OWNER/NAME[/FILE]`: a model of the Hugging Face hub, in the cache that its other clients use.

mod client;
mod wanted;

use crate::terminal;
use anyhow::{Context, Result, anyhow, bail, ensure};
use client::Client;
use std::env::var_os;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// In a repository's folder: for each revision, it marks that all of its checkpoint is there.
const WHOLE: &str = ".modelc";

fn variable(name: &str) -> Option<PathBuf> {
    var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn home() -> Option<PathBuf> {
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    variable("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn is_on(name: &str) -> bool {
    std::env::var(name).is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

/// Whether a name from the user or the hub stays within the folder that it is joined to.
fn is_inside(name: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_));
    !name.is_empty()
        && !name.contains(['\\', ':'])
        && !name.contains(char::is_control)
        && Path::new(name).components().all(is_plain)
}

/// The model's place on this machine. Any path without `hf:` is that already.
pub fn resolve(model: &Path) -> Result<PathBuf> {
    let Some(name) = model.to_str().and_then(|text| text.strip_prefix("hf:")).filter(|_| !model.exists()) else {
        return Ok(model.into());
    };
    let parts = Vec::from_iter(name.trim_end_matches('/').splitn(3, '/'));
    let is_word = |word: &&str| {
        is_inside(word) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    ensure!(
        parts.len() >= 2 && parts[..2].iter().all(is_word) && parts.iter().all(|part| is_inside(part)),
        "hf:{name} names no model\n  help: write hf:OWNER/NAME, or hf:OWNER/NAME/FILE for one file"
    );
    let hub = variable("HF_HUB_CACHE").or(variable("HUGGINGFACE_HUB_CACHE")).or_else(|| Some(home()?.join("hub")));
    let folder = hub
        .context("there is no folder for downloads\n  help: set HF_HOME")?
        .join(format!("models--{}--{}", parts[0], parts[1]));
    let (repository, file) = (parts[..2].join("/"), parts.get(2).copied());

    let revision = fs::read_to_string(folder.join("refs/main")).ok().filter(|revision| is_inside(revision.trim()));
    let cached = revision.as_deref().map(str::trim).and_then(|revision| {
        let path = folder.join("snapshots").join(revision);
        let path = file.map_or(path.clone(), |file| path.join(file));
        let is_whole = file.is_some() || folder.join(WHOLE).join(revision).exists();
        path.exists().then_some((path, is_whole))
    });
    match cached {
        Some((path, is_whole)) if is_whole || is_on("HF_HUB_OFFLINE") => Ok(path),
        _ if is_on("HF_HUB_OFFLINE") => {
            bail!("hf:{name} is not in {}, and HF_HUB_OFFLINE is set", folder.display())
        }
        Some(_) => fetch(&Client::new(&repository), &folder, file).map_err(|error| {
            anyhow!("cannot complete hf:{name}: {error:#}\n  help: HF_HUB_OFFLINE=1 takes the files that the cache has")
        }),
        None => fetch(&Client::new(&repository), &folder, file).with_context(|| format!("cannot download hf:{name}")),
    }
}

fn fetch(client: &Client, folder: &Path, file: Option<&str>) -> Result<PathBuf> {
    let (revision, listed) = client.listing()?;
    let snapshot = folder.join("snapshots").join(&revision);
    let download = |name: &String| client.download(&revision, name, &folder.join("blobs"), &snapshot.join(name));
    let names = match file {
        Some(file) => wanted::with_file(&listed, file)?,
        None => {
            download(wanted::config(&listed)?)?;
            let config =
                modelc_frontend::read_json(&fs::read(snapshot.join("config.json"))?).map_err(anyhow::Error::msg)?;
            wanted::of_checkpoint(&listed, &config)?
        }
    };
    if !names.iter().all(|name| snapshot.join(name).exists()) {
        terminal::note(format_args!("downloading to {}", snapshot.display()));
    }
    names.iter().try_for_each(download)?;
    let marks = file.is_none().then(|| (folder.join(WHOLE), revision.as_str()));
    for (parent, name) in [(folder.join("refs"), "main")].into_iter().chain(marks) {
        fs::create_dir_all(&parent).and_then(|()| fs::write(parent.join(name), &revision))?;
    }
    Ok(file.map_or(snapshot.clone(), |file| snapshot.join(file)))
}
