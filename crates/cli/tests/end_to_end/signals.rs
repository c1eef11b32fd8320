//! Long signals that are computed tile by tile, against builds that are pinned to their lengths and compute them whole.

use crate::sizes::net_json;
use crate::workbench::Workbench;
use modelc_ir::Tensor;
use serde_json::Value;

/// Upsampling of both kinds, a residual block, a mask, and layers that shorten, pad and stride.
const VOCODER: &str = r#"vocoder x:1,3,n | up:3,8,4 a:8,8,3 b:8,8,5 down:8,8,4 gain:8 post:1,16,7
mask = ReduceMax x [1]
masks = Resize mask - [1.0,1.0,2.0]
h = ConvTranspose x up {"strides":[2],"pads":[1,1]}
i = Mul h masks
j = LeakyRelu i
k = Conv j a {"dilations":[5],"pads":[10,0]}
l = Add k i
long = Resize l - [1.0,1.0,2.0]
wide = Pad long [0,0,3,0,0,5] 0.5
o = Conv wide b {"dilations":[2]}
p = Conv o down {"strides":[2],"pads":[1,1]}
q = Softmax p {"axis":1}
r = Concat q l {"axis":1}
s = Conv r post {"pads":[3,4]}
y = Tanh s"#;

fn arena(bench: &Workbench, options: &str) -> u64 {
    bench.succeeds(&format!("modelc build net.json -o net.c --target portable --report report.json {options}"));
    bench.text("report.json").parse::<Value>().unwrap()["arena_bytes"].as_u64().unwrap()
}

#[test]
fn tiles_join_without_a_seam() {
    let bench = Workbench::new();
    bench.write("net.json", net_json(VOCODER));
    let options = "--dim n=1..200000 --dim m=1";
    // One signal alone has 25.6 MB.
    assert!(arena(&bench, options) < 16_000_000);
    let graph = bench.succeeds(&format!("modelc build net.json -o net.c {options} --dump-after tile-signals")).stdout;
    crate::snapshots::assert_snapshot("vocoder-tile-signals", graph.split("\nwrote ").next().unwrap());

    // As the snapshot has it.
    const TILE: usize = 8129;
    agrees_with_pinned_builds(&bench, &[1, TILE, TILE + 1, 2 * TILE + 77], options);
}

/// The model is `net.json`.
fn agrees_with_pinned_builds(bench: &Workbench, lengths: &[usize], options: &str) {
    bench.write("case/model.json", bench.text("net.json"));
    for (number, &len) in lengths.iter().enumerate() {
        let (folder, mut random) = (format!("case/test_data_set_{number}"), fastrand::Rng::with_seed(1));
        let x = Tensor::new([1, 3, len], (0..3 * len).map(|_| random.f32() - 0.5).collect());
        bench.write_tensor(&format!("{folder}/input_0.npy"), x);
        bench.write_tensor(&format!("{folder}/input_1.npy"), Tensor::new([len, 1], vec![0f32; len]));
        let inputs = format!("--input x={folder}/input_0.npy --input both={folder}/input_1.npy");
        bench.succeeds(&format!("modelc run net.json {inputs} --target native --save ."));
        bench.write(&format!("{folder}/output_0.npy"), bench.read("y.npy"));
    }
    bench.succeeds(&format!("modelc check case {options} --target native --threads 2")).prints("1 right");
}

#[test]
fn an_earlier_stage_gets_tiles_of_its_own() {
    const STAGES: &str = r#"stages x:1,3,n | wide:16,3,3 a:16,16,3 b:16,16,3 narrow:2,16,3 up:2,16,8 c:16,16,3 post:1,16,3
h = Conv x wide {"pads":[1,1]}
i = Conv h a {"dilations":[3],"pads":[3,3]}
j = Conv i b {"pads":[1,1]}
k = Conv j a {"pads":[2,0]}
l = Sum h i j k
o = Conv l narrow {"pads":[1,1]}
p = ConvTranspose o up {"strides":[8]}
q = Conv p c {"pads":[1,1]}
y = Conv q post {"pads":[1,1]}"#;
    let bench = Workbench::new();
    bench.write("net.json", net_json(STAGES));
    let options = "--dim n=1..200000 --dim m=1";
    // The first stage has three signals of 12.8 MB at once, and the second one of 102 MB.
    assert!(arena(&bench, options) < 30_000_000);
    agrees_with_pinned_builds(&bench, &[2, 40_000], options);
}

#[test]
fn what_needs_the_whole_signal_gets_it() {
    let bench = Workbench::new();
    bench.write("net.json", net_json(&VOCODER.replace(r#"Softmax p {"axis":1}"#, r#"Softmax p {"axis":2}"#)));
    assert!(arena(&bench, "--dim n=1..200000 --dim m=1") > 25_600_000);
}
