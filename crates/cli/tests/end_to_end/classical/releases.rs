//! What XGBoost's releases and its two interfaces save or predict differently.

use crate::workbench::{Ran, Workbench};
use serde_json::{Value, json};

/// Each tree is one leaf, and they take turns among the outputs.
fn model(version: [u8; 3], objective: &str, base: &[f32], leaves: &[f32]) -> Value {
    let tree = |leaf: &f32| {
        json!({"left_children": [-1], "right_children": [-1], "split_indices": [0], "split_conditions": [leaf],
            "default_left": [0]})
    };
    let (trees, outputs) = (Vec::from_iter(leaves.iter().map(tree)), (0..base.len()).cycle().take(leaves.len()));
    json!({"version": version, "learner": {
        "gradient_booster": {"name": "gbtree", "model": {"tree_info": Vec::from_iter(outputs), "trees": trees}},
        "learner_model_param": {"base_score": format!("{base:?}"), "num_feature": "1", "num_target": base.len()},
        "objective": {"name": objective}}})
}

#[track_caller]
fn predicts(bench: &Workbench, model: &Value, want: &[f32]) -> Ran {
    bench.write("model.json", model.to_string());
    bench.write("rows.csv", "x\n7\n");
    let ran = bench.succeeds("modelc run model.json --input rows.csv --save out --reference");
    let got = bench.tensor("out/output.npy").to_vec::<f32>();
    assert!(
        got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() < 1e-5),
        "{got:?}, not {want:?}"
    );
    ran
}

#[test]
fn the_weights_of_dart_count_wherever_they_are_saved() {
    let bench = Workbench::new();
    for (version, place) in [([3, 3, 0], "/learner/gradient_booster"), ([3, 4, 1], "/learner/gradient_booster/model")] {
        let mut model = model(version, "reg:squarederror", &[0.0], &[2.0, 40.0, 300.0]);
        model.pointer_mut(place).unwrap()["weight_drop"] = json!([0.5, 0.25]);
        predicts(&bench, &model, &[311.0]).quietly();
    }
    predicts(&bench, &model([3, 5, 0], "reg:squarederror", &[1.0], &[2.0]), &[3.0]).says("newer than this modelc");
}

#[test]
fn links_and_base_scores_follow_the_release() {
    let bench = Workbench::new();
    for (version, want) in [([1, 3, 0], 2.0), ([1, 3, 1], 2.5)] {
        predicts(&bench, &model(version, "binary:logitraw", &[0.5], &[2.0]), &[want]);
    }
    for (version, want) in [([3, 3, 0], [9.0, 2.0, 3.0]), ([3, 4, 0], [2.0, 3.0, 9.0])] {
        predicts(&bench, &model(version, "reg:quantileerror", &[1.0, 2.0, 3.0], &[8.0, 0.0, 0.0]), &want);
    }
    bench.succeeds("modelc check model.json --dim batch=1..5 --target portable").prints("1 right");
    // The second gap is ln(1 + (e² - 1) / e).
    let expectiles = model([3, 3, 0], "reg:expectileerror", &[1.0, 2.0, 4.0], &[8.0, 0.0, -1.0]);
    predicts(&bench, &expectiles, &[9.0, 10.0, 11.20908]);
    bench.succeeds("modelc check model.json --dim batch=1..5 --target portable").prints("1 right");
}

#[test]
fn early_stopping_counts_as_in_the_object_that_was_saved() {
    let (bench, mut model) =
        (Workbench::new(), model([1, 7, 6], "reg:squarederror", &[0.0; 2], &[1.0, 2.0, 10.0, 20.0]));
    model["learner"]["gradient_booster"]["model"]["gbtree_model_param"] = json!({"num_parallel_tree": "1"});
    model["learner"]["attributes"] = json!({"best_iteration": "0", "best_score": "0.5"});
    predicts(&bench, &model, &[11.0, 22.0]).says("save booster[:1]");
    model["learner"]["attributes"]["scikit_learn"] = json!("{}");
    predicts(&bench, &model, &[1.0, 2.0]).quietly();
    model["learner"]["gradient_booster"]["model"]["iteration_indptr"] = json!([0, 4]);
    predicts(&bench, &model, &[11.0, 22.0]).quietly();
}

#[test]
fn categories_that_an_old_file_does_not_list_are_asked_for_as_codes() {
    let (bench, mut model) = (Workbench::new(), model([2, 1, 4], "reg:squarederror", &[0.0], &[1.0]));
    (model["learner"]["feature_names"], model["learner"]["feature_types"]) = (json!(["x"]), json!(["c"]));
    predicts(&bench, &model, &[1.0]).says("such as \"x\", so give their codes");
    bench.write("rows.csv", "x\noak\n");
    bench.exits(1, "modelc run model.json --input rows.csv --reference").says("must be given as codes");
}
