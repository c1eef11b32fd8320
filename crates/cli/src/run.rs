//! `modelc run`.

use crate::arguments::{Lang, ModelOptions};
use crate::inputs::{self, Inputs};
use crate::overwriting::Overwriting;
use crate::ranking::RankingOptions;
use crate::scoring::{Runner, Scoring};
use crate::sheet::{Sheet, is_csv};
use crate::subject::{Subject, interpret, is_for_text};
use crate::terminal::working;
use crate::text::{Session, TextOptions};
use anyhow::{Result, bail};
use clap::Args;
use modelc_harness::Harness;
use modelc_ir::{Graph, Scalar, State, Tensor};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Arguments {
    /// A net.json, ONNX, TFLite, LightGBM, XGBoost or GGUF file, a Hugging Face folder, hf:OWNER/NAME[/FILE], or a case whose first data set gives the inputs
    model: PathBuf,
    /// Write each output as DIR/NAME.npy, and a sound that was streamed as DIR/NAME.wav too; or all as the columns of FILE.csv
    #[arg(long, value_name = "DIR|FILE.csv")]
    save: Option<PathBuf>,
    #[command(flatten)]
    overwriting: Overwriting,
    /// Use the interpreter, and compile nothing
    #[arg(long, conflicts_with_all = ["report", "dump-after"])]
    reference: bool,
    /// The language to generate and compile
    #[arg(long, value_enum, default_value = "c")]
    lang: Lang,
    /// Run on this emulated microcontroller
    #[arg(long, value_parser = crate::arguments::board())]
    board: Option<modelc_harness::Board>,
    #[command(flatten)]
    ranking: RankingOptions,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    options: ModelOptions,
    #[command(flatten)]
    text: TextOptions,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (options, harness) = arguments.options.for_harness(arguments.lang, arguments.board)?;
    let model = crate::hub::resolve(&arguments.model)?;
    let is_checkpoint = is_for_text(&model);
    let is_of_tensors =
        arguments.save.is_some() || arguments.reference || arguments.board.is_some() || arguments.ranking.is_given();
    match (arguments.inputs.sounds().filter(|_| is_checkpoint && !is_of_tensors), arguments.text.first_given()) {
        (Some(sounds), _) => {
            return arguments
                .text
                .run(&mut Session::open(&model, &options, &harness)?, sounds)
                .and(Ok(ExitCode::SUCCESS));
        }
        (None, Some(flag)) if is_checkpoint => {
            bail!(
                "{flag} does not go with a run on tensors\n  help: leave out --save, --reference, --board, --top and tensors' files"
            )
        }
        (None, Some(flag)) if model.exists() && flag != "--seed" => {
            bail!("{flag} is for a checkpoint\n  help: name a Hugging Face folder, a GGUF file or hf:OWNER/NAME")
        }
        (None, _) => {}
    }
    let mut subject = arguments.inputs.open(&model, &options)?;
    subject.protected.extend(arguments.ranking.labels.clone());
    let ranking = arguments.ranking.read(subject.source.model.schema().map_or(&[], |schema| &schema.classes))?;
    let table = arguments.inputs.table(&subject);
    let table = table.and_then(|file| Some((file, subject.source.reading(|reader| reader.rows(file))?)));
    let scoring = table.map(|(file, rows)| Scoring::new(file, rows?)).transpose()?;
    let (mut graph, frames, rates) = match &scoring {
        Some(scoring) => (scoring.import(&subject)?, Vec::new(), Default::default()),
        None => {
            let (runs, rates) = arguments.inputs.read_runs(&subject)?;
            let graph = subject.import(&runs[0])?;
            arguments.inputs.require_used(&subject, &graph)?;
            let frames = runs.iter().map(|samples| inputs::arguments(&graph, samples)).collect::<Result<_>>()?;
            (graph, frames, rates)
        }
    };
    arguments.text.seed.into_iter().try_for_each(|seed| sow(&mut graph, seed))?;
    let (names, input_names, schema) =
        (graph.output_names.clone(), graph.input_names.clone(), subject.source.model.schema());
    let quantizations: Vec<_> = graph.outputs().iter().map(|&id| graph[id].quantization.clone()).collect();
    let streaming = graph.streaming.clone();
    let rate = streaming.as_ref().and_then(|streaming| rates.get(&graph.input_names[streaming.leader]));
    let csv = arguments.save.as_deref().filter(|path| is_csv(path));
    let is_sheet = csv.is_some() || scoring.is_some() && arguments.save.is_none() && ranking.is_none();
    let sheet = is_sheet.then(|| Sheet::new(&names, schema, csv, &subject.protected)).transpose()?;
    let model = runner(&subject, graph, (!arguments.reference).then_some(&harness))?;
    if let Some(mut sheet) = sheet {
        match scoring {
            Some(scoring) => scoring.run(&input_names, model, |outputs| sheet.add(&outputs, number))?,
            None => model(&frames)?.iter().try_for_each(|outputs| sheet.add(outputs, number))?,
        }
        println!("{}", sheet.finish(&subject.protected)?);
        return Ok(ExitCode::SUCCESS);
    }
    let results = match scoring {
        Some(scoring) => vec![scoring.all(&input_names, model)?],
        None => model(&frames)?,
    };
    ranking.iter().try_for_each(|ranking| ranking.require_labelled(&results[0]))?;
    let of_runs = |output: usize| Vec::from_iter(results.iter().map(|outputs| &outputs[output]));
    if let Some(folder) = &arguments.save {
        let mut saved = Vec::new();
        for (name, pieces) in names.iter().zip((0..).map(of_runs)) {
            match stacked(&pieces) {
                Some(whole) => saved.push((name.clone(), whole)),
                None => {
                    saved.extend(pieces.into_iter().zip(0..).map(|(piece, n)| (format!("{name}.{n}"), piece.clone())))
                }
            }
        }
        let (names, tensors): (Vec<_>, Vec<_>) = saved.into_iter().unzip();
        let mut files = Vec::new();
        if let Some((streaming, &rate)) = streaming.as_ref().zip(rate) {
            let outputs = names.iter().zip(&tensors).zip(&quantizations);
            let sounds = crate::streaming::sounds(streaming, outputs, rate, options.scale);
            let named = file_names(&names).into_iter().map(|name| folder.join(name).with_extension("wav"));
            files.extend(named.zip(sounds).filter_map(|(path, sound)| Some((path, sound?))));
        }
        for (name, tensor) in file_names(&names).into_iter().zip(&tensors) {
            let mut bytes = Vec::new();
            modelc_frontend::write_npy(&mut bytes, tensor)?;
            files.push((folder.join(name), bytes));
        }
        arguments.overwriting.write(&files, &[], &subject.protected)?;
    }
    for (run, outputs) in results.iter().enumerate() {
        let piece = if results.len() > 1 { format!(", piece {run}") } else { String::new() };
        for ((name, output), quantization) in names.iter().zip(outputs).zip(&quantizations) {
            let text = match (schema.map_or(&[][..], |schema| schema.labels_of(name)), &ranking) {
                ([], None) => summary(output),
                ([], Some(ranking)) => ranking.list(output, quantization.as_deref(), number),
                (labels, _) => first_values(output, |position| {
                    labels.get(position.bits() as usize).map_or_else(|| number(position), |label| format!("{label:?}"))
                }),
            };
            println!("{}{piece}: {}{:?}{text}", name.escape_debug(), output.ty(), output.dims());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Makes the random operators start from the seed.
fn sow(graph: &mut Graph, seed: u64) -> Result<()> {
    let Some(generator) = graph.states.iter_mut().find(|state| state.name == State::GENERATOR) else {
        bail!("--seed is for a model that has random operators or generates text, and this one does neither")
    };
    generator.initial = Some(Tensor::new([2], vec![seed, 0]));
    graph.variants.iter_mut().try_for_each(|variant| sow(variant, seed))
}

/// What runs the model: generated code, or without a harness the interpreter.
fn runner<'a>(subject: &'a Subject, graph: Graph, harness: Option<&'a Harness>) -> Result<Runner<'a>> {
    if graph.streaming.is_some() {
        return Ok(Box::new(move |frames| {
            Ok(vec![crate::streaming::run(subject, graph.clone(), frames.concat(), harness)?])
        }));
    }
    let Some(harness) = harness else {
        let graph = if subject.source.narrows() { subject.source.narrowed(graph)? } else { graph };
        return Ok(Box::new(move |frames| interpret(&graph, frames)));
    };
    let program = subject.compile(&subject.lower(graph)?, harness)?;
    Ok(Box::new(move |frames| Ok(working("running", || program.run_frames(frames))?)))
}

/// An output of several runs, along a new first axis. None if its shape varies.
fn stacked(pieces: &[&Tensor]) -> Option<Tensor> {
    let (first, count) = (pieces[0], Some(pieces.len()).filter(|&count| count > 1));
    let dims = Vec::from_iter(count.into_iter().chain(first.dims().iter().copied()));
    let bytes = Vec::from_iter(pieces.iter().map(|piece| &piece.bytes()[..])).concat();
    Tensor::from_bytes(first.ty(), dims, bytes).ok().filter(|_| pieces.iter().all(|piece| piece.dims() == first.dims()))
}

/// Names from a model may hold slashes, differ only in case, be too long for a file, or name a device on Windows.
fn file_names(outputs: &[String]) -> Vec<String> {
    const MOST_BYTES: usize = 200;
    let is_device = |stem: &str| {
        let name = stem.split('.').next().unwrap_or_default().to_lowercase();
        ["aux", "com", "con", "lpt", "nul", "prn"].contains(&name.trim_end_matches(char::is_numeric)) && name.len() <= 4
    };
    let mut used = BTreeSet::new();
    let file_name = |output: &String| {
        let short = String::from_iter(output.char_indices().filter(|(at, _)| *at < MOST_BYTES).map(|(_, one)| one));
        let stem = short.replace(|letter: char| !(letter.is_alphanumeric() || "._-".contains(letter)), "_");
        let stem = if stem.is_empty() || is_device(&stem) { format!("_{stem}") } else { stem };
        let mut candidates =
            [format!("{stem}.npy")].into_iter().chain((2..).map(|number| format!("{stem}_{number}.npy")));
        candidates.find(|name| used.insert(name.to_lowercase())).expect("endless candidates")
    };
    outputs.iter().map(file_name).collect()
}

fn first_values(tensor: &Tensor, shown: impl Fn(Scalar) -> String) -> String {
    const SHOWN: usize = 10;
    let values: Vec<_> = tensor.iter().take(SHOWN).map(shown).collect();
    format!("\n  {}{}", values.join(" "), if tensor.len() > SHOWN { " ..." } else { "" })
}

fn summary(tensor: &Tensor) -> String {
    if tensor.is_empty() {
        return String::new();
    }
    let mut text = first_values(tensor, number);
    let numbers = || tensor.iter().enumerate().filter(|(_, value)| !value.to_f64().is_nan());
    let by_value = |a: &(usize, Scalar), b: &(usize, Scalar)| a.1.to_f64().total_cmp(&b.1.to_f64());
    let extremes = numbers().min_by(by_value).zip(numbers().min_by(|a, b| by_value(b, a)));
    if let Some(((_, min), (position, max))) = extremes.filter(|_| tensor.len() > 1) {
        let mean = numbers().map(|(_, value)| value.to_f64()).sum::<f64>() / numbers().count() as f64;
        text += &format!("\n  min {}, mean {}, max {} at {position}", number(min), number(mean.into()), number(max));
    }
    match tensor.len() - numbers().count() {
        0 => text,
        nans => format!("{text}\n  {nans} of {} are NaN", tensor.len()),
    }
}

fn number(value: Scalar) -> String {
    match value.to_f64() {
        x if !value.ty().is_float() || x == 0.0 => value.to_string(),
        x if (1e-3..1e5).contains(&x.abs()) => format!("{x:.4}"),
        x => format!("{x:.2e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_stay_in_the_folder_and_apart() {
        let outputs = ["../a/b", "Y", "y", "y_2"].map(String::from);
        assert_eq!(file_names(&outputs), [".._a_b.npy", "Y.npy", "y_2.npy", "y_2_2.npy"]);
        let long = format!("{}.npy", "é".repeat(100));
        assert_eq!(file_names(&["NUL".into(), String::new(), "é".repeat(300)]), ["_NUL.npy", "_.npy", &long]);
    }

    #[test]
    fn the_summary_counts_nans_apart() {
        let text = summary(&Tensor::new([4], vec![2.0, f32::NAN, -1.0, 2.0]));
        assert_eq!(
            text,
            "\n  2.0000 NaN -1.0000 2.0000\n  min -1.0000, mean 1.0000, max 2.0000 at 0\n  1 of 4 are NaN"
        );
    }
}
