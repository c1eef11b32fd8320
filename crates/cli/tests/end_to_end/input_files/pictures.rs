//! PNG and JPEG files.

use super::{assert_near, read_as, refused_as, with_recorded};
use crate::suites::public_suite;
use crate::workbench::Workbench;
use modelc_ir::Tensor;
use png::{BitDepth, ColorType};
use serde_json::{Value, json};

fn encoded([height, width]: [u32; 2], pixels: &[u8], describe: impl FnOnce(&mut png::Info)) -> Vec<u8> {
    let (mut bytes, mut info) = (Vec::new(), png::Info::with_size(width, height));
    describe(&mut info);
    let mut writer = png::Encoder::with_info(&mut bytes, info).unwrap().write_header().unwrap();
    writer.write_image_data(pixels).unwrap();
    writer.finish().unwrap();
    bytes
}

/// With as many channels as there are bytes for.
pub fn write_png(bench: &Workbench, name: &str, size: [u32; 2], pixels: &[u8]) {
    let types = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    let channels = pixels.len() / (size[0] * size[1]) as usize;
    bench.write(name, encoded(size, pixels, |info| info.color_type = types[channels - 1]));
}

fn exif(orientation: u8) -> Vec<u8> {
    [&b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[orientation], &[0; 6]].concat()
}

#[test]
fn a_picture_takes_the_layout_and_the_type_of_its_input() {
    let bench = Workbench::new();
    write_png(&bench, "p.png", [1, 2], &[255, 0, 51, 0, 102, 0]);
    let planar = read_as(&bench, json!({"shape": ["n", 3, "h", "w"]}), "p.png --scale 1 --mean 1,2,3 --std 2 --bgr");
    assert_eq!(planar, Tensor::new([1, 3, 1, 2], vec![25f32, -0.5, -1.0, 50.0, 126.0, -1.5]));
    let bytes = read_as(&bench, json!({"type": "i8", "shape": [1, 2, 1, 3]}), "p.png --resize stretch");
    assert_eq!(bytes, Tensor::new([1, 2, 1, 3], [0i8, -77, -102].repeat(2)));
    let quantized = json!({"type": "u8", "shape": ["h", "w", 3], "quantization": {"scale": 0.02, "zero_point": 100}});
    assert_eq!(
        read_as(&bench, quantized, "p.png --mean 0.2"),
        Tensor::new([1, 2, 3], vec![140u8, 90, 100, 90, 110, 90])
    );
    let grey = read_as(&bench, json!({"type": "u8", "shape": [1, 1, 1, 2]}), "p.png");
    assert_eq!(grey.to_vec::<u8>(), [82, 60]);
}

#[test]
fn a_picture_is_resized_as_pillow_does_it() {
    let bench = Workbench::new();
    write_png(&bench, "p.png", [2, 6], &[0, 70, 140, 0, 210, 70].repeat(2));
    let row = |shape: Value, options: &str| {
        let tensor = read_as(&bench, json!({"type": "u8", "shape": shape}), &format!("p.png {options}"));
        (tensor.dims()[2..].to_vec(), tensor.to_vec::<u8>()[..tensor.dims()[3]].to_vec())
    };
    assert_eq!(row(json!([1, 1, 1, "w"]), ""), (vec![1, 3], vec![50, 88, 120]));
    assert_eq!(row(json!([1, 1, 2, 2]), "--resize crop"), (vec![2, 2], vec![140, 0]));
    assert_eq!(row(json!([1, 1, "h", "w"]), "--dim w=12").0, [4, 12]);
}

