//! A decoder's attention with a cache that grows, in the form that ONNX Runtime's model builder exports.

use modelc_eval::{Tolerance, compare};
use modelc_frontend::{ImportOptions, Model, Size};
use modelc_harness::{Failure, Harness, Language};
use modelc_ir::{Graph, Tensor};

const WIDTH: usize = 32;
const MODEL: &str = r#"{"modelc": 1,
    "inputs": [{"name": "qkv", "shape": [1, "seq", 32]}, {"name": "mask", "type": "i32", "shape": [1, "total"]},
               {"name": "past.k", "shape": [1, 2, "past", 4]}, {"name": "past.v", "shape": [1, 2, "past", 4]}],
    "weights": {"one": {"type": "i32", "values": 1},
                "angles": {"values": [[0, 0], [1, 0.1], [2, 0.2], [3, 0.3], [4, 0.4], [5, 0.5]]}},
    "nodes": [
        {"op": "Cos", "inputs": ["angles"], "outputs": ["cos"]}, {"op": "Sin", "inputs": ["angles"], "outputs": ["sin"]},
        {"op": "ReduceSum", "inputs": ["mask"]}, {"op": "Sub", "weights": ["one"], "outputs": ["last"]},
        {"op": "Size", "inputs": ["mask"], "outputs": ["total"]},
        {"op": "GroupQueryAttention", "domain": "com.microsoft", "outputs": ["y", "present.k", "present.v"],
         "inputs": ["qkv", "", "", "past.k", "past.v", "last", "total", "cos", "sin"],
         "attributes": {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 4}}],
    "outputs": ["y", "present.k", "present.v"]}"#;

fn import(sizes: [Size; 3], states: &[(&str, &str)]) -> Graph {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, MODEL).unwrap();
    let options = ImportOptions {
        dims: ["seq", "past", "total"].map(String::from).into_iter().zip(sizes).collect(),
        states: states.iter().map(|&(input, output)| (input.into(), output.into())).collect(),
        ..ImportOptions::default()
    };
    Model::read(file.path()).unwrap().import(&options).unwrap().graph
}

fn frame(first: usize, mask: &[i32]) -> Vec<Tensor> {
    let features = (first * WIDTH..mask.len() * WIDTH).map(|n| (n as f32 * 1.7).sin()).collect();
    vec![Tensor::new([1, mask.len() - first, WIDTH], features), Tensor::new([1, mask.len()], mask.to_vec())]
}

#[test]
fn a_text_in_pieces_equals_the_whole_prompt_and_a_padded_cache_is_an_error() {
    let empty = Tensor::new([1, 2, 0, 4], Vec::<f32>::new());
    let inputs = [frame(0, &[1; 6]), vec![empty; 2]].concat();
    let whole = modelc_eval::run(&import([6, 0, 6].map(Size::from), &[]), &inputs).unwrap().remove(0);

    let graph = import([1..=3, 0..=6, 1..=6].map(Size::from), &[("past.*", "present.*")]);
    let module = modelc_passes::compile(graph, &Default::default(), &mut |_, _| ()).unwrap().module;
    for language in [Language::C, Language::Rust] {
        let program = Harness::new(language).unwrap().compile(&[&module]).unwrap().remove(0).unwrap();
        let pieces = program.run_frames(&[frame(0, &[1; 3]), frame(3, &[1; 4]), frame(4, &[1; 6])]).unwrap();
        let joined = pieces.iter().flat_map(|outputs| outputs[0].to_vec::<f32>()).collect();
        compare(&Tensor::new(whole.dims(), joined), &whole, Tolerance::Element).unwrap();
        let padded = program.run_frames(&[frame(0, &[1; 3]), frame(3, &[0, 1, 1, 1])]);
        assert!(matches!(padded, Err(Failure::Status { code: 2, .. })), "{padded:?}");
    }
}
