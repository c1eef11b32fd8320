//! Prints the first number that each run draws, between seeds, resets and a self-test.

mod net;

fn draw(model: &mut net::Model) {
    let mut y = [0.0; 3];
    model.run(&mut y).unwrap();
    println!("{}", y[0] * 16777216.0);
}

fn main() {
    let mut model = net::Model::new();
    draw(&mut model);
    draw(&mut model);
    model.seed(u64::MAX - 6);
    draw(&mut model);
    draw(&mut model);
    model.reset();
    draw(&mut model);
    model.self_test().unwrap();
    draw(&mut model);
    model.seed(0);
    draw(&mut model);
}
