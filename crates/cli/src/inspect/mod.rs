//! `modelc inspect`. All that it finds is one JSON value, of which the text and the page are two views.

mod model;
mod program;
mod text;

use crate::arguments::{Lang, ModelOptions};
use crate::inputs::Inputs;
use crate::subject::Subject;
use crate::terminal::working;
use anyhow::Result;
use clap::Args;
use modelc_build::driver::notes;
use modelc_frontend::Problem;
use modelc_harness::Harness;
use modelc_ir::printable;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const JSON_FORMAT: u32 = 1;
const PROFILE_TIME: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Arguments {
    /// A net.json, ONNX, TFLite, LightGBM or XGBoost file, or a case whose data pins the shapes
    model: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a page with the graph before and after the passes, the arena over time and the constants
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Compile the model as C for this machine, and time each kernel
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    options: ModelOptions,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (options, harness) = match arguments.profile {
        true => arguments.options.for_harness(Lang::C, None).map(|(options, harness)| (options, Some(harness)))?,
        false => (arguments.options.for_build(), None),
    };
    let subject = arguments.inputs.open(&arguments.model, &options)?;
    let facts = facts(&subject, &arguments.inputs, harness)?;
    if let Some(path) = &arguments.html {
        crate::overwriting::write(&[(path.clone(), page(&facts).into_bytes())], &subject.protected)?;
    }
    match (arguments.json, &arguments.html) {
        (true, _) => println!("{facts:#}"),
        (false, Some(path)) => println!("{}wrote       {}", text::summary(&facts), path.display()),
        (false, None) => print!("{}\n{}", text::layers(&facts), text::summary(&facts)),
    }
    Ok(ExitCode::SUCCESS)
}

/// Goes as far as the model lets it. What stops it is an obstacle, and no failure of the command.
fn facts(subject: &Subject, inputs: &Inputs, harness: Option<Harness>) -> Result<Value> {
    let samples = inputs.read(subject)?;
    let imported = working("importing", || subject.source.import_or_problems(&samples));
    let mut facts = model::facts(subject, imported.as_ref().ok().map(|imported| &imported.graph));
    facts["format"] = JSON_FORMAT.into();
    facts["notes"] = imported.as_ref().map(notes).unwrap_or_default().into();
    let compiled = imported
        .map_err(|problems| problems.list)
        .and_then(|imported| subject.lower(imported.graph).map_err(|error| vec![refusal(&format!("{error:#}"))]));
    facts["compiles"] = compiled.is_ok().into();
    let obstacle = |Problem { place, what, help }: &Problem| json!({"place": place, "what": what, "help": help});
    facts["obstacles"] = compiled.as_ref().err().into_iter().flatten().map(obstacle).collect();
    let Ok(compiled) = compiled else { return Ok(facts) };
    subject.write_report(&compiled)?;
    let timing = harness.map(|harness| {
        let (_, inputs) = inputs.import_for_timing(subject, &[])?;
        let program = subject.compile(&compiled, &Harness { profile: true, ..harness })?;
        anyhow::Ok(working("timing", || program.time(&inputs, PROFILE_TIME))?)
    });
    program::add_facts(&mut facts, &compiled, timing.transpose()?.as_ref());
    Ok(facts)
}

/// The parts of a refusal that comes as text, under a line that names the model.
fn refusal(message: &str) -> Problem {
    let body = message.split_once('\n').map_or(message, |(_, body)| body);
    let (what, help) = body.split_once("help: ").map_or((body, None), |(what, help)| (what, Some(help.trim().into())));
    Problem { place: String::new(), what: what.trim().into(), help }
}

/// Names are data: the page's script shows them as text only, and none can end the element that holds them.
fn page(facts: &Value) -> String {
    let (before, after) = include_str!("page.html").split_once("/* FACTS */").expect("the marker");
    let before = before.replace("/* STYLE */", include_str!("page.css"));
    let after = after.replace("/* SCRIPT */", concat!(include_str!("graphs.js"), include_str!("page.js")));
    format!("{before}{}{after}", shown(facts).to_string().replace('<', "\\u003c"))
}

/// With the letters spelt out that would reorder the page's text.
fn shown(value: &Value) -> Value {
    match value {
        Value::String(text) => printable(text).into(),
        Value::Array(items) => items.iter().map(shown).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (printable(key), shown(value))).collect(),
        other => other.clone(),
    }
}
