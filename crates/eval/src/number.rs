//! The wide types that sums and products are accumulated in: `f64` for floats and `i128` for integers.
//!
//! Hot loops here and elsewhere in the crate use `while`, because build scripts are not optimised.

use crate::arithmetic::{float_binary, integer_binary};
use modelc_ir::{Binary, Element, ElementType, Reduction, Scalar, Tensor};

pub trait Number: Copy + Default + PartialOrd {
    fn widen(tensor: &Tensor) -> Vec<Self>;
    fn narrow(values: Vec<Self>, ty: ElementType, dims: &[usize]) -> Tensor;
    fn identity(reduction: Reduction, ty: ElementType) -> Self;
    fn combine(self, reduction: Reduction, other: Self) -> Self;
    fn plus_product(self, a: Self, b: Self) -> Self;
}

/// Calls a function that is generic over [`Number`] with the type that suits an element type.
macro_rules! widened {
    ($ty:expr, $function:ident($($argument:expr),*)) => {
        if $ty.is_float() { $function::<f64>($($argument),*) } else { $function::<i128>($($argument),*) }
    };
}
pub(crate) use widened;

pub fn convert<A: Element, B: Copy + Default>(tensor: &Tensor, each: impl Fn(A) -> B) -> Vec<B> {
    each_of(&tensor.elements(), each)
}

fn each_of<A: Copy, B: Copy + Default>(values: &[A], each: impl Fn(A) -> B) -> Vec<B> {
    let mut converted = vec![B::default(); values.len()];
    let (out, len, mut i) = (&mut converted[..], values.len(), 0);
    while i < len {
        out[i] = each(values[i]);
        i += 1;
    }
    converted
}

fn identity(reduction: Reduction, ty: ElementType) -> Scalar {
    match reduction {
        Reduction::Sum => Scalar::zero(ty),
        Reduction::Product => Scalar::from_i128(ty, 1),
        Reduction::Max => ty.lowest(),
        Reduction::Min => ty.highest(),
    }
}

pub fn operator(reduction: Reduction) -> Binary {
    match reduction {
        Reduction::Sum => Binary::Add,
        Reduction::Product => Binary::Mul,
        Reduction::Max => Binary::Max,
        Reduction::Min => Binary::Min,
    }
}

impl Number for f64 {
    fn widen(tensor: &Tensor) -> Vec<Self> {
        match tensor.ty() {
            ElementType::F32 => convert(tensor, |x: f32| x as f64),
            _ => tensor.iter().map(Scalar::to_f64).collect(),
        }
    }

    fn narrow(values: Vec<Self>, ty: ElementType, dims: &[usize]) -> Tensor {
        match ty {
            ElementType::F32 => Tensor::new(dims, each_of(&values, |x| x as f32)),
            _ => Tensor::from_fn(ty, dims, |i| Scalar::from_f64(ty, values[i])),
        }
    }

    fn identity(reduction: Reduction, ty: ElementType) -> Self {
        identity(reduction, ty).to_f64()
    }

    fn combine(self, reduction: Reduction, other: Self) -> Self {
        float_binary(operator(reduction), self, other)
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }
}

impl Number for i128 {
    fn widen(tensor: &Tensor) -> Vec<Self> {
        match tensor.ty() {
            ElementType::I8 => convert(tensor, |x: i8| x as i128),
            _ => tensor.iter().map(Scalar::to_i128).collect(),
        }
    }

    fn narrow(values: Vec<Self>, ty: ElementType, dims: &[usize]) -> Tensor {
        Tensor::from_fn(ty, dims, |i| Scalar::from_i128(ty, values[i]))
    }

    fn identity(reduction: Reduction, ty: ElementType) -> Self {
        identity(reduction, ty).to_i128()
    }

    fn combine(self, reduction: Reduction, other: Self) -> Self {
        match reduction {
            Reduction::Sum => self.wrapping_add(other),
            _ => integer_binary(operator(reduction), self, other, 64),
        }
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a.wrapping_mul(b))
    }
}
