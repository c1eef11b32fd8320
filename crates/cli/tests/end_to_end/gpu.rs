//! The CUDA target without a GPU: run by the stand-in, and compiled by the real nvcc from the folder that
//! `MODELC_CUDA` names.

use crate::user_programs;
use crate::workbench::{Ran, Workbench, repository};
use serde_json::{Value, json};
use std::path::PathBuf;

/// It takes the place of nvcc.
pub fn stand_in() -> PathBuf {
    repository().join("crates/harness/tests/cuda_stand_in/nvcc")
}

#[track_caller]
pub fn on_stand_in(bench: &Workbench, line: &str) -> Ran {
    Ran::with_status(0, bench.command(line).args(["--target", "cuda"]).env("NVCC", stand_in()).env("NVCCFLAGS", "-O1"))
}

#[track_caller]
fn compile_with_stand_in(bench: &Workbench, arguments: &str) {
    Ran::with_status(
        0,
        bench.command("bash").arg(stand_in()).args(arguments.split(' ')).args(["-Werror", "-o", "program"]),
    );
}

#[test]
fn the_api_works_and_no_failure_leaks() {
    let bench = user_programs::workbench();
    bench.succeeds("modelc build gpu/net.json --state total=next_total -o net.cu").prints("GPU arena");
    bench.succeeds("modelc build gpu/net.json --state total=next_total --target portable -o cpu.c");
    compile_with_stand_in(&bench, "-UMODELC_STRICT_RACES gpu.cu net.cu cpu.c");
    let ran = bench.succeeds("./program");
    let lines: Vec<_> = ran.stdout.lines().collect();
    let expected = [
        ("there is no GPU that this program can use (cudaGetDeviceCount: no device)", ""),
        ("conv_3x3_max_1: blocks of ", "0 with other results)"),
        ("matmul_1: blocks of ", "0 with other results)"),
        ("conv_3x3_max_1: cuDNN, algorithm 0", "0 with other results)"),
        ("matmul_1: cuBLASLt, algorithm 0", "0 with other results)"),
        ("a call of CUDA, cuDNN or cuBLAS failed", "the stream is under capture)"),
        ("conv_3x3_max_1: cuDNN and a kernel after it", "1 with other results)"),
        ("matmul_1: cuBLASLt, algorithm 0", "0 with other results)"),
        ("there is too little memory, on the GPU or the host (cudaMalloc: out of memory)", ""),
        ("each call failed in turn", ""),
    ];
    let agrees = |(line, (start, end)): (&&str, (&str, &str))| line.starts_with(start) && line.ends_with(end);
    assert!(lines.len() == expected.len() && lines.iter().zip(expected).all(agrees), "{}", ran.stdout);
}

/// Convolutions of one image, each with filters of its own and these attributes.
fn convolutions(attributes: &[Value]) -> String {
    let mut weights = json!({"shape": {"type": "i64", "values": [32, 16, 3, 3]}});
    let mut nodes = vec![json!({"op": "Transpose", "attributes": {"perm": [0, 3, 1, 2]}, "outputs": ["image"]})];
    for (n, attributes) in attributes.iter().enumerate() {
        weights[format!("value{n}")] = json!({"values": [n + 1]});
        nodes.extend([
            json!({"op": "Expand", "inputs": [format!("value{n}"), "shape"], "outputs": [format!("w{n}")]}),
            json!({"op": "Conv", "inputs": ["image", format!("w{n}")], "attributes": attributes}),
            json!({"op": "Transpose", "attributes": {"perm": [0, 2, 3, 1]}, "outputs": [format!("y{n}")]}),
        ]);
    }
    let outputs: Vec<_> = (0..attributes.len()).map(|n| format!("y{n}")).collect();
    let inputs = [json!({"name": "x", "shape": [16, 9, 9, 16]})];
    json!({"modelc": 1, "inputs": inputs, "weights": weights, "nodes": nodes, "outputs": outputs}).to_string()
}

#[test]
fn convolutions_share_an_entry_unless_padding_or_stride_differs() {
    let bench = Workbench::new();
    // Each of these gives 2x2 results, so their shapes are all the same.
    let plain = json!({"strides": [5, 5]});
    let all = [plain.clone(), json!({"strides": [5, 5], "pads": [1, 1, 1, 1]}), json!({"strides": [6, 6]}), plain];
    bench.write("net.json", convolutions(&all));
    bench.succeeds("modelc build net.json -o net.cu");
    let text = bench.text("net.cu");
    let problems: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("static const net_images ")).collect();
    let shapes = "{{16, 16, 9, 9}, {32, 16, 3, 3}, {16, 32, 2, 2}, ";
    let windows: Vec<_> = problems.iter().map(|line| line.split_once(shapes).unwrap().1).collect();
    assert_eq!(windows, ["{0, 0}, {5, 5}, {1, 1}, 1};", "{1, 1}, {5, 5}, {1, 1}, 1};", "{0, 0}, {6, 6}, {1, 1}, 1};"]);
    let entries: Vec<_> = text.split("net_follow(gpu, &gpu->plans[").skip(1).map(|rest| &rest[..1]).collect();
    assert_eq!(entries, ["0", "1", "2", "0"]);
}

