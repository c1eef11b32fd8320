//! `--input-format`, against pixels that the test converts itself.

use crate::boards::with_cross_rust;
use crate::suites::public_suite;
use crate::workbench::Workbench;
use modelc_eval::{Tolerance, compare};
use modelc_ir::Tensor;
use serde_json::{Value, json};

const HEIGHT: usize = 41;
const WIDTH: usize = 35;

/// A padded convolution, whose border is wrong if the padding is converted along with the pixels.
fn write_model(bench: &Workbench, shape: Value) {
    let values: Vec<_> = (0..4 * 3 * 3 * 3).map(|n| (n as f32).sin()).collect();
    let model = json!({"modelc": 1, "inputs": [{"name": "x", "shape": shape}],
        "weights": {"w": {"shape": [4, 3, 3, 3], "values": values}},
        "nodes": [{"op": "Conv", "weights": ["w"], "attributes": {"pads": [1, 1, 1, 1], "strides": [2, 2]}, "outputs": ["y"]}]});
    bench.write("m.json", model.to_string());
}

/// Colours count from red.
fn pixel(place: usize, colour: usize) -> u8 {
    (place * 37 + colour * 91 + place / 5) as u8
}

fn interleaved(colours: &[usize]) -> Tensor {
    let pixels = (0..HEIGHT * WIDTH).flat_map(|place| colours.iter().map(move |&colour| pixel(place, colour)));
    Tensor::new([1, HEIGHT, WIDTH, colours.len()], pixels.collect())
}

fn planes(colours: [usize; 3]) -> impl Iterator<Item = (u8, usize)> {
    colours.into_iter().flat_map(|colour| (0..HEIGHT * WIDTH).map(move |place| (pixel(place, colour), colour)))
}

/// The output for `pixels`, whichever way it is asked for, must be that of the plain model for the converted ones.
#[track_caller]
fn assert_converts(bench: &Workbench, arguments: &str, convert: impl Fn(f32, usize) -> f32) {
    let floats = planes([0, 1, 2]).map(|(pixel, colour)| convert(pixel.into(), colour)).collect();
    bench.write_tensor("floats.npy", Tensor::new([1, 3, HEIGHT, WIDTH], floats));
    bench.succeeds("modelc run m.json --input floats.npy --reference --save want");
    bench.succeeds(&format!("modelc run m.json --save got {arguments}"));
    compare(&bench.tensor("got/y.npy"), &bench.tensor("want/y.npy"), Tolerance::Element).unwrap();
}

fn imagenet(pixel: f32, colour: usize) -> f32 {
    (pixel / 255.0 - [0.485, 0.456, 0.406][colour]) / [0.229, 0.224, 0.225][colour]
}

const IMAGENET: &str = "scale=1/255,mean=0.485,0.456,0.406,std=0.229,0.224,0.225";

#[test]
fn pixels_give_the_answers_of_converted_ones() {
    let bench = Workbench::new();
    write_model(&bench, json!([1, 3, HEIGHT, WIDTH]));
    let planar = Tensor::new([1, 3, HEIGHT, WIDTH], planes([2, 1, 0]).map(|(pixel, _)| pixel).collect());
    for (pixels, format, how) in [
        (interleaved(&[2, 1, 0]), "u8,nhwc,bgr", "--lang c"),
        (interleaved(&[2, 1, 0, 3]), "bgra", "--lang rust --threads 2"),
        (interleaved(&[0, 1, 2, 3]), "rgba", "--reference"),
        (interleaved(&[0, 1, 2]), "u8", "--reference"),
        (planar, "nchw,bgr", "--target portable --io arena --ram-budget min"),
    ] {
        bench.write_tensor("pixels.npy", pixels);
        assert_converts(&bench, &format!("--input pixels.npy --input-format x={format},{IMAGENET} {how}"), imagenet);
    }
}

#[test]
fn a_picture_goes_in_as_a_camera_would_give_it() {
    let bench = Workbench::new();
    write_model(&bench, json!(["batch", 3, "height", "width"]));
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().unwrap().write_image_data(interleaved(&[0, 1, 2]).bytes()).unwrap();
    bench.write("picture.png", bytes);
    let arguments = "--input picture.png --reference --input-format x=u8,nhwc,bgr,mean=100,110,120,std=64";
    for shape in ["", "--shape x=1x3x41x35", "--shape x=1x41x35x3"] {
        assert_converts(&bench, &format!("{arguments} {shape}"), |x, colour| {
            (x - [100.0, 110.0, 120.0][colour]) / 64.0
        });
    }
    bench.exits(1, &format!("modelc run m.json {arguments} --mean 0.5")).says("converts the pixels already");
}

#[test]
fn the_arena_holds_no_copy_of_the_image() {
    let bench = Workbench::new();
    write_model(&bench, json!([1, 3, 480, 640]));
    for optimize in ["speed", "size"] {
        let options = format!("--input-format x=bgr,{IMAGENET} --optimize {optimize} --target avx2");
        let facts: Value =
            serde_json::from_str(&bench.succeeds(&format!("modelc inspect m.json --json {options}")).stdout).unwrap();
        assert_eq!(
            (&facts["inputs"][0]["type"], &facts["inputs"][0]["shape"]),
            (&json!("u8"), &json!([1, 480, 640, 3]))
        );
        // The result is stored once, since the caller takes it in another order.
        let float_rows = (facts["arena_bytes"].as_u64().unwrap() - 4 * 240 * 320 * 4) / (640 * 3 * 4);
        assert!(float_rows < 24, "{optimize}: {float_rows}");
    }
}

#[test]
fn a_format_that_does_not_suit_is_refused() {
    let bench = Workbench::new();
    let build = |status, format: &str| {
        bench.exits(status, &format!("modelc build digits/net.json -o net.c --input-format {format}"))
    };
    build(2, "u8,nhwc").says("needs an input's name");
    build(2, "image=u8,hwnc").says("is none of");
    build(1, "imgae=u8").says("did you mean");
    build(1, "image=bgr").says("1 channel(s)");
    build(1, "image=mean=1,2,3").says("mean has 3 numbers");
    build(0, "image=u8").says("say scale=1/255");
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn a_quantized_model_gives_the_same_bits_from_pixels() {
    let folder = public_suite("tflite");
    let bench = Workbench::new();
    let read = |name: &str| std::fs::read(folder.join("vww").join(name)).unwrap();
    bench.write("case/model.tflite", read("model.tflite"));
    bench.write("case/test_data_set_0/output_0.npy", read("test_data_set_0/output_0.npy"));
    bench.write("own.npy", read("test_data_set_0/input_0.npy"));
    let own = bench.tensor("own.npy").to_vec::<i8>();
    let pixels = own.chunks(3).flat_map(|rgb| [rgb[2], rgb[1], rgb[0]]).map(|value| (i16::from(value) + 128) as u8);
    bench.write_tensor("case/test_data_set_0/input_0.npy", Tensor::new([1, 96, 96, 3], pixels.collect()));
    let options = "--input-format input_1_int8=u8,nhwc,bgr,scale=1/255 --board cortex-m4 --optimize size";
    with_cross_rust(&mut bench.command(&format!("modelc check case {options}"))).quietly().prints("1 right");
}
