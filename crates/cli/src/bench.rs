//! `modelc bench`.

use crate::arguments::{Lang, ModelOptions, seconds};
use crate::display::{duration, layer_names, table};
use crate::inputs::Inputs;
use crate::streaming::RealTime;
use crate::subject::is_for_text;
use crate::terminal::working;
use crate::text::{Session, bench::Lengths};
use crate::transfers::Transfers;
use anyhow::{Result, ensure};
use clap::Args;
use indicatif::{BinaryBytes, HumanCount};
use modelc_harness::{Harness, Timing};
use modelc_loops::Module;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const JSON_FORMAT: u32 = 1;

#[derive(Args)]
pub struct Arguments {
    /// A model, a checkpoint or a case, as for `run`. Inputs that have no data are seeded
    model: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// The size to time of a dimension that is left to run time [default: the data's, or else the largest]
    #[arg(long = "size", value_name = "NAME=SIZE", value_parser = crate::arguments::one_size)]
    sizes: Vec<(String, usize)>,
    /// Time each call of a kernel too
    #[arg(long)]
    profile: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: Duration,
    /// The language to generate and compile
    #[arg(long, value_enum, default_value = "c")]
    lang: Lang,
    /// Run on this emulated microcontroller
    #[arg(long, value_parser = crate::arguments::board())]
    board: Option<modelc_harness::Board>,
    #[command(flatten)]
    options: ModelOptions,
    #[command(flatten)]
    lengths: Lengths,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (options, harness) = arguments.options.for_harness(arguments.lang, arguments.board)?;
    let harness = Harness { profile: arguments.profile, ..harness };
    let model = crate::hub::resolve(&arguments.model)?;
    let is_of_tensors = arguments.profile || !arguments.sizes.is_empty() || arguments.board.is_some();
    if let Some(sounds) = arguments.inputs.sounds().filter(|_| is_for_text(&model) && !is_of_tensors) {
        let mut session = Session::open(&model, &options, &harness)?;
        // An encoder's time is that of one run.
        if arguments.lengths.are_given() || ["generate", "transcribe"].contains(&session.task()) {
            return arguments
                .lengths
                .time(&mut session, sounds, arguments.seconds, arguments.json)
                .and(Ok(ExitCode::SUCCESS));
        }
    }
    ensure!(
        !arguments.lengths.are_given(),
        "--prompt-tokens and --new-tokens are for a checkpoint, without --profile, --size or --input"
    );
    let subject = arguments.inputs.open(&model, &options)?;
    let (graph, inputs) = arguments.inputs.import_for_timing(&subject, &arguments.sizes)?;
    let compiled = subject.lower(graph)?;
    let program = subject.compile(&compiled, &harness)?;
    let timing = working("timing", || program.time(&inputs, arguments.seconds))?;
    let calls = calls(&compiled.module, &timing);
    let transfers = arguments.profile.then(|| Transfers::of(&compiled.module, &timing)).flatten();
    if let Some(stack_bytes) = timing.stack_bytes {
        println!("{}", instruction_counts(&timing, stack_bytes, &calls, arguments.json));
        return Ok(ExitCode::SUCCESS);
    }
    let real_time = compiled.module.streaming.as_ref().map(|streaming| {
        let steps = inputs[streaming.leader].dims()[streaming.leading().axis];
        let of_sound = arguments.inputs.sound_rate(&subject, &compiled.module.inputs[streaming.leader].name)?;
        anyhow::Ok(RealTime { timing: &timing, steps, rate: subject.source.sample_rate()?.or(of_sound) })
    });
    let real_time = real_time.transpose()?;
    // Multiply-adds are counted at the bounds.
    let speed = compiled.module.sizes.dims.is_empty().then(|| gflops(compiled.macs as f64, timing.median));

    if arguments.json {
        let mut result = json!({
            "format": JSON_FORMAT,
            "min_seconds": timing.min,
            "median_seconds": timing.median,
            "samples": timing.samples,
            "macs": compiled.macs,
            "gflops": speed,
        });
        if arguments.profile {
            result["calls"] = calls.iter().map(Row::json).collect();
        }
        if let Some(transfers) = &transfers {
            result["swap"] = transfers.json();
        }
        real_time.iter().for_each(|real_time| real_time.add_to(&mut result));
        println!("{result:#}");
    } else {
        if arguments.profile {
            println!("{}", profile(&calls));
        }
        if let Some(transfers) = &transfers {
            println!("{transfers}");
        }
        let Timing { min, median, samples, .. } = timing;
        let speed = speed.map(|speed| format!(", {speed:.1} GFLOPS")).unwrap_or_default();
        println!("median {}, min {}{speed} ({samples} samples)", duration(median), duration(min));
        real_time.iter().for_each(|real_time| println!("{}", real_time.lines()));
    }
    Ok(ExitCode::SUCCESS)
}

