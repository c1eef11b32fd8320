//! Names and comments for kernels. They hold no text from the model.

use crate::{Algorithm, Choice, Problem};
use modelc_ir::{Binary, Formula, Op, Term};

fn by(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join("x")
}

/// One word for the most telling thing that a formula does.
fn gist(formula: &Formula) -> Option<String> {
    let has = |wanted| formula.terms().iter().any(|(term, _)| matches!(term, Term::Binary(op, ..) if *op == wanted));
    let function = formula.terms().iter().rev().find_map(|(term, _)| match term {
        Term::Unary(op, _) => Some(format!("{op:?}").to_lowercase()),
        _ => None,
    });
    function.or(match (has(Binary::Max), has(Binary::Min)) {
        (true, true) => Some("clamp".into()),
        (true, false) => Some("max".into()),
        _ => None,
    })
}

impl Problem {
    /// An identifier that says what the kernel computes. Different kernels may share one.
    pub fn name(&self, choice: &Choice) -> String {
        let size = || by(self.window().into_iter().flatten().map(|axis| axis.size));
        let lower = |word: &dyn std::fmt::Debug| format!("{word:?}").to_lowercase();
        let stem = match &self.op {
            Op::Conv { .. } if self.is_depthwise() => format!("depthwise_{}", size()),
            Op::Conv { .. } if choice.algorithm != Algorithm::Direct => format!("winograd_{}", size()),
            Op::Conv { .. } => format!("conv_{}", size()),
            Op::Forest(_) if choice.algorithm == Algorithm::BitSliced => "bit_sliced_forest".into(),
            Op::Pool { reduction, .. } => format!("{}_pool_{}", lower(reduction), size()),
            Op::Reduce { reduction, .. } => format!("reduce_{}", lower(reduction)),
            Op::Map { formula, .. } if formula.is_identity() => "copy".into(),
            Op::Map { formula, .. } if matches!(formula.terms(), [(Term::Constant(_), _)]) => "fill".into(),
            Op::Map { formula, .. } => gist(formula).map_or("map".into(), |gist| format!("map_{gist}")),
            op => op.to_string().split('{').next().unwrap_or_default().into(),
        };
        self.epilogue.as_ref().and_then(gist).map_or(stem.clone(), |gist| format!("{stem}_{gist}"))
    }

    pub fn about(&self, choice: &Choice) -> String {
        let shapes = |operands: &[crate::Operand]| {
            operands.iter().map(|operand| format!("{}{:?}", operand.ty, operand.dims())).collect::<Vec<_>>().join(", ")
        };
        let mut about = format!("{}({}) -> {}", self.op, shapes(&self.inputs), shapes(&self.outputs));
        if let Some(epilogue) = &self.epilogue {
            about += &format!(", then {epilogue}");
        }
        if let Algorithm::Winograd { tile } = choice.algorithm {
            about += &format!(", in tiles of {}", by(tile));
        }
        if let Some(form) = self.narrow() {
            about += &format!(", with weights of {form}");
        }
        if self.has_small_weights {
            about += ", with small weights";
        }
        if self.is_open() {
            about += ", or less";
        }
        if self.banded {
            about += ", for a band of rows";
        }
        about
    }
}
