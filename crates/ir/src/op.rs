//! The primitives. Every operator of every format is written in terms of these.

use crate::forest::Forest;
use crate::{Dim, ElementType, Formula, Shape, Symbol, Tensor};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The formula for each element of `shape`. Every input broadcasts to `shape` as in NumPy.
    Map {
        formula: Formula,
        shape: Shape,
    },
    /// The axes, in rising order, stay with size 1. Over no elements it gives the reduction's identity.
    /// Sums of bytes are `I32`, here and in `Pool`.
    Reduce {
        reduction: Reduction,
        axes: Vec<usize>,
    },
    /// The `I64` position of the greatest or least element; the axis stays with size 1. A NaN beats any number.
    ArgExtreme {
        axis: usize,
        greatest: bool,
        last_of_ties: bool,
    },
    /// The running reduction along an axis, each element included.
    Scan {
        reduction: Reduction,
        axis: usize,
    },
    /// `[.., m, k]` by `[.., k, n]`, both of rank 2 or more, with the leading axes broadcast.
    /// `I8` by `I8` gives `I32`, and `I16` by `I8` gives `I64`, here and in `Conv`.
    MatMul,
    /// `[n, c, spatial..]` by `[m, c/groups, kernel..]`, padded with zeros. A bias is a `Map` after it.
    /// An integer product may have a third input, of rank 0, to pad with.
    Conv {
        window: Window,
        groups: usize,
    },
    /// Reduces each window of `[n, c, spatial..]`. Padding takes no part. An average is a sum and a `Map`.
    Pool {
        reduction: Reduction,
        window: Window,
    },
    /// Data, and `I8`, `U8`, `I32` or `I64` indices whose axes replace `axis`. Indices count from the end if they are
    /// negative; one out of range fails the run.
    Gather {
        axis: usize,
    },
    /// Data `[n, rest..]`, `I64` indices `[m]` treated as in `Gather`, and updates `[m, rest..]`.
    /// Rows are replaced, or combined by the reduction, in order.
    Scatter {
        reduction: Option<Reduction>,
    },
    /// The first `k` of the last axis after a stable sort, and their `I64` positions. NaN sorts as greatest.
    /// If a run has fewer, the rest of the outputs is unspecified.
    TopK {
        k: usize,
        greatest: bool,
    },
    /// `[rows, features]` and the constant table of leaves, each `F32` or `F64`. It gives `[rows, outputs]` in the
    /// type of the leaves.
    Forest(Arc<Forest>),
    /// Data and a rank-0 value to put before and after it on each axis.
    Pad {
        before: Vec<usize>,
        after: Vec<usize>,
    },
    Concat {
        axis: usize,
    },

    Reshape {
        shape: Shape,
    },
    /// Axis `i` of the result is axis `axes[i]` of the input.
    Transpose {
        axes: Vec<usize>,
    },
    /// Element `i` of an axis is element `start + i * step` of the input's. Steps may be negative.
    Slice {
        starts: Vec<Dim>,
        steps: Vec<isize>,
        shape: Shape,
    },
    Broadcast {
        shape: Shape,
    },

    /// `exp(x - max) / sum` along the axis, so a row that is all minus infinity gives NaN.
    Softmax {
        axis: usize,
    },
    /// `(x - mean) / sqrt(variance + epsilon)` along the axis. Unless it is `centred`, the mean counts as zero.
    /// `epsilon` holds the bits of an `f64`.
    Normalize {
        axis: usize,
        centred: bool,
        epsilon: u64,
    },
    /// The size as a rank-0 `I64`. It has no input.
    Size(Dim),
    /// Makes a rank-0 `I64` the symbol's size for the rest of the block, and passes it on. One outside the symbol's
    /// bounds fails the run.
    Measure(Symbol),
    /// A reshape that moves its elements, because run-time sizes keep it from being a view.
    Repack {
        shape: Shape,
    },
    /// Made by fusion only.
    Attention(Box<Attention>),

    /// A rank-0 `Bool` chooses the node's first block if it is true, else its second. They have no parameters.
    If,
    Loop(Loop),
    Extern(Box<Extern>),
}

impl Op {
    /// Whether the result is the input's elements seen another way.
    pub fn is_view(&self) -> bool {
        matches!(self, Op::Reshape { .. } | Op::Transpose { .. } | Op::Slice { .. } | Op::Broadcast { .. })
    }
}

/// `Max` and `Min` give NaN if any element is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
}

impl Reduction {
    /// The type that `Reduce` and `Pool` give for elements of this one.
    pub fn result(self, ty: ElementType) -> ElementType {
        if self == Self::Sum && matches!(ty, ElementType::I8 | ElementType::U8) { ElementType::I32 } else { ty }
    }
}

/// One entry for each spatial axis.
pub type Window = Vec<WindowAxis>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl WindowAxis {
    /// One element at a time, with no padding.
    pub const POINT: Self = Self { size: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// How many input elements lie between the first tap and the last, both included.
    pub fn reach(&self) -> usize {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    pub fn output(&self, input: &Dim) -> Dim {
        (input + self.before + self.after - self.reach()).div_floor(self.stride) + 1
    }

    /// The input positions that these outputs read, padding left out.
    pub fn needs(&self, outputs: std::ops::Range<usize>, input: usize) -> std::ops::Range<usize> {
        let unpadded = |position: usize| position.saturating_sub(self.before).min(input);
        let start = unpadded(outputs.start * self.stride);
        start..if outputs.is_empty() { start } else { unpadded((outputs.end - 1) * self.stride + self.reach()) }
    }
}

/// `weights(softmax(scores(q * k))) * v`, with both products as in `MatMul` and the softmax over the last axis.
///
/// The inputs are `q`, `k`, `v`, then the further operands of `scores`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// Input 0 is the product; the others broadcast to it.
    pub scores: Formula,
    /// Input 0, its only one, is the softmax. Exporters put a guard against NaN here.
    pub weights: Formula,
}

/// Runs the node's one block repeatedly.
///
/// - Inputs: the trip count if it is `Trips::Input`, the first values of the carried tensors, then the scanned ones.
/// - Block parameters: the trip's number as a rank-0 `I64`, the carried tensors, then that trip's row
///   (axis 0 removed) of each scanned tensor.
/// - Block results: the next values of the carried tensors, then rows to stack.
/// - Outputs: the last values of the carried tensors, then the stacks.
///
/// Scanning and stacking need a loop with no condition. If it counts by an input, it must scan something, and the count
/// must be the length of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    pub trips: Trips,
    pub carried: usize,
    /// The first carried tensor is a rank-0 `Bool`, and the loop ends before a trip in which it is false.
    pub conditional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trips {
    Fixed(usize),
    /// A rank-0 `I64`; none if it is negative.
    Input,
}

/// An operator that the user's program supplies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Extern {
    pub operator: String,
    pub node: String,
    pub attributes: Vec<(String, Attribute)>,
    pub outputs: Vec<(ElementType, Shape)>,
    /// For each input and then each output that is quantized: its scales, its zero points, and the axis they follow.
    pub quantizations: Vec<Option<(Tensor, Tensor, usize)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// A number is a rank-0 tensor and a list has rank 1; they are `I64` or `F32`.
    Tensor(Tensor),
    Text(Vec<u8>),
}
