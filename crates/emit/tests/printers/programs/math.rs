/// Special values, small multiples of an eighth, and seeded values of every size.
fn samples() -> Vec<f64> {
    let mut values = vec![f64::NAN, f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, 5e-324, 1e-45, 709.7, 745.0, 8388607.5];
    values.extend((0..80).map(|eighths| f64::from(eighths) / 8.0));
    let mut bits = 1u64;
    for _ in 0..3000 {
        bits = bits.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        values.extend([f64::from_bits(bits), f32::from_bits((bits >> 32) as u32).into(), (bits >> 11) as f64 / 2e15]);
    }
    values.iter().flat_map(|&x| [x, -x]).collect()
}

fn check(what: std::fmt::Arguments, got: f64, want: f64, tolerance: f64) {
    let is_near = tolerance > 0.0 && want.is_finite() && (got - want).abs() <= tolerance * want.abs() + 1e-322;
    assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan() || is_near, "{what}: {got:e}, not {want:e}");
}

// Those of std overflow early, or lose digits.
unsafe extern "C" {
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
}

fn main() {
    let samples = samples();
    macro_rules! compare {
        ($type:ty, $tolerance:expr, $($ours:ident = $theirs:expr),*) => {
            for x in samples.iter().map(|&x| x as $type) {
                $(check(format_args!("{}({x:e})", stringify!($ours)), math::$ours(x).into(), $theirs(x).into(), $tolerance);)*
            }
        };
    }
    compare!(f32, 0.0, sqrtf = f32::sqrt, floorf = f32::floor, ceilf = f32::ceil, truncf = f32::trunc, rintf = f32::round_ties_even);
    compare!(f64, 0.0, sqrt = f64::sqrt, floor = f64::floor, ceil = f64::ceil, trunc = f64::trunc, rint = f64::round_ties_even);
    compare!(f64, 2e-15, exp = f64::exp, log = f64::ln, sin = f64::sin, cos = f64::cos, tan = f64::tan);
    compare!(f64, 2e-15, asin = f64::asin, acos = f64::acos, atan = f64::atan, asinh = asinh, acosh = acosh, atanh = atanh);
    compare!(f64, 2e-15, sinh = f64::sinh, cosh = f64::cosh, tanh = f64::tanh);
    for &x in &samples[..400] {
        for &y in &samples[..400] {
            check(format_args!("pow({x:e}, {y:e})"), math::pow(x, y), x.powf(y), 1e-12);
        }
    }
    assert_eq!([math::pow(3.0, 20.0), math::pow(81.0, 0.5), math::powf(8.0, 1.0 / 3.0).into()], [3486784401.0, 9.0, 2.0]);
}
