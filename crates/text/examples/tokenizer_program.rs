//! For `suites/tokenizer_ids.py`. Writes the tables of a `tokenizer.json`, or with no argument the C that reads them.

#[path = "../tests/tokenizers/program.rs"]
mod program;

use modelc_text::tables::Tokenizer;
use std::io::Write;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let output = match std::env::args_os().nth(1) {
        Some(path) => program::tables_file(&Tokenizer::compile(&serde_json::from_slice(&std::fs::read(path)?)?)?),
        None => program::source().into_bytes(),
    };
    Ok(std::io::stdout().write_all(&output)?)
}
