//! Typed access to a node's attributes, which remembers what was asked for so that the rest can be refused.

use crate::network::{Attribute, Subgraph, Trees};
use crate::onnx;
use crate::problem::{Refusal, Result, ensure, refuse};
use modelc_ir::{ElementType, Tensor};
use std::cell::RefCell;
use std::collections::BTreeSet;

pub(crate) struct Attributes<'m> {
    given: Vec<(&'m str, &'m Attribute)>,
    asked: RefCell<BTreeSet<&'static str>>,
}

/// A Rust type that an attribute can be read as.
pub(crate) trait FromAttribute<'m>: Sized {
    const EXPECTED: &'static str;
    fn from_attribute(attribute: &'m Attribute) -> Option<Self>;
}

impl<'m> Attributes<'m> {
    pub(super) fn new(mut given: Vec<(&'m str, &'m Attribute)>) -> Result<Self> {
        // A hint about memory in the oldest opsets, and TFLite's bytes that the other attributes were read from.
        given.retain(|(name, _)| !matches!(*name, "consumed_inputs" | "custom_options"));
        let mut names = BTreeSet::new();
        for (name, _) in &given {
            ensure!(names.insert(name.to_lowercase()), "its attribute {name:?} is given twice");
        }
        Ok(Self { given, asked: RefCell::default() })
    }

    fn find(&self, name: &'static str) -> Option<&'m Attribute> {
        self.asked.borrow_mut().insert(name);
        self.given.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, attribute)| *attribute)
    }

    /// An attribute as `i64`, `usize`, `bool`, `f64`, `&str`, a `Vec` of numbers or text, a `Tensor` or a graph.
    pub fn get<T: FromAttribute<'m>>(&self, name: &'static str) -> Result<Option<T>> {
        let Some(attribute) = self.find(name) else { return Ok(None) };
        if let Attribute::Tensor(Err(refusal)) = attribute {
            return Err(refusal.clone());
        }
        let value = T::from_attribute(attribute);
        ensure!(value.is_some(), "its attribute {name:?} must be {}", T::EXPECTED);
        Ok(value)
    }

    pub fn required<T: FromAttribute<'m>>(&self, name: &'static str) -> Result<T> {
        self.get(name)?.ok_or_else(|| {
            self.unasked(|key| strsim::osa_distance(key, name) <= 2).unwrap_or_else(|| {
                Refusal::new(format!("it lacks the attribute {name:?}")).help(format!("give it as {}", T::EXPECTED))
            })
        })
    }

    pub fn int(&self, name: &'static str, default: i64) -> Result<i64> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub fn float(&self, name: &'static str, default: f64) -> Result<f64> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub fn flag(&self, name: &'static str, default: bool) -> Result<bool> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// One of these words, in any letter case, as it is spelled here. The first is the default.
    pub fn choice(&self, name: &'static str, words: &[&'static str]) -> Result<&'static str> {
        let given = self.get(name)?.map(str::trim).filter(|given| !given.is_empty()).unwrap_or(words[0]);
        words.iter().copied().find(|word| word.eq_ignore_ascii_case(given)).ok_or_else(|| {
            Refusal::new(format!("its attribute {name:?} cannot be {given:?}")).suggest(given, words.iter().copied())
        })
    }

    /// A type, by ONNX's number or by a name such as `f32`.
    pub fn element_type(&self, name: &'static str) -> Result<Option<ElementType>> {
        match self.find(name) {
            Some(Attribute::Text(text)) => crate::numbers::element_type(&String::from_utf8_lossy(text)).map(Some),
            _ => self.get(name)?.map(onnx::element_type).transpose(),
        }
    }

    /// Accepts attributes that cannot change the result.
    pub fn ignore(&self, names: &[&'static str]) {
        self.asked.borrow_mut().extend(names);
    }

    /// An axis of a tensor of this rank. A negative one counts from the end.
    pub fn axis(&self, name: &'static str, default: i64, rank: usize) -> Result<usize> {
        let axis = self.int(name, default)?;
        match crate::operators::axis_of(axis, rank) {
            Ok(axis) => Ok(axis),
            Err(_) => refuse!("its {name} is {axis}, but its input has rank {rank}"),
        }
    }

    /// Refuses the first attribute, among those that `matters` picks, that was never asked for.
    pub(super) fn unasked(&self, matters: impl Fn(&str) -> bool) -> Option<Refusal> {
        let asked = self.asked.borrow();
        let (name, _) = self
            .given
            .iter()
            .find(|(name, _)| !asked.iter().any(|known| known.eq_ignore_ascii_case(name)) && matters(name))?;
        let refusal = Refusal::new(format!("its attribute {name:?} is unknown"));
        Some(refusal.help("remove it: in this opset the operator has none").suggest(name, asked.iter().copied()))
    }
}

