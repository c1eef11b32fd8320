//! Many queries: a block of them meets one block of keys after another, with an online softmax.

use super::formulas::{can_hide, only_guards};
use super::strip::{GREATEST, Keys, SEEN, Strip, Sweep};
use super::{Head, at};
use crate::place::{Place, Span};
use modelc_loops::{Builder, Expr, Index, PANEL};

/// What the strips that share one copy of a block of keys may take of the cache.
const STRIPS_BYTES: usize = 192 << 10;
const MOST_KEYS: usize = 128;
/// Where a mask may hide a block, smaller ones are hidden more often. It is a multiple of the usual tile heights.
const FEWER_KEYS: usize = 72;

pub(super) fn generate(b: &mut Builder, head: &Head) {
    let Head { cx, attention, queries, keys, .. } = head;
    let ([most_queries, most_keys], lanes) = ([queries, keys].map(|len| b.bounds(len).1 as usize), cx.isa.lanes());
    let across = most_queries.div_ceil(most_queries.div_ceil(PANEL.max(2 * lanes))).next_multiple_of(lanes);
    let skips = can_hide(&attention.scores) && most_keys > MOST_KEYS;
    let per_block = match (MOST_KEYS / 2..MOST_KEYS + 4).step_by(4).rev().find(|len| most_keys.is_multiple_of(*len)) {
        _ if most_keys <= MOST_KEYS => most_keys.max(1),
        Some(divisor) if !skips && keys.as_constant().is_some() => divisor,
        _ => FEWER_KEYS,
    };
    let (strip, all_strips) = (Strip::new(b, head, across, per_block), most_queries.div_ceil(across));
    let room = if most_keys <= per_block { 0 } else { cx.problem.lean.unwrap_or(STRIPS_BYTES).min(STRIPS_BYTES) };
    let together = all_strips.div_ceil(all_strips.div_ceil((room / (4 * strip.state_rows() * across)).max(1)));
    let states = cx.scratch(together * strip.state_rows() * across, vec![across as isize, 1]);
    let whole = (most_keys <= per_block).then(|| strip.stage(b, Index::ZERO));
    let is_linear = attention.weights.is_identity() || only_guards(&attention.weights);
    let sweeps: &[_] = if is_linear { &[Sweep::Online] } else { &[Sweep::OnlyTotals, Sweep::Weighted] };
    b.parallel("queries_block", (queries + (together * across - 1)) / (together * across), |b, block| {
        let first = block * (together * across);
        let count = match together == 1 || queries.as_constant().is_some() && all_strips.is_multiple_of(together) {
            true => together.into(),
            false => b.bind_index("strips", ((queries - &first + (across - 1)) / across).at_most(together)),
        };
        let each_strip = |b: &mut Builder, body: &dyn Fn(&mut Builder, &Index, &Place)| {
            b.serial("strip", &count, |b, n| {
                let state = states.open(b, "state", &at(&n * strip.state_rows(), 0));
                body(b, &(&first + n * across), &state)
            })
        };
        let attend = |b: &mut Builder, may_skip: Option<&Expr>| {
            each_strip(b, &|b, query, state| strip.start(b, query, state));
            for &sweep in sweeps {
                let may_skip = may_skip.filter(|_| sweep == Sweep::Online);
                let take = |b: &mut Builder, keys: &Keys| {
                    each_strip(b, &|b, query, state| {
                        if whole.is_none() {
                            strip.fetch_next(b, keys, (&((query - &first) / across), together));
                        }
                        strip.attend(b, (query, state), keys, sweep, may_skip)
                    })
                };
                match &whole {
                    Some(keys) => take(b, keys),
                    None => b.serial("keys_block", (keys + (per_block - 1)) / per_block, |b, block| {
                        let keys = strip.stage(b, block * per_block);
                        take(b, &keys)
                    }),
                }
            }
        };
        if skips && is_linear {
            // A query that sees no key weighs the hidden ones, so then there is a second attempt with them.
            let least = b.variable("least", Expr::constant(f32::MIN));
            b.serial("attempt", 2, |b, attempt| {
                b.when(least.get().less(SEEN), |b| {
                    attend(b, Some(&b.is_less(attempt, 1)));
                    b.assign(least, 0.0);
                    each_strip(b, &|b, _, state| {
                        b.serial("lane", across, |b, lane| {
                            let greatest = state.load(b, &at(GREATEST, lane), Span::ONE);
                            b.assign(least, greatest.less(SEEN).select(greatest.clone(), least.get()));
                        })
                    });
                })
            });
        } else {
            attend(b, None);
        }
        each_strip(b, &|b, query, state| strip.finish(b, query, state, is_linear));
    });
}
