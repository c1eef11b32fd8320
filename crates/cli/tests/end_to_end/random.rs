//! Random operators: their distributions, their seeds, and that they draw the same everywhere.

use crate::user_programs::{self, STRICT_C};
use crate::workbench::{Ran, Workbench};
use modelc_ir::Tensor;
use serde_json::{Value, json};

const DRAWS: usize = 20_000;

fn write_model(bench: &Workbench, inputs: Value, weights: Value, nodes: Value) {
    let outputs = Vec::from_iter(nodes.as_array().unwrap().iter().map(|node| &node["outputs"][0]));
    let model = json!({"modelc": 1, "inputs": inputs, "weights": weights, "nodes": nodes, "outputs": outputs});
    bench.write("net.json", model.to_string());
}

fn node(op: &str, output: &str, inputs: &[&str], attributes: Value) -> Value {
    json!({"op": op, "inputs": inputs, "outputs": [output], "attributes": attributes})
}

fn numbers(bench: &Workbench, file: &str) -> Vec<f64> {
    bench.tensor(file).iter().map(|number| number.to_f64()).collect()
}

const OUTPUTS: [&str; 9] =
    ["normal", "shifted", "uniform", "wide", "coins", "classes", "lite", "lite_normal", "lite_classes"];

/// Its rows are as many as those of `x.npy`.
fn every_operator() -> Workbench {
    let bench = Workbench::new();
    let weights = json!({"logits": {"shape": [2, 4], "values": [0, 1, -200, 2, 5, 5, 5, 5]},
        "chances": {"shape": [3, 1], "values": [0, 0.3, 1]}, "shape": {"type": "i32", "values": [DRAWS]},
        "draws": {"type": "i32", "shape": [], "values": [DRAWS]}});
    let lite = |op, output| json!({"op": op, "domain": "tflite", "inputs": ["shape"], "outputs": [output]});
    let nodes = json!([
        node("RandomNormalLike", "normal", &["x"], json!({})),
        node("RandomNormal", "shifted", &[], json!({"shape": [DRAWS], "mean": 3.3, "scale": 0.7})),
        node("RandomUniformLike", "uniform", &["x"], json!({})),
        node("RandomUniform", "wide", &[], json!({"shape": [DRAWS], "low": -2.1, "high": 5.0, "dtype": 11})),
        node("Expand", "spread", &["chances", "shape"], json!({})),
        node("Bernoulli", "coins", &["spread"], json!({})),
        node("Multinomial", "classes", &["logits"], json!({"sample_size": DRAWS})),
        lite("RANDOM_UNIFORM", "lite"),
        lite("RANDOM_STANDARD_NORMAL", "lite_normal"),
        json!({"op": "MULTINOMIAL", "domain": "tflite", "inputs": ["logits", "draws"], "outputs": ["lite_classes"]}),
    ]);
    write_model(&bench, json!([{"name": "x", "shape": ["rows", 100]}]), weights, nodes);
    bench.write_tensor("x.npy", Tensor::new([DRAWS / 100, 100], vec![0f32; DRAWS]));
    bench
}

/// Kolmogorov and Smirnov's test, which a true sample fails once in 10,000 times.
#[track_caller]
fn assert_follows(mut sample: Vec<f64>, share_below: impl Fn(f64) -> f64) {
    sample.sort_by(f64::total_cmp);
    let count = sample.len() as f64;
    let gaps = sample.iter().enumerate().map(|(rank, &x)| (share_below(x) - rank as f64 / count).abs());
    let widest = gaps.fold(0.0, f64::max);
    assert!(sample.len() == DRAWS && widest < 2.23 / count.sqrt(), "{widest}");
}

fn normal_share_below(x: f64) -> f64 {
    let density = |step: i32| (-(x * (f64::from(step) + 0.5) / 50.0).powi(2) / 2.0).exp();
    0.5 + (0..50).map(density).sum::<f64>() * x / 50.0 / std::f64::consts::TAU.sqrt()
}

