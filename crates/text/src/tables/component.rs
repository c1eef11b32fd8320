//! Reads the objects of a `tokenizer.json`, with errors that say where.

use crate::Result;
use serde_json::{Map, Value};

#[derive(Clone)]
pub(super) struct Component<'a> {
    role: &'static str,
    /// Its `type`, or empty.
    pub kind: &'a str,
    fields: &'a Map<String, Value>,
}

pub(super) fn whole_number(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

impl<'a> Component<'a> {
    pub fn file(json: &'a Value) -> Result<Self> {
        let fields = json.as_object().ok_or("the tokenizer is not a JSON object\n  help: give a tokenizer.json")?;
        Ok(Self { role: "file", kind: "", fields })
    }

    pub fn child(&self, role: &'static str, value: &'a Value) -> Result<Self> {
        let fields = value.as_object().ok_or_else(|| self.malformed(format!("its {role} is not an object")))?;
        Ok(Self { role, kind: value["type"].as_str().unwrap_or(""), fields })
    }

    /// What is under the key, with each `Sequence` replaced by its `members`.
    pub fn sequence(&self, key: &'static str, members: &str) -> Result<Vec<Self>> {
        let (mut left, mut all) = (Vec::from_iter(Some(self.get(key)).filter(|value| !value.is_null())), Vec::new());
        while let Some(value) = left.pop() {
            let component = self.child(key, value)?;
            if component.kind == "Sequence" {
                component.allow(members)?;
                left.extend(component.list(members)?.iter().rev());
            } else {
                all.push(component);
            }
        }
        Ok(all)
    }

    fn name(&self) -> String {
        format!("the tokenizer's {} {}", self.role, self.kind).trim_end().into()
    }

    pub fn malformed(&self, what: impl std::fmt::Display) -> String {
        let help = "download the tokenizer again, or save it anew with the tokenizers library";
        format!("{} is malformed: {what}\n  help: {help}", self.name())
    }

    pub fn unsupported(&self, what: impl std::fmt::Display) -> String {
        let help = "docs/tokenizers.md lists what is; or tokenize the text yourself and give the model ids";
        format!("{}: {what} is not supported\n  help: {help}", self.name())
    }

    pub fn refuse_kind<T>(&self) -> Result<T> {
        Err(if self.kind.is_empty() { self.malformed("it has no type") } else { self.unsupported("this type") })
    }

    /// Refuses any key but these, which spaces separate.
    pub fn allow(&self, keys: &str) -> Result<()> {
        match self.fields.keys().find(|key| *key != "type" && !keys.split(' ').any(|known| known == *key)) {
            Some(key) => Err(self.unsupported(format!("the option {key:?}"))),
            None => Ok(()),
        }
    }

    pub fn get(&self, key: &str) -> &'a Value {
        self.fields.get(key).unwrap_or(&Value::Null)
    }

    /// `default` stands in for a key that is missing or null.
    pub fn read<T>(&self, key: &str, wanted: &str, default: Option<T>, read: fn(&'a Value) -> Option<T>) -> Result<T> {
        let value = if self.get(key).is_null() { default } else { read(self.get(key)) };
        value.ok_or_else(|| self.malformed(format!("{key:?} must be {wanted}")))
    }

    pub fn flag_or(&self, key: &str, default: bool) -> Result<bool> {
        self.read(key, "true or false", Some(default), Value::as_bool)
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        self.read(key, "true or false", None, Value::as_bool)
    }

    pub fn text_or(&self, key: &str, default: &'a str) -> Result<&'a str> {
        self.read(key, "a string", Some(default), Value::as_str)
    }

    pub fn text(&self, key: &str) -> Result<&'a str> {
        self.read(key, "a string", None, Value::as_str)
    }

    pub fn letter(&self, key: &str) -> Result<char> {
        self.read(key, "one character", None, |value| value.as_str()?.parse().ok())
    }

    pub fn number(&self, key: &str) -> Result<u32> {
        self.read(key, "a whole number", None, whole_number)
    }

    pub fn list(&self, key: &str) -> Result<&'a [Value]> {
        self.read(key, "a list", None, |value| Some(value.as_array()?.as_slice()))
    }
}
