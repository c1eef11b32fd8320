//! A model with every kind of action and awkward names. With `w = [1, ..., 11]` and a state that starts at 5:
//!
//! ```text
//! y = x * w + 2 * x * x
//! state += flag ? 1 + 2 + ... + id : 100
//! picked = w[id] + state
//! ```

use crate::modules::{at, call, constant, dims, empty, end_metadata, kernel, port};
use modelc_ir::ElementType::*;
use modelc_loops::Space::*;
use modelc_loops::{
    Action, Builder, Expr, ExternAttribute, ExternCall, ExternTensor, Index, Isa, Module, Trips, VarId,
};

pub const AWKWARD: &str = "x */ /* ??/\n\"\\\u{202e}é{{steps}}\u{1}7\\";

pub fn module(isas: &[Isa], threads: usize, externs: bool) -> Module {
    let mut module = Module { threads, tensor_bytes: 320, counters: vec!["m".into(), "loop".into()], ..empty(isas) };
    let m = &mut module;
    m.inputs = vec![
        port(m, AWKWARD, F32, &[2, 11]),
        port(m, "for", I64, &[]),
        port(m, "arena", Bool, &[1]),
        port(m, "", F16, &[3, 0]),
    ];
    m.outputs = vec![port(m, "for", F32, &[2, 11]), port(m, "0", F32, &[1])];
    m.states = vec![(port(m, "total", F32, &[1]), 8)];
    let extern_sum = externs.then(|| extern_sum(m));
    end_metadata(m);
    let weights = constant(m, &(1..=11).flat_map(|weight| (weight as f32).to_le_bytes()).collect::<Vec<_>>());
    // Every byte, before a digit and before a letter, over several lines of the literal.
    let tricky: Vec<_> = (0..=255).flat_map(|byte| [byte, b'7', byte, b'a', b'?', b'?', b'/', b' ', byte]).collect();
    let tricky_at = constant(m, &tricky).offset;

    let shared = &[Isa::Portable];
    let product = kernel(m, "mod", isas, product);
    let sum = kernel(m, "run", shared, sum);
    let start = kernel(m, "start", shared, |b, _| {
        let total = b.buffer_param("total", F32, 1, true);
        b.store(total, 0, Expr::constant(5f32));
    });
    let bump = kernel(m, "m", shared, bump);
    let pick = kernel(m, "exp", shared, |b, _| pick(b, &tricky));

    let (row, trip) = (Index::var(VarId(0)) * 44, Index::var(VarId(1)));
    let (x, w, total) = (at(Input(0), &row), at(Data, weights.offset), at(Arena, 8));
    let parts = vec![
        vec![call(product, AWKWARD, &[x.clone(), w.clone(), at(Arena, &row + 64)], &[])],
        vec![call(product, "square", &[x.clone(), x, at(Arena, &row + 192)], &[])],
    ];
    let bump_by = |amount: Index| vec![call(bump, "bump", &[total.clone(), at(Input(3), 0)], &[amount, 0.into()])];
    let (id, flag) = (at(Input(1), 0), at(Input(2), 0));
    m.reset = vec![call(start, "total", std::slice::from_ref(&total), &[])];
    m.run = vec![
        Action::Repeat {
            counter: VarId(0),
            trips: Trips::Fixed(2),
            while_true: None,
            body: vec![Action::Parallel(parts)],
        },
        extern_sum.unwrap_or(call(sum, "sum", &[at(Arena, 64), at(Arena, 192), at(Output(0), 0)], &[])),
        Action::Repeat {
            counter: VarId(1),
            trips: Trips::At(id.clone()),
            while_true: Some(flag.clone()),
            body: bump_by(trip + 1),
        },
        Action::If { condition: flag, yes: Vec::new(), no: bump_by(100.into()) },
        call(pick, "pick", &[w, id, total, at(Data, tricky_at), at(Output(1), 0)], &[]),
    ];
    module
}