#[test]
fn each_operator_has_its_distribution() {
    let bench = every_operator();
    bench.succeeds("modelc run net.json --input x.npy --save . --target native");
    let [normal, shifted, uniform, wide, coins, classes, lite, lite_normal, lite_classes] =
        OUTPUTS.map(|name| numbers(&bench, &format!("{name}.npy")));
    // Neither two nodes nor neighbours along either axis follow each other.
    for (a, b) in [(&normal[..], &lite_normal[..]), (&normal[1..], &normal[..]), (&normal[100..], &normal[..])] {
        let correlation = a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / a.len() as f64;
        assert!(correlation.abs() < 4.0 / (DRAWS as f64).sqrt(), "{correlation}");
    }
    assert!(normal.iter().any(|&x| x > 3.3) && normal.iter().any(|&x| x < -3.3), "it has tails");
    assert_follows(normal, normal_share_below);
    assert_follows(lite_normal, normal_share_below);
    assert_follows(shifted, |x| normal_share_below((x - 3.3) / 0.7));
    assert_follows(uniform, |x| x);
    assert_follows(lite, |x| x);
    assert_follows(wide, |x| (x + 2.1) / 7.1);

    let assert_share = |draws: &[f64], value: usize, chance: f64| {
        let share = draws.iter().filter(|&&draw| draw == value as f64).count() as f64 / DRAWS as f64;
        assert!((share - chance).abs() <= 4.0 * (chance * (1.0 - chance) / DRAWS as f64).sqrt(), "{share} {chance}");
    };
    coins.chunks(DRAWS).zip([0.0, 0.3, 1.0]).for_each(|(row, chance)| assert_share(row, 1, chance));
    let odds = [[1.0, 1f64.exp(), 0.0, 2f64.exp()], [1.0; 4]];
    for (row, odds) in classes.chunks(DRAWS).chain(lite_classes.chunks(DRAWS)).zip(odds.iter().cycle()) {
        (0..4).for_each(|class| assert_share(row, class, odds[class] / odds.iter().sum::<f64>()));
    }
}

fn assert_draws_as_the_interpreter(settings: &[(&str, &[(&str, &str)])]) {
    let bench = every_operator();
    let run = "modelc run net.json --input x.npy --seed 7";
    bench.succeeds(&format!("{run} --reference --save want"));
    for (options, variables) in settings {
        let mut command = bench.command(&format!("{run} {options} --save got"));
        Ran::with_status(0, command.envs(variables.iter().copied()));
        for name in OUTPUTS {
            let [got, want] = ["got", "want"].map(|folder| bench.read(&format!("{folder}/{name}.npy")));
            assert!(got == want, "{name} with {options}");
        }
    }
}