/// People write `1.0` for `1`. A larger float may have been rounded.
fn whole(value: f32) -> Option<i64> {
    (value.fract() == 0.0 && value.abs() < 16_777_216.0).then_some(value as i64)
}

macro_rules! readable {
    ($($ty:ty, $expected:literal, |$attribute:ident| $read:expr;)*) => {$(
        impl<'m> FromAttribute<'m> for $ty {
            const EXPECTED: &'static str = $expected;
            fn from_attribute($attribute: &'m Attribute) -> Option<Self> {
                $read
            }
        }
    )*};
}

readable! {
    i64, "an integer", |attribute| match *attribute {
        Attribute::Int(value) => Some(value),
        Attribute::Float(value) => whole(value),
        _ => <&str>::from_attribute(attribute)?.parse().ok(),
    };
    usize, "an integer that is not negative", |attribute| i64::from_attribute(attribute)?.try_into().ok();
    bool, "0 or 1", |attribute| Some(i64::from_attribute(attribute)? != 0);
    f64, "a number", |attribute| match attribute {
        Attribute::Int(value) => Some(*value as f64),
        Attribute::Float(value) => Some((*value).into()),
        _ => <&str>::from_attribute(attribute)?.parse().ok(),
    };
    &'m str, "text", |attribute| match attribute {
        Attribute::Text(text) => std::str::from_utf8(text).ok(),
        _ => None,
    };
    Vec<i64>, "a list of integers", |attribute| match attribute {
        Attribute::Ints(values) => Some(values.clone()),
        Attribute::Floats(values) => values.iter().copied().map(whole).collect(),
        Attribute::Texts(_) => Vec::<&str>::from_attribute(attribute)?.iter().map(|text| text.parse().ok()).collect(),
        _ => i64::from_attribute(attribute).map(|value| vec![value]),
    };
    Vec<usize>, "a list of integers that are not negative", |attribute| {
        Vec::<i64>::from_attribute(attribute)?.into_iter().map(|value| value.try_into().ok()).collect()
    };
    Vec<f64>, "a list of numbers", |attribute| match attribute {
        Attribute::Ints(values) => Some(values.iter().map(|&value| value as f64).collect()),
        Attribute::Floats(values) => Some(values.iter().map(|&value| value.into()).collect()),
        _ => f64::from_attribute(attribute).map(|value| vec![value]),
    };
    Vec<&'m str>, "a list of texts", |attribute| match attribute {
        Attribute::Texts(texts) => texts.iter().map(|text| std::str::from_utf8(text).ok()).collect(),
        _ => <&str>::from_attribute(attribute).map(|text| vec![text]),
    };
    Tensor, "a tensor", |attribute| match attribute {
        Attribute::Tensor(tensor) => tensor.clone().ok(),
        _ => None,
    };
    &'m Trees, "the trees of a library's own file", |attribute| match attribute {
        Attribute::Trees(trees) => Some(trees),
        _ => None,
    };
    &'m Subgraph, "a graph", |attribute| match attribute {
        Attribute::Graph(graph) => Some(graph),
        _ => None,
    };
}
