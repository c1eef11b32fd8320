//! Calls entry points in turn. The answers are worked out by hand from the models.

mod lite;
mod net;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (rows, row) = ([1.0, 0.0, 0.0, 1.0, 1.0, 1.0], [-1.0, 0.0]);
    let (mut model, mut sum, mut signs) = (net::Model::new(), [0.0; 2], vec![true; net::PEEK_OUTPUTS[0].len]);
    model.set_dim("rows", 3)?;
    // Encoding starts anew, even once the cache is full.
    for _ in 0..2 {
        model.encode_run(&rows)?;
        model.decode_run(&row, &mut sum)?;
        model.peek_run(&mut signs)?;
        assert_eq!((sum, model.peek_output_size(0, 0)), ([7.0, 10.0], 4));
        assert_eq!(signs[..8], [true, true, true, true, true, true, false, false]);
        (0..2).try_for_each(|_| model.decode_run(&row, &mut sum))?;
        assert_eq!((sum, model.decode_run(&row, &mut sum)), ([5.0, 6.0], Err(net::Error::SHAPE)));
    }
    model.reset();
    assert_eq!(model.decode_run(&rows, &mut sum), Err(net::Error::SHAPE));
    model.decode_run(&row, &mut sum)?;
    assert_eq!(sum, [-1.0, -2.0]);

    // The signatures add 1, 10 and 100 times their input to a variable that starts at 5.
    let (mut lite, mut totals) = (lite::Model::new(), [[0.0]; 4]);
    lite.run(&[2.0], &mut totals[0])?;
    lite.train_run(&[2.0], &mut totals[1])?;
    lite.restore_run(&[2.0], &mut totals[2])?;
    lite.serving_default_run(&[2.0], &mut totals[3])?;
    assert_eq!((totals, lite::INPUTS.len()), ([[25.0], [27.0], [227.0], [247.0]], 1));
    println!("all agree");
    Ok(())
}
