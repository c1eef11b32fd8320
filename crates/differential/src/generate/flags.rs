//! The options that a model is compiled with.

use super::draft::Draft;
use super::trials::UsedSizes;
use crate::case::Flags;
use crate::machine::Machine;

/// Each combination of listed sizes is a model of its own to compile.
const MOST_LISTS: usize = 1;

pub fn flags(g: &mut Draft, machine: Option<&Machine>, sizes: &UsedSizes) -> Flags {
    let mut flags: Vec<_> = g.so_far.states.iter().map(|(state, next)| format!("--state {state}={next}")).collect();
    let mut lists = 0;
    for (symbol, used) in sizes {
        let mut used = used.clone();
        used.sort_unstable();
        used.dedup();
        let is_listed = (2..=3).contains(&used.len()) && lists < MOST_LISTS && g.chance(15);
        lists += usize::from(is_listed);
        let list = used.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let size = if is_listed { list } else { format!("{}..{}", symbol.least, symbol.most) };
        flags.push(format!("--dim {}={size}", symbol.name));
    }
    let Some(machine) = machine else { return Flags(flags) };

    flags.push(format!("--target {}", g.pick(&machine.targets)));
    let is_large = g.most_elements > super::SMALL;
    let mut maybe = |percent, choices: &[&str]| {
        let is_drawn = g.chance(percent);
        flags.extend(is_drawn.then(|| g.pick(choices).to_owned()));
        is_drawn
    };
    if machine.has_threads {
        maybe(if is_large { 50 } else { machine.threads_percent }, &["--threads 2", "--threads 3", "--threads 4"]);
    }
    maybe(15, &["--optimize size"]);
    maybe(15, &["--io arena"]);
    maybe(10, &["--scratch separate"]);
    maybe(12, &["--weights f16", "--weights bf16", "--weights int8", "--weights int4"]);
    let budgets =
        ["min", "min", "min", if is_large { "600KiB" } else { "24KiB" }, if is_large { "1MiB" } else { "64KiB" }];
    let budgets = budgets.map(|budget| format!("--ram-budget {budget}"));
    maybe(30, &budgets.each_ref().map(String::as_str));
    if machine.has_files && maybe(15, &["--swap weights.bin"]) {
        maybe(30, &["--swap-read-only"]);
    } else if machine.has_files && machine.harness.embed == modelc_harness::Embed::File {
        maybe(15, &["--embed none", "--replaceable", "--replaceable"]);
    }
    flags.extend(machine.harness.no_std.then(|| "--no-std".into()));
    Flags(flags)
}
