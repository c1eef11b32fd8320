//! Trees and pipelines. `suites/classical.py` recorded the cases, with the answers of the libraries that trained them.

mod damaged;
mod releases;
mod tables;

use crate::boards::with_cross_rust;
use crate::suites::own_suite;
use crate::user_programs::{self, STRICT_C};
use crate::workbench::{Workbench, copy_folder};
use std::fmt::Write;

fn workbench() -> Workbench {
    let bench = user_programs::workbench();
    copy_folder(&own_suite("classical"), &bench.path("cases"));
    bench.write("houses.txt", HOUSES);
    bench
}

/// An area of up to 0.1 adds 1, and a greater or missing one 2. The second town adds 10, and any other 20.
pub const HOUSES: &str = r#"tree
version=v4
num_class=1
num_tree_per_iteration=1
max_feature_idx=1
objective=regression
feature_names=floor_area town

Tree=0
num_leaves=2
split_feature=0
threshold=0.1
decision_type=8
left_child=-1
right_child=-2
leaf_value=1 2

Tree=1
num_leaves=2
split_feature=1
threshold=0
decision_type=1
left_child=-1
right_child=-2
leaf_value=10 20
cat_boundaries=0 1
cat_threshold=2

end of trees

[categorical_feature: 1]
pandas_categorical:[["Bath", "Évora"]]
"#;

fn check(cases: &str, options: &str) {
    let bench = workbench();
    let all = std::fs::read_dir(bench.path("cases")).unwrap().map(|entry| entry.unwrap().path());
    let count = if cases == "cases" { all.count() } else { cases.split(' ').count() };
    let mut command = bench.command(&format!("modelc check {cases} --tolerance element {options}"));
    with_cross_rust(&mut command).prints(&format!("{count} right, 0 refused, 0 wrong, 0 crashed\n"));
}

const SOME: &str = "cases/lightgbm-10 cases/xgboost-15 cases/estimator-7 cases/frame-3";

#[test]
fn the_libraries_agree() {
    check("cases", "--target portable");
}

#[test]
fn a_ranged_batch_with_threads_in_rust() {
    check(SOME, "--lang rust --target native --dim batch=1..600 --threads 2");
}