fn extern_sum(m: &mut Module) -> Action {
    m.externs = vec!["My.Sum".into()];
    let mut attribute = |name: &str, ty, value: &[u8]| ExternAttribute {
        name_data: constant(m, name.as_bytes()),
        ty,
        dims_data: dims(m, &[]),
        value_data: constant(m, value),
    };
    let attributes = vec![attribute("alpha", Some(F32), &2f32.to_le_bytes()), attribute("mode", None, b"plain")];
    let dims_data = dims(m, &[2, 11]);
    let tensor = |address| ExternTensor { address, ty: F32, dims: vec![2, 11], dims_data, quantization: None };
    Action::Extern(ExternCall {
        operator: 0,
        node: "sum */".into(),
        node_data: constant(m, b"sum */"),
        attributes,
        inputs: vec![tensor(at(Arena, 64)), tensor(at(Arena, 192))],
        outputs: vec![tensor(at(Output(0), 0))],
    })
}

fn product(b: &mut Builder, isa: Isa) {
    let [x, w, y] = [("in", false), ("int", false), ("y0", true)].map(|(name, out)| b.buffer_param(name, F32, 11, out));
    let lanes = isa.lanes();
    let step = |b: &mut Builder, at: Index, count| {
        let value = b.load_lanes(x, &at, 1, count, lanes) * b.load_lanes(w, &at, 1, count, lanes);
        let value = b.bind("load_f32x8", value);
        b.store_lanes(y, at, 1, count, value);
    };
    b.parallel("k", 11 / lanes, |b, k| step(b, k * lanes, lanes));
    if lanes > 1 {
        step(b, (11 / lanes * lanes).into(), 11 % lanes);
    }
}

/// Walks the tensor backwards, with every kind of index.
fn sum(b: &mut Builder, _: Isa) {
    let [x, w, y] = [("x", false), ("w", false), ("y", true)].map(|(name, out)| b.buffer_param(name, F32, 22, out));
    b.parallel("k", 22, |b, k| {
        let back = b.bind_index("max", (Index::from(21) - &k).at_least(0).at_most(21));
        let (row, column) = (&back / 11, &back % 11);
        let window = b.window("w", w, &row * 11);
        let first = b.load(x, Index::from(21) - (&k / 11) * 11 - &k % 11);
        let sum = b.variable("sum", first);
        b.reduction("twice", 2, |b, _| {
            let term = b.load(window, &column);
            b.assign(sum, term.mul_add(1.0, sum.get()));
        });
        let is_first = b.is_less(&row, 1);
        b.branch(is_first, |b| b.store(y, &column, sum.get()), |b| b.store(y, &column + 11, sum.get()));
    });
}

fn bump(b: &mut Builder, _: Isa) {
    let total = b.buffer_param("total", F32, 1, true);
    b.buffer_param("nothing", U16, 0, false);
    let amount = b.index_param("amount", 0, 100);
    b.index_param("spare", 0, 0);
    let sum = b.load(total, 0) + Expr::index(amount).convert(F32);
    b.store(total, 0, sum);
}

/// Fails too if the constants are not the bytes that were given.
fn pick(b: &mut Builder, tricky: &[u8]) {
    let w = b.buffer_param("w", F32, 11, false);
    let id = b.buffer_param("id", I64, 1, false);
    let total = b.buffer_param("total", F32, 1, false);
    let bytes = b.buffer_param("bytes", U8, tricky.len(), false);
    let y = b.buffer_param("y", F32, 1, true);
    let hash = b.variable("hash", Expr::constant(0u32));
    b.serial("k", tricky.len(), |b, k| {
        let byte = b.load(bytes, k).convert(U32);
        b.assign(hash, hash.get() * 31 + byte);
    });
    let expected = tricky.iter().fold(0u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    b.branch(hash.get().equals(i64::from(expected)), |_| {}, Builder::fail);
    let id = b.load(id, 0);
    b.when(id.less(0) | !id.less(11), Builder::fail);
    let position = b.index_from("position", id, 11);
    let value = b.load(w, position) + b.load(total, 0);
    b.store(y, 0, value);
}
