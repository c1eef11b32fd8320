//! Reads a digit that is drawn in text.

mod net {
    include!(concat!(env!("OUT_DIR"), "/net.rs"));
}

const DRAWING: [&str; 8] = [
    "  +##+  ", //
    " +#++#+ ", //
    "     #+ ", //
    "   +##  ", //
    "    +#+ ", //
    "     +# ", //
    " +#++## ", //
    "  +##+  ", //
];

fn ink(pixel: char) -> f32 {
    match pixel {
        '#' => 1.0,
        '+' => 0.5,
        _ => 0.0,
    }
}

fn main() -> Result<(), net::Error> {
    let image: Vec<f32> = DRAWING.concat().chars().map(ink).collect();
    let mut probabilities = [0.0f32; net::OUTPUTS[0].len];

    let mut model = net::Model::new();
    model.run(&image, &mut probabilities)?;

    let best = probabilities.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
    let (digit, probability) = best.expect("ten probabilities");
    println!("{}\nis a {digit} ({:.0}%)", DRAWING.join("\n"), 100.0 * probability);
    Ok(())
}
