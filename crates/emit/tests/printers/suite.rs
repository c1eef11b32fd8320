//! A module that computes many cases into one output, and the values that must be found there.

use crate::cases::{Case, Random};
use crate::modules::{at, call, constant, empty, end_metadata, kernel, port};
use crate::oracle::evaluate;
use modelc_ir::ElementType::*;
use modelc_ir::{ElementType, Scalar};
use modelc_loops::{Address, Argument, Builder, Expr, ExprKind, Isa, Module, Operation, Space};

/// What the programs fill the output with before the run.
const FILLER: u64 = 0xa5a5_a5a5_a5a5_a5a5;
const OUTPUT_BYTES: usize = 1 << 18;
const SAMPLES: usize = 48;

struct Expected {
    about: String,
    offset: usize,
    values: Vec<Scalar>,
    /// Libraries may differ in the last bits.
    is_exact: bool,
}

pub struct Suite {
    pub module: Module,
    isa: Isa,
    expected: Vec<Expected>,
    next_offset: usize,
    random: Random,
}

/// Flags and masks pass through memory as integers.
fn stored(element: ElementType) -> ElementType {
    if element == Bool { I32 } else { element }
}

impl Suite {
    pub fn new(isa: Isa, cases: Vec<Case>) -> Self {
        let mut module = empty(&[isa]);
        module.outputs = vec![port(&mut module, "results", U64, &[OUTPUT_BYTES / 8])];
        end_metadata(&mut module);
        let mut suite = Self { module, isa, expected: Vec::new(), next_offset: 0, random: Random(7) };
        cases.iter().for_each(|case| suite.add_case(case));
        [F32, F16, BF16].into_iter().for_each(|element| suite.add_widening(element));
        if isa != Isa::Portable {
            suite.add_nibbles();
            [F32, I32, I8, U8].into_iter().for_each(|element| suite.add_moves(element, isa.lanes()));
            (1..isa.lanes()).for_each(|count| suite.add_moves(F32, count));
        }
        if isa.has_masks {
            [(I32, 3), (I8, 2), (U8, isa.lanes() - 1)]
                .into_iter()
                .for_each(|(element, count)| suite.add_moves(element, count));
        }
        suite
    }

    fn operand(&mut self, values: impl Iterator<Item = Scalar>) -> Address {
        let bytes = |value: Scalar| value.bits().to_le_bytes().into_iter().take(stored(value.ty()).bytes());
        at(Space::Data, constant(&mut self.module, &values.flat_map(bytes).collect::<Vec<_>>()).offset)
    }

    fn result(&mut self, about: String, values: Vec<Scalar>, is_exact: bool) -> Address {
        let offset = self.next_offset;
        self.next_offset += (values.len() * values[0].ty().bytes()).next_multiple_of(8);
        self.expected.push(Expected { about, offset, values, is_exact });
        at(Space::Output(0), offset)
    }

    fn add_kernel(&mut self, buffers: &[Address], build: impl Fn(&mut Builder, Isa)) {
        let name = format!("case{}", self.module.kernels.len());
        let kernel = kernel(&mut self.module, &name, &[self.isa], build);
        self.module.run.push(call(kernel, &name, buffers, &[]));
    }

    /// The lanes of each leaf, drawn again until the result is defined, and that result.
    fn sample(&mut self, case: &Case) -> (Vec<Vec<Scalar>>, Vec<Scalar>) {
        let random = &mut self.random;
        let mut leaves: Vec<Vec<_>> =
            case.leaves.iter().map(|ty| (0..ty.lanes).map(|_| random.scalar(ty.element)).collect()).collect();
        let mut results = Vec::new();
        while results.len() < case.expr.ty.lanes {
            let lane = results.len();
            match evaluate(&case.expr, &leaves, lane) {
                Some(result) => results.push(result.cast(stored(result.ty()))),
                None => leaves.iter_mut().for_each(|leaf| leaf[lane] = random.scalar(leaf[lane].ty())),
            }
        }
        (leaves, results)
    }

    fn add_case(&mut self, case: &Case) {
        let ty = case.expr.ty;
        let (leaves, results): (Vec<_>, Vec<_>) = (0..SAMPLES / ty.lanes).map(|_| self.sample(case)).unzip();
        let (trips, is_exact) = (results.len(), !matches!(case.expr.kind, ExprKind::Apply(Operation::Library(_), _)));
        let operand = |position: usize| self.operand(leaves.iter().flat_map(|trip| trip[position].clone()));
        let mut buffers: Vec<_> = (0..case.leaves.len()).map(operand).collect();
        buffers.push(self.result(format!("{:?}", case.expr), results.concat(), is_exact));
        self.add_kernel(&buffers, |b, _| {
            let parameter = |(position, ty): (usize, &modelc_loops::Type)| {
                b.buffer_param(&format!("x{position}"), stored(ty.element), trips * ty.lanes, false)
            };
            let inputs: Vec<_> = case.leaves.iter().enumerate().map(parameter).collect();
            let y = b.buffer_param("y", stored(ty.element), SAMPLES, true);
            b.parallel("k", trips, |b, k| {
                let load = |(&x, ty): (_, &modelc_loops::Type)| {
                    let value = b.load_lanes(x, &k * ty.lanes, 1, ty.lanes, ty.lanes);
                    b.bind("v", if ty.element == Bool { value.equals(1) } else { value })
                };
                let leaves: Vec<_> = inputs.iter().zip(&case.leaves).map(load).collect();
                let value = substituted(&case.expr, &leaves);
                let value = if ty.element == Bool { value.select(Expr::constant(1i32), 0) } else { value };
                b.store(y, &k * ty.lanes, value);
            });
        });
    }

