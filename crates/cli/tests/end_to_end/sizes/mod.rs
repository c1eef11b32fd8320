//! Sizes that are left to run time. What is right at each size comes from the interpreter, on the model pinned to it.

mod misfits;

use crate::user_programs;
use crate::workbench::{LANGUAGES, Workbench};
use modelc_frontend::{ImportOptions, Model};
use modelc_ir::{ElementType, Scalar, Tensor};
use serde_json::{Value, json};

pub const CACHE_OPTIONS: &str = "--state seen=all --dim seq=1..5 --dim past=0..8 --dim total=1..9";
const RANGES: &str = "--dim n=1..150 --dim m=3..21";
/// The least, the largest, and some that leave a remainder in every kind of block.
const SIZES: [[usize; 2]; 5] = [[150, 21], [1, 3], [17, 4], [2, 18], [77, 7]];

fn noise(seed: usize, position: usize) -> f64 {
    ((position * 7919 + seed * 104_729) % 1009) as f64 / 1009.0 - 0.5
}

/// The net.json of a model in `models.txt`. One more input has both dimensions, so that all take the same options.
pub fn net_json(text: &str) -> String {
    let (head, lines) = text.split_once('\n').unwrap();
    let (inputs, seeded) = head.split_once('|').unwrap();
    let declared = |word: &str| {
        let (name, dims) = word.split_once(':').unwrap();
        (name.to_owned(), dims.split(',').map(|dim| dim.parse().unwrap_or(json!(dim))).collect::<Vec<Value>>())
    };
    let inputs = inputs.split_whitespace().skip(1).chain(["both:n,m"]).map(declared);
    let inputs: Vec<_> = inputs.map(|(name, shape)| json!({"name": name, "shape": shape})).collect();
    let mut weights = serde_json::Map::new();
    for (seed, (name, shape)) in seeded.split_whitespace().map(declared).enumerate() {
        let len: u64 = shape.iter().filter_map(Value::as_u64).product();
        let (ty, scale, unit) = if name.ends_with('8') { ("i8", 255.0, 1.0) } else { ("f32", 1e3, 1e3) };
        let values: Vec<_> = (0..len as usize).map(|position| (noise(seed, position) * scale).round() / unit).collect();
        weights.insert(name, json!({"type": ty, "shape": shape, "values": values}));
    }
    let node = |line: &str| {
        let (call, attributes) = line.find('{').map_or((line, "{}"), |at| line.split_at(at));
        let words: Vec<_> = call.split_whitespace().collect();
        for word in &words[3..] {
            if let Ok(values) = word.parse::<Value>() {
                let ty = if word.contains('.') { "f32" } else { "i64" };
                weights.insert(word.to_string(), json!({"type": ty, "values": values}));
            }
        }
        let inputs: Vec<_> = words[3..].iter().map(|&word| if word == "-" { "" } else { word }).collect();
        json!({"op": words[2], "inputs": inputs, "outputs": [words[0]], "attributes": attributes.parse::<Value>().unwrap()})
    };
    let nodes: Vec<_> = lines.lines().map(node).collect();
    json!({"modelc": 1, "opset": 24, "inputs": inputs, "weights": weights, "nodes": nodes, "outputs": ["y"]})
        .to_string()
}

/// Writes the wanted models as cases, with a data set for each pair of sizes, and counts them.
fn write_cases(bench: &Workbench, sizes: &[[usize; 2]], is_wanted: impl Fn(&str) -> bool) -> usize {
    let named = include_str!("models.txt").split("\n\n").skip(1).map(|text| (text.split(' ').next().unwrap(), text));
    let wanted: Vec<_> = named.filter(|(name, _)| is_wanted(name)).collect();
    for (name, text) in &wanted {
        let file = format!("cases/{name}/model.json");
        bench.write(&file, net_json(text));
        let model = Model::read(bench.path(&file)).unwrap();
        for (number, &[n, m]) in sizes.iter().enumerate() {
            let dims = vec![("n".into(), n.into()), ("m".into(), m.into())];
            let graph = model.import(&ImportOptions { dims, ..ImportOptions::default() }).unwrap().graph;
            let input = |(seed, &id): (usize, &modelc_ir::ValueId)| {
                Tensor::from_fn(ElementType::F32, graph[id].extents(), |at| {
                    Scalar::from_f64(ElementType::F32, 2.0 * noise(seed + 9, at))
                })
            };
            let inputs: Vec<_> = graph.inputs().iter().enumerate().map(input).collect();
            let outputs = modelc_eval::run(&graph, &inputs).unwrap();
            for (kind, tensors) in [("input", inputs), ("output", outputs)] {
                for (position, tensor) in tensors.into_iter().enumerate() {
                    bench.write_tensor(&format!("cases/{name}/test_data_set_{number}/{kind}_{position}.npy"), tensor);
                }
            }
        }
    }
    wanted.len()
}

fn check(bench: &Workbench, count: usize, options: &str) {
    let summary = format!("{count} right, 0 refused, 0 wrong, 0 crashed\n");
    bench.succeeds(&format!("modelc check cases --tolerance element {options}")).prints(&summary);
}

#[test]
fn one_build_is_right_at_every_size() {
    let bench = Workbench::new();
    let count = write_cases(&bench, &SIZES, |name| {
        ["dense", "attention", "image", "slices", "batch-and-length", "padded-to-windows", "padded-or-cut"]
            .contains(&name)
    });
    check(&bench, count, RANGES);
    let narrow = format!("modelc check cases/dense {RANGES} --weights int8 --layers");
    bench.succeeds(&narrow).prints("every layer agrees with the interpreter");
}

