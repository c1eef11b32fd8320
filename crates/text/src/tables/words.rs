//! Writes the structures that [`crate::runtime::tokenizer::lookup`] reads. Each call gives the place of what it wrote.

use crate::runtime::tokenizer::lookup::{ABSENT, TABLE_HEADER_LEN};
use std::collections::VecDeque;

pub(super) struct Words(pub Vec<u32>);

/// The first and the last character, and their value.
pub(super) type Range = (char, char, u32);

pub(super) fn letters(text: &str) -> Vec<u32> {
    text.chars().map(u32::from).collect()
}

impl Words {
    pub fn new() -> Self {
        Self(vec![0; TABLE_HEADER_LEN])
    }

    pub fn end(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn add(&mut self, words: impl IntoIterator<Item = u32>) -> u32 {
        let place = self.end();
        self.0.extend(words);
        place
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.add([text.chars().count() as u32].into_iter().chain(letters(text)))
    }

    /// The ranges do not overlap. Characters outside them have 0.
    pub fn char_map(&mut self, mut ranges: Vec<Range>) -> u32 {
        ranges.sort_unstable();
        let mut starts = vec![[0, 0]];
        for (first, last, value) in ranges {
            starts.pop_if(|[start, _]| *start == u32::from(first));
            starts.extend([[first.into(), value], [u32::from(last) + 1, 0]]);
        }
        starts.dedup_by_key(|[_, value]| *value);
        let ascii = (0..128).map(|letter| starts[starts.partition_point(|[start, _]| *start <= letter) - 1][1]);
        self.add(ascii.chain([starts.len() as u32]).chain(starts.iter().flatten().copied()))
    }

    /// Of equal keys, the last counts.
    pub fn trie<Key: AsRef<[u32]>>(&mut self, mut entries: Vec<(Key, u32)>) -> u32 {
        entries.sort_by(|(one, _), (other, _)| one.as_ref().cmp(other.as_ref()));
        let root = self.end();
        let (mut queue, mut next_child) = (VecDeque::from([(0, 0, &entries[..])]), root + 3);
        while let Some((symbol, depth, below)) = queue.pop_front() {
            let (ended, longer) =
                below.split_at(below.iter().take_while(|(key, _)| key.as_ref().len() == depth).count());
            self.0.extend([symbol, ended.last().map_or(ABSENT, |(_, value)| *value), next_child]);
            for group in longer.chunk_by(|(one, _), (other, _)| one.as_ref()[depth] == other.as_ref()[depth]) {
                queue.push_back((group[0].0.as_ref()[depth], depth + 1, group));
                next_child += 3;
            }
        }
        self.0.extend([ABSENT, ABSENT, next_child]);
        root
    }
}
