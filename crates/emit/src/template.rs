//! Fills in the fixed parts of the generated files, which are kept as text.
//!
//! A template has `{{key}}` for a value, and lines `%if flag`, `%if !flag`, `%else` and `%end` around what depends
//! on a flag. `%if uses WORDS` asks whether the model's own code has any of them.
//! A line that is only a key with an empty value is left out.

#[derive(Default)]
pub struct Template {
    flags: Vec<(&'static str, bool)>,
    values: Vec<(&'static str, String)>,
    /// What `%if uses` looks in.
    pub code: String,
}

impl Template {
    pub fn flag(&mut self, name: &'static str, holds: bool) {
        self.flags.push((name, holds));
    }

    /// The value is inserted as it is, so text from a model cannot name a key.
    pub fn set(&mut self, key: &'static str, value: impl ToString) {
        self.values.push((key, value.to_string()));
    }

    pub fn fill(&self, text: &str) -> String {
        let (mut filled, mut conditions) = (String::new(), Vec::<bool>::new());
        for line in text.lines() {
            if let Some(words) = line.strip_prefix("%if uses ") {
                conditions.push(words.split(' ').any(|word| self.code.contains(word)));
            } else if let Some(flag) = line.strip_prefix("%if ") {
                conditions.push(*find(&self.flags, flag.trim_start_matches('!')) != flag.starts_with('!'));
            } else if line == "%else" {
                *conditions.last_mut().expect("%else follows %if") ^= true;
            } else if line == "%end" {
                conditions.pop();
            } else if !conditions.contains(&false) {
                self.fill_line(line, &mut filled);
            }
        }
        filled
    }

    fn fill_line(&self, line: &str, filled: &mut String) {
        let (start, mut rest) = (filled.len(), line);
        while let Some((before, after)) = rest.split_once("{{") {
            let (key, after) = after.split_once("}}").expect("a key is closed");
            filled.push_str(before);
            filled.push_str(find::<String>(&self.values, key));
            rest = after;
        }
        filled.push_str(rest);
        if line.is_empty() || filled.len() > start && !filled.ends_with('\n') {
            filled.push('\n');
        }
    }
}

fn find<'a, T>(known: &'a [(&str, T)], name: &str) -> &'a T {
    &known.iter().find(|(key, _)| *key == name).unwrap_or_else(|| panic!("the template's {name} is not set")).1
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
