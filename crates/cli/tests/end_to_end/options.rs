//! Each option of `build` and `run` does what it says.

use crate::workbench::Workbench;
use modelc_ir::Tensor;
use serde_json::{Value, json};

const OPEN_SUM: &str = r#"{
  "modelc": 1,
  "inputs": [{"name": "x", "shape": ["batch", "seq"]}, {"name": "gain", "shape": []}],
  "nodes": [{"op": "Mul", "inputs": ["x", "gain"], "outputs": ["scaled"]}, {"op": "ReduceSum", "outputs": ["sum"]}],
  "outputs": ["sum"]
}"#;

fn report(bench: &Workbench, arguments: &str) -> Value {
    bench.succeeds(&format!("modelc build {arguments} -o net.c --report report.json"));
    serde_json::from_slice(&bench.read("report.json")).unwrap()
}

#[test]
fn shape_and_dim_pin_open_dimensions() {
    let bench = Workbench::new();
    bench.write("sum.json", OPEN_SUM);
    bench.exits(1, "modelc build sum.json -o net.c").says("--dim seq=");
    bench.succeeds("modelc build sum.json -o net.c --dim seq=5").says("note: the batch dimension");
    assert_eq!(report(&bench, "sum.json --dim seq=5")["inputs"][0]["shape"], json!([1, 5]));
    assert_eq!(report(&bench, "sum.json --shape x=3x7")["inputs"][0]["shape"], json!([3, 7]));
}

#[test]
fn const_leaves_the_signature_and_output_reaches_inside() {
    let bench = Workbench::new();
    bench.write("sum.json", OPEN_SUM);
    bench.write_tensor("x.npy", Tensor::new([1, 3], vec![1f32, 2.0, 4.0]));
    bench.write_tensor("gain.npy", Tensor::scalar(-2f32));
    assert_eq!(report(&bench, "sum.json --dim seq=3 --const gain=3")["inputs"].as_array().unwrap().len(), 1);

    bench.succeeds("modelc run sum.json --input x=x.npy --const gain=3").prints("21.0000");
    let ran = bench.succeeds("modelc run sum.json --input x=x.npy --const gain=@gain.npy --output sum --output scaled");
    assert!(ran.stdout.starts_with("sum: f32[1, 1]\n  -14.0000\nscaled: f32[1, 3]\n  -2.0000 -4.0000 -8.0000\n"));
}

#[test]
fn a_sample_as_numpy_saves_it_is_converted_with_a_note() {
    let bench = Workbench::new();
    bench.write_tensor("x.npy", Tensor::new([3], vec![1f64, 2.0, 0.0]));
    // hidden = relu([1 + 1 + 0.5, -1 + 4 - 0.5]) = [2.5, 2.5]
    bench.succeeds("modelc run tiny/net.json --input x.npy").prints("10.0000 15.0000").says("is read as f32[1, 3]");
}

#[test]
fn name_prefixes_the_symbols() {
    let bench = Workbench::new();
    bench.succeeds("modelc build tiny/net.json -o new/folder/my-net.c");
    assert!(bench.text("new/folder/my-net.h").contains("my_net_run("));
    bench.succeeds("modelc build tiny/net.json -o net.c --name policy");
    assert!(bench.text("net.h").contains("policy_run(") && bench.text("net.h").contains("POLICY_ARENA_BYTES"));
}

#[test]
fn target_chooses_the_intrinsics() {
    let bench = Workbench::new();
    let marks = [
        ("avx2", "_mm256_fmadd_ps"),
        ("avx512", "_mm512_fmadd_ps"),
        ("neon", "vfmaq"),
        ("wasm-simd", "f32x4_mul"),
        ("rvv", "__riscv_vfmacc"),
    ];
    for target in ["auto", "portable", "avx2", "avx512", "neon", "wasm-simd", "rvv"] {
        bench.succeeds(&format!("modelc build digits/net.json -o net.c --embed file --target {target}"));
        for (owner, mark) in marks {
            assert_eq!(bench.text("net.c").contains(mark), target == "auto" || target == owner, "{mark} in {target}");
        }
    }
}

