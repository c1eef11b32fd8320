//! Makes up a case from a seed: a chain of motifs that branches and joins, options for it, and inputs.
//!
//! A *motif* adds a few nodes that read one tensor, and gives their result. It gives none if it does not suit.

mod control;
mod draft;
mod elementwise;
mod flags;
mod lines;
mod movement;
mod products;
mod quantized;
mod sequences;
mod sizes;
mod spelled;
mod tflite;
mod trials;
mod values;
mod windows;

pub use draft::declared_shape;

use crate::case::Case;
use crate::machine::Machine;
use crate::net::names;
use draft::{Draft, Val};
use fastrand::Rng;
use modelc_frontend::Problems;
use modelc_ir::ElementType::{self, *};
use modelc_ir::{Dim, Shape};
use std::path::Path;

type Motif = fn(&mut Draft, &Val) -> Option<Val>;
/// Each with how often it is drawn.
type Family = &'static [(u32, Motif)];

const FAMILIES: [Family; 10] = [
    elementwise::MOTIFS,
    movement::MOTIFS,
    lines::MOTIFS,
    products::MOTIFS,
    windows::MOTIFS,
    spelled::MOTIFS,
    quantized::MOTIFS,
    control::MOTIFS,
    sequences::MOTIFS,
    sizes::MOTIFS,
];
/// Bytes are a camera's pixels, which are converted row by row.
const USUAL_INPUTS: [(u32, ElementType); 2] = [(11, F32), (1, U8)];
const MOST_OUTPUTS: usize = 4;
/// Enough for threads, streams of rows and swapping to have something to divide.
const LARGE: usize = 150_000;
const SMALL: usize = 12_000;

/// Without a machine the model keeps to what ONNX defines, for another runtime's sake. `folder` is for scratch.
pub fn case(seed: u64, machine: Option<&Machine>, folder: &Path) -> Case {
    let mut random = Rng::with_seed(seed);
    let is_large = random.u8(..12) == 0 && machine.is_some_and(|machine| !machine.is_slow);
    let mut g = Draft::new(random.fork(), folder, machine.is_none(), if is_large { LARGE } else { SMALL });
    // Some families are left out and some favoured, so that each meets itself often.
    let favours: Vec<u32> = FAMILIES.iter().map(|_| g.pick(&[0, 1, 1, 1, 1, 5])).collect();
    let mut motifs: Vec<(u32, Motif)> = elementwise::MOTIFS.to_vec();
    for (family, favour) in FAMILIES.into_iter().zip(favours) {
        motifs.extend(family.iter().map(|&(weight, motif)| (weight * favour * 2, motif)));
    }
    if is_large {
        motifs.extend(
            [windows::MOTIFS, products::MOTIFS].concat().into_iter().map(|(weight, motif)| (weight * 6, motif)),
        );
    }

    let mut latest = first_input(&mut g, is_large);
    let mut ends = Vec::new();
    for _ in 0..g.random.usize(1..=7) {
        let pool = g.so_far.pool.clone();
        let x = if g.chance(80) { latest.clone() } else { g.pick(&pool) };
        if let Some(y) = grow(&mut g, &motifs, &x) {
            ends.push(y.name.clone());
            latest = y;
        }
    }
    choose_outputs(&mut g, ends, latest);
    let states = g.so_far.states.clone();
    g.so_far.net.prune(states.iter().flat_map(|(state, next)| [state.as_str(), next]));
    let (trials, sizes) = trials::trials(&mut g);
    let flags = flags::flags(&mut g, machine, &sizes);
    Case { net: g.so_far.net, flags, trials }
}

fn grow(g: &mut Draft, motifs: &[(u32, Motif)], x: &Val) -> Option<Val> {
    const ATTEMPTS: usize = 6;
    (0..ATTEMPTS).find_map(|_| {
        let motif = *weighted(&mut g.random, motifs);
        g.twist_percent = g.pick(&[0, 0, 15]);
        g.attempt(|g| motif(g, x))
    })
}

pub fn weighted<'a, T>(random: &mut Rng, choices: &'a [(u32, T)]) -> &'a T {
    let mut lot = random.u32(..choices.iter().map(|(weight, _)| weight).sum::<u32>());
    let is_drawn = |(weight, _): &&(u32, T)| lot.checked_sub(*weight).map(|rest| lot = rest).is_none();
    &choices.iter().find(is_drawn).expect("the lot is below the sum").1
}

fn any_type(g: &mut Draft) -> ElementType {
    if g.is_strict { g.pick(&[F32, F32, F64, I32, I64, U8, I8, Bool]) } else { g.pick(&ElementType::ALL) }
}

fn first_input(g: &mut Draft, is_large: bool) -> Val {
    loop {
        let dims: Vec<usize> = match g.random.u8(..10) {
            0..=5 if is_large => vec![1, g.pick(&[3, 8, 16, 24, 33]), g.random.usize(14..80), g.random.usize(24..80)],
            _ if is_large => vec![g.small(), g.random.usize(16..140), g.random.usize(60..300)],
            0..=3 => vec![g.pick(&[1, 1, 1, 2]), g.size(), g.random.usize(1..20), g.random.usize(1..20)],
            _ => (0..g.pick(&[0, 1, 2, 2, 2, 3, 3, 3, 4, 5])).map(|_| g.size()).collect(),
        };
        let (ty, has_ranges) =
            (if g.chance(80) { *weighted(&mut g.random, &USUAL_INPUTS) } else { any_type(g) }, g.chance(30));
        let input = g.attempt(|g| {
            let mut dim = |(axis, &size): (usize, &usize)| {
                let is_channels = axis + 1 == dims.len().min(2 + usize::from(dims.len() == 3));
                match has_ranges && size > 1 && g.chance(if is_channels { 10 } else { 50 }) {
                    true => {
                        let least = g.pick(&[1, 1, size / 2, size - 1]);
                        g.symbol(least, size)
                    }
                    false => Dim::from(size),
                }
            };
            let shape: Shape = dims.iter().enumerate().map(&mut dim).collect();
            g.input(ty, shape, None).filter(|x| x.elements() * 2 <= g.most_elements)
        });
        if let Some(input) = input {
            return input;
        }
    }
}

/// The results that nothing reads, and now and then a tensor from inside a pattern.
fn choose_outputs(g: &mut Draft, mut ends: Vec<String>, latest: Val) {
    let nodes = &g.so_far.net.nodes;
    ends.retain(|end| nodes.iter().all(|node| names(&node["inputs"]).all(|input| input != end)));
    let pool = g.so_far.pool.clone();
    while g.chance(30) {
        ends.push(g.pick(&pool).name);
    }
    let mut outputs = vec![latest.name];
    for end in ends {
        if !outputs.contains(&end) && outputs.len() < MOST_OUTPUTS {
            outputs.push(end);
        }
    }
    // `--state` takes its tensor out of the outputs.
    for output in outputs.iter_mut().filter(|output| g.so_far.states.iter().any(|(_, next)| next == *output)) {
        let copy = format!("{output}_copy");
        g.so_far.net.nodes.push(serde_json::json!({"op": "Identity", "inputs": [output], "outputs": [copy]}));
        *output = copy;
    }
    g.random.shuffle(&mut outputs);
    g.so_far.net.outputs = outputs;
}

/// A motif that is always turned away tests nothing, and only this shows it.
fn note_refusal(problems: &Problems) {
    if std::env::var_os("MODELC_SHOW_REFUSALS").is_some() {
        problems.list.iter().for_each(|problem| eprintln!("refused: {}: {}", problem.place, problem.what));
    }
}
