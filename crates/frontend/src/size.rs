//! What the user says of one dimension: `128`, `32,64,128` or `1..512`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// The size of a dimension. It converts from a number, an array of them, or `1..=512`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// Pinned.
    One(usize),
    /// One of these at run time. Each gets code of its own.
    List(Vec<usize>),
    /// Any of these at run time.
    Range(RangeInclusive<usize>),
}

impl Size {
    /// The largest that it can be.
    pub fn most(&self) -> usize {
        match self {
            Self::One(size) => *size,
            Self::List(sizes) => sizes.iter().copied().max().unwrap_or(0),
            Self::Range(range) => *range.end(),
        }
    }
}

impl From<usize> for Size {
    fn from(size: usize) -> Self {
        Self::One(size)
    }
}

impl<const N: usize> From<[usize; N]> for Size {
    fn from(sizes: [usize; N]) -> Self {
        Self::List(sizes.into())
    }
}

impl From<RangeInclusive<usize>> for Size {
    fn from(range: RangeInclusive<usize>) -> Self {
        Self::Range(range)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |word: &str| {
            word.trim().parse().map_err(|_| format!("{text:?} is not a size; write 128, 32,64,128 or 1..512"))
        };
        match text.split_once("..") {
            Some((least, most)) => Ok(Self::Range(number(least)?..=number(most)?)),
            None if text.contains(',') => text.split(',').map(number).collect::<Result<_, _>>().map(Self::List),
            None => number(text).map(Self::One),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(size) => write!(f, "{size}"),
            Self::List(sizes) => f.write_str(&sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(",")),
            Self::Range(range) => write!(f, "{}..{}", range.start(), range.end()),
        }
    }
}