#[test]
fn a_source_changes_with_its_side_file() {
    let bench = Workbench::new();
    for source in ["net.c", "net.rs"] {
        let build = || {
            bench.succeeds(&format!("modelc build digits/net.json -o {source} --embed file"));
            (bench.read(source), bench.read(&format!("{source}.bin")))
        };
        let (before, mut weights) = (build(), bench.read("digits/digits.safetensors"));
        *weights.iter_mut().nth_back(3).unwrap() ^= 1;
        bench.write("digits/digits.safetensors", weights);
        let after = build();
        assert!(before.0 != after.0 && before.1 != after.1);
    }
}

#[test]
fn the_output_does_not_depend_on_the_folder_or_the_run() {
    let [first, second] = [Workbench::new(), Workbench::new()];
    for source in ["net.c", "net.rs"] {
        first.succeeds(&format!("modelc build digits/net.json -o {source} --report report.json"));
        let (model, output) = (second.path("digits/net.json"), second.path(source));
        second.succeeds(&format!("modelc build {} -o {} --report report.json", model.display(), output.display()));
    }
    for file in ["net.c", "net.h", "net.rs", "report.json"] {
        assert!(first.read(file) == second.read(file), "{file} differs");
    }
}

#[test]
fn the_report_accounts_for_memory_and_work() {
    let bench = Workbench::new();
    let report = report(&bench, "digits/net.json");
    let number = |value: &Value| value.as_u64().unwrap();
    assert_eq!(report["macs"], 64 * 16 * 9 + 16 * 16 * 16 * 9 + 256 * 10);
    assert!(bench.text("net.h").contains(&format!("NET_ARENA_BYTES {}", report["arena_bytes"])));
    assert!((1..=number(&report["arena_bytes"])).contains(&number(&report["arena_lower_bound_bytes"])));

    let entries = report["data"].as_array().unwrap();
    for entry in entries {
        assert!(entry["name"].is_string());
        assert!(number(&entry["offset"]) + number(&entry["bytes"]) <= number(&report["data_bytes"]));
    }
    for kind in ["weight", "name", "dims"] {
        assert!(entries.iter().any(|entry| entry["kind"] == kind), "no {kind}");
    }
    bench.succeeds("modelc build digits/net.json -o net.rs").prints("RAM ").prints("constants ").prints("48,640\n");
}

#[test]
fn dump_after_prints_the_passes_of_the_report() {
    let bench = Workbench::new();
    let dumped = |passes: &str| {
        let ran = bench.succeeds(&format!("modelc build tiny/net.json -o net.c --dump-after {passes}"));
        ran.stdout.lines().filter_map(|line| line.strip_prefix("// after ")).collect::<Value>()
    };
    assert_eq!(dumped("all"), report(&bench, "tiny/net.json")["passes"]);
    assert_eq!(dumped("split"), json!(["split"]));
}

#[test]
fn the_library_gives_in_memory_what_the_command_writes() {
    use modelc_build::{Model, Options, Target, Weights, generate};
    let bench = Workbench::new();
    bench.write("sum.json", OPEN_SUM);
    let options = Options::new(bench.path("net.c")).target(Target::Portable).dim("seq", 1..=8).dump_after("fuse");
    let made = generate(Model::from_bytes("sum.json", OPEN_SUM), &options).unwrap();
    assert!(!bench.path("net.c").exists());
    let line = "modelc build sum.json -o net.c --target portable --dim seq=1..8 --dump-after fuse --report report.json";
    bench.succeeds(line).says(&made.notes[0]).prints(&made.dumps);
    assert!(made.dumps.starts_with("// after fuse") && made.report == bench.text("report.json"));
    assert!(made.files == ["net.c", "net.h"].map(|name| (bench.path(name), bench.read(name))));

    let options = Options::new(bench.path("net.rs")).target(Target::Portable).weights(Weights::Int8).self_test();
    let made = generate(bench.path("digits/net.json"), &options).unwrap();
    bench.succeeds("modelc build digits/net.json -o net.rs --target portable --weights int8 --self-test");
    assert!(made.files == [(bench.path("net.rs"), bench.read("net.rs"))]);
    let refusal = generate(Model::from_bytes("net.json", bench.read("digits/net.json")), &options).err().unwrap();
    assert!(refusal.to_string().contains("no folder in which to find \"digits.safetensors\""), "{refusal}");
}
