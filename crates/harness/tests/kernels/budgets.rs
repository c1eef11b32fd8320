//! Random image networks under RAM budgets: streams with rings, residual branches, and results that overwrite inputs.

use crate::case::Case;
use crate::convolution::{convolve, image, same};
use crate::suite::{lower, sweep};
use modelc_ir::ElementType::{F32, I8, I32, I64};
use modelc_ir::{Graph, Loop, Op, Reduction, Trips, ValueId, WindowAxis, shape_of};
use modelc_loops::Module;
use modelc_passes::{Budget, Memory, Options};

pub fn streams(c: &mut Case) -> Vec<ValueId> {
    c.options.memory = Memory { io_in_arena: !c.one_in(3), separate_scratch: c.one_in(5), ..Memory::default() };
    c.slack = Some(c.pick(&[0.0, 0.0, 0.05, 0.3]));
    let sizes = match c.number % 5 {
        0 => vec![c.within(40..=200)],
        _ => vec![c.within(14..=37), c.pick(&[1, 5, 6, 12])],
    };
    let dims = [vec![c.pick(&[1, 1, 1, 2]), c.pick(&[1, 3, 8])], sizes].concat();
    let (x, channels) = (image(c, F32, &dims), c.pick(&[4, 8, 17]));
    let mut values = vec![layer(c, x, channels, 1)];
    for _ in 0..c.within(2..=6) {
        let next = grow(c, values[values.len() - 1], &values);
        values.push(next);
    }
    let last = values[values.len() - 1];
    match c.within(0..=3) {
        0 => vec![last, c.pick(&values)],
        1 => vec![c.epilogue(last)],
        _ => {
            let sum = c.g.reduce(last, Reduction::Sum, &Vec::from_iter(2..dims.len())).unwrap();
            vec![c.map([sum], |[sum]| sum * 0.01 + 1.0)]
        }
    }
}

/// The same with bytes, whose results are exact.
pub fn residual_bytes(c: &mut Case) -> Vec<ValueId> {
    (c.options.memory.io_in_arena, c.slack) = (true, Some(c.pick(&[0.0, 0.1, 0.3])));
    let dims = [1, c.pick(&[1, 3, 8]), c.within(14..=37), c.pick(&[1, 5, 12])];
    let (x, channels) = (image(c, I8, &dims), c.pick(&[4, 8, 17]));
    let mut x = layer(c, x, channels, 1);
    for _ in 0..c.within(2..=4) {
        let (stride, channels) = (c.pick(&[1, 1, 2]), c.dims(x)[1]);
        let y = layer(c, x, channels, stride);
        x = match c.within(0..=3) {
            0 => c.op(Op::Pool { reduction: Reduction::Max, window: vec![same(3, 1); 2] }, &[y]),
            1 => c.op(Op::Concat { axis: 1 }, &[y, y]),
            _ => {
                let (y, shortcut) =
                    (layer(c, y, channels, 1), if stride == 1 { x } else { layer(c, x, channels, stride) });
                c.map([y, shortcut], |[y, shortcut]| ((y.cast(I32) + shortcut.cast(I32)) >> 1i64).cast(I8))
            }
        };
    }
    let wide = c.map([x], |[x]| x.cast(I32));
    vec![if c.one_in(2) { x } else { c.g.reduce(wide, Reduction::Sum, &[2, 3]).unwrap() }]
}