/// One call in the program, summed over the times that a run makes it.
struct Row<'a> {
    kernel: &'a str,
    layers: &'a [String],
    count: f64,
    min_seconds: f64,
    median_seconds: f64,
    share: f64,
    macs: f64,
    executed_macs: f64,
    bytes_moved: f64,
}

fn calls<'a>(module: &'a Module, timing: &Timing) -> Vec<Row<'a>> {
    let total: f64 = timing.calls.iter().map(|time| time.median).sum();
    let calls = modelc_emit::profiled_calls(module).into_iter().zip(&timing.calls);
    let at_bounds = if module.sizes.dims.is_empty() { 1.0 } else { 0.0 };
    let rows = calls.filter(|(_, time)| time.count > 0.0 || module.sizes.is_empty()).map(|(call, time)| Row {
        kernel: &module.kernels[call.kernel.0].name,
        layers: &call.layers,
        count: time.count,
        min_seconds: time.min,
        median_seconds: time.median,
        share: if total > 0.0 { time.median / total } else { 0.0 },
        macs: call.macs as f64 * time.count * at_bounds,
        executed_macs: call.executed_macs as f64 * time.count * at_bounds,
        bytes_moved: call.bytes_moved as f64 * time.count,
    });
    rows.collect()
}

/// A board's clock counts one nanosecond for each instruction.
fn instruction_counts(timing: &Timing, stack_bytes: usize, calls: &[Row], as_json: bool) -> String {
    let count = |seconds: f64| (seconds * 1e9).round() as u64;
    if as_json {
        let call = |row: &Row| json!({"kernel": row.kernel, "layers": row.layers, "count": row.count, "macs": row.macs as u64, "instructions": count(row.min_seconds)});
        let mut result = json!({"format": JSON_FORMAT, "instructions": count(timing.min), "stack_bytes": stack_bytes});
        if !calls.is_empty() {
            result["calls"] = calls.iter().map(call).collect();
        }
        return format!("{result:#}");
    }
    let cells = |row: &Row| {
        let (instructions, shared) = (count(row.min_seconds), row.cells());
        let per_mac = if row.macs > 0.0 { format!("{:.2}", instructions as f64 / row.macs) } else { "-".into() };
        [&[HumanCount(instructions).to_string(), shared[1].clone(), per_mac], &shared[5..]].concat()
    };
    let head = ["instructions", "share", "per MAC", "calls", "kernel", "layers"].map(String::from);
    let rows: Vec<_> = [head.into()].into_iter().chain(calls.iter().map(cells)).collect();
    let profile = if calls.is_empty() { String::new() } else { table(&rows, 4) + "\n" };
    format!(
        "{profile}{} emulated instructions (not cycles), {stack_bytes} bytes of stack",
        HumanCount(count(timing.min))
    )
}

fn gflops(macs: f64, seconds: f64) -> f64 {
    if seconds > 0.0 { 2e-9 * macs / seconds } else { 0.0 }
}

impl Row<'_> {
    fn json(&self) -> Value {
        json!({
            "kernel": self.kernel,
            "layers": self.layers,
            "count": self.count,
            "min_seconds": self.min_seconds,
            "median_seconds": self.median_seconds,
            "share": self.share,
            "macs": self.macs as u64,
            "gflops": gflops(self.macs, self.median_seconds),
            "executed_gflops": gflops(self.executed_macs, self.median_seconds),
            "bytes_moved": self.bytes_moved as u64,
        })
    }

    fn cells(&self) -> Vec<String> {
        let speed =
            |macs: f64| if macs > 0.0 { format!("{:.1}", gflops(macs, self.median_seconds)) } else { "-".into() };
        vec![
            duration(self.median_seconds),
            format!("{:.1}%", 100.0 * self.share),
            speed(self.macs),
            speed(self.executed_macs),
            BinaryBytes(self.bytes_moved as u64).to_string(),
            format!("{:.0}", self.count),
            self.kernel.into(),
            layer_names(self.layers),
        ]
    }
}

fn profile(calls: &[Row]) -> String {
    let head = ["time", "share", "GFLOPS", "executed", "moved", "calls", "kernel", "layers"].map(String::from);
    table(&[head.into()].into_iter().chain(calls.iter().map(Row::cells)).collect::<Vec<_>>(), 6)
}
