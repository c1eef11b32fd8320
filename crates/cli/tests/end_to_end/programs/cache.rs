//! Feeds a growing cache in pieces. The bias hides all rows but one, which `y` must then be.

mod net;

use net::{Error, Model};

fn step(model: &mut Model, seq: usize, total: usize, shown: usize, y: &mut [f32]) -> Result<(), Error> {
    let past = model.dim("past").unwrap();
    let x: Vec<_> = (0..2 * seq).map(|i| (2 * past + i) as f32 / 16.0).collect();
    let bias: Vec<_> = (0..total).map(|i| if i == shown { 0.0 } else { -1e9 }).collect();
    model.set_dim("seq", seq).and(model.set_dim("bias:0", total)).unwrap();
    model.run(&x, &bias, y)
}

fn main() -> Result<(), Error> {
    let (mut model, mut y) = (Model::new(), [0.0; 10]);
    assert_eq!(net::DIMS.map(|dim| (dim.name, dim.least, dim.most)), [("seq", 1, 5), ("past", 0, 8), ("total", 1, 9)]);
    assert_eq!((model.dim("seq"), model.dim("past"), model.dim("se")), (Some(5), Some(0), None));
    for (name, size) in [("seq", 0), ("seq", 6), ("seqs", 1)] {
        assert_eq!(model.set_dim(name, size), Err(Error::SHAPE));
    }

    step(&mut model, 5, 5, 3, &mut y)?;
    assert_eq!((y[8], y[9], model.output_size(0, 0), model.output_size(0, 1)), (6.0 / 16.0, 7.0 / 16.0, 5, 2));
    assert_eq!(step(&mut model, 1, 7, 0, &mut y), Err(Error::SHAPE));
    assert_eq!(step(&mut model, 1, 6, 0, &mut y[..1]), Err(Error::SHAPE));
    assert_eq!(model.run(&[0.0; 4], &[0.0; 6], &mut y), Err(Error::SHAPE));
    step(&mut model, 1, 6, 1, &mut y[..2])?;
    assert_eq!(y[0], 2.0 / 16.0);
    step(&mut model, 3, 9, 5, &mut y)?;
    assert_eq!((y[5], model.output_size(0, 0)), (11.0 / 16.0, 3));

    assert_eq!(step(&mut model, 1, 9, 0, &mut y), Err(Error::SHAPE));
    assert_eq!(model.state::<f32>(0).unwrap()[..18], std::array::from_fn::<_, 18, _>(|i| i as f32 / 16.0));
    println!("the cache holds {} rows", model.dim("past").unwrap());

    model.set_dim("past", 4)?;
    step(&mut model, 1, 5, 2, &mut y)?;
    assert_eq!(y[0], 4.0 / 16.0);
    model.reset();
    assert_eq!((model.dim("past"), model.dim("seq")), (Some(0), Some(1)));
    Ok(())
}
