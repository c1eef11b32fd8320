//! The scale and zero point of an operand, and the fused activation that bounds a result.

use super::fixed_point::Rescaling;
use super::prelude::*;
use crate::network::Declared;
use modelc_ir::Quantization;

/// An integer `q` of this type stands for `(q - zero) * scale`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Affine {
    pub ty: ElementType,
    pub scale: f32,
    pub zero: i64,
}

/// The integer types that carry real numbers through a model.
pub(super) fn is_quantized(ty: ElementType) -> bool {
    matches!(ty, I8 | U8 | I16)
}

pub(super) fn limits(ty: ElementType) -> (i64, i64) {
    (ty.lowest().to_i128() as i64, ty.highest().to_i128() as i64)
}

/// Clamps an integer to a type's range, and keeps it in its own type.
pub(super) fn saturate(x: Expr<'_>, ty: ElementType) -> Expr<'_> {
    let (low, high) = limits(ty);
    x.clamp(low, high)
}

pub(super) fn quantization(declared: Option<&Declared>) -> Result<&Quantization> {
    let name = declared.map_or("one of its tensors".into(), |declared| format!("its tensor {:?}", declared.name));
    let Some(quantization) = declared.and_then(|declared| declared.quantization.as_ref()) else {
        return Err(Refusal::new(format!("{name} has no scale and zero point"))
            .help("convert the model with all tensors quantized, or in net.json declare them under \"tensors\""));
    };
    ensure!(quantization.scales.iter().all(|scale| (0.0..f32::MAX).contains(scale)), "{name} has an unusable scale");
    Ok(quantization)
}

pub(super) fn output_type(node: &Node) -> Result<ElementType> {
    let ty = node.declared_output(0).and_then(|declared| declared.ty);
    ty.ok_or_else(|| Refusal::new("its output has no type that modelc knows"))
}

impl Affine {
    /// From -1 to 1 in 16 bits.
    pub const FRACTION: Self = Self { ty: I16, scale: 1.0 / 32768.0, zero: 0 };

    fn new(declared: Option<&Declared>, ty: ElementType) -> Result<Self> {
        let Quantization { scales, zero_points, .. } = quantization(declared)?;
        ensure!(is_quantized(ty) || ty == I32, "it does not take quantized {ty}");
        let (&[scale], &[zero]) = (&scales[..], &zero_points[..]) else {
            refuse!("only its weights may have a scale for each channel")
        };
        let ((low, high), zero) = (limits(ty), zero.into());
        ensure!(scale > 0.0 && (low..=high).contains(&zero), "scale {scale} and zero point {zero} do not fit {ty}");
        Ok(Self { ty, scale, zero })
    }

    pub fn input(g: &Builder, node: &Node, input: usize) -> Result<Self> {
        Self::new(node.declared_input(input), g[node.input(input)?].ty)
    }

    pub fn output(node: &Node) -> Result<Self> {
        Self::new(node.declared_output(0), output_type(node)?)
    }

    /// None if the input's numbers stand for themselves.
    pub fn given(g: &Builder, node: &Node, input: usize) -> Option<Self> {
        Self::input(g, node, input).ok().filter(|affine| is_quantized(affine.ty))
    }

    /// The same for arithmetic, which cannot pass over a scale that is missing or unusable.
    pub fn operand(g: &Builder, node: &Node, input: usize) -> Result<Option<Self>> {
        let tensors = [node.declared_input(input), node.declared_output(0)];
        let has_scales = tensors.iter().flatten().any(|declared| declared.quantization.is_some());
        (has_scales && is_quantized(g[node.input(input)?].ty)).then(|| Self::input(g, node, input)).transpose()
    }

    pub fn declared(declared: Option<&Declared>) -> Option<Self> {
        Self::new(declared, declared?.ty.filter(|&ty| is_quantized(ty))?).ok()
    }

    /// Whether every integer means the same in both, to less than a step.
    pub fn is_near(self, other: Self) -> bool {
        let (ratio, (low, high)) = (self.wide_scale() / other.wide_scale(), limits(self.ty));
        let is_kept = |q: i64| ((q - self.zero) as f64 * ratio - (q - other.zero) as f64).abs() < 0.75;
        self.ty == other.ty && is_kept(low) && is_kept(high)
    }

    pub fn wide_scale(self) -> f64 {
        self.scale.into()
    }

    /// The distance from the zero point, as `I64`.
    pub fn centre(self, q: Expr<'_>) -> Expr<'_> {
        (q.cast(I32) - Trained(self.zero)).cast(I64)
    }

    /// Scales a number and stores it, all in 32 bits.
    pub fn store_scaled(self, x: Expr<'_>, factor: Multiplier, activation: Activation) -> Expr<'_> {
        let x = x.cast(I32);
        self.store_rescaled(x, &Rescaling::of(&[factor], x), Rescaling::beside(factor, x), activation)
    }

    /// The same for the [numbers](Rescaling::numbers) of factors that may vary.
    pub fn store_rescaled<'a>(
        self,
        x: Expr<'a>,
        form: &Rescaling,
        numbers: [Expr<'a>; 5],
        activation: Activation,
    ) -> Expr<'a> {
        let keeps_negatives =
            if x.is_replaceable() { activation.0 < 0.0 } else { self.bounds(activation).0 < self.zero };
        self.clamp(form.apply(x, numbers, self.zero, keeps_negatives), activation).cast(self.ty)
    }

    /// The integer that lies so many steps from the zero point, within the activation's bounds.
    pub fn store(self, steps: Expr<'_>, activation: Activation) -> Expr<'_> {
        self.clamp(steps + Trained(self.zero), activation).cast(self.ty)
    }

    /// Holds a stored value to the activation's bounds and to its type's.
    pub fn clamp(self, mut q: Expr<'_>, activation: Activation) -> Expr<'_> {
        let (low, high) = self.bounds(activation);
        if !q.is_replaceable() {
            return q.clamp(low, high);
        }
        if activation.0.is_finite() {
            q = q.max(Trained(low));
        }
        if activation.1.is_finite() {
            q = q.min(Trained(high));
        }
        saturate(q, self.ty)
    }

    pub fn bounds(self, Activation(low, high): Activation) -> (i64, i64) {
        let (least, most) = limits(self.ty);
        let bound = |real: f32| ((real / self.scale).round() as i64).saturating_add(self.zero).clamp(least, most);
        (bound(low), bound(high))
    }

    pub fn real(self, q: Expr<'_>) -> Expr<'_> {
        (q.cast(I32) - Trained(self.zero)).cast(F32) * Trained(self.wide_scale())
    }

    /// The integer nearest to a float number of steps from the zero point.
    pub fn nearest(self, steps: Expr<'_>) -> Expr<'_> {
        self.store(round_away(steps.clamp(-4e9, 4e9)).cast(I64), Activation::NONE)
    }
}

/// The least and the greatest real value of a result.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Activation(pub f32, pub f32);

impl Activation {
    pub const NONE: Self = Self(f32::NEG_INFINITY, f32::INFINITY);
    pub const RELU: Self = Self(0.0, f32::INFINITY);
    pub const RELU6: Self = Self(0.0, 6.0);

    pub fn fused(node: &Node) -> Result<Self> {
        Ok(match node.choice("fused_activation_function", &["NONE", "RELU", "RELU6", "RELU_N1_TO_1"])? {
            "NONE" => Self::NONE,
            "RELU" => Self::RELU,
            "RELU6" => Self::RELU6,
            _ => Self(-1.0, 1.0),
        })
    }

    /// For numbers that stand for themselves.
    pub fn apply(self, x: Expr<'_>) -> Expr<'_> {
        let x = if self.0.is_finite() { x.max(f64::from(self.0)) } else { x };
        if self.1.is_finite() { x.min(f64::from(self.1)) } else { x }
    }
}

/// Reads a list at places that are known to lie inside it.
pub(super) fn look_up(g: &mut Builder, table: ValueId, places: ValueId) -> Result<ValueId> {
    Ok(g.op(Op::Gather { axis: 0 }, &[table, places])?)
}

/// A function of one integer tensor. For 8 bits it is computed while compiling, for every value.
pub(super) fn tabulate(
    g: &mut Builder,
    x: ValueId,
    write: impl for<'a> FnOnce(Expr<'a>) -> Expr<'a>,
) -> Result<ValueId> {
    let ty = g[x].ty;
    if ty.bytes() > 1 {
        return Ok(g.map([x], |[x]| write(x))?);
    }
    let all = g.constant(Tensor::from_fn(ty, [256], |bits| Scalar::from_bits(ty, bits as u64)));
    let table = g.map([all], |[x]| write(x))?;
    look_up(g, table, x)
}
