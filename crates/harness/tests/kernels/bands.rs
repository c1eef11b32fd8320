//! Convolutions and pools that run a band of rows at a time.

use crate::case::Case;
use crate::convolution::{convolve, image, same};
use crate::machines::Machine;
use crate::suite::lower;
use modelc_eval::{Tolerance, compare};
use modelc_ir::ElementType::F32;
use modelc_ir::{Op, Reduction, Strided, ValueId, WindowAxis};
use modelc_kernels::{Choice, Operand, Problem, generate};
use modelc_loops::{Action, Address, Call, Kernel, KernelId, Module, Space};
use modelc_passes::{Optimize, Options};

/// The tensors between the links are over 256 KiB, and so become rings.
pub fn chains(c: &mut Case) -> Vec<ValueId> {
    (c.options.optimize, c.kernel) = (Optimize::Speed, Some("for a band of rows"));
    c.take_threads_in_turn();
    let (channels, dims) = (c.pick(&[17, 24]), [1, 3, c.within(113..=130), c.within(49..=53)]);
    let pool_first = c.one_in(4);
    let mut x = image(c, F32, &[1, if pool_first { channels } else { 3 }, dims[2], dims[3]]);
    x = match pool_first {
        true => c.op(Op::Pool { reduction: Reduction::Max, window: vec![same(3, 1); 2] }, &[x]),
        false => convolve(c, x, channels, &[WindowAxis { dilation: 2, ..same(3, 1) }, same(1, 1)], 1),
    };
    let links = c.within(1..=3);
    for link in 0..links {
        let (size, stride) = (c.pick(&[1, 2, 3, 3, 5]), if link + 2 >= links { c.pick(&[1, 2, 2, 3]) } else { 1 });
        let [before, after] = [(); 2].map(|_| c.pick(&[0, size / 2, size / 2, size + 1]));
        let window = [WindowAxis { size, stride, dilation: c.pick(&[1, 1, 2]), before, after }, same(3, 1)];
        x = match c.within(0..=3) {
            0 => c.op(Op::Pool { reduction: Reduction::Sum, window: window.to_vec() }, &[x]),
            1 => convolve(c, x, channels, &[window[0], same(1, 1)].map(|axis| WindowAxis { dilation: 2, ..axis }), 1),
            2 => convolve(c, x, channels, &[WindowAxis::POINT; 2], 1),
            _ => convolve(c, x, channels, &window, channels),
        };
        x = c.map([x], |[x]| x.max(-1.0));
    }
    vec![c.epilogue(x)]
}

#[test]
fn a_convolution_in_three_bands_equals_the_whole() {
    let mut c = Case::new("three bands", 0);
    let (x, w) = (c.input(F32, &[1, 5, 21, 13]), c.input(F32, &[19, 5, 3, 3]));
    let op = Op::Conv { window: vec![same(3, 2), same(3, 1)], groups: 1 };
    let y = c.op(op.clone(), &[x, w]);
    let [x, w, result] = [x, w, y].map(|value| Operand::new(F32, &Strided::row_major(&c.dims(value))));
    let problem = Problem {
        op,
        inputs: vec![x, w],
        epilogue: None,
        extras: vec![],
        outputs: vec![result],
        banded: true,
        grain: 1,
        lean: None,
        may_round_to_bf16: false,
        has_small_weights: false,
    };
    let graph = c.finish(vec![y]);
    let expected = modelc_eval::run(&graph, &c.inputs).unwrap().remove(0);
    for machine in [Machine::c(), Machine::rust()] {
        let whole = lower(&graph, &Options { isas: machine.isas.clone(), ..Options::default() }).unwrap();
        let generated = generate(&problem, &Choice::default(), &machine.isas, Optimize::Speed);
        let in_bands = |bands: &[[usize; 2]]| {
            let spaces = [Space::Input(0), Space::Input(1), Space::Output(0), Space::Arena];
            let call = |band: &[usize; 2]| Call {
                kernel: KernelId(0),
                buffers: spaces.map(|space| Address { space, offset: 0usize.into(), tensor: None }).into(),
                indices: band.map(Into::into).into(),
                layers: Vec::new(),
                macs: 0,
                executed_macs: 0,
                bytes_moved: 0,
            };
            let kernel = Kernel {
                name: "band".into(),
                about: "A band".into(),
                variants: generated.variants.clone(),
                routines: Vec::new(),
            };
            let run = bands.iter().map(call).map(Action::Call).collect();
            Module { kernels: vec![kernel], run, tensor_bytes: generated.workspace_bytes, ..whole.clone() }
        };
        let modules = [&whole, &in_bands(&[[4, 5], [5, 11], [0, 4]]), &in_bands(&[[5, 11], [0, 4]])];
        let programs = machine.harness.compile(&modules).unwrap();
        let outputs: Vec<_> = programs.into_iter().map(|p| p.unwrap().run(&c.inputs).unwrap().remove(0)).collect();
        compare(&outputs[0], &expected, Tolerance::Element).unwrap();
        compare(&outputs[1], &outputs[0], Tolerance::Element).unwrap();
        assert!(compare(&outputs[2], &outputs[0], Tolerance::Element).is_err(), "a band wrote another's row");
    }
}