#[test]
fn every_orientation_comes_upright() {
    let bench = Workbench::new();
    // As Pillow's exif_transpose gives them.
    let upright: [[u8; 6]; 8] = [
        [1, 2, 3, 4, 5, 6],
        [3, 2, 1, 6, 5, 4],
        [6, 5, 4, 3, 2, 1],
        [4, 5, 6, 1, 2, 3],
        [1, 4, 2, 5, 3, 6],
        [4, 1, 5, 2, 6, 3],
        [6, 3, 5, 2, 4, 1],
        [3, 6, 2, 5, 1, 4],
    ];
    for (orientation, pixels) in (1..).zip(upright) {
        bench.write("p.png", encoded([2, 3], &upright[0], |info| info.exif_metadata = Some(exif(orientation).into())));
        let dims = if orientation < 5 { [1, 1, 2, 3] } else { [1, 1, 3, 2] };
        let input = json!({"type": "u8", "shape": [1, 1, dims[2], "w"]});
        assert_eq!(read_as(&bench, input, "p.png"), Tensor::new(dims, pixels.to_vec()), "{orientation}");
    }

    let (jpeg, fields) = (bench.read("digits/samples/seven.jpg"), exif(6));
    bench.write(
        "turned.jpg",
        [&jpeg[..2], &[0xff, 0xe1, 0, fields.len() as u8 + 8], b"Exif\0\0", &fields, &jpeg[2..]].concat(),
    );
    let [stored, turned] = ["digits/samples/seven.jpg", "turned.jpg"]
        .map(|file| read_as(&bench, json!({"shape": [8, 8]}), file).to_vec::<f32>());
    assert_eq!(turned, Vec::from_iter((0..64).map(|n| stored[(7 - n % 8) * 8 + n / 8])));
}

#[test]
fn sixteen_bits_all_count() {
    let (bench, levels) = (Workbench::new(), [1u16, 255, 300, 65534]);
    let bytes = levels.map(u16::to_be_bytes).concat();
    bench.write("p.png", encoded([2, 2], &bytes, |info| info.bit_depth = BitDepth::Sixteen));
    let floats = read_as(&bench, json!({"shape": [2, 2]}), "p.png").to_vec();
    assert_near(&floats, &levels.map(|level| f32::from(level) / 65535.0), 2e-7, "floats");
    assert_eq!(read_as(&bench, json!({"type": "u16", "shape": [2, 2]}), "p.png").to_vec::<u16>(), levels);
    assert_eq!(read_as(&bench, json!({"type": "u8", "shape": [2, 2]}), "p.png").to_vec::<u8>(), [0, 1, 1, 255]);
    refused_as(&bench, json!({"type": "i16", "shape": [2, 2]}), "p.png").says("65534, which is no i16");
}

#[test]
fn ink_on_a_transparent_canvas_stays_visible() {
    let bench = Workbench::new();
    write_png(&bench, "black.png", [1, 3], &[0, 0, 0, 0, 0, 0, 0, 51, 0, 0, 0, 255]);
    write_png(&bench, "grey.png", [1, 3], &[77, 0, 0, 51, 0, 255]);
    write_png(&bench, "white.png", [1, 3], &[0, 0, 255, 51, 255, 255]);
    let indexed = encoded([1, 3], &[0, 1, 2], |info| {
        (info.color_type, info.palette, info.trns) =
            (ColorType::Indexed, Some(vec![0; 9].into()), Some(vec![0, 51].into()));
    });
    bench.write("palette.png", indexed);
    let read = |file, channels: usize| {
        read_as(&bench, json!({"type": "u8", "shape": [1, channels, 1, 3]}), file).to_vec::<u8>()
    };
    for file in ["black.png", "grey.png", "palette.png"] {
        assert_eq!((read(file, 1), read(file, 3)), (vec![255, 204, 0], [255, 204, 0].repeat(3)), "{file}");
    }
    assert_eq!(read("white.png", 1), [0, 51, 255]);
    assert_eq!(read("grey.png", 4), [[77, 0, 0], [77, 0, 0], [77, 0, 0], [0, 51, 255]].concat());
}

#[test]
fn jpegs_for_print_and_for_the_web() {
    let bench = with_recorded();
    for file in ["orange-cmyk.jpg", "orange-progressive.jpg"] {
        let pixel = read_as(&bench, json!({"shape": [1, 3, 1, 1]}), &format!("{file} --scale 1")).to_vec();
        assert_near(&pixel, &[240.0, 130.0, 20.0], 2.0, file);
    }
}

