//! What `large-images` rearranges, and the near misses that it leaves.

use crate::harness::{check, snapshot};
use crate::net::{Net, steps};
use modelc_ir::{Op, ValueId, WindowAxis};

const PASS: &str = "large-images";
const IMAGE: &[usize] = &[1, 8, 16, 16];

fn gated(n: &mut Net, image: &[usize], gate: &[usize]) -> ValueId {
    let (x, gate) = (n.input(image), n.input(gate));
    n.mul(gate, x)
}

fn projected(n: &mut Net, image: &[usize], gate: &[usize], [filters, size]: [usize; 2]) -> Vec<ValueId> {
    let x = gated(n, image, gate);
    vec![n.conv(x, filters, size)]
}

fn upsampled(n: &mut Net, filters: usize, size: usize) -> Vec<ValueId> {
    let x = n.input(&[2, 3, 18, 18]);
    let y = n.conv(x, filters, size);
    let y = n.biased(y, &[filters, 1, 1]);
    vec![n.depth_to_space(y)]
}

#[test]
fn gates() {
    check(
        PASS,
        &[
            ("reshape map transpose conv", |n| projected(n, IMAGE, &[1, 8, 1, 1], [4, 1])),
            ("reshape map transpose conv", |n| projected(n, &[2, 8, 16, 16], &[8, 1, 1], [8, 1])),
            ("map conv", |n| projected(n, IMAGE, &[1, 8, 1, 1], [9, 1])),
            ("map conv", |n| projected(n, IMAGE, &[1, 8, 1, 1], [4, 3])),
            ("map conv", |n| projected(n, &[1, 8, 4, 4], &[1, 8, 1, 1], [4, 1])),
            ("map conv", |n| projected(n, &[1, 16, 16, 16], &[16], [4, 1])),
            ("map conv", |n| projected(n, &[2, 8, 16, 16], &[2, 8, 1, 1], [4, 1])),
            ("map conv", |n| {
                let x = gated(n, IMAGE, &[8, 1, 1]);
                vec![x, n.conv(x, 4, 1)]
            }),
        ],
    );
}

#[test]
fn depth_to_space() {
    check(
        PASS,
        &[
            ("conv+ reshape transpose conv+ reshape transpose concat reshape", |n| upsampled(n, 32, 1)),
            ("conv+ reshape transpose reshape", |n| upsampled(n, 16, 1)),
            ("conv+ reshape transpose reshape", |n| upsampled(n, 32, 3)),
        ],
    );
}

#[test]
fn few_filters() {
    check(
        PASS,
        &[
            ("conv map", steps!(n: x = input(IMAGE), y = conv(x, 1, 1) => n.map([y], |[y]| y.sigmoid()))),
            ("conv+", steps!(n: x = input(IMAGE), y = conv(x, 1, 1) => n.relu(y))),
            ("conv+", steps!(n: x = input(IMAGE), y = conv(x, 8, 1) => n.map([y], |[y]| y.sigmoid()))),
        ],
    );
}

fn filtered(n: &mut Net, filters: usize, size: usize, [before, after]: [usize; 2]) -> Vec<ValueId> {
    let (x, weights) = (n.input(&[1, 32, 280]), n.weights(&[filters, 32, size]));
    let window = vec![WindowAxis { size, stride: 1, dilation: 2, before, after }];
    let y = n.op(Op::Conv { window, groups: 1 }, &[x, weights]);
    vec![n.relu(y)]
}

#[test]
fn long_filters() {
    check(
        PASS,
        &[
            ("conv slice conv+", |n| filtered(n, 32, 9, [8, 8])),
            ("conv slice conv+", |n| filtered(n, 32, 8, [14, 0])),
            ("conv+", |n| filtered(n, 2, 9, [8, 8])),
        ],
    );
}

#[test]
fn the_dump() {
    snapshot(PASS, |n| {
        let y = projected(n, IMAGE, &[1, 8, 1, 1], [3, 1])[0];
        let y = n.biased(y, &[3, 1, 1]);
        vec![n.map([y], |[y]| y.tanh())]
    });
}
