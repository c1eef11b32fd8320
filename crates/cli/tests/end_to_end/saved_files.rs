//! Files as people's editors and scripts save them give what the clean files give.

use crate::workbench::{Ran, Workbench, copy_folder};

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

fn as_saved(text: &str) -> [Vec<u8>; 3] {
    let windows = text.replace('\n', "\r\n");
    [format!("\u{feff}{windows}").into(), utf16(&windows, u16::to_le_bytes), utf16(text, u16::to_be_bytes)]
}

#[test]
fn models_inputs_and_labels_in_every_encoding() {
    let bench = Workbench::new();
    let model = r#"{"modelc": 1.0, // the format
        "inputs": [{"name": "x", "type": "FLOAT32", "shape": [1, 2.0,],},], /* by hand */
        "nodes": [{"op": "softMax", "attributes": {"axis": 1.0}, "outputs": ["y"]},]}"#;
    for (input, numbers, names, labels) in [
        ("x.csv", "größe;b\n0;1,5\n", "l.txt", "thé\ncafé\n"),
        ("x.json", "// one row\n[[0, 1.5,],]", "l.json", "[\"thé\", \"café\",]\n"),
    ] {
        for encoding in 0..3 {
            for (file, text) in [("m.json", model), (input, numbers), (names, labels)] {
                bench.write(file, &as_saved(text)[encoding]);
            }
            let ran = bench.succeeds(&format!("modelc run m.json --reference --input {input} --labels {names}"));
            assert_eq!(ran.quietly().stdout, "y: f32[1, 2]\n  0.8176  1  café\n  0.1824  0  thé\n");
        }
    }
    bench.write("l.txt", b"th\xe9\ncaf\xe9\n");
    bench.exits(1, "modelc run m.json --reference --input x.csv --labels l.txt").says("l.txt: the text is not UTF-8");
    bench.write("x.json", b"// caf\xe9\n[1, 2]");
    bench.succeeds("modelc run m.json --reference --input x.json");
    bench.write("checkpoints/bert-tokens/config.json", b"{\n\"id2label\": {\"0\": \"caf\xe9\"}}");
    bench.exits(1, "modelc inspect checkpoints/bert-tokens").says("config.json: line 2").says("the text is not UTF-8");
}

#[test]
fn an_input_in_fortran_order_as_big_endian_f64() {
    let bench = Workbench::new();
    let pixels = bench.tensor("digits/samples/two.npy").to_vec::<f32>();
    let header = "{'descr': '>f8', 'fortran_order': True, 'shape': (8, 8), }\n";
    let by_columns = (0..64).flat_map(|place| f64::from(pixels[place % 8 * 8 + place / 8]).to_be_bytes());
    let start = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    bench.write("odd.npy", Vec::from_iter(start.into_iter().chain(by_columns)));
    let run = |file: &str| bench.succeeds(&format!("modelc run digits/net.json --reference --input {file}")).stdout;
    assert_eq!(run("odd.npy"), run("digits/samples/two.npy"));
}

#[test]
fn paths_with_spaces_and_accents() {
    let bench = Workbench::new();
    let folder = "mes modèles/été 模型";
    copy_folder(&bench.path("digits"), &bench.path(folder));
    let inside = |name: &str| format!("{folder}/{name}");
    std::fs::rename(bench.path(&inside("digits.safetensors")), bench.path(&inside("poids à moi.safetensors"))).unwrap();
    let model = inside("réseau 1.json");
    bench.write(&model, bench.text("digits/net.json").replace("digits.safetensors", "poids à moi.safetensors"));
    let succeeds = |line: &str, words: &[&str]| Ran::with_status(0, bench.command(line).args(words)).stdout;

    let (input, saved) = (inside("samples/two.npy"), inside("résultats 1"));
    assert_eq!(
        succeeds("modelc run --reference", &[&model, "--input", &input, "--save", &saved]),
        succeeds("modelc run --reference digits/net.json --input digits/samples/two.npy", &[])
    );
    assert_eq!(bench.path(&saved).read_dir().unwrap().count(), 1);
    let (converted, c, rust) = (inside("copié 2.json"), inside("réseau 1.c"), inside("réseau 1.rs"));
    succeeds("modelc convert", &[&model, "-o", &converted]);
    succeeds("modelc build --embed file --target portable", &[&converted, "-o", &c]);
    succeeds("cc -c -o net.o", &[&c]);
    succeeds("modelc build --embed file --target portable", &[&converted, "-o", &rust]);
    succeeds("rustc --edition 2024 --crate-type lib --crate-name net --emit metadata", &[&rust]);
}

#[test]
fn other_files_are_named_with_what_to_do() {
    let bench = Workbench::new();
    bench.write("m.json", r#"{"modelc": 1, "weights": {"w": {"file": "file"}}, "outputs": ["w"]}"#);
    let zip = |first: &str| format!("PK\x03\x04{:26}{first}", "").into_bytes();
    for (bytes, what, help) in [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n".into(), "a Git LFS pointer", "git lfs pull"),
        (zip("model/data.pkl"), "a PyTorch checkpoint", "torch.onnx.export"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.".into(), "a PyTorch checkpoint", "torch.onnx.export"),
        (zip("metadata.json{\"keras_version\": \"3.8.0\"}"), "a Keras model", "model.export"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0".into(), "a Keras model", "model.export"),
        (zip("model.onnx"), "a zip archive", "unpack it"),
    ] {
        bench.write("file", bytes);
        for arguments in ["build file -o n.c", "build m.json -o n.c", "run tiny/net.json --input file"] {
            bench.exits(1, &format!("modelc {arguments}")).says(what).says(help);
        }
    }
}
