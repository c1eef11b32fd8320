//! Text from a model, made safe to show.

use std::fmt::Write;

/// What a terminal obeys in place of showing it: controls, separators of lines, and changes of direction.
fn is_obeyed(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With such letters as `\u001b`, which inside a JSON string still stands for the letter.
pub fn printable_line(text: &str) -> String {
    escaped(text, &[])
}

/// The same, but tabs and the ends of lines stay.
pub fn printable(text: &str) -> String {
    escaped(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// An option with a name from the model, as advice spells it for a shell. A value may follow, as in `=64`.
pub fn shell_option(option: &str, name: &str) -> String {
    let joint = if name.starts_with('-') { '=' } else { ' ' };
    format!("{option}{joint}{}", shlex::try_quote(name).unwrap_or(name.into()))
}

fn escaped(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        match is_obeyed(letter) && !kept.contains(&letter) {
            true => write!(shown, "\\u{:04x}", u32::from(letter)).expect("a string takes any text"),
            false => shown.push(letter),
        }
    }
    shown
}
