//! JSON values that know their line, read as the types that net.json expects.

use crate::numbers;
use crate::problem::{Problem, Refusal};
use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use modelc_ir::{ElementType, Scalar};

pub(super) type Parsed<T> = Result<T, Problem>;

/// Where each line of a text ends.
pub(super) struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn number(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }

    pub fn problem(&self, offset: usize, refusal: Refusal) -> Problem {
        refusal.at(format!("line {}", self.number(offset)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    pub value: &'a Value<'a>,
    pub lines: &'a Lines,
}

impl<'a> Json<'a> {
    pub fn line(self) -> usize {
        self.lines.number(self.value.start())
    }

    pub fn problem(self, refusal: Refusal) -> Problem {
        self.lines.problem(self.value.start(), refusal)
    }

    pub fn expected(self, what: &str) -> Problem {
        let found = match self.value {
            Value::StringLit(text) => format!("{:?}", text.value),
            Value::NumberLit(number) => number.value.into(),
            Value::BooleanLit(truth) => truth.value.to_string(),
            Value::Object(_) => "an object".into(),
            Value::Array(_) => "a list".into(),
            Value::NullKeyword(_) => "null".into(),
        };
        self.problem(Refusal::new(format!("expected {what}, found {found}")))
    }

    pub fn is_null(self) -> bool {
        matches!(self.value, Value::NullKeyword(_))
    }

    pub fn is_list(self) -> bool {
        matches!(self.value, Value::Array(_))
    }

    pub fn is_object(self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    /// A string, or a number as it was written: a tensor may be called 12.
    pub fn text(self) -> Parsed<&'a str> {
        match self.value {
            Value::StringLit(text) => Ok(&text.value),
            Value::NumberLit(number) => Ok(number.value),
            Value::BooleanLit(truth) => Ok(if truth.value { "true" } else { "false" }),
            _ => Err(self.expected("text")),
        }
    }

    pub fn number(self, ty: ElementType) -> Parsed<Scalar> {
        let text = self.text().map_err(|_| self.expected("a number"))?;
        numbers::parse(text, ty).map_err(|refusal| self.problem(refusal))
    }

    pub fn integer(self) -> Parsed<i64> {
        Ok(self.number(ElementType::I64).map_err(|_| self.expected("an integer"))?.to_i128() as i64)
    }

    pub fn size(self) -> Parsed<usize> {
        self.integer()?.try_into().map_err(|_| self.expected("a size"))
    }

    pub fn element_type(self) -> Parsed<ElementType> {
        numbers::element_type(self.text()?).map_err(|refusal| self.problem(refusal))
    }

    /// A list's elements. Anything else is a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.value {
            Value::Array(list) => list.elements.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    pub fn each<T>(self, read: impl FnMut(Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.items().into_iter().map(read).collect()
    }

    /// An object whose keys are the user's own names.
    pub fn entries(self) -> Parsed<Vec<(&'a str, Self)>> {
        let Value::Object(object) = self.value else { return Err(self.expected("an object")) };
        let mut seen = std::collections::HashSet::new();
        let entry = |property: &'a jsonc_parser::ast::ObjectProp<'a>| {
            let (key, value) = (property.name.as_str(), Self { value: &property.value, ..self });
            if seen.insert(key) { Ok((key, value)) } else { Err(repeated(key, value)) }
        };
        object.properties.iter().map(entry).collect()
    }

    /// The value of a key in any letter case, if this is an object that has it.
    pub fn field(self, key: &str) -> Option<Self> {
        let property =
            self.value.as_object()?.properties.iter().find(|own| own.name.as_str().eq_ignore_ascii_case(key))?;
        Some(Self { value: &property.value, ..self }).filter(|value| !value.is_null())
    }

    /// Reads a field that may be left out.
    pub fn optional<T>(self, key: &str, read: impl FnOnce(Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.field(key).map(read).transpose()
    }

    pub fn required(self, key: &str) -> Parsed<Self> {
        self.field(key).ok_or_else(|| self.problem(Refusal::new(format!("the key {key:?} is missing"))))
    }

    /// Checks that this is an object with no other keys than these.
    pub fn check_keys(self, known: &[&str]) -> Parsed<()> {
        let entries = self.entries()?;
        for (place, &(key, value)) in entries.iter().enumerate() {
            if !known.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                let refusal = Refusal::new(format!("the key {key:?} is unknown")).suggest(key, known.iter().copied());
                let offset = self.value.as_object().map_or(0, |object| object.properties[place].start());
                return Err(self.lines.problem(offset, refusal));
            }
            if entries[..place].iter().any(|(other, _)| other.eq_ignore_ascii_case(key)) {
                return Err(repeated(key, value));
            }
        }
        Ok(())
    }
}

fn repeated(key: &str, value: Json) -> Problem {
    value.problem(Refusal::new(format!("the key {key:?} is given twice")).help("remove the one that is not meant"))
}
