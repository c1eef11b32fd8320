//! Prints the boxes in a picture. The model is of torchvision's kind: planes from 0 to 1 in, and boxes, scores and
//! labels out.

use image::imageops::{FilterType, resize};
use std::error::Error;

mod net {
    include!(concat!(env!("OUT_DIR"), "/net.rs"));
}

fn main() -> Result<(), Box<dyn Error>> {
    let picture = image::open(std::env::args().nth(1).ok_or("usage: detector PICTURE")?)?.into_rgb32f();
    let &[1, 3, height, width] = net::INPUTS[0].dims else { return Err("the model must take one RGB picture".into()) };
    let resized = &resize(&picture, width, height, FilterType::Triangle);
    let planes: Vec<f32> = (0..3).flat_map(|colour| resized.pixels().map(move |pixel| pixel[colour])).collect();

    // Each buffer has room for as many boxes as there can be.
    let mut boxes = vec![0f32; net::OUTPUTS[0].len];
    let mut scores = vec![0f32; net::OUTPUTS[1].len];
    let mut labels = vec![0i64; net::OUTPUTS[2].len];
    let mut model = net::Model::new();
    model.run(&planes, &mut boxes, &mut scores, &mut labels)?;

    let count = model.output_size(0, 0);
    let stretch = [picture.width() as f32 / width as f32, picture.height() as f32 / height as f32];
    println!("{count} found");
    for n in 0..count {
        let [left, top, right, bottom] = [0, 1, 2, 3].map(|side| boxes[4 * n + side] * stretch[side % 2]);
        println!("class {} ({:.2}) from {left:.0},{top:.0} to {right:.0},{bottom:.0}", labels[n], scores[n]);
    }
    Ok(())
}