/// A convolution that keeps the size if its stride is one, and the magnitude of its values.
fn layer(c: &mut Case, x: ValueId, filters: usize, stride: usize) -> ValueId {
    let dims = c.dims(x);
    let (size, dilation) = (c.pick(&[1, 1, 2, 3, 3, 5]), c.pick(&[1, 1, 1, 2]));
    let before = c.within(0..=(size - 1) * dilation);
    let rows = WindowAxis { size, stride, dilation, before, after: (size - 1) * dilation - before };
    let window = &[rows, same(size.min(3) | 1, 1)][..dims.len() - 2];
    let groups = if filters == dims[1] && c.one_in(2) { filters } else { 1 };
    if c.g[x].ty == I8 {
        let (zero, by) = (c.pick(&[0i64, -128, 5]), (dims[1] / groups * size * size).ilog2() as i64 / 2 + 3);
        let wide = c.map([x], |[x]| x.cast(I32) - zero);
        let weights =
            c.weights(I8, &[vec![filters, dims[1] / groups], window.iter().map(|axis| axis.size).collect()].concat());
        let weights = c.map([weights], |[weights]| weights.cast(I32));
        let y = c.op(Op::Conv { window: window.to_vec(), groups }, &[wide, weights]);
        return c.map([y], |[y]| ((y >> by) + 17i64).clamp(-128i64, 127i64).cast(I8));
    }
    let y = convolve(c, x, filters, window, groups);
    let scale = 1.5 / ((dims[1] / groups * size * size) as f64).sqrt();
    c.map([y], |[y]| (y * scale).max(-1.0))
}

fn grow(c: &mut Case, x: ValueId, earlier: &[ValueId]) -> ValueId {
    let (dims, last) = (c.dims(x), c.dims(x).len() - 1);
    let alike: Vec<_> = earlier.iter().copied().filter(|&y| c.dims(y) == dims).collect();
    let other = c.pick(&alike);
    match c.within(0..=15) {
        0 | 1 => {
            let wide = layer(c, x, dims[1] * 2, 1);
            let narrow = layer(c, wide, dims[1], 1);
            c.map([narrow, other], |[y, other]| y + other * 0.5)
        }
        2 if dims[2] > 6 => {
            let stride = c.pick(&[2, 2, 3]);
            let [main, shortcut] = [(); 2].map(|_| layer(c, x, dims[1] + 1, stride));
            let main = layer(c, main, dims[1] + 1, 1);
            c.map([main, shortcut], |[main, shortcut]| main + shortcut)
        }
        3 if dims[2] > 6 => {
            let (size, stride, before, after) = (c.within(1..=4), c.within(1..=3), c.within(0..=3), c.within(0..=3));
            let window = [WindowAxis { size, stride, dilation: 1, before, after }, same(3, 1)][..last - 1].to_vec();
            let sum = c.op(Op::Pool { reduction: Reduction::Sum, window }, &[x]);
            c.map([sum], |[sum]| sum * 0.2)
        }
        4 => {
            let parts = [layer(c, x, 3, 1), if c.one_in(2) { other } else { layer(c, x, 4, 1) }];
            let axis = if c.dims(parts[1])[1] == 3 && c.one_in(2) { 2 } else { 1 };
            c.op(Op::Concat { axis }, &parts)
        }
        5 if dims[2] < 60 => {
            let apart = c.g.reshape(x, shape_of(&[&dims[..3], &[1], &dims[3..]].concat())).unwrap();
            let doubled = c.g.broadcast(apart, shape_of(&[&dims[..3], &[2], &dims[3..]].concat())).unwrap();
            let taller = c.g.reshape(doubled, shape_of(&[&dims[..2], &[dims[2] * 2], &dims[3..]].concat())).unwrap();
            layer(c, taller, 4, 1)
        }
        6 => c.op(Op::Softmax { axis: 1 }, &[x]),
        7 => {
            let mut order: Vec<usize> = (0..=last).collect();
            order[1..].rotate_left(1);
            let (pixels, weights) = (c.g.transpose(x, &order).unwrap(), c.weights(F32, &[dims[1], 6]));
            let mixed = c.op(Op::MatMul, &[pixels, weights]);
            let normal = c.op(Op::Normalize { axis: last, centred: true, epsilon: 0.1f64.to_bits() }, &[mixed]);
            order[1..].rotate_right(2.min(last));
            c.g.transpose(normal, &order).unwrap()
        }
        8 => {
            let axes = if c.one_in(2) { vec![1] } else { Vec::from_iter(2..=last) };
            let reduction = c.pick(&[Reduction::Sum, Reduction::Max]);
            let gate = c.g.reduce(x, reduction, &axes).unwrap();
            c.map([x, gate], |[x, gate]| x * (gate * 0.1).sigmoid())
        }
        9 if dims[2] > 6 => {
            let (start, step) = (c.within(0..=2), c.within(1..=2));
            let rows = c.g.slice(x, 2, start, (dims[2] - start).div_ceil(step), step as isize).unwrap();
            layer(c, rows, dims[1], 1)
        }
        10 => {
            c.g.open_block();
            c.g.param(I64, Vec::new()).unwrap();
            let carried = c.g.param(F32, shape_of(&dims)).unwrap();
            let wide = layer(c, carried, dims[1] * 3, 1);
            let narrow = layer(c, wide, dims[1], 1);
            let next = c.map([narrow, other], |[y, other]| (y + other) * 0.5);
            let body = c.g.close_block(vec![next]);
            let spec = Loop { trips: Trips::Fixed(3), carried: 1, conditional: false };
            c.g.node(Op::Loop(spec), &[x], None, vec![body]).unwrap()[0]
        }
        11 => {
            // Another element size, in a tensor that two steps read.
            let signs = c.map([x], |[x]| x.less(1e9).cast(I8));
            let counts = c.op(Op::Pool { reduction: Reduction::Max, window: vec![same(3, 1); last - 1] }, &[signs]);
            c.map([counts, signs, other], |[counts, signs, other]| {
                (counts.cast(I32) + signs.cast(I32)).cast(F32) * 0.5 * other
            })
        }
        _ => {
            let filters = c.pick(&[dims[1], dims[1], 5, 16]);
            layer(c, x, filters, 1)
        }
    }
}