#[test]
fn a_quantized_input_gets_the_range_that_it_stands_for() {
    let bench = Workbench::new();
    write_png(&bench, "p.png", [1, 1], &[0, 51, 255]);
    let input = |ty: &str, scale: f32, zero_point: i32| json!({"type": ty, "shape": [1, 3, 1, 1], "quantization": {"scale": scale, "zero_point": zero_point}});
    for (ty, scale, zero_point, want) in [
        ("i8", 1.0 / 255.0, -128, [-128, -77, 127]),
        ("i8", 2.0 / 255.0, -1, [-128, -77, 127]),
        ("i8", 1.0, -128, [-128, -77, 127]),
        ("u8", 1.0 / 128.0, 128, [0, 51, 255]),
        // Symmetric, or of no usual range: from 0 to 1.
        ("i8", 1.0 / 127.0, 0, [0, 25, 127]),
        ("i8", 0.02, 10, [10, 20, 60]),
        ("i16", 1.0 / 32767.0, 0, [0, 6553, 32767]),
        ("i16", 255.0 / 32767.0, 0, [0, 6553, 32767]),
        // ImageNet's mean and std.
        ("i8", 0.01866, -14, [-127, -75, 127]),
    ] {
        let got = read_as(&bench, input(ty, scale, zero_point), "p.png");
        assert_eq!(Vec::from_iter(got.iter().map(|value| value.to_i128())), want, "{ty} {scale} {zero_point}");
    }
    refused_as(&bench, input("i8", 0.5, 0), "p.png").says("no usual range").says("--scale 127.5000/255 --mean 64.0000");
    let filled = read_as(&bench, input("i8", 0.5, 0), "p.png --scale 127.5000/255 --mean 64.0000");
    assert_eq!(filled.to_vec::<i8>(), [-128, -77, 127]);
}

#[test]
#[ignore = "needs the public suites"]
fn real_models_get_pixels_as_they_were_trained() {
    let (bench, models) = (Workbench::new(), public_suite("tflite"));
    write_png(&bench, "p.png", [1, 1], &[51]);
    let imagenet = [-81, -75, -63];
    for (name, want) in
        [("vww", &[-77][..]), ("person-detect", &[-77]), ("resnet8", &[-77]), ("mobilenetv2-int8", &imagenet)]
    {
        bench.write("m.tflite", std::fs::read(models.join(name).join("model.tflite")).unwrap());
        let input = modelc_frontend::Model::read(bench.path("m.tflite")).unwrap().inputs()[0].name.clone();
        bench.succeeds(&format!("modelc run m.tflite --reference --input p.png --output {input} --save {name}"));
        let saved = bench.path(name).read_dir().unwrap().next().unwrap().unwrap().path();
        let mut levels = modelc_frontend::read_tensor(saved).unwrap().to_vec::<i8>();
        levels.dedup();
        assert_eq!(levels, want, "{name}");
    }
}

#[test]
fn a_tflite_file_says_how_it_normalises() {
    let bench = with_recorded();
    write_png(&bench, "p.png", [1, 1], &[63, 127, 255]);
    bench.succeeds("modelc run picture.tflite --reference --input p.png --save out");
    assert_eq!(bench.tensor("out/y.npy").to_vec::<f32>(), [-0.5, 0.0, 1.0].repeat(4));
}

#[test]
fn a_small_file_cannot_claim_a_vast_picture() {
    let bench = Workbench::new();
    let mut bytes = Vec::new();
    png::Encoder::new(&mut bytes, 30000, 30000).write_header().unwrap();
    bench.write("vast.png", bytes);
    let mut jpeg = bench.read("digits/samples/seven.jpg");
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame + 5..frame + 9].fill(0xf0);
    bench.write("vast.jpg", jpeg);
    write_png(&bench, "thin.png", [1, 60000], &[0; 60000]);
    for file in ["vast.png", "vast.jpg", "thin.png"] {
        refused_as(&bench, json!({"shape": [1, 3, 224, "w"]}), file).says("pixels are too many");
    }
}
