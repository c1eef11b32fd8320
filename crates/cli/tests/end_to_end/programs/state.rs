//! Runs a GRU that keeps its state beside one whose state is passed by hand: 100 frames, a reset, and 100 more.

mod kept;
mod passed;

fn assert_close(got: &[f32], want: &[f32]) {
    assert!(got.iter().zip(want).all(|(got, want)| *want != 0.0 && (got - want).abs() < 1e-5), "{got:?} {want:?}");
}

fn main() {
    let (mut kept, mut passed, mut frames) = (kept::Model::new(), passed::Model::new(), 0);
    for _ in 0..2 {
        let (mut h, mut next_h, mut got, mut want) = ([0.0; 3], [0.0; 3], [0.0; 2], [0.0; 2]);
        for frame in 0..100 {
            let x = [(0.3 * frame as f32).sin(), (0.7 * frame as f32).cos()];
            kept.run(&x, &mut got).unwrap();
            passed.run(&x, &h, &mut want, &mut next_h).unwrap();
            h = next_h;
            assert_close(&got, &want);
            frames += 1;
        }
        assert_close(kept.state::<f32>(0).unwrap(), &h);
        kept.reset();
    }
    println!("{frames} frames agree");
}
