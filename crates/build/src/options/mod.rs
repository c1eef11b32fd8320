//! All that a user can choose, from the command line or from Rust. `declared.rs` lists it.

mod declared;
mod flag;
mod values;

pub use declared::{Options, flags};
pub use flag::{Flag, Group, Takes};
pub use values::named_size;

use crate::error::{Error, Result};
use crate::{Embed, Io, Scratch, Target, gpu};
use modelc_inputs::Preparation;
use std::path::Path;

impl Options {
    /// The defaults of `modelc build -o OUT`. The extension chooses the language: `.rs`, `.c` or `.cu`.
    pub fn new(out: impl AsRef<Path>) -> Self {
        let target = if gpu::is_cuda_file(out.as_ref()) { Target::Cuda } else { Target::Auto };
        Self { out: out.as_ref().into(), target, ..Self::default() }
    }

    /// Sets an option as it is typed on the command line, as in `flag("--dim", "seq=1..512")`. One that takes no value
    /// takes `""`.
    pub fn flag(mut self, flag: &str, value: &str) -> Result<Self> {
        let known = flags().into_iter().find(|known| flag.strip_prefix("--") == Some(known.name));
        let known = known.ok_or_else(|| Error::new(format!("there is no option {flag:?}")))?;
        (known.read)(&mut self, value.as_ref()).map_err(|why| Error::new(format!("{flag} {value}: {why}")))?;
        Ok(self)
    }

    /// The faults that show before the model is read.
    pub(crate) fn validate(&self) -> Result<()> {
        let passes = modelc_passes::pass_names();
        if let Some(pass) = self.dump_after.iter().find(|pass| *pass != "all" && !passes.contains(&pass.as_str())) {
            return Err(Error::new(format!("there is no pass {pass:?}"))
                .help(format!("choose from {}, or all", passes.join(", "))));
        }
        if self.threads == 0 {
            return Err(Error::new("a model needs at least one thread"));
        }
        if let Some(section) = self.section.as_deref().filter(|section| !is_section_name(section)) {
            return Err(Error::new(format!("{section:?} cannot name a linker section"))
                .help("use letters, digits and . _ - $ , as in .rodata.model"));
        }
        gpu::validate(self)?;
        self.validate_narrowing()?;
        self.validate_streams()?;
        if self.replaceable {
            let embed = format!("--embed {}", self.embed.unwrap_or(Embed::None));
            let conflicts = [
                (self.embed.is_some_and(|own| own != Embed::None), &embed[..]),
                (self.swap.is_some(), "--swap"),
                (self.self_test, "--self-test"),
            ];
            require_none(
                &conflicts,
                "--replaceable",
                "its weights are a file that init takes and checks; leave the other option out",
            )?;
        }
        if self.swap.is_some() && self.embed == Some(Embed::None) {
            return Err(
                Error::new("--swap and --embed none each take the weights out of the program").help("choose one")
            );
        }
        Ok(())
    }

    /// The place for the weights that the options name or imply.
    pub(crate) fn chosen_embed(&self) -> Option<Embed> {
        self.embed.or(self.replaceable.then_some(Embed::None))
    }

    /// With this place for the weights, unless the options name or imply another.
    #[doc(hidden)]
    pub fn or_embed(self, usual: Embed) -> Self {
        let embed = self.chosen_embed().unwrap_or(usual);
        self.embed(embed)
    }

    /// Those that neither entry points nor text calls can have, each with whether it is given.
    pub(crate) fn of_single_graphs(&self) -> [(bool, &'static str); 7] {
        [
            (self.target == Target::Cuda, "--target cuda"),
            (self.io == Io::Arena, "--io arena"),
            (self.scratch == Scratch::Separate, "--scratch separate"),
            (self.swap.is_some(), "--swap"),
            (self.self_test, "--self-test"),
            (self.calibrate.is_some(), "--calibrate"),
            (!self.streams.is_empty(), "--stream"),
        ]
    }

    pub(crate) fn memory(&self) -> modelc_passes::Memory {
        modelc_passes::Memory {
            budget: self.ram_budget.map(Into::into),
            io_in_arena: self.io == Io::Arena,
            separate_scratch: self.scratch == Scratch::Separate,
            swap: self
                .swap
                .as_ref()
                .map(|_| modelc_passes::Swapping { has_files: !self.no_std, may_spill: !self.swap_read_only }),
            data_is_lent: self.chosen_embed() == Some(Embed::None),
            spare_bytes: 0,
            text_bytes: 0,
            ram_bytes: modelc_emit::ram_bytes,
        }
    }

    /// Of pictures and sound, as samples or as inputs.
    pub(crate) fn preparation(&self) -> Preparation {
        let Self { resize, scale, bgr, sample_rate, .. } = *self;
        let [mean, std] = [&self.mean, &self.std].map(|numbers| numbers.clone().unwrap_or_default());
        Preparation { resize, scale, mean, std, bgr, sample_rate }
    }

    /// The options that shape the generated code, as they would be typed.
    pub(crate) fn command_line(&self) -> String {
        let shapes_code = |flag: &&Flag| flag.group != Group::Preparation || self.calibrate.is_some();
        Vec::from_iter(flags().iter().filter(shapes_code).flat_map(|flag| flag.words(self))).join(" ")
    }
}

/// Refuses the flags that are given, as what `subject` cannot have.
pub(crate) fn require_none(conflicts: &[(bool, &str)], subject: &str, help: &str) -> Result<()> {
    let given = Vec::from_iter(conflicts.iter().filter(|(is_given, _)| *is_given).map(|(_, flag)| *flag));
    match given.is_empty() {
        true => Ok(()),
        false => Err(Error::new(format!("{subject} cannot have {}", given.join(", "))).help(help)),
    }
}

fn is_section_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-$,".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RamBudget, Resize, Weights};

    #[test]
    fn methods_and_flags_give_the_same_line() {
        let line = "--name n --target neon --shape x=1x3 --dim seq=1..8 --const k=@k.npy --state a=b --embed file \
                    --optimize speed --threads 2 --no-std --ram-budget min --weights int4 --calibrate samples \
                    --max-error 0.5% --resize crop --mean 1,2";
        let options = Options::new("net.c").name("n").target(Target::Neon).shape("x", [1, 3]).dim("seq", 1..=8);
        let options = options.constant("k", "@private/k.npy").state("a", "b").embed(Embed::File).threads(2).no_std();
        let options = options.ram_budget(RamBudget::Min).weights(Weights::Int4).calibrate("private/samples");
        let options = options.max_error(0.005).resize(Resize::Crop).mean([1.0, 2.0]).report("report.json");
        assert_eq!(options.command_line(), line);
        let typed = line.split("--").skip(1).try_fold(Options::default(), |options, words| {
            let (flag, value) = words.split_once(' ').unwrap();
            options.flag(&format!("--{flag}"), value.trim())
        });
        assert_eq!(typed.unwrap().command_line(), line);
    }

    #[test]
    fn a_wrong_flag_or_value_is_named() {
        for (flag, value) in [("--thread", "2"), ("--threads", "0"), ("--no-std", "false"), ("--swap", "")] {
            assert!(Options::default().flag(flag, value).unwrap_err().to_string().contains(flag));
        }
    }
}
