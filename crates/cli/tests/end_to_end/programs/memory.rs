//! Two GRUs that keep their state and their inputs and outputs in the arena, and share one scratch buffer, beside one
//! on the heap and a plain one.

mod lean;
mod plain;

use std::mem::MaybeUninit;

fn assert_close(got: &[f32], want: &[f32]) {
    assert!(got.iter().zip(want).all(|(got, want)| *want != 0.0 && (got - want).abs() < 1e-5), "{got:?} {want:?}");
}

fn main() {
    let (mut arenas, mut scratch) = ([[MaybeUninit::uninit(); lean::ARENA_BYTES]; 2], [0; lean::SCRATCH_BYTES]);
    let [mut first, mut second] = arenas.each_mut().map(|arena| lean::Model::with_arena(arena));
    let (mut on_heap, mut plain, mut got, mut want) = (lean::Model::new(), plain::Model::new(), [0.0; 2], [0.0; 2]);
    assert!(first.input_mut::<i32>(0).is_none() && first.input_mut::<f32>(1).is_none() && first.output::<f32>(1).is_none());
    assert_eq!(first.run_in_place(), Err(lean::Error::ARENA));
    assert_eq!(first.run_in_place_with_scratch(&mut scratch[1..]), Err(lean::Error::ARENA));
    assert_eq!(on_heap.run(&[0.0; 3], &mut got), Err(lean::Error::SHAPE));
    for frame in 0..50 {
        let x = [(0.3 * frame as f32).sin(), (0.7 * frame as f32).cos()];
        plain.run(&x, &mut want).unwrap();
        first.input_mut(0).unwrap().copy_from_slice(&x);
        first.run_in_place_with_scratch(&mut scratch).unwrap();
        second.run_with_scratch(&mut scratch, &x, &mut got).unwrap();
        scratch.fill(0xff);
        assert_close(first.output(0).unwrap(), &want);
        assert_close(&got, &want);
        got.fill(0.0);
        on_heap.run(&x, &mut got).unwrap();
        assert_close(&got, &want);
    }
    println!("50 frames agree");
}