fn under(graph: &Graph, options: &Options, budget: Option<Budget>) -> Result<(Module, usize), String> {
    let memory = Memory { budget, ram_bytes: modelc_emit::ram_bytes, ..options.memory };
    let module = lower(graph, &Options { memory, ..options.clone() })?;
    let bytes = modelc_emit::ram_bytes(&module);
    Ok((module, bytes))
}

/// With a budget that is this share of the way from the least to what the model takes without one.
pub fn lower_with_slack(graph: &Graph, options: &Options, slack: f64) -> Result<Module, String> {
    let (smallest, least) = under(graph, options, Some(Budget::Least))?;
    if slack == 0.0 {
        return Ok(smallest);
    }
    let spare = under(graph, options, None)?.1.checked_sub(least).ok_or("the least is more than with no budget")?;
    let budget = least + (spare as f64 * slack) as usize;
    let (module, bytes) = under(graph, options, Some(Budget::Bytes(budget)))?;
    if bytes <= budget { Ok(module) } else { Err(format!("it takes {bytes} bytes of {budget}")) }
}

/// Nothing is run, but the planner's checker rehearses every stream.
#[test]
fn the_least_budget_is_exactly_what_the_refusal_says() {
    let (mut usual_bytes, mut least_bytes) = (0, 0);
    for number in 0..8 * sweep().unwrap_or(1) {
        let mut c = Case::new("budgets", number);
        let outputs = streams(&mut c);
        let (graph, options) =
            (c.finish(outputs), Options { isas: vec![modelc_loops::Isa::Avx2], ..c.options.clone() });
        let bytes = |budget| under(&graph, &options, budget).map(|(_, bytes)| bytes);
        let least = bytes(Some(Budget::Least)).unwrap_or_else(|fault| panic!("case {number}: {fault}"));
        assert_eq!(bytes(Some(Budget::Bytes(least))), Ok(least), "case {number}");
        let refusal = bytes(Some(Budget::Bytes(least - 1))).unwrap_err();
        assert!(refusal.contains(&format!(" {least} bytes")), "case {number}: {refusal}");
        (usual_bytes, least_bytes) = (usual_bytes + bytes(None).unwrap(), least_bytes + least);
    }
    assert!(least_bytes * 3 < usual_bytes * 2, "streams saved little: {least_bytes} of {usual_bytes}");
}
