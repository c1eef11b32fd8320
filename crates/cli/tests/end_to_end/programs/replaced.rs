//! Prints a model's result for x.bin under the weights in the file that is named.

mod net;

fn main() -> Result<(), net::Error> {
    let [weights, x] = [std::env::args().nth(1).unwrap(), "x.bin".into()].map(|path| std::fs::read(path).unwrap());
    let x = Vec::from_iter(x.chunks(4).map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap())));
    let mut y = vec![0.0; net::OUTPUTS[0].len];
    net::Model::with_weights(weights)?.run(&x, &mut y)?;
    y.iter().for_each(|y| println!("{y}"));
    Ok(())
}
