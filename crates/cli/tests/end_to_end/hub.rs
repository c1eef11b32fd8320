//! `hf:` against a stand-in for the hub, which serves one of the fixtures.

use crate::text::CHAT;
use crate::workbench::{Ran, Workbench};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const WEIGHTS: &str = "model.safetensors";
const LISTED: [&str; 7] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    WEIGHTS,
    "pytorch_model.bin",
    "../config.json",
];

#[derive(Default)]
struct Hub {
    /// Each with where its range starts.
    downloads: Vec<(String, usize)>,
    requests: usize,
    /// It sends the weights only up to here.
    breaks_at: Option<usize>,
    damages: bool,
}

impl Hub {
    fn answer(&mut self, folder: &Path, mut stream: TcpStream) {
        let lines =
            Vec::from_iter(BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
        let header =
            |start: &str| lines.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(start)?.to_owned()));
        let (method, path) = lines[0].trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
        let from = header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
        self.requests += 1;
        let (status, mut body) = match path.strip_prefix("/owner/name/resolve/abc/") {
            _ if header("authorization: ").as_deref() != Some("bearer secret") => (401, Vec::new()),
            Some(file) => (if from > 0 { 206 } else { 200 }, std::fs::read(folder.join(file)).unwrap()),
            None if path.starts_with("/api/models/owner/name") => (
                200,
                json!({"sha": "abc", "siblings": LISTED.map(|name| json!({"rfilename": name}))}).to_string().into(),
            ),
            None => (404, Vec::new()),
        };
        let (hash, length) = (Sha256::digest(&body), body.len() - from);
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nETag: \"{hash:x}\"\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        )
        .unwrap();
        if method == "GET" {
            if path.ends_with(WEIGHTS) {
                *body.last_mut().unwrap() ^= u8::from(self.damages);
                body.truncate(self.breaks_at.unwrap_or(usize::MAX));
            }
            self.downloads.push((path.rsplit('/').next().unwrap().into(), from));
            stream.write_all(&body[from..]).unwrap();
        }
    }
}

fn serve(folder: PathBuf) -> (String, Arc<Mutex<Hub>>) {
    let (listener, hub) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Hub>>::default());
    let (endpoint, shared) = (format!("http://{}", listener.local_addr().unwrap()), hub.clone());
    std::thread::spawn(move || {
        listener.incoming().for_each(|stream| shared.lock().unwrap().answer(&folder, stream.unwrap()))
    });
    (endpoint, hub)
}

#[test]
fn a_download_resumes_is_checked_and_is_kept() {
    let bench = Workbench::new();
    let (endpoint, hub) = serve(bench.path(CHAT));
    let build = |status: i32, model: &str, variables: &[(&str, &str)]| {
        let mut command = bench.command(&format!("modelc build {model} -o net.c --target portable"));
        for name in
            ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"]
        {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        Ran::with_status(
            status,
            command.env("HF_ENDPOINT", &endpoint).env("HF_HOME", bench.path("hf")).envs(variables.to_vec()),
        )
    };
    for name in ["hf:name", "hf:owner/..", "hf:owner/name/../x"] {
        build(1, name, &[]).says("names no model");
    }
    build(1, "hf:owner/name", &[("HF_HUB_OFFLINE", "1")]).says("HF_HUB_OFFLINE");
    assert_eq!(hub.lock().unwrap().requests, 0);
    build(1, "hf:owner/name", &[]).says("set HF_TOKEN");
    build(1, "hf:owner/other", &[("HF_TOKEN", "secret")]).says("404");
    bench.write("hf/token", "secret\n");
    build(1, "hf:owner/name/model.gguf", &[]).says("no file \"model.gguf\"");

    hub.lock().unwrap().damages = true;
    build(1, "hf:owner/name", &[]).says("arrived damaged");
    *hub.lock().unwrap() = Hub { breaks_at: Some(1000), ..Hub::default() };
    build(1, "hf:owner/name", &[]).says("the download goes on");
    *hub.lock().unwrap() = Hub::default();
    build(0, "hf:owner/name", &[]);
    assert_eq!(hub.lock().unwrap().downloads, [("main".into(), 0), (WEIGHTS.into(), 1000)]);

    *hub.lock().unwrap() = Hub::default();
    build(0, "hf:owner/name", &[]);
    let downloaded = bench.text("net.c");
    build(0, "hf:owner/name/tokenizer.json", &[]);
    assert_eq!(hub.lock().unwrap().requests, 0);
    assert_eq!(bench.text("hf/hub/models--owner--name/refs/main"), "abc");
    build(0, CHAT, &[]);
    assert!(bench.text("net.c") == downloaded);
}
