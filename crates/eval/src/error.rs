//! Why a graph could not be evaluated.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The failure that generated code reports too.
    IndexOutOfRange { index: i64, size: i64 },
    /// The graph or its inputs are not something that the interpreter can run.
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IndexOutOfRange { index, size } => write!(f, "index {index} is out of range for a size of {size}"),
            Self::Refused(reason) => f.write_str(reason),
        }
    }
}

impl std::error::Error for Error {}

impl From<modelc_ir::Error> for Error {
    fn from(error: modelc_ir::Error) -> Self {
        Self::Refused(error.0)
    }
}

impl From<Error> for modelc_ir::Error {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}
