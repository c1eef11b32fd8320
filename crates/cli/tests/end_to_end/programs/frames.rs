// Compares `net` with `plain`, the same model with its weights inside.

mod net;
mod plain;

const IDS: [i32; 8] = [3, 499, 0, -2, 17, 250, 4, 90];

fn compare_a_frame<A: net::Arena>(model: &mut net::Model<A>, plain: &mut plain::Model) {
    let (mut y, mut want) = ([0.0; 512], [0.0; 512]);
    model.run(&IDS, &mut y).unwrap();
    plain.run(&IDS, &mut want).unwrap();
    assert!(y.iter().zip(want).all(|(y, want)| (y - want).abs() < 1e-5));
}