    /// Loads `count` lanes to see all of the vector, and stores them between bytes that must stay as they are.
    fn add_moves(&mut self, element: ElementType, count: usize) {
        let (lanes, wide) = (self.isa.lanes(), if element == F32 { F32 } else { I32 });
        let values: Vec<_> = (0..=lanes).map(|lane| Scalar::from_i128(element, 100 - 37 * lane as i128)).collect();
        let loaded = (1..=lanes).map(|lane| if lane <= count { values[lane].cast(wide) } else { Scalar::zero(wide) });
        let filler = Scalar::from_bits(element, FILLER);
        let written = (0..lanes + 2).map(|lane| if (1..=count).contains(&lane) { values[lane] } else { filler });
        let buffers = [
            self.operand(values.iter().copied()),
            self.result(format!("a load of {count} {element}"), loaded.collect(), true),
            self.result(format!("a store of {count} {element}"), written.collect(), true),
        ];
        self.add_kernel(&buffers, |b, isa| {
            *b = Builder::for_isa(isa);
            let x = b.buffer_param("x", element, 1 + count, false);
            let whole = b.buffer_param("whole", wide, lanes, true);
            let part = b.buffer_param("part", element, 1 + count, true);
            b.prefetch(x, -1_000_000);
            let value = b.load_lanes(x, 1, 1, count, lanes);
            b.store(whole, 0, value.clone());
            b.store_lanes(part, 1, 1, count, value);
        });
    }

    /// From a buffer of bytes, with the ends of the half types' ranges.
    fn add_widening(&mut self, element: ElementType) {
        let numbers =
            [0.0, -0.0, 1.0, -0.3, 65504.0, -65504.0, 6.2e-5, -6e-5, 6e-8, -6e-8, 1e-6, 3.25, -7.0, 1e3, 0.1, 2.0];
        let (values, lanes) = (numbers.map(|number| Scalar::from_f64(element, number)), self.isa.lanes());
        let wanted = values.iter().map(|value| value.cast(F32)).collect();
        let buffers = [self.operand(values.into_iter()), self.result(format!("bytes as {element}"), wanted, true)];
        self.add_kernel(&buffers, |b, _| {
            let x = b.buffer_param("x", U8, numbers.len() * element.bytes(), false);
            let y = b.buffer_param("y", F32, numbers.len(), true);
            b.parallel("k", numbers.len() / lanes, |b, k| {
                let value = b.load_as(x, &k * lanes * element.bytes(), element, lanes);
                b.store(y, k * lanes, value);
            });
        });
    }

    /// From an odd address.
    fn add_nibbles(&mut self) {
        let (words, lanes) = ([0xf1e2_d3c4u32, 0x85a6_970b], self.isa.lanes());
        let bytes = [0].into_iter().chain(words.into_iter().flat_map(u32::to_le_bytes)).map(Scalar::from);
        let wanted = (0..lanes).map(|lane| ((words[lane % 2] & 15 << (lane / 2 * 4)) as f32).into()).collect();
        let buffers = [self.operand(bytes), self.result("nibbles".into(), wanted, true)];
        self.add_kernel(&buffers, |b, _| {
            let (x, y) = (b.buffer_param("x", U8, 9, false), b.buffer_param("y", F32, lanes, true));
            let value = b.load_nibbles(x, 1.into(), lanes);
            b.store(y, 0, value);
        });
    }

    pub fn check(&self, output: &[u8]) {
        assert_eq!(output.len(), OUTPUT_BYTES);
        let mut failures = Vec::new();
        for Expected { about, offset, values, is_exact } in &self.expected {
            let ty = values[0].ty();
            let value =
                |bytes: &[u8]| Scalar::from_bits(ty, bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
            let tolerance = if ty == F32 { 1e-6 } else { 1e-14 };
            let differs = |(got, want): &(Scalar, &Scalar)| {
                let (a, b) = (got.to_f64(), want.to_f64());
                let is_close = !is_exact && b.is_finite() && (a - b).abs() <= tolerance * b.abs();
                !(got == *want || a.is_nan() && b.is_nan() || is_close)
            };
            let wrong = output[*offset..].chunks(ty.bytes()).map(value).zip(values).find(differs);
            failures.extend(wrong.map(|(got, want)| format!("{got} for {want} at byte {offset} from {about}")));
        }
        assert!(failures.is_empty(), "{:?}:\n{}", self.isa, failures.join("\n"));
    }
}

fn substituted(expr: &Expr, leaves: &[Expr]) -> Expr {
    let argument = |argument: &Argument| match argument {
        Argument::Value(value) => Argument::Value(substituted(value, leaves)),
        other => other.clone(),
    };
    match &expr.kind {
        ExprKind::Var(var) => leaves[var.0].clone(),
        ExprKind::Apply(operation, arguments) => {
            Expr::with_arguments(*operation, expr.ty, arguments.iter().map(argument))
        }
        _ => expr.clone(),
    }
}
