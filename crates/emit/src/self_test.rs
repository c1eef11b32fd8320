//! What the templates of both languages need to know of a self-test.

use crate::Language;
use crate::memory::port_bytes;
use crate::template::Template;
use modelc_ir::ElementType;
use modelc_loops::{DataRange, Expectation, Module, Port};

pub fn describe(template: &mut Template, module: &Module, language: Language) {
    let test = module.self_test.as_ref();
    template.flag("self_test", test.is_some());
    template.flag("test_dims", test.is_some_and(|test| !test.dims.is_empty()));
    template.flag("test_reported", test.is_some_and(|test| !test.reported.is_empty()));
    let gives = |types: &[ElementType]| module.outputs.iter().any(|port| types.contains(&port.ty));
    template.flag("test_halves", gives(&[ElementType::F16, ElementType::BF16]));
    template.flag("test_doubles", gives(&[ElementType::F64]));
    template.flag("test_floats", gives(&[ElementType::F32, ElementType::F16, ElementType::BF16, ElementType::F64]));
    let Some(test) = test else { return };
    let row = |fields: String| match language {
        Language::C => format!("    {{{fields}}},\n"),
        Language::Rust => format!("        ({fields}),\n"),
    };
    let pairs = |pairs: &[(usize, usize)]| pairs.iter().map(|(a, b)| row(format!("{a}, {b}"))).collect::<String>();
    let output = |(Expectation { offset, values, tolerance }, port): (&Expectation, &Port)| {
        let (room, suffix) = (port_bytes(port), if language == Language::C { "f" } else { "" });
        row(format!("{offset}, {room}, {}, {}, {}, {tolerance:e}{suffix}", values.offset, values.bytes, port.ty.code()))
    };
    let inputs: Vec<_> = test.inputs.iter().map(|&DataRange { offset, bytes }| (offset, bytes)).collect();
    template.set("test_inputs", pairs(&inputs));
    template.set("test_outputs", test.outputs.iter().zip(&module.outputs).map(output).collect::<String>());
    template.set("test_dims", pairs(&test.dims));
    template.set("test_dim_count", test.dims.len());
    template.set("test_reported", pairs(&test.reported));
    template.set("test_reported_count", test.reported.len());
    template.set("test_checksum", format!("{:#010x}", checksum(&module.data)));
}

/// FNV-1a, which a few instructions compute on any processor. A change of any one byte changes it.
fn checksum(mut bytes: &[u8]) -> u32 {
    let mut sum = 0x811c_9dc5u32;
    while let [byte, rest @ ..] = bytes {
        (sum, bytes) = ((sum ^ *byte as u32).wrapping_mul(0x0100_0193), rest);
    }
    sum
}
