//! The inner loops of products. Each sum takes its terms in order, so neither the tiles nor the processor change a bit.

use crate::number::Number;
use modelc_ir::{ElementType, Tensor};
use std::borrow::Cow;
use std::marker::PhantomData;

/// How many sums advance side by side.
pub const LANES: usize = 8;
/// So many columns of the right operand are widened at a time, to stay in the cache.
pub const COLUMNS: usize = 8 * LANES;

/// The types of a product's operands, sums and results.
pub trait Product {
    type Operand: Copy;
    type Sum: Number;
    type Result: Copy + Default;
    fn operands(tensor: &Tensor) -> Cow<'_, [Self::Operand]>;
    fn widen(x: Self::Operand) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> Self::Result;
    fn tensor(results: Vec<Self::Result>, ty: ElementType, dims: &[usize]) -> Tensor;
}

/// Calls a function that is generic over [`Product`] with the types that suit the left operand's.
macro_rules! multiplied {
    ($ty:expr, $function:ident($($argument:expr),*)) => {
        match $ty {
            modelc_ir::ElementType::F32 => $function::<f32>($($argument),*),
            modelc_ir::ElementType::I8 => $function::<i8>($($argument),*),
            ty if ty.is_float() => $function::<$crate::tiles::Widened<f64>>($($argument),*),
            _ => $function::<$crate::tiles::Widened<i128>>($($argument),*),
        }
    };
}
pub(crate) use multiplied;

macro_rules! summed_as_f64 {
    ($operand:ty => $result:ty $(, through $wide:ty)?) => {
        impl Product for $operand {
            type Operand = $operand;
            type Sum = f64;
            type Result = $result;

            fn operands(tensor: &Tensor) -> Cow<'_, [$operand]> {
                tensor.elements()
            }

            #[inline(always)]
            fn widen(x: $operand) -> f64 {
                x as f64
            }

            #[inline(always)]
            fn narrow(sum: f64) -> $result {
                sum $(as $wide)? as $result
            }

            fn tensor(results: Vec<$result>, _: ElementType, dims: &[usize]) -> Tensor {
                Tensor::new(dims, results)
            }
        }
    };
}
summed_as_f64!(f32 => f32);
// No tensor has enough bytes for their sum to be inexact.
summed_as_f64!(i8 => i32, through i64);

/// Any other type, whose operands are widened whole.
pub struct Widened<T>(PhantomData<T>);

impl<T: Number> Product for Widened<T> {
    type Operand = T;
    type Sum = T;
    type Result = T;

    fn operands(tensor: &Tensor) -> Cow<'_, [T]> {
        T::widen(tensor).into()
    }

    fn widen(x: T) -> T {
        x
    }

    fn narrow(sum: T) -> T {
        sum
    }

    fn tensor(results: Vec<T>, ty: ElementType, dims: &[usize]) -> Tensor {
        T::narrow(results, ty, dims)
    }
}

#[inline(always)]
pub fn widen_into<P: Product>(to: &mut [P::Sum], from: &[P::Operand]) {
    let (len, mut i) = (from.len(), 0);
    let to = &mut to[..len];
    while i < len {
        to[i] = P::widen(from[i]);
        i += 1;
    }
}

/// Does the work with 256-bit vectors where the processor has them. It must be inlined to gain by that.
#[inline(always)]
pub fn with_wide_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work();
}

/// `sums[lane] += a * b`, written out for each lane: unoptimised code is then several times as fast as with a loop.
macro_rules! add_products {
    ($sums:ident, $lane:ident => $a:expr, $b:expr) => {
        add_products!($sums, $lane => $a, $b; 0 1 2 3 4 5 6 7)
    };
    ($sums:ident, $lane:ident => $a:expr, $b:expr; $($number:literal)*) => {{$({
        const $lane: usize = $number;
        $sums[$lane] = $sums[$lane].plus_product($a, $b);
    })*}};
}
pub(crate) use add_products;

/// Fills `out`, whose rows have `columns` elements, with `left` times a matrix of `depth` rows.
/// `read(row, column, to)` gives the elements of that matrix from there on.
pub fn multiply<P: Product>(
    left: &[P::Operand],
    (depth, columns): (usize, usize),
    read: impl Fn(usize, usize, &mut [P::Sum]),
    out: &mut [P::Result],
) {
    if depth == 0 {
        return;
    }
    let zeros = [P::Sum::default(); LANES];
    let mut rows = vec![P::Sum::default(); left.len()];
    widen_into::<P>(&mut rows, left);
    let (mut panels, mut line) = (vec![zeros; COLUMNS.min(columns).div_ceil(LANES) * depth], [zeros; COLUMNS / LANES]);
    for first in (0..columns).step_by(COLUMNS) {
        let width = COLUMNS.min(columns - first);
        let count = width.div_ceil(LANES);
        for k in 0..depth {
            read(k, first, &mut line.as_flattened_mut()[..width]);
            let mut panel = 0;
            while panel < count {
                panels[panel * depth + k] = line[panel];
                panel += 1;
            }
        }
        let mut row = 0;
        while row * depth < rows.len() {
            let height = if (row + 4) * depth <= rows.len() { 4 } else { 1 };
            let (rows, mut sums) = (&rows[row * depth..][..height * depth], [[zeros; COLUMNS / LANES]; 4]);
            with_wide_vectors(
                #[inline(always)]
                || {
                    for (number, panel) in panels.chunks_exact(depth).take(count).enumerate() {
                        match height {
                            1 => sums[0][number] = one_row(rows, panel),
                            _ => {
                                [sums[0][number], sums[1][number], sums[2][number], sums[3][number]] =
                                    four_rows(rows, panel)
                            }
                        }
                    }
                    for (offset, sums) in sums.iter().take(height).enumerate() {
                        let (to, sums) =
                            (&mut out[(row + offset) * columns + first..][..width], &sums.as_flattened()[..width]);
                        let mut i = 0;
                        while i < width {
                            to[i] = P::narrow(sums[i]);
                            i += 1;
                        }
                    }
                },
            );
            row += height;
        }
    }
}

#[inline(always)]
fn one_row<T: Number>(row: &[T], panel: &[[T; LANES]]) -> [T; LANES] {
    let (mut sums, depth, mut k) = ([T::default(); LANES], panel.len(), 0);
    while k < depth {
        let (a, right) = (row[k], panel[k]);
        add_products!(sums, LANE => a, right[LANE]);
        k += 1;
    }
    sums
}

#[inline(always)]
fn four_rows<T: Number>(rows: &[T], panel: &[[T; LANES]]) -> [[T; LANES]; 4] {
    let (depth, mut k) = (panel.len(), 0);
    let [a, b, c, d] =
        [&rows[..depth], &rows[depth..][..depth], &rows[2 * depth..][..depth], &rows[3 * depth..][..depth]];
    let [mut of_a, mut of_b, mut of_c, mut of_d] = [[T::default(); LANES]; 4];
    while k < depth {
        let (a, b, c, d, right) = (a[k], b[k], c[k], d[k], panel[k]);
        add_products!(of_a, LANE => a, right[LANE]);
        add_products!(of_b, LANE => b, right[LANE]);
        add_products!(of_c, LANE => c, right[LANE]);
        add_products!(of_d, LANE => d, right[LANE]);
        k += 1;
    }
    [of_a, of_b, of_c, of_d]
}
