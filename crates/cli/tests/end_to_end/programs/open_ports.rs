//! Transposes a matrix whose width is set at run time: in the arena, and then in the caller's buffers.

mod net;

fn print(y: &[f32]) {
    println!("{}", y[..6].iter().map(f32::to_string).collect::<Vec<_>>().join(" "));
}

fn main() {
    let (mut model, x, mut y) = (net::Model::new(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0; 6]);
    model.set_dim("n", 3).unwrap();
    model.input_mut(0).unwrap()[..6].copy_from_slice(&x);
    model.run_in_place().unwrap();
    print(model.output(0).unwrap());
    assert_eq!(model.run(&x[..4], &mut y), Err(net::Error::SHAPE));
    model.run(&x, &mut y).unwrap();
    print(&y);
}
