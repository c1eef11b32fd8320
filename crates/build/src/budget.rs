//! The value of `--ram-budget`, and its spellings.

use crate::Error;
use modelc_passes::Budget;
use std::fmt;
use std::str::FromStr;

const UNITS: [(&str, u64); 8] = [
    ("", 1),
    ("B", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
];

/// How much memory a model may ask for: its arena, and its scratch buffer if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RamBudget {
    /// At most this many bytes.
    Bytes(usize),
    /// The least that modelc can reach.
    Min,
}

impl From<usize> for RamBudget {
    fn from(bytes: usize) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<RamBudget> for Budget {
    fn from(budget: RamBudget) -> Self {
        match budget {
            RamBudget::Bytes(bytes) => Self::Bytes(bytes),
            RamBudget::Min => Self::Least,
        }
    }
}

impl fmt::Display for RamBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "{bytes}"),
            Self::Min => f.write_str("min"),
        }
    }
}

impl FromStr for RamBudget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text == "min" {
            return Ok(Self::Min);
        }
        let (number, unit) = text.split_at(text.find(|letter: char| letter.is_alphabetic()).unwrap_or(text.len()));
        let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
        match (number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0), unit) {
            (Some(number), Some(&(_, unit))) => Ok(Self::Bytes((number * unit as f64) as usize)),
            _ => Err(Error::new(format!("{text:?} is not a size such as 40960, 40KiB or 1.5MiB, nor min"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [("40960", 40960), ("40KiB", 40960), ("1.5MiB", 3 << 19), ("28 kB", 28000), ("0B", 0)] {
            assert_eq!(text.parse::<RamBudget>().unwrap(), RamBudget::Bytes(bytes));
        }
        for text in ["", "KiB", "-1", "40K", "1e3", "inf", "4 0", "least"] {
            assert!(text.parse::<RamBudget>().is_err(), "{text}");
        }
    }
}
