//! Tensors that a graph holds in another form than the file: weights in blocks, and complex numbers.

use super::scope::Scope;
use crate::network::{Attribute, Call, Declared, DeclaredDim};
use crate::operators::TFLITE;
use crate::problem::Result;
use modelc_ir::ElementType::F32;
use std::collections::HashMap;

/// Operators that are right for complex numbers as they are.
const TAKE_COMPLEX: &str = "\
    BROADCAST_TO COMPLEX_ABS CONCATENATION EXPAND_DIMS FILL GATHER GATHER_ND IF IMAG MIRROR_PAD PACK PAD PADV2 RANK \
    REAL RESHAPE REVERSE_V2 RFFT2D SELECT SELECT_V2 SHAPE SLICE SPLIT SPLIT_V SQUEEZE STABLEHLO_COMPOSITE \
    STRIDED_SLICE TILE TRANSPOSE UNPACK WHILE ZEROS_LIKE";

pub(super) fn call(operator: &str, inputs: Vec<String>, output: String) -> Call {
    Call { domain: TFLITE.into(), operator: operator.into(), inputs, outputs: vec![output], ..Call::default() }
}

impl Scope {
    /// Makes each tensor that is quantized in blocks the result of a `DEQUANTIZE`.
    pub fn dequantize_blocks(&mut self) -> Result<()> {
        for number in 0..self.tensors.len() {
            let Some(blocks) = self.tensors[number].blocks.clone() else { continue };
            let Some(stored) = self.tensors[number].stored.take() else { continue };
            let name = self.tensors[number].declared.name.clone();
            let codes = self.names.unique(format!("{name}/codes"));
            let mut inputs = vec![codes.clone(), self.name(blocks.scales)?];
            // Writers that have no zero points give -1, or leave the field at 0.
            let may_be_zeros = |first: &super::Entry| first.stored.is_some() && number != 0 && blocks.scales != 0;
            if blocks.zero_points > 0 || blocks.zero_points == 0 && may_be_zeros(self.tensor(0)?) {
                inputs.push(self.name(blocks.zero_points)?);
            }
            self.graph.weights.push((codes, stored));
            let attributes = vec![("block_shape".into(), Attribute::Ints(blocks.shape))];
            self.graph.nodes.push(Call { attributes, ..call("DEQUANTIZE", inputs, name) });
            let declared = &mut self.tensors[number].declared;
            (declared.ty, declared.quantization) = (Some(F32), None);
        }
        Ok(())
    }

    /// A caller sees a complex number as a last axis of two floats. Gives the declarations of such tensors.
    pub fn complex_ports(&mut self, inputs: &[i32], outputs: &[i32]) -> Result<HashMap<i32, Declared>> {
        let mut ports = HashMap::new();
        for &number in inputs.iter().chain(outputs) {
            if !self.tensor(number)?.is_complex || ports.contains_key(&number) {
                continue;
            }
            let inner = &mut self.tensors[number as usize].declared;
            let mut outer = Declared { ty: Some(F32), ..inner.clone() };
            outer.dims.iter_mut().for_each(|dims| dims.push(DeclaredDim::Fixed(2)));
            inner.name = self.names.unique(format!("{}/complex", outer.name));
            let (from, to) = if inputs.contains(&number) { (&outer, &*inner) } else { (&*inner, &outer) };
            self.graph.nodes.push(call("BITCAST", vec![from.name.clone()], to.name.clone()));
            ports.insert(number, outer);
        }
        Ok(ports)
    }

    /// Tells a builtin operator what its types no longer show.
    pub fn mark_forms(&self, call: &mut Call, inputs: &[i32], outputs: &[i32]) {
        if call.operator == "FULLY_CONNECTED"
            && inputs.get(1).is_some_and(|&weights| self.tensor(weights).is_ok_and(|weights| weights.blocks.is_some()))
        {
            call.attributes.push(("blockwise_weights".into(), Attribute::Int(1)));
        }
        let any_complex =
            |numbers: &[i32]| numbers.iter().any(|&number| self.tensor(number).is_ok_and(|tensor| tensor.is_complex));
        let side = match (any_complex(inputs), any_complex(outputs)) {
            (false, false) => return,
            (true, false) => "INPUT",
            (false, true) => "OUTPUT",
            (true, true) => "BOTH",
        };
        match call.operator.as_str() {
            "CAST" | "MUL" => call.attributes.push(("complex".into(), Attribute::Text(side.into()))),
            name if TAKE_COMPLEX.split(' ').any(|other| other == name) => {}
            name => call.operator = format!("{name}_OF_COMPLEX_NUMBERS"),
        }
    }
}
