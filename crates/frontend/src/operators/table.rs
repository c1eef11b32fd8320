//! An entry of the operator table. Importing, `modelc ops` and the operator page all read the same entries.

use super::{FAMILIES, refused};
use crate::import::{Node, Slot};
use crate::problem::{Refusal, Result};
use modelc_ir::{Builder, ElementType, ValueId};
use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// The newest opset of ONNX's own domain whose changes are known here.
pub(crate) const NEWEST_OPSET: i64 = 29;

/// The domain of ONNX Runtime's own operators.
pub(crate) const MICROSOFT: &str = "com.microsoft";

/// The domain of TFLite's operators.
pub(crate) const TFLITE: &str = "tflite";

type Importer<T> = fn(&mut Builder, &mut Node) -> Result<T>;

#[derive(Clone, Copy)]
pub(crate) enum Import {
    One(Importer<ValueId>),
    Many(Importer<Vec<ValueId>>),
    /// For operators whose outputs may be absent, or fail one by one.
    Slots(Importer<Vec<Slot>>),
}

#[derive(Clone, Copy)]
pub struct Operator {
    /// Empty for ONNX's own domain.
    pub domain: &'static str,
    pub name: &'static str,
    pub types: Types,
    /// What is not supported, or must be constant; empty if there is nothing to say.
    pub limits: &'static str,
    since: i64,
    pub(crate) import: Import,
    pub(crate) widens_halves: bool,
}

impl Operator {
    /// An operator with one output, from opset `since` on. Inputs of half types reach it as `F32`.
    pub(crate) const fn new(name: &'static str, since: i64, types: Types, import: Importer<ValueId>) -> Self {
        Self::with(name, since, types, Import::One(import))
    }

    /// An operator with several outputs. It may leave off those at the end that the node does not want.
    pub(crate) const fn many(name: &'static str, since: i64, types: Types, import: Importer<Vec<ValueId>>) -> Self {
        Self::with(name, since, types, Import::Many(import))
    }

    pub(crate) const fn with(name: &'static str, since: i64, types: Types, import: Import) -> Self {
        Self { domain: "", name, types, limits: "", since, import, widens_halves: true }
    }

    pub(crate) const fn in_domain(self, domain: &'static str) -> Self {
        Self { domain, ..self }
    }

    pub(crate) const fn limited(self, limits: &'static str) -> Self {
        Self { limits, ..self }
    }

    /// It only moves or converts elements, so half types reach it as they are.
    pub(crate) const fn moves_data(self) -> Self {
        Self { widens_halves: false, ..self }
    }

    pub fn opsets(&self) -> RangeInclusive<i64> {
        self.since..=if self.domain.is_empty() { NEWEST_OPSET } else { self.since }
    }
}

/// The element types that an operator's first input may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Types {
    Any,
    Numbers,
    Floats,
    Integers,
    Bools,
    FloatsAnd(&'static [ElementType]),
    Only(&'static [ElementType]),
}

impl Types {
    pub fn contains(self, ty: ElementType) -> bool {
        match self {
            Self::Any => true,
            Self::Numbers => ty != ElementType::Bool,
            Self::Floats => ty.is_float(),
            Self::Integers => ty.is_integer(),
            Self::FloatsAnd(others) => ty.is_float() || others.contains(&ty),
            Self::Only(types) => types.contains(&ty),
            Self::Bools => ty == ElementType::Bool,
        }
    }

    pub(crate) fn check(self, ty: ElementType) -> Result<()> {
        if self.contains(ty) {
            return Ok(());
        }
        Err(Refusal::new(format!("it takes {self}, not {ty}")).help("put a Cast before it"))
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "any type",
            Self::Numbers => "floats and integers",
            Self::Floats => "floats",
            Self::Integers => "integers",
            Self::Bools => "bool",
            Self::Only(types) => return f.write_str(&Vec::from_iter(types.iter().map(ToString::to_string)).join(", ")),
            Self::FloatsAnd(others) => {
                return write!(f, "floats{}", others.iter().map(|ty| format!(", {ty}")).collect::<String>());
            }
        })
    }
}

fn all() -> impl Iterator<Item = &'static Operator> {
    FAMILIES.iter().copied().flatten()
}

/// Every supported operator, by domain and name.
pub fn operators() -> Vec<&'static Operator> {
    let mut operators: Vec<_> = all().collect();
    operators.sort_by_key(|operator| (operator.domain, operator.name));
    operators
}

/// The table's spelling of a name in any letter case.
pub(crate) fn spelling(domain: &str, name: &str) -> Option<&'static str> {
    in_any_case(domain, name).map(|operator| operator.name)
}

fn in_any_case(domain: &str, name: &str) -> Option<&'static Operator> {
    static INDEX: LazyLock<HashMap<(&str, String), &Operator>> = LazyLock::new(|| {
        all().map(|operator| ((operator.domain, operator.name.to_ascii_lowercase()), operator)).collect()
    });
    INDEX.get(&(domain, name.to_ascii_lowercase())).copied()
}

/// `ways` gives what the user can do if there is no such operator.
pub(crate) fn find(domain: &str, name: &str, opset: i64, ways: impl FnOnce() -> String) -> Result<&'static Operator> {
    let Some(operator) = in_any_case(domain, name).filter(|operator| operator.name == name) else {
        return Err(refused::explain(domain, name, all(), &ways()));
    };
    if opset < operator.since {
        return Err(Refusal::new(format!(
            "it is supported from opset {} on, and the model has {opset}",
            operator.since
        ))
        .help("export the model with a newer opset, or raise it with onnx.version_converter"));
    }
    Ok(operator)
}
