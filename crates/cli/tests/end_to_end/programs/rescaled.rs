//! Hands a model the weights of another structure, damaged ones, and then retrained ones with other scales.

mod net;

fn main() -> Result<(), net::Error> {
    let [new, other] = ["new.c.bin", "other.c.bin"].map(|path| std::fs::read(path).unwrap());
    println!("other {}", net::Model::with_weights(other).unwrap_err().code());
    let is_taken = |bit: &usize| {
        let mut damaged = new.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        net::Model::with_weights(damaged).err() != Some(net::Error::WEIGHTS)
    };
    println!("damaged {}", (0..8 * new.len()).filter(is_taken).count());
    let mut model = net::Model::with_weights(new)?;
    print!("{} {} ", model.input_0_scale(), model.input_0_zero_point());
    println!("{} {}", model.output_0_scale(), model.output_0_zero_point());
    let (x, mut y) = ([1.5, -2.0].map(|real| model.quantize_input_0(real)), [0; 2]);
    model.run(&x, &mut y)?;
    for (x, y) in x.into_iter().zip(y) {
        println!("{x} {}", model.dequantize_output_0(y));
    }
    Ok(())
}
