//! `TfIdfVectorizer`: counts the n-grams of a pool in rows of tokens.

use super::encoders::looked_up;
use super::*;
use ElementType::{I32, I64};
use std::collections::BTreeMap;

pub(in crate::operators) const OPERATORS: &[Operator] =
    &[Operator::new("TfIdfVectorizer", 9, Only(&[I32, I64]), vectorizer).limited("no strings")];

/// Each length and each skip adds nodes to the graph.
const MOST_PASSES: usize = 1024;
const MOST_OUTPUTS: usize = 1 << 24;

/// The pool as a trie. Tokens and states are numbered from 1, and 0 is what the pool does not have.
#[derive(Default)]
struct Pool {
    tokens: BTreeMap<i64, i64>,
    /// By position in the n-gram: from a state and a token, in one key, to the next state.
    steps: Vec<BTreeMap<i64, i64>>,
    /// By length: from a state to its output.
    outputs: Vec<BTreeMap<i64, i64>>,
}

impl Pool {
    fn new(items: &[i64], starts: &[usize], outputs: &[usize]) -> Result<Self> {
        let (mut pool, mut outputs) = (Self::default(), outputs.iter());
        for (number, &start) in starts.iter().enumerate() {
            let own = items.get(start..starts.get(number + 1).copied().unwrap_or(items.len()));
            let Some(own) = own.filter(|own| own.len().is_multiple_of(number + 1)) else {
                refuse!("its ngram_counts do not fit its pool")
            };
            pool.steps.push(BTreeMap::new());
            pool.outputs.push(BTreeMap::new());
            for ngram in own.chunks(number + 1) {
                let state = ngram.iter().zip(&mut pool.steps).fold(0, |state, (&token, steps)| {
                    let (new_token, new_state) = (pool.tokens.len() as i64 + 1, steps.len() as i64 + 1);
                    *steps.entry(state << 32 | *pool.tokens.entry(token).or_insert(new_token)).or_insert(new_state)
                });
                let Some(&output) = outputs.next() else { refuse!("its pool has more n-grams than ngram_indexes") };
                pool.outputs[number].insert(state, output as i64);
            }
        }
        Ok(pool)
    }
}

fn translated(g: &mut Builder, x: ValueId, table: &BTreeMap<i64, i64>, default: i64) -> Result<ValueId> {
    looked_up(g, x, &Vec::from_iter(table.iter().map(|(&key, &value)| (key.into(), value.into()))), default.into())
}

fn vectorizer(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (given, outputs) = (node.input(0)?, node.required::<Vec<usize>>("ngram_indexes")?);
    let pool =
        Pool::new(&node.required::<Vec<i64>>("pool_int64s")?, &node.required::<Vec<usize>>("ngram_counts")?, &outputs)?;
    let [shortest, longest, skips] =
        ["min_gram_length", "max_gram_length", "max_skip_count"].map(|name| node.required::<usize>(name));
    let x = if g[given].rank() == 1 { unsqueeze(g, given, 0)? } else { given };
    let ([rows, len], width) = (shape_of_rank(g, x)?, outputs.iter().max().map_or(0, |last| last + 1));
    let len = modelc_ir::fixed_shape(&[len])?[0];
    let (shortest, longest, skips) = (shortest?.max(1), longest?.min(pool.steps.len()), skips?.min(len));
    ensure!(longest * (skips + 1) <= MOST_PASSES && width <= MOST_OUTPUTS, "it has too many lengths, skips or outputs");

    let x = g.cast(x, I64)?;
    let tokens = translated(g, x, &pool.tokens, 0)?;
    // A further column counts whatever the pool does not have.
    let mut counts = filled(g, 0f32.into(), vec![&rows * (width + 1)])?;
    for apart in 1..=skips + 1 {
        let mut states = filled(g, 0i64.into(), g[tokens].shape.clone())?;
        for place in (0..longest).take_while(|place| place * apart < len) {
            let count = len - place * apart;
            let (before, next) = (narrow(g, states, 1, 0, count)?, narrow(g, tokens, 1, place * apart, count)?);
            let keys = g.map([before, next], |[state, token]| state << 32 | token)?;
            states = translated(g, keys, &pool.steps[place], 0)?;
            if place + 1 >= shortest && (place > 0 || apart == 1) {
                let columns = translated(g, states, &pool.outputs[place], width as i64)?;
                let places = g.map([columns], |[column]| column.scope().position(0) * (width as i64 + 1) + column)?;
                let (places, ones) =
                    (g.reshape(places, vec![&rows * count])?, filled(g, 1f32.into(), vec![&rows * count])?);
                counts = g.op(Op::Scatter { reduction: Some(Reduction::Sum) }, &[counts, places, ones])?;
            }
        }
    }
    let counts = g.reshape(counts, vec![rows, (width + 1).into()])?;
    let counts = narrow(g, counts, 1, 0, width)?;
    let (mode, weights) = (node.choice("mode", &["TF", "IDF", "TFIDF"])?, node.get("weights")?.unwrap_or(vec![1.0]));
    let weights = per_column(g, counts, "weights", if mode == "TF" { &[1.0] } else { &weights })?;
    let y = g.map([counts, weights], |[count, weight]| if mode == "IDF" { count.min(1.0) } else { count } * weight)?;
    if g[given].rank() == 1 { squeeze(g, y, &[0]) } else { Ok(y) }
}
