//! Trees that are no trees, and files that are cut short.

use super::{HOUSES, workbench};
use crate::workbench::Workbench;
use modelc_build::{Options, Target, generate};
use serde_json::{Value, json};

fn refused(bench: &Workbench, name: &str, contents: impl AsRef<[u8]>, message: &str) {
    bench.write(name, contents);
    bench.exits(1, &format!("modelc build {name} -o net.c")).says(message);
}

#[test]
fn lightgbm() {
    let bench = Workbench::new();
    for (old, new, message) in [
        ("left_child=-1", "left_child=0", "in tree 0, node 0 is reached twice: the nodes form a cycle"),
        ("left_child=-1", "left_child=7", "in tree 0, node 7 is out of range"),
        ("right_child=-2", "right_child=-3", "in tree 0, leaf 2 is out of range"),
        ("split_feature=1", "split_feature=2", "in tree 1, a node tests feature 2, and there are only 2"),
        ("leaf_value=1 2", "leaf_value=1", "leaf_value has 1 values, not 2"),
        ("cat_boundaries=0 1", "cat_boundaries=0 2", "the categories of node 0 are out of range"),
        ("=regression", "=focal", "its objective \"focal\" is unknown"),
        ("Tree=1", "Tree=1\nis_linear=1", "the leaves are linear models"),
        ("end of trees", "", "it ends before"),
    ] {
        refused(&bench, "model.txt", HOUSES.replacen(old, new, 1), message);
    }
}

/// Each split has a leaf to its left.
fn chain(splits: i64) -> Value {
    let children =
        |side: i64| Vec::from_iter((0..=2 * splits).map(|n| if n % 2 == 0 && n < 2 * splits { n + side } else { -1 }));
    let zeros = vec![0; 2 * splits as usize + 1];
    let tree = json!({"left_children": children(1), "right_children": children(2), "split_indices": zeros,
        "split_conditions": zeros, "default_left": zeros});
    json!({"learner": {
        "gradient_booster": {"name": "gbtree", "model": {"tree_info": [0], "trees": [tree]}},
        "learner_model_param": {"base_score": "5E-1", "num_feature": "1"},
        "objective": {"name": "reg:squarederror"}}})
}

#[test]
fn xgboost() {
    let (bench, tree) = (Workbench::new(), "/learner/gradient_booster/model/trees/0");
    for (place, value, message) in [
        (format!("{tree}/right_children/2"), json!(0), "node 0 is reached twice"),
        (format!("{tree}/right_children/2"), json!(5), "node 5 is out of range: there are 5 nodes"),
        (format!("{tree}/left_children/0"), json!(-2), "the index -2 is out of range"),
        ("/learner/gradient_booster/model/tree_info/0".into(), json!(1), "the leaves go to output 1"),
        ("/learner/objective/name".into(), json!("reg:magic"), "its objective \"reg:magic\" is unknown"),
    ] {
        let mut model = chain(2);
        *model.pointer_mut(&place).unwrap() = value;
        refused(&bench, "model.json", model.to_string(), message);
    }
    refused(&bench, "model.json", chain(4097).to_string(), "deeper than the limit of 4096 splits");
    bench.write("model.json", chain(4096).to_string());
    bench.succeeds("modelc check model.json --target portable");
}

#[test]
fn onnx() {
    let bench = Workbench::new();
    for (yes, message) in [(0, "node 0 is reached twice"), (3, "in tree 0, node 3 is out of range")] {
        let attributes = json!({"n_targets": 1, "nodes_treeids": [0, 0], "nodes_nodeids": [0, 1],
            "nodes_modes": ["BRANCH_LEQ", "LEAF"], "nodes_featureids": [0, 0], "nodes_values": [0.5, 0.0],
            "nodes_truenodeids": [yes, 0], "nodes_falsenodeids": [1, 0]});
        let node = json!({"op": "TreeEnsembleRegressor", "domain": "ai.onnx.ml", "attributes": attributes});
        let model = json!({"modelc": 1, "inputs": [{"name": "x", "shape": [1, 1]}], "nodes": [node]});
        refused(&bench, "net.json", model.to_string(), message);
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let bench = workbench();
    let options = Options::new("net.c").target(Target::Portable);
    let files =
        std::fs::read_dir(bench.path("cases")).unwrap().flat_map(|case| case.unwrap().path().read_dir().unwrap());
    let files = Vec::from_iter(files.map(|file| file.unwrap().path()).filter(|file| file.ends_with("model.ubj")));
    assert!(!files.is_empty());
    for bytes in files.iter().map(|file| std::fs::read(file).unwrap()) {
        for len in (64..bytes.len()).step_by(397) {
            let error = generate(modelc_build::Model::from_bytes("cut", &bytes[..len]), &options).err().unwrap();
            assert!(error.to_string().contains("ends too soon"), "{error}");
        }
    }
}
