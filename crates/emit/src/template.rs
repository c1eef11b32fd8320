//! Fills in the fixed parts of the generated files, which are kept as text.
//!
//! A template has `{{key}}` for a value, and lines `%if flag`, `%if !flag`, `%else` and `%end` around what depends
//! on a flag. Within a line, that is `{{flag?text}}` or `{{flag?text|other text}}`.
//! `%if uses WORDS` asks whether the model's own code has any of them.
//! Lines between `%for entry` and `%next` repeat for each entry point; elsewhere the first one's keys hold.
//! A line that is only a key with an empty value is left out.

use std::collections::HashMap;

#[derive(Default)]
pub struct Template {
    flags: HashMap<String, bool>,
    values: HashMap<String, String>,
    /// What `%if uses` looks in.
    pub code: String,
    /// The flags and values of each entry point.
    pub entries: Vec<Template>,
}

impl Template {
    /// The prefix is that of C's names, as in `net_`.
    pub fn with_prefix(prefix: &str) -> Self {
        let values = [("net_".into(), prefix.into()), ("NET_".into(), prefix.to_uppercase())];
        Self { values: values.into(), ..Self::default() }
    }

    pub fn flag(&mut self, name: &str, holds: bool) {
        self.flags.insert(name.into(), holds);
    }

    /// The value is inserted as it is, so text from a model cannot name a key.
    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.values.insert(key.into(), value.to_string());
    }

    pub fn fill(&self, text: &str) -> String {
        self.fill_for(self.entries.first().unwrap_or(self), text)
    }

    fn fill_for(&self, entry: &Self, text: &str) -> String {
        let (mut filled, mut conditions) = (String::new(), Vec::<bool>::new());
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(words) = line.strip_prefix("%if uses ") {
                conditions.push(words.split(' ').any(|word| self.code.contains(word)));
            } else if let Some(flag) = line.strip_prefix("%if ") {
                conditions
                    .push(*find([&entry.flags, &self.flags], flag.trim_start_matches('!')) != flag.starts_with('!'));
            } else if line == "%else" {
                *conditions.last_mut().expect("%else follows %if") ^= true;
            } else if line == "%end" {
                conditions.pop();
            } else if line == "%for entry" {
                let body: String =
                    lines.by_ref().take_while(|&line| line != "%next").flat_map(|line| [line, "\n"]).collect();
                let entries = self.entries.iter().filter(|_| !conditions.contains(&false));
                filled.extend(entries.map(|entry| self.fill_for(entry, &body)));
            } else if !conditions.contains(&false) {
                self.fill_line(entry, line, &mut filled);
            }
        }
        filled
    }

    fn fill_line(&self, entry: &Self, line: &str, filled: &mut String) {
        let (start, mut rest) = (filled.len(), line);
        while let Some((before, after)) = rest.split_once("{{") {
            let (key, after) = after.split_once("}}").expect("a key is closed");
            filled.push_str(before);
            filled.push_str(match key.split_once('?') {
                Some((flag, texts)) => {
                    let (yes, no) = texts.split_once('|').unwrap_or((texts, ""));
                    if *find([&entry.flags, &self.flags], flag) { yes } else { no }
                }
                None => find([&entry.values, &self.values], key).as_str(),
            });
            rest = after;
        }
        filled.push_str(rest);
        if line.is_empty() || filled.len() > start && !filled.ends_with('\n') {
            filled.push('\n');
        }
    }
}

fn find<'a, T>([own, shared]: [&'a HashMap<String, T>; 2], name: &str) -> &'a T {
    own.get(name).or(shared.get(name)).unwrap_or_else(|| panic!("the template's {name} is not set"))
}

pub fn with_commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// Indents every line that is neither empty nor a preprocessor's, and ends each with a newline.
pub fn indent(text: &str, levels: usize) -> String {
    let (mut indented, margin) = (String::new(), "    ".repeat(levels));
    for line in text.lines() {
        if !(line.is_empty() || line.starts_with('#') && !line.starts_with("#[")) {
            indented.push_str(&margin);
        }
        indented.push_str(line);
        indented.push('\n');
    }
    indented
}
