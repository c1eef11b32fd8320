//! `modelc ops`, and the operator page that comes from the same table.

use crate::display::table;
use anyhow::Result;
use clap::Args;
use modelc_frontend::Operator;
use std::process::ExitCode;

#[derive(Args)]
pub struct Arguments {
    /// Print the manual's operator page
    #[arg(long)]
    markdown: bool,
    /// Print the JSON Schema of net.json, with which editors complete it
    #[arg(long, conflicts_with = "markdown")]
    schema: bool,
}

const INTRODUCTION: &str = "\
# Operators

These are the operators that modelc compiles, in ONNX files and in net.json alike. `modelc ops` prints the same table,
and `modelc ops --markdown` writes this page.

`types` are those of the first input. Floats are f32, f64, f16 and bf16; integers are signed or unsigned, from 8 to 64
bits. A model's own functions are compiled too, and your program can supply any other operator with `--extern`.

Those marked `(tflite)` are the builtin operators of [TFLite files](tflite.md).
";

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let head = ["operator", "opsets", "types", "limits"].map(String::from).into();
    let rows: Vec<_> = [head].into_iter().chain(modelc_frontend::operators().into_iter().map(row)).collect();
    if arguments.schema {
        print!("{}", modelc_frontend::json_schema());
    } else if arguments.markdown {
        let line = |row: &Vec<String>| {
            format!("| {} |\n", row.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
        };
        print!(
            "{INTRODUCTION}\n{}|---|---|---|---|\n{}",
            line(&rows[0]),
            rows[1..].iter().map(line).collect::<String>()
        );
    } else {
        print!("{}", table(&rows, 0));
    }
    Ok(ExitCode::SUCCESS)
}

fn row(operator: &Operator) -> Vec<String> {
    let name = match operator.domain {
        "" => operator.name.into(),
        domain => format!("{} ({domain})", operator.name),
    };
    let (first, last) = operator.opsets().into_inner();
    let opsets = if first == last { first.to_string() } else { format!("{first}-{last}") };
    vec![name, opsets, operator.types.to_string(), operator.limits.into()]
}
