//! `modelc bench` and `modelc ops`.

use crate::workbench::{LANGUAGES, Workbench, repository};
use serde_json::Value;

#[test]
fn a_profile_accounts_for_every_layer_and_multiply_add() {
    let bench = Workbench::new();
    for language in LANGUAGES {
        let ran =
            bench.succeeds(&format!("modelc bench digits/net.json --profile --json --seconds 0.02 --lang {language}"));
        let result: Value = serde_json::from_str(&ran.quietly().stdout).unwrap();
        let number = |value: &Value| value.as_f64().unwrap();
        assert!(
            0.0 < number(&result["min_seconds"]) && number(&result["min_seconds"]) <= number(&result["median_seconds"])
        );
        let calls = result["calls"].as_array().unwrap();
        let total = |key| calls.iter().map(|call| number(&call[key])).sum::<f64>();
        assert_eq!(total("macs"), number(&result["macs"]));
        assert!((total("share") - 1.0).abs() < 1e-9);
        for layer in ["conv1", "pool1", "conv2", "dense", "softmax"] {
            assert!(calls.iter().any(|call| call["layers"].as_array().unwrap().contains(&layer.into())), "{layer}");
        }
    }
}

#[test]
fn a_gather_moves_only_the_rows_that_it_reads() {
    let bench = Workbench::new();
    let model = r#"{"modelc": 1, "nodes": [{"op": "Gather", "inputs": ["table", "ids"], "outputs": ["y"]}], "outputs": ["y"],
        "inputs": [{"name": "table", "shape": [1000, 8]}, {"name": "ids", "type": "i64", "shape": [3]}]}"#;
    bench.write("gather.json", model);
    let ran = bench.succeeds("modelc bench gather.json --profile --json --seconds 0");
    let result: Value = serde_json::from_str(&ran.stdout).unwrap();
    let (indices, rows) = (3 * 8, 3 * 8 * 4);
    assert_eq!(result["calls"][0]["bytes_moved"], indices + 2 * rows);
}

#[test]
fn bench_takes_a_case() {
    let bench = Workbench::new();
    bench.digits_case("case", &[("two", "two")]);
    bench.succeeds("modelc bench case --profile --seconds 0.02").prints("GFLOPS").prints("conv2").prints("median ");
}

#[test]
fn the_operator_page_is_current() {
    let page = std::fs::read_to_string(repository().join("docs/operators.md")).unwrap();
    let bench = Workbench::new();
    assert!(page == bench.succeeds("modelc ops --markdown").stdout, "run: modelc ops --markdown > docs/operators.md");
    bench.succeeds("modelc ops").prints("\nConv ");
}

#[test]
fn a_closed_pipe_ends_it_in_silence() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Workbench::new().command("modelc ops").stdout(writer).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
