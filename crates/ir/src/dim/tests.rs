use super::*;

fn symbol(name: &str, least: usize, most: usize) -> Dim {
    Dim::symbol(Symbol { name: name.into(), least, most, computed: false })
}

fn seq() -> Dim {
    symbol("seq", 3, 512)
}

#[test]
fn equal_polynomials_compare_equal() {
    assert_eq!((seq() + 1) * (seq() - 1), seq() * seq() - 1);
    assert_eq!((seq() * 384).div_exact(&(seq() * 12)), Some(32.into()));
    assert_eq!((seq() * 384).div_exact(&5.into()), None);
    assert_eq!(Dim::from(6).div_exact(&Dim::ZERO), None);
    let total = symbol("past", 0, 9) + seq();
    assert_eq!((&total * (seq() + 1) * 6).div_exact(&(&total * 2)), Some(seq() * 3 + 3));
    assert_eq!((&total * 6 + 1).div_exact(&total), None);
}

#[test]
fn a_strided_window_keeps_its_bounds() {
    let out = (seq() - 3).div_floor(2) + 1;
    assert_eq!(out.bounds(), (1, 255));
    assert_eq!(out.to_string(), "((seq+1)/2)-1");
    assert_eq!((out.div_ceil(2), out.at_most(300)), ((seq() + 1).div_floor(4), out.clone()));
    assert_eq!((seq().at_most(9).bounds(), seq().at_least(9).bounds()), ((3, 9), (9, 512)));
    assert!(out.fixed().is_err());
}

#[test]
fn remainders_cancel() {
    let modulo = |dim: Dim| &dim - dim.div_floor(7) * 7;
    let pad = modulo(Dim::from(7) - modulo(seq()));
    assert_eq!((pad.bounds(), seq() + pad), ((0, 6), seq().div_ceil(7) * 7));
    assert_eq!((seq() * 2 - seq().div_floor(2) * 2).tidied(), seq().div_ceil(2) * 2);
    assert_eq!((seq().div_floor(4) - seq().div_floor(8) * 2).bounds(), (0, 1));
    assert_eq!(((seq() - 2) * (symbol("w", 3, 9) - 2)).bounds(), (1, 3570));
}

/// Random formulas, each beside its values at every pair of sizes.
#[test]
fn forms_and_bounds_agree_with_plain_arithmetic() {
    let points: Vec<[i64; 2]> = (0..=13).flat_map(|a| (2..=6).map(move |b| [a, b])).collect();
    let mut state = 1u64;
    let mut draw = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    for _ in 0..150 {
        let column = |n: usize| points.iter().map(|point| point[n]).collect::<Vec<_>>();
        let mut known = vec![(symbol("a", 0, 13), column(0)), (symbol("b", 2, 6), column(1))];
        for _ in 0..7 {
            let ((a, left), (b, right), k) = (&known[draw(known.len())], &known[draw(known.len())], draw(6) + 2);
            let (dim, plain): (_, fn(i64, i64, i64) -> i64) = match draw(7) {
                0 => (a + b - k, |a, b, k| a + b - k),
                1 => (a - b * k, |a, b, k| a - b * k),
                2 => (a * b, |a, b, _| a * b),
                3 => (a.at_most(b), |a, b, _| a.min(b)),
                4 => (a - a.div_floor(k) * k, |a, _, k| a.rem_euclid(k)),
                _ => ((a + 1).div_floor(k), |a, _, k| (a + 1).div_euclid(k)),
            };
            let values: Vec<_> = left.iter().zip(right).map(|(&a, &b)| plain(a, b, k as i64)).collect();
            let tidy = dim.tidied();
            for (point, &value) in points.iter().zip(&values) {
                for form in [&dim, &tidy] {
                    let at = form.substituted(&|symbol| Some(Dim::signed(point[usize::from(symbol.name == "b")])));
                    assert_eq!(at, Dim::signed(value), "{form} at {point:?}");
                }
                assert!((dim.bounds().0..=dim.bounds().1).contains(&value), "{dim} at {point:?}");
            }
            known.push((dim, values));
        }
    }
}

/// As in a U-Net that cuts each skip and each result to the shorter of the two, around their middles.
#[test]
fn crops_to_each_others_length_stay_short_and_exact() {
    let (mut len, mut plain) = (symbol("time", 1 << 14, 1 << 15), Vec::from_iter(1i64 << 14..=1 << 15));
    for stride in [2, 3, 4, 2, 3, 2, 4, 3, 2, 2, 3, 4] {
        let other = (&len - 3).div_floor(stride) * stride + 4;
        let shorter = len.at_most(&other).tidied();
        let start = (&other - &shorter).div_floor(2);
        assert_eq!((&start + &shorter).at_most(&other), &start + &shorter, "the crop ends inside");
        let by = stride as i64;
        plain.iter_mut().for_each(|len| *len = (*len).min((*len - 3) / by * by + 4));
        len = shorter;
    }
    assert!(len.count_factors(0) <= 24, "{len}");
    assert_eq!(len.bounds(), (plain[0], plain[plain.len() - 1]));
    assert!((1 << 14..).zip(plain).all(|(size, value)| len.at(size) == Some(value)), "{len}");
}
