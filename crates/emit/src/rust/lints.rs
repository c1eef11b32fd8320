//! The lints that judge arithmetic and control flow, which are the model's.

/// Each group with the signs of code that can draw it. Any code has the empty sign.
const GROUPS: [(&[&str], &str); 10] = [
    (&[""], "unknown_lints ::eq_op ::erasing_op ::identity_op ::neg_multiply ::too_many_arguments"),
    (&["unsafe"], "unused_unsafe"),
    (&["let mut "], "unused_assignments"),
    (&["return ", "break"], "unreachable_code"),
    (&["f32", "f64"], "::approx_constant ::excessive_precision ::zero_divided_by_zero"),
    (&[" as "], "::unnecessary_cast"),
    (&[" % "], "::manual_is_multiple_of"),
    (&["if "], "::collapsible_else_if ::collapsible_if ::if_same_then_else"),
    (&["!", " && ", " || ", " == "], "::nonminimal_bool ::overly_complex_bool_expr"),
    (
        &[" < ", " <= ", " > ", " >= ", " == ", " != "],
        "unused_comparisons ::absurd_extreme_comparisons ::bad_bit_mask ::bool_comparison ::double_comparisons \
         ::impossible_comparisons ::int_plus_one ::manual_range_contains ::neg_cmp_op_on_partial_ord ::redundant_comparisons",
    ),
];

/// The attributes that allow those which this code can draw.
pub fn allowed(code: &str) -> String {
    let groups = GROUPS.iter().filter(|(signs, _)| signs.iter().any(|sign| code.contains(sign)));
    let lints =
        Vec::from_iter(groups.flat_map(|(_, lints)| lints.split(' ')).map(|lint| lint.replace("::", "clippy::")));
    lints.chunks(4).map(|line| format!("#[allow({})]\n", line.join(", "))).collect()
}
