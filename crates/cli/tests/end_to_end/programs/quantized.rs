//! Takes real numbers through a quantized model.

mod net;

fn main() -> Result<(), net::Error> {
    let (x, mut y) = ([1.25, -1.25, 1e30, -1e30, f32::NAN].map(net::quantize_input_0), [0; 5]);
    net::Model::new().run(&x, &mut y)?;
    println!("{} {} {} {}", net::INPUT_0_SCALE, net::INPUT_0_ZERO_POINT, net::OUTPUT_0_SCALE, net::OUTPUT_0_ZERO_POINT);
    for (x, y) in x.into_iter().zip(y) {
        println!("{x} {}", net::dequantize_output_0(y));
    }
    Ok(())
}