#[test]
fn windows_pad_and_integers_stay_narrow_at_every_size() {
    let bench = Workbench::new();
    let count = write_cases(&bench, &SIZES, |name| ["wide-borders", "quantized-image"].contains(&name));
    check(&bench, count, &format!("{RANGES} --target native --threads 2"));
    let dump = format!("modelc build cases/quantized-image/model.json -o net.c {RANGES} --dump-after follow-sizes");
    let graph = bench.succeeds(&dump).stdout;
    assert!(graph.contains("conv") && !graph.contains("= pad"), "{graph}");
    assert!(bench.text("net.c").contains(", i8[40, 3, 3, 3]"), "the filters are bytes");
}

#[test]
fn open_images_are_streamed_under_a_budget() {
    let bench = Workbench::new();
    let count = write_cases(&bench, &SIZES, |name| ["wide-borders", "quantized-image"].contains(&name));
    check(&bench, count, &format!("{RANGES} --target native --ram-budget min"));
    bench.succeeds(&format!("modelc build cases/wide-borders/model.json -o net.c {RANGES} --ram-budget min"));
    assert!(bench.text("net.c").contains("or less, for a band of rows"));
}

#[test]
#[ignore = "compiles every model four times"]
fn every_model_is_right_in_both_languages_and_with_threads() {
    let bench = Workbench::new();
    let count = write_cases(&bench, &SIZES, |_| true);
    for options in [
        "--target native",
        "--target native --lang rust",
        "--threads 3 --target avx2",
        "--target portable --optimize size",
    ] {
        check(&bench, count, &format!("{RANGES} {options}"));
    }
}

#[test]
#[ignore = "compiles every model"]
fn every_model_is_right_on_cudas_stand_in() {
    let bench = Workbench::new();
    let summary = format!("{} right, 0 refused, 0 wrong, 0 crashed\n", write_cases(&bench, &SIZES[..3], |_| true));
    crate::gpu::on_stand_in(&bench, &format!("modelc check cases --tolerance element {RANGES}")).prints(&summary);
}

#[test]
fn lists_share_their_weights_and_their_arena() {
    let bench = Workbench::new();
    let count = write_cases(&bench, &[[1, 4], [17, 7], [40, 21]], |name| name == "dense");
    check(&bench, count, "--dim n=1,17,40 --dim m=3..21");
    let report = |sizes: &str| -> Value {
        bench.succeeds(&format!(
            "modelc build cases/dense/model.json -o net.c --dim n={sizes} --dim m=3 --report report.json"
        ));
        bench.text("report.json").parse().unwrap()
    };
    let (listed, largest) = (report("1,17,40"), report("40"));
    for figure in ["data_bytes", "arena_bytes"] {
        assert!(
            listed[figure].as_u64().unwrap() <= largest[figure].as_u64().unwrap() + 128,
            "{figure}: {listed} {largest}"
        );
    }
    assert_eq!(listed["macs"], largest["macs"]);
    bench.exits(1, "modelc check cases --dim n=1,16,40 --dim m=3..21").prints("not built for n=17");
}

#[test]
fn a_cache_grows_in_place_until_it_is_full() {
    let bench = user_programs::workbench();
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build cache/net.json --target native -o net.{extension} {CACHE_OPTIONS}"));
    }
    bench.succeeds("cc -std=c99 -O2 -Wall -Wextra -Werror -pedantic cache.c net.c -lm -o in-c");
    bench.succeeds("clippy-driver --edition 2021 -D warnings cache.rs -o in-rust");
    for language in LANGUAGES {
        bench.succeeds(&format!("./in-{language}")).prints("the cache holds 9 rows");
    }
    let dump = format!("modelc build cache/net.json -o net.c {CACHE_OPTIONS} --dump-after assign-bags");
    assert_eq!(bench.succeeds(&dump).stdout.matches("# append").count(), 1, "only the new rows are copied");
    bench.succeeds(&format!("modelc check cache/net.json {CACHE_OPTIONS}"));
}

#[test]
fn what_a_range_cannot_follow_is_named() {
    let bench = Workbench::new();
    bench.write("net.json", net_json("squeezed x:n,1 |\ny = Squeeze x"));
    let refused = bench.exits(1, &format!("modelc build net.json -o net.c {RANGES}"));
    refused.says("node \"y\" (Squeeze)").says("such as --dim n=37,75,150");
    bench.succeeds("modelc build net.json -o net.c --dim n=2,3 --dim m=3");
    bench.exits(1, "modelc build net.json -o net.c --dim n=1,3 --dim m=3").says("rank");
    bench.exits(1, "modelc build net.json -o net.c --dim n=9..2 --dim m=3").says("it has no size");

    bench.write("net.json", net_json("pairs x:n,3 |\ny = Reshape x [-1,6]"));
    bench.succeeds("modelc check net.json --shape x=1..20x3 --dim m=3").says("unless \"n\" is 2, 4, 6, 8 and so on");
    bench.exits(1, "modelc bench net.json --shape x=1..20x3 --dim m=3 --size x:0=7").says("the nearest is at n=6");
}

#[test]
fn a_state_may_slide_or_have_a_batch() {
    let bench = Workbench::new();
    let sliding = "window x:2,n,3 kept:2,m,3 |\nall = Concat kept x {\"axis\":1}\nnext = Slice all [-9] [1000] [1]\ny = CumSum all 1";
    // Its last input has `m` too, and so must follow the state's size.
    bench.write("net.json", net_json(sliding));
    bench.succeeds("modelc check net.json --state kept=next --dim n=1..7 --dim m=0..9");
    bench.write("net.json", net_json("sums x:m,3 total:m,3 |\nnext = Add total x\ny = Tanh next"));
    bench.succeeds("modelc check net.json --state total=next --dim n=1 --dim m=2..9");
    bench.exits(1, "modelc check net.json --state total=next --dim n=1 --dim m=2,9").prints("give it a range");
}
