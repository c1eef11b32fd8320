//! Streams two signals through a sum of three neighbouring steps, with blocks of changing sizes.

mod net;

fn show(block: &[f32]) {
    block.iter().for_each(|step| print!("{step} "));
    print!("| ");
}

fn main() -> Result<(), net::Error> {
    let (x, mut y) = ([1.0, 2.0, 3.0, 4.0, 5.0, 99.0, 99.0], [0.0; net::STREAM_STEPS]);
    let mut model = net::Model::new();
    println!("delay {}, at most {} steps", net::OUTPUT_0_DELAY, net::STREAM_STEPS);
    for last_steps in [2, 1] {
        model.set_dim("time", 3)?;
        model.run(&x[..3], &mut y)?;
        show(&y[..3]);
        model.set_dim("steps:1", 2)?;
        assert_eq!(model.flush(3, &x[3..5], &mut y), Err(net::Error::SHAPE));
        let mut flushed = model.flush(last_steps, &x[3..5], &mut y)?;
        show(&y[..flushed.steps[0]]);
        while !flushed.is_last {
            flushed = model.flush(0, &x[5..], &mut y)?;
            show(&y[..flushed.steps[0]]);
        }
        println!();
        assert_eq!(model.flush(1, &x[..2], &mut y), Err(net::Error::SHAPE));
        model.reset();
    }
    Ok(())
}
