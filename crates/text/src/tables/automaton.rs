//! Makes a pattern deterministic, over classes of characters. It finds the match that backtracking would.

use super::component::Component;
use super::pattern::{Node, Pattern, check_dialect};
use super::words::{Range, Words};
use crate::Result;
use std::collections::{BTreeSet, HashMap};

const MOST_STATES: usize = 1024;
const MOST_COLUMNS: usize = 256;

/// For each column from 1, which sets its characters are in; and the characters of the columns.
fn columns(pattern: &Pattern) -> Result<(Vec<Vec<bool>>, Vec<Range>)> {
    let edges = pattern.sets.iter().flatten().flat_map(|&(first, last)| [Some(first), (last..=char::MAX).nth(1)]);
    let starts = Vec::from_iter(BTreeSet::from_iter(edges.flatten().chain(['\0'])));
    let (mut columns, mut ranges) = (Vec::new(), Vec::new());
    for (n, &first) in starts.iter().enumerate() {
        let is_in =
            Vec::from_iter(pattern.sets.iter().map(|set| {
                set.get(set.partition_point(|&(_, last)| last < first)).is_some_and(|&(own, _)| own <= first)
            }));
        let column = columns.iter().position(|known| *known == is_in).unwrap_or(columns.len());
        if column == MOST_COLUMNS {
            return Err(format!("telling more than {MOST_COLUMNS} classes of characters apart"));
        } else if column == columns.len() {
            columns.push(is_in);
        }
        let last = starts.get(n + 1).and_then(|&next| (first..next).next_back()).unwrap_or(char::MAX);
        ranges.push((first, last, column as u32 + 1));
    }
    Ok((columns, ranges))
}

/// The threads after a character, or the end, in order of preference; and whether a match ends before it.
fn advance(pattern: &Pattern, threads: &[usize], is_in: Option<&Vec<bool>>) -> (Vec<usize>, bool) {
    let (mut left, mut seen) = (Vec::from_iter(threads.iter().rev().copied()), vec![false; pattern.nodes.len()]);
    let mut after = Vec::new();
    while let Some(node) = left.pop() {
        match pattern.nodes[node] {
            _ if std::mem::replace(&mut seen[node], true) => {}
            Node::Match => return (after, true),
            Node::Fork(first, second) => left.extend([second, first]),
            Node::Take { set, next } => after.extend(is_in.is_some_and(|is_in| is_in[set]).then_some(next)),
            Node::Ahead { set, wanted, at_end, next } => {
                left.extend(is_in.map_or(at_end, |is_in| is_in[set] == wanted).then_some(next))
            }
        }
    }
    (after, false)
}

impl Words {
    pub(super) fn automaton(&mut self, source: &str) -> Result<u32> {
        let pattern = Pattern::new(source)?;
        let (columns, ranges) = columns(&pattern)?;
        let mut states = vec![Vec::new(), vec![pattern.start]];
        let mut numbers: HashMap<_, _> = states.iter().cloned().zip(0..).collect();
        let (mut rows, mut state) = (vec![self.char_map(ranges), columns.len() as u32 + 1], 1);
        while state < states.len() {
            for column in [None].into_iter().chain(columns.iter().map(Some)) {
                let (after, has_matched) = advance(&pattern, &states[state], column);
                let next = *numbers.entry(after).or_insert_with_key(|after| {
                    states.push(after.clone());
                    states.len() as u32 - 1
                });
                rows.push(2 * next + u32::from(has_matched));
            }
            if states.len() > MOST_STATES {
                return Err(format!("needing more than {MOST_STATES} states"));
            }
            state += 1;
        }
        Ok(self.add(rows))
    }

    /// The automaton for the `pattern` of a `Split` or a `Replace`.
    pub(super) fn pattern_of(&mut self, component: &Component) -> Result<u32> {
        let pattern = component.get("pattern");
        let (source, automaton) = match (pattern["String"].as_str(), pattern["Regex"].as_str()) {
            (Some(text), None) => (text, self.automaton(&regex_syntax::escape(text))),
            (None, Some(source)) => (source, check_dialect(source).and_then(|()| self.automaton(source))),
            _ => return Err(component.malformed("\"pattern\" must hold a String or a Regex")),
        };
        automaton.map_err(|what| component.unsupported(format!("in the pattern {source:?}, {what}")))
    }
}