#[test]
#[ignore = "compiles every case four times"]
fn the_libraries_agree_under_other_options() {
    for options in ["--dim batch=1..300", "--lang rust --no-std --optimize size", "--ram-budget min", "--swap net.swap"]
    {
        check("cases", &format!("--target native {options}"));
    }
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn a_random_forest_runs_on_a_cortex_m0() {
    for options in ["--optimize size", "--lang rust"] {
        check("cases/forest-2 cases/lightgbm-10", &format!("--board cortex-m0 {options}"));
    }
}

#[test]
fn labels_and_categories_are_looked_up_in_both_languages() {
    let printed = workbench().run_callers("categories", &[("net", "cases/frame-3/model.onnx --target portable")]);
    assert_eq!(printed, ["0 3 5 -1 -1 0 -1\nAsh oak élan\n"; 2]);
}

#[test]
fn seeded_inputs_are_categories_that_the_encoders_know() {
    let bench = workbench();
    bench
        .succeeds("modelc check cases/frame-2/model.onnx houses.txt --dim batch=40 --target portable")
        .prints("2 right");
    bench.write("rows.csv", "age,kind,size,floor\n1,fir,mid,0\n");
    bench.exits(1, "modelc run cases/frame-2/model.onnx --input rows.csv --target portable").says("\"fir\" in line 2");
}

#[test]
fn a_linear_model_is_replaceable_and_trees_are_not() {
    let bench = workbench();
    let source = |intercept: &str| {
        let attributes = format!(r#"{{"coefficients": [0.5, {intercept}], "intercepts": [{intercept}]}}"#);
        let node = format!(r#"{{"op": "LinearRegressor", "domain": "ai.onnx.ml", "attributes": {attributes}}}"#);
        bench.write(
            "net.json",
            format!(r#"{{"modelc": 1, "inputs": [{{"name": "x", "shape": [1, 2]}}], "nodes": [{node}]}}"#),
        );
        bench.succeeds("modelc build net.json -o net.c --replaceable --target portable");
        bench.text("net.c")
    };
    assert_eq!(source("0.5"), source("0.0"));
    bench.exits(1, "modelc build houses.txt -o net.c --replaceable").says("cannot be replaced");
}

#[test]
fn inspect_lists_features_and_classes() {
    workbench()
        .succeeds("modelc inspect cases/frame-3/model.onnx")
        .prints("features    age, kind (8 categories), size (3 categories), floor\nclasses     Ash, oak, élan\n");
}

#[test]
fn the_code_is_free_of_warnings() {
    let bench = workbench();
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build houses.txt --dim batch=1..600 -o net.{extension}"));
    }
    bench.succeeds(&format!("c++ -x c++ {STRICT_C} -fsyntax-only net.c"));
    bench.succeeds("clippy-driver --edition 2024 -D warnings --emit metadata --crate-type lib net.rs");
}

/// Whole trees, with 255 thresholds for each of 20 features.
fn boosted(trees: usize, leaves: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let names = String::from_iter((0..20).map(|n| format!(" x{n}")));
    let mut text = format!("tree\nversion=v4\nnum_tree_per_iteration=1\nmax_feature_idx=19\nfeature_names={names}\n");
    let child = |node: usize| if node < leaves - 1 { node as f64 } else { (leaves - 2) as f64 - node as f64 };
    for tree in 0..trees {
        writeln!(text, "Tree={tree}\nnum_leaves={leaves}").unwrap();
        let mut line = |key: &str, len: usize, value: &mut dyn FnMut(usize) -> f64| {
            writeln!(text, "{key}={}", String::from_iter((0..len).map(|n| format!("{} ", value(n))))).unwrap();
        };
        line("split_feature", leaves - 1, &mut |_| random.u8(..20).into());
        line("threshold", leaves - 1, &mut |_| f64::from(random.i8(-127..)) / 128.0);
        line("decision_type", leaves - 1, &mut |_| 2.0);
        line("left_child", leaves - 1, &mut |n| child(2 * n + 1));
        line("right_child", leaves - 1, &mut |n| child(2 * n + 2));
        line("leaf_value", leaves, &mut |_| random.f32().into());
    }
    text + "end of trees\n"
}

#[test]
fn a_node_takes_at_most_eight_bytes_and_no_code() {
    let bench = Workbench::new();
    let sizes = |trees: usize, batch: &str| {
        bench.write("model.txt", boosted(trees, 255));
        bench.succeeds(&format!("modelc build model.txt -o net.c --target avx2 --embed file --dim batch={batch}"));
        [bench.read("net.c").len(), bench.read("net.c.bin").len()]
    };
    for batch in ["1", "1..1000"] {
        let ([less_code, _], [code, data]) = (sizes(100, batch), sizes(150, batch));
        assert!(code < less_code + 200, "{less_code} and {code} bytes of source");
        assert!(data <= 8 * 150 * 509, "{data} bytes of constants");
    }
}

#[test]
fn a_ranged_batch_is_walked_or_swept_to_the_same_bits() {
    let bench = Workbench::new();
    bench.write("model.txt", boosted(20, 31));
    let mut random = fastrand::Rng::with_seed(2);
    let x = modelc_ir::Tensor::new([259, 20], (0..259 * 20).map(|_| random.f32() * 2.0 - 1.0).collect());
    bench.write_tensor("x.npy", x);
    let scores = |options: &str| {
        bench.succeeds(&format!("modelc run model.txt --input x.npy --save out --target native {options}"));
        bench.tensor("out/output.npy")
    };
    assert_eq!(scores("--dim batch=1..600"), scores("--optimize size"));
    bench.succeeds("modelc inspect model.txt --dim batch=1..600").prints("bit_sliced_forest");
}
