//! Requests to the hub, for one repository.

use super::{home, is_inside, variable};
use crate::terminal;
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;
use std::time::Duration;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

const IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const PATIENCE: Duration = Duration::from_secs(300);
/// A download that breaks off this often without getting further has failed.
const TRIES: usize = 3;

pub struct Client {
    agent: Agent,
    endpoint: String,
    repository: String,
    token: Option<String>,
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

impl Client {
    pub fn new(repository: &str) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects_will_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            // A longer download goes on with another request.
            .timeout_recv_body(Some(PATIENCE))
            .user_agent(concat!("modelc/", env!("CARGO_PKG_VERSION")));
        let text = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let stored = || fs::read_to_string(variable("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?).ok();
        let token = text("HF_TOKEN").or(text("HUGGING_FACE_HUB_TOKEN")).or_else(stored);
        Self {
            agent: config.build().into(),
            endpoint: text("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/').into(),
            repository: repository.into(),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
        }
    }

    /// A HEAD request follows no redirect, since the first answer has the file's hash.
    fn request(&self, method: &str, path: &str, from_byte: u64) -> Result<Response<Body>> {
        let mut request = Request::builder().method(method).uri(format!("{}/{path}", self.endpoint));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if from_byte > 0 {
            request = request.header("Range", format!("bytes={from_byte}-"));
        }
        let request =
            self.agent.configure_request(request.body(())?).max_redirects(if method == "HEAD" { 0 } else { 10 });
        let response = self.agent.run(request.build()).with_context(|| format!("cannot reach {}", self.endpoint))?;
        match response.status().as_u16() {
            100..=399 => Ok(response),
            code @ (401 | 403 | 404) => bail!(
                "the hub answers {code}: there is no such model, or it is private or gated\n  \
                 help: check the name; for a gated model, accept its terms and set HF_TOKEN"
            ),
            _ => bail!("the hub answers {}", response.status()),
        }
    }

    /// The main branch's revision, and its files.
    pub fn listing(&self) -> Result<(String, Vec<String>)> {
        let response = self.request("GET", &format!("api/models/{}/revision/main", self.repository), 0)?;
        let about: Value =
            serde_json::from_slice(&response.into_body().read_to_vec()?).context("its listing is no JSON")?;
        let revision = about["sha"]
            .as_str()
            .filter(|sha| is_inside(sha) && !sha.contains('/'))
            .context("its listing has no revision")?;
        let files = about["siblings"].as_array().into_iter().flatten().filter_map(|file| file["rfilename"].as_str());
        Ok((revision.into(), files.filter(|name| is_inside(name)).map(String::from).collect()))
    }

    /// Keeps the contents among the `blobs` under their hash, and links `place` to them.
    pub fn download(&self, revision: &str, name: &str, blobs: &Path, place: &Path) -> Result<()> {
        if place.exists() {
            return Ok(());
        }
        let mut path = format!("{}/resolve/{revision}/{}", self.repository, utf8_percent_encode(name, IN_PATHS));
        let mut head = self.request("HEAD", &path, 0)?;
        // A repository that was renamed.
        if let Some(moved) = header(&head, "location")
            .and_then(|to| to.strip_prefix('/'))
            .filter(|_| header(&head, "x-linked-etag").is_none())
        {
            path = moved.into();
            head = self.request("HEAD", &path, 0)?;
        }
        let tag = header(&head, "x-linked-etag")
            .or(header(&head, "etag"))
            .map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        let hash = tag
            .filter(|tag| is_inside(tag) && !tag.contains('/'))
            .with_context(|| format!("the hub gives no hash for {name}"))?;
        let length =
            header(&head, "x-linked-size").or(header(&head, "content-length").filter(|_| head.status().is_success()));
        let blob = blobs.join(hash);
        fs::create_dir_all(blobs).with_context(|| format!("cannot write to {}", blobs.display()))?;
        self.fill(&path, name, &blob, length.and_then(|length| length.parse().ok()))
            .with_context(|| name.to_owned())?;
        fs::create_dir_all(place.parent().expect("a snapshot"))?;
        #[cfg(unix)]
        let linked = std::os::unix::fs::symlink(
            Path::new(&"../".repeat(2 + name.matches('/').count())).join("blobs").join(hash),
            place,
        );
        #[cfg(not(unix))]
        let linked = fs::hard_link(&blob, place);
        // Another process may have been quicker.
        if place.exists() { Ok(()) } else { Ok(linked?) }
    }

    /// Goes on from what an earlier try left.
    fn fill(&self, path: &str, name: &str, blob: &Path, length: Option<u64>) -> Result<()> {
        let partial = blob.with_extension("modelc-incomplete");
        if blob.exists() {
            return Ok(());
        }
        let mut file = File::options().create(true).truncate(false).read(true).write(true).open(&partial)?;
        file.lock()?;
        if blob.exists() {
            fs::remove_file(&partial).ok();
            return Ok(());
        }
        let template = "{msg} {wide_bar} {binary_bytes}/{binary_total_bytes} {eta}";
        let bar = terminal::bar(length.unwrap_or(0), template).with_message(modelc_ir::printable_line(name));
        let (mut done, mut failures) = (file.seek(io::SeekFrom::End(0))?, 0);
        while length.is_none_or(|length| done < length) {
            let response = self.request("GET", path, if length.is_some() { done } else { 0 })?;
            if response.status() != 206 {
                file.set_len(0).and_then(|()| file.rewind())?;
            }
            bar.set_position(file.stream_position()?);
            let copied = io::copy(&mut bar.wrap_read(response.into_body().into_reader()), &mut file);
            let before = std::mem::replace(&mut done, file.stream_position()?);
            if copied.is_ok() && length.is_none() {
                break;
            }
            failures += usize::from(done <= before);
            let why = copied.map_or_else(|error| error.to_string(), |_| "it is cut short".into());
            ensure!(failures < TRIES, "{why}\n  help: run the command again, and the download goes on");
        }
        // Small files go by a hash of Git's, and large ones by their SHA-256.
        let (mut own, hash) = (Sha256::new(), blob.file_name().unwrap_or_default().to_string_lossy());
        file.rewind().and_then(|()| io::copy(&mut file, &mut own))?;
        if length.is_some_and(|length| done != length) || hash.len() == 64 && format!("{:x}", own.finalize()) != hash {
            fs::remove_file(&partial)?;
            bail!("it arrived damaged\n  help: run the command again");
        }
        file.sync_all()?;
        Ok(fs::rename(&partial, blob)?)
    }
}
