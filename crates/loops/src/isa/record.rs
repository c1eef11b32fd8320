//! All that is known of an instruction set. Generators and printers ask this, and never which one it is.

use super::{Entry, Isa, Signature, Spelling};
use crate::Operation;
use modelc_ir::ElementType::{self, BF16, F32, I16, I32, U8};

pub struct Record {
    pub(super) name: &'static str,
    /// The value of `--target` that asks for it.
    pub target: &'static str,
    /// Whether that target has portable code too, for compilers and languages that lack this.
    pub falls_back: bool,
    /// Whether `--target auto` has it.
    pub(super) is_in_auto: bool,
    pub class: Class,
    /// An extension has only the kernels that use its new multiplies. For the rest it calls those of what it extends.
    pub extends: Option<Isa>,

    pub(super) lanes: usize,
    /// How many registers a tile may count on.
    pub registers: usize,
    /// The first for each type of sum is the usual one. Without one for floats, a product needs a register before it is added.
    pub multiplies: &'static [Multiply],
    /// Whether its table loads and stores part of a vector of any type.
    pub has_masks: bool,
    /// Whether compilers move all the loads of a step to its start, so that each needs a register of its own.
    pub loads_early: bool,
    /// Whether an engine compiles it once more. That keeps registers for itself, spills unrolled loops and fetches nothing ahead.
    pub is_jitted: bool,
    pub assembly: Option<Assembly>,

    /// Its vectors of `F32`, `I32` and `Bool`.
    pub(super) types: &'static [Spelling],
    pub(super) vectors: fn(&Signature) -> Option<Entry>,
    /// What it adds to the portable operations on scalars.
    pub(super) scalars: fn(&Signature) -> Option<Entry>,

    pub architecture: &'static Architecture,
    /// What compilers must enable for its intrinsics, separated by commas.
    pub features: Option<Spelling>,
    /// Whether a run asks the processor for it. Otherwise the compiler's target decides.
    pub is_detected: bool,
    /// A condition for the C compilers that can build it, unless all can.
    pub compilers: Option<&'static str>,
    /// Lines of C that silence what gcc and clang wrongly say of it.
    pub pragmas: &'static str,
    /// Whether the machine that runs modelc has it, or for an extension its base.
    pub runs_here: fn() -> bool,
}

impl Record {
    /// As it appears in identifiers and tuning files.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Lanes of 32 bits in a vector.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    pub fn multiply(&self, sum: ElementType) -> Option<&'static Multiply> {
        self.multiplies.iter().find(|multiply| multiply.sum == sum)
    }

    pub fn multiplies_by(&self, operation: Operation) -> bool {
        self.multiplies.iter().any(|multiply| multiply.operation == operation)
    }

    pub fn has_fused_multiply_add(&self) -> bool {
        self.multiply(F32).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Nothing is known of the machine or its compiler, so bytes are moved one by one.
    Any,
    /// It has caches and hides the cost of loops.
    Host,
    /// It pays for every instruction. Its scalars have `Saturate`, and `MulAdd` for integers.
    Microcontroller,
    Gpu,
}

/// One step of a product: `sums[m × n] += left[m × k] · right[k × n]`.
#[derive(Clone, Copy)]
pub struct Multiply {
    pub operation: Operation,
    pub left: ElementType,
    pub right: ElementType,
    pub sum: ElementType,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// More than one where it is put together from others.
    pub instructions: usize,
    /// How its operation is written. None where the tables have that, or loops of assembly.
    pub(super) entry: Option<fn(&Signature) -> Entry>,
}

impl Multiply {
    pub(super) const fn fused(n: usize, entry: Option<fn(&Signature) -> Entry>) -> Self {
        Self { operation: Operation::MulAdd, left: F32, right: F32, sum: F32, m: 1, n, k: 1, instructions: 1, entry }
    }

    pub(super) const fn bf16(n: usize, entry: fn(&Signature) -> Entry) -> Self {
        Self { operation: Operation::MulAddPairs, left: BF16, right: BF16, k: 2, ..Self::fused(n, Some(entry)) }
    }

    /// Each lane sums the products of the integers that lie in it.
    pub(super) const fn dot([left, right]: [ElementType; 2], n: usize, entry: Option<fn(&Signature) -> Entry>) -> Self {
        let k = if matches!(left, I16) { 2 } else { 4 };
        Self { operation: Operation::Dot, left, right, sum: I32, k, ..Self::fused(n, entry) }
    }

    /// Whether bytes must first be widened, by `EvenBytes` and `OddBytes`.
    pub fn takes_pairs(&self) -> bool {
        self.right == I16
    }

    /// Whether 128 must first be added to signed activations.
    pub fn takes_unsigned(&self) -> bool {
        self.left == U8
    }
}

/// The inner loops of integer products, where compilers make poor ones. See [`crate::Statement::Assembly`].
pub struct Assembly {
    /// The pixels and the columns of each tile that `product` has.
    pub tiles: &'static [(usize, usize)],
    pub product: fn(&Tiles) -> Vec<String>,
    pub depthwise: Option<DepthwiseLoop>,
    /// What Rust's assembler must be told first.
    pub rust_directive: Option<&'static str>,
}

/// A row of `count` tiles.
pub struct Tiles {
    pub pixels: usize,
    pub columns: usize,
    pub count: usize,
    /// The dot products to each sum, and how many of them are written out.
    pub steps: usize,
    pub most_unrolled: usize,
    /// In bytes: from a pixel's patch to the next one's, and from its sums to the next one's.
    pub patch_pitch: usize,
    pub sums_pitch: usize,
}

#[derive(Clone, Copy)]
pub struct DepthwiseLoop {
    /// How far from its base register a load of bytes reaches.
    pub reach: usize,
    pub most_pixels: usize,
    /// Four channels of a row of `pixels`, `width` at a time. `taps` are the offsets that the first pixel reads, and
    /// the next pixel's are `apart` further on.
    pub lines: fn(taps: &[usize], apart: usize, pixels: usize, width: usize) -> Vec<String>,
}

/// What the instruction sets that one compiler's target may have share.
pub struct Architecture {
    /// When the C preprocessor keeps their kernels, and the headers that those need.
    pub c_condition: fn(Build) -> &'static str,
    pub headers: &'static [&'static str],
    /// The condition for MSVC and clang-cl, if they can build them. The one above is for compilers that act as gcc.
    pub msvc_condition: Option<&'static str>,
    /// A template of C that defines `cpu_has_NAME()` for each that is detected. Its flags are `no_std`, and `extended`
    /// for a module with an extension.
    pub c_detection: &'static str,
    /// A template of C for the end of a run. Their numbers in `frame.isa` go up to `count`.
    pub c_after_run: &'static str,
    /// None if Rust has no way to them.
    pub rust_condition: Option<fn(Build) -> &'static str>,
    /// The module of `core::arch` with the intrinsics, and the macro that detects a feature.
    pub rust_intrinsics: Option<&'static str>,
    pub rust_detection: &'static str,
    pub(super) rust_prefetch: &'static str,
    /// The `target_arch` and the `target_feature` that Cargo must report.
    pub cargo: Option<(&'static str, &'static str)>,
}

/// What a condition may depend on.
#[derive(Clone, Copy, Default)]
pub struct Build {
    pub no_std: bool,
    /// The module has portable code too.
    pub has_fallback: bool,
    /// A build script has seen from Cargo's target that the processor may have them.
    pub is_vouched_for: bool,
}