#[test]
fn the_bits_depend_on_no_language_target_bound_or_thread() {
    assert_draws_as_the_interpreter(&[
        ("--target native --threads 3 --dim rows=1..300", &[("CFLAGS", "-O2 -march=native -ffp-contract=fast")]),
        ("--target portable --lang rust", &[]),
    ]);
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn the_bits_are_the_same_on_other_processors() {
    let neon = [("CC", "aarch64-linux-gnu-gcc"), ("CFLAGS", "-O2 -static"), ("MODELC_RUNNER", "qemu-aarch64")];
    let gpu = crate::gpu::stand_in();
    assert_draws_as_the_interpreter(&[
        ("--target neon", &neon),
        ("--target native --lang rust --no-std", &[("RUSTFLAGS", "-O")]),
        ("--board cortex-m55", &[]),
        ("--target cuda", &[("NVCC", gpu.to_str().unwrap()), ("NVCCFLAGS", "-O0")]),
    ]);
}

/// The first number of the first node, from the description in docs/speech.md.
fn first_fraction(seed: u64, run: u64) -> u64 {
    let mixed = |x: u64| {
        let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ x >> 31
    };
    let absorb = |hash: u64, word: u64| mixed(hash.wrapping_add(word).wrapping_add(0x9e37_79b9_7f4a_7c15));
    mixed([seed, run, 1].into_iter().fold(0, absorb)) >> 40
}

#[test]
fn a_seed_starts_the_runs_anew_and_outlasts_a_reset() {
    let bench = user_programs::workbench();
    write_model(&bench, json!([]), json!({}), json!([node("RandomUniform", "y", &[], json!({"shape": [3]}))]));
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build net.json --target portable --self-test -o net.{extension}"));
    }
    bench.succeeds(&format!("cc -std=c99 {STRICT_C} -DSELF_TEST seed.c net.c -lm -o in-c"));
    bench.succeeds("rustc --edition 2021 -D warnings seed.rs -o in-rust");
    let own = u64::MAX - 6;
    let runs = [(0, 0), (0, 1), (own, 0), (own, 1), (own, 0), (own, 0), (0, 0)];
    let expected = runs.map(|(seed, run)| format!("{}\n", first_fraction(seed, run))).concat();
    assert_eq!(bench.succeeds("./in-c").stdout, expected);
    assert_eq!(bench.succeeds("./in-rust").stdout, expected);

    bench.succeeds("modelc build net.json -o net.cu");
    Ran::with_status(
        0,
        bench.command("bash").arg(crate::gpu::stand_in()).args("-O0 seed.c net.cu -o on-gpu".split(' ')),
    );
    assert_eq!(bench.succeeds("./on-gpu").stdout, expected);

    bench.succeeds(&format!("modelc run net.json --seed {own} --save ."));
    assert_eq!(numbers(&bench, "y.npy")[0] * 16_777_216.0, first_fraction(own, 0) as f64);
    bench.exits(1, "modelc run digits/net.json --input digits/samples/two.npy --seed 1").says("random operators");
}

#[test]
fn each_trip_of_a_loop_draws_other_numbers() {
    let bench = Workbench::new();
    let inputs = json!([{"name": "trip", "type": "i64", "shape": []}, {"name": "goes", "type": "bool", "shape": []}]);
    let nodes = json!([node("RandomUniform", "draw", &[], json!({"shape": [5]}))]);
    let body = json!({"inputs": inputs, "nodes": nodes, "outputs": ["goes", "draw"]});
    let weights = json!({"trips": {"type": "i64", "shape": [], "values": [40]}});
    write_model(&bench, json!([]), weights, json!([node("Loop", "y", &["trips", ""], json!({"body": body}))]));
    bench.succeeds("modelc run net.json --save .");
    let draws = std::collections::BTreeSet::from_iter(numbers(&bench, "y.npy").into_iter().map(f64::to_bits));
    assert_eq!(draws.len(), 200);
}

#[test]
fn entry_points_share_one_seed() {
    let bench = Workbench::new();
    write_model(&bench, json!([]), json!({}), json!([node("RandomNormal", "y", &[], json!({"shape": [3]}))]));
    bench.succeeds("modelc build a=net.json b=net.json -o net.c --report report.json");
    let report: Value = bench.text("report.json").parse().unwrap();
    assert_eq!(report["states"].as_array().unwrap().len(), 1);
    assert!(bench.text("net.h").contains("int net_seed(void *arena, uint64_t seed);"));
}

#[test]
fn a_case_is_judged_only_where_its_noise_has_no_effect() {
    let bench = Workbench::new();
    let nodes =
        json!([node("RandomNormalLike", "noise", &["gain"], json!({})), {"op": "Mul", "inputs": ["noise", "gain"]}]);
    bench.write(
        "case/model.json",
        json!({"modelc": 1, "inputs": [{"name": "gain", "shape": [9]}], "nodes": nodes}).to_string(),
    );
    for (gain, stored, status, verdict) in
        [(0f32, 0f32, 0, "1 right"), (0.0, 1.0, 1, "1 wrong"), (1.0, 0.0, 1, "1 refused")]
    {
        bench.write_tensor("case/test_data_set_0/input_0.npy", Tensor::new([9], vec![gain; 9]));
        bench.write_tensor("case/test_data_set_0/output_0.npy", Tensor::new([9], vec![stored; 9]));
        bench.exits(status, "modelc check case").prints(verdict);
    }
    bench.succeeds("modelc check case/model.json").prints("1 right");
}
