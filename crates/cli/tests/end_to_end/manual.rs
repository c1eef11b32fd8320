//! The manual's links, and the commands that it and `--help` show, which run on small stand-ins for a reader's files.

use crate::suites::{own_suite, public_suite};
use crate::terminal::COMMANDS;
use crate::workbench::{Ran, Workbench, copy_folder, quick_flags, repository};
use serde_json::json;
use std::fs;
use std::path::{Path, PathBuf};

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain(["README.md", "examples/README.md"].map(|name| repository().join(name))).collect()
}

/// The text outside the page's blocks of code, and those blocks, each of which starts with its language.
fn parts(page: &Path) -> (String, Vec<String>) {
    let text = fs::read_to_string(page).unwrap();
    (text.split("```").step_by(2).collect(), text.split("```").skip(1).step_by(2).map(String::from).collect())
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !(letter.is_alphanumeric() || "-_".contains(letter)), "")
    };
    let mut broken = Vec::new();
    for page in pages() {
        let prose = parts(&page).0;
        for (link, _) in prose.split("](").skip(1).filter_map(|rest| rest.split_once(')')) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || parts(&target).0.lines().any(|line| line.starts_with('#') && anchor(line) == fragment);
            if !(link.contains("://") || target.exists() && (fragment.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

fn stand_ins() -> Workbench {
    let bench = Workbench::new();
    copy_folder(&repository().join("fixtures"), &bench.path("fixtures"));
    bench.write("kws.tflite", fs::read(public_suite("tflite").join("kws/model.tflite")).unwrap());
    let values: Vec<_> = (0..4 * 3 * 9).map(|n| (n as f32).sin()).collect();
    for (name, shape) in [("model.onnx", json!([1, 3, 16, 16])), ("ocr.onnx", json!([-1, 3, -1, -1]))] {
        let nodes = json!([{"op": "Conv", "weights": ["w"]}, {"op": "GlobalAveragePool"}, {"op": "Flatten"}]);
        let weights = json!({"w": {"shape": [4, 3, 3, 3], "values": values}});
        let inputs = json!([{"name": "x", "shape": shape}]);
        bench.write(name, json!({"modelc": 1, "inputs": inputs, "weights": weights, "nodes": nodes}).to_string());
    }
    let encoder = json!({"modelc": 1, "inputs": [{"name": "ids", "type": "i64", "shape": [1, "seq"]}],
        "weights": {"table": {"shape": [9, 12], "values": values}}, "nodes": [{"op": "Gather", "inputs": ["table", "ids"]}]});
    bench.write("encoder.onnx", encoder.to_string());
    let decoder = bench.text("cache/net.json").replace("seen", "past_key_values.0").replace("\"all\"", "\"present.0\"");
    bench.write("decoder.onnx", decoder);
    copy_folder(&bench.path("checkpoints/roberta-masked"), &bench.path("all-MiniLM-L6-v2"));
    copy_folder(&bench.path(crate::text::CHAT), &bench.path("chat"));
    bench.write("effect.onnx", fs::read(repository().join("examples/overdrive/net.json")).unwrap());
    crate::streaming::write_sound(&bench.path("in.wav"), &[0.1; 300]);
    bench.write("model.txt", crate::classical::HOUSES);
    bench.write("rows.csv", "floor_area,town\n80,Bath\n");
    bench.write("pipeline.onnx", fs::read(own_suite("classical").join("frame-3/model.onnx")).unwrap());
    bench.write("retrained.onnx", bench.read("model.onnx"));
    bench.write("ids.json", "[[3, 1, 4]]");
    bench.write("cat.jpg", bench.read("digits/samples/seven.jpg"));
    bench.write("classes.txt", "cat\ndog\nfox\nowl\n");
    bench.digits_case("cases/two", &[("two", "two")]);
    for folder in [".local/share/bash-completion/completions", ".config/fish/completions"] {
        fs::create_dir_all(bench.path(folder)).unwrap();
    }
    bench
}

fn in_shell(bench: &Workbench, line: &str) -> Ran {
    let mut shell = bench.command("bash -o pipefail -c");
    shell.envs(quick_flags().filter(|_| !line.contains("--board")));
    // Timing for long would show no more.
    let line =
        if line.starts_with("modelc tune") { line.replacen("tune", "tune --seconds 0.01", 1) } else { line.into() };
    Ran::with_status(0, shell.arg(line.replace(" ~/", " ./")))
}

/// Figures move with the machine, but the words around them should not.
fn wording(text: &str) -> Vec<&str> {
    text.split_whitespace().filter(|word| !word.contains(|letter: char| letter.is_ascii_digit())).collect()
}

#[test]
#[ignore = "needs the public suites, cross compilers, qemu and man"]
fn every_command_that_is_shown_works() {
    let bench = stand_ins();
    let mut shown = Vec::new();
    for block in pages().iter().flat_map(|page| parts(page).1) {
        let block = block.replace("\\\n", "").replace("cargo run -- run", "modelc run");
        if let Some(session) = block.strip_prefix("console\n$ ") {
            let (line, output) = session.split_once('\n').unwrap();
            assert_eq!(wording(&in_shell(&bench, line).stdout), wording(output), "{line}");
        } else if let Some(lines) = block.strip_prefix("sh\n") {
            let is_modelc = |line: &&str| line.split(' ').find(|word| !word.contains('=')) == Some("modelc");
            shown.extend(lines.lines().filter(is_modelc).map(String::from));
        }
    }
    for command in COMMANDS.into_iter().chain([""]) {
        let help = bench.succeeds(&format!("modelc {command} --help")).stdout;
        shown.extend(help.split_once("Examples:\n").unwrap().1.lines().map(|line| line.trim().into()));
    }
    // These need a GPU, or a download.
    shown.retain(|line| !line.contains("--target cuda") && !line.contains(" hf:"));
    assert!(shown.len() > 30, "{shown:?}");
    let mut done = std::collections::BTreeSet::new();
    for line in shown.iter().map(|line| line.split(" #").next().unwrap().trim()).filter(|&line| done.insert(line)) {
        in_shell(&bench, line);
    }
}
