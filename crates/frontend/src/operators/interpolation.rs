//! The filters that resizing and sampling weigh neighbouring elements with.

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filter {
    Nearest,
    Linear,
    /// Keys' cubic, with its coefficient `a`.
    Cubic(f64),
}

impl Filter {
    /// Reads the attribute `mode`, in its old and new spellings.
    pub fn read(node: &Node, default: &'static str, cubic_coefficient: f64) -> Result<Self> {
        Ok(match node.choice("mode", &[default, "nearest", "linear", "bilinear", "cubic", "bicubic"])? {
            "nearest" => Self::Nearest,
            "linear" | "bilinear" => Self::Linear,
            _ => Self::Cubic(cubic_coefficient),
        })
    }

    /// The distance from which the weight is zero.
    pub fn radius(self) -> f64 {
        match self {
            Self::Nearest => 0.5,
            Self::Linear => 1.0,
            Self::Cubic(_) => 2.0,
        }
    }

    pub fn weight(self, distance: Expr) -> Expr {
        let d = distance.abs();
        match self {
            Self::Nearest => d.less_or_equal(0.5).cast(d.ty()),
            Self::Linear => (1.0 - d).max(0.0),
            Self::Cubic(a) => {
                let (near, far) = (((a + 2.0) * d - (a + 3.0)) * d * d + 1.0, a * (d - 1.0) * (d - 2.0) * (d - 2.0));
                d.greater_or_equal(2.0).select(d.like(0.0), d.less_or_equal(1.0).select(near, far))
            }
        }
    }
}

/// The type that elements are interpolated in.
pub(super) fn working_type(ty: ElementType) -> ElementType {
    if ty == ElementType::F32 || ty.bytes() < 4 { ElementType::F32 } else { ElementType::F64 }
}