#[test]
fn options_that_make_no_sense_there_are_refused() {
    let bench = Workbench::new();
    let options = "--threads 2 --optimize size --ram-budget 1MiB --swap x --scratch separate --no-std --weights f16";
    let refusal = bench.exits(1, &format!("modelc build tiny/net.json -o net.cu {options}")).stderr;
    assert!(options.split(' ').filter(|word| word.starts_with("--")).all(|flag| refusal.contains(flag)), "{refusal}");
    bench.exits(1, "modelc build tiny/net.json -o net.c --target cuda").says("-o OUT.cu");
    bench.exits(1, "modelc build tiny/net.json -o net.cu --target avx2").says("is for the GPU");
    bench.exits(1, "modelc build tiny/net.json -o net.c --precision tf32").says("build OUT.cu for a GPU");
    bench.exits(1, "modelc check tiny/net.json --target cuda --lang rust").says("leave out --lang");
    bench.exits(1, "modelc tune tiny/net.json --target cuda -o tuned.json").says("nothing to tune");
    Ran::with_status(1, bench.command("modelc check tiny/net.json --target cuda").env("NVCC", "absent"))
        .says("name it in NVCC");
    assert!(["net.cu", "net.c", "net.h"].iter().all(|file| !bench.path(file).exists()));
}

#[test]
#[ignore = "compiles the stand-in several times"]
fn externs_lent_weights_precisions_and_profiles_work() {
    let bench = user_programs::workbench();
    bench.succeeds("modelc build extern/net.json --extern Affine -o net.cu");
    compile_with_stand_in(&bench, "extern.c net.cu");
    bench.succeeds("./program").prints("mine: gain, 3x2\n12.5 27 41.5 21 35.5 50\nmine: gain, 3x2\nstatus 7\n");
    on_stand_in(&bench, "modelc bench digits/net.json --embed none --profile --seconds 0.01").prints("conv_3x3");
    for (precision, words) in [("f32", "CUDNN_FMA_MATH"), ("tf32", "_FAST_TF32"), ("f16", "_ALLOW_CONVERSION")] {
        bench.succeeds(&format!("modelc build gpu/net.json --precision {precision} -o net.cu"));
        assert!(bench.text("net.cu").contains(words));
    }
    // The stand-in's libraries round as the real ones may, and its init fails unless their results are accepted.
    on_stand_in(&bench, "modelc bench gpu/net.json --precision tf32 --const row=3 --seconds 0.01").prints("median");
}

#[test]
#[ignore = "needs nvcc, cuDNN and cuBLAS"]
fn nvcc_compiles_it_and_the_real_libraries_take_its_descriptors() {
    let (bench, root) = (
        user_programs::workbench(),
        std::env::var("MODELC_CUDA").expect("MODELC_CUDA should name a CUDA toolkit; see docs/testing.md"),
    );
    let flags =
        format!("-arch=sm_80 -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror -I{root}/include -L{root}/lib");
    let with_cuda = |status: i32, line: &str| {
        let mut command = bench.command(line);
        // Hiding the GPU gives the same answers on a machine that has one.
        command.env("NVCC", format!("{root}/bin/nvcc")).env("NVCCFLAGS", &flags).env("CUDA_VISIBLE_DEVICES", "-1");
        Ran::with_status(status, command.env("LD_LIBRARY_PATH", format!("{root}/lib")))
    };
    let cache = format!("cache/net.json {} --embed inline", crate::sizes::CACHE_OPTIONS);
    for arguments in ["gpu/net.json --state total=next_total", &cache] {
        let ran = with_cuda(1, &format!("modelc check --target cuda {arguments}"));
        ran.prints("there is no GPU that this program can use (cudaGetDeviceCount: ");
    }
    bench.succeeds("modelc build gpu/net.json -o net.cu");
    with_cuda(0, &format!("{root}/bin/nvcc {flags} descriptors.cu -o program -lcudnn -lcublasLt"));
    let ran = with_cuda(0, "./program").prints("cuBLASLt stops at (cublasLtMatmulAlgoGetHeuristic: ");
    ran.prints("cuDNN gives 1x32x8x8\ncuDNN and a kernel after it gives 1x32x8x8\n");
}
