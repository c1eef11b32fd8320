//! Gives clap the options that `modelc-build` declares.

use clap::builder::{OsStringValueParser, PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use modelc_build::Options;
use modelc_build::driver::{Flag, Group, Takes, flags};
use std::ffi::OsString;

/// The flags of `modelc build` alone if `OF_BUILD`, or else those of all commands.
pub struct Given<const OF_BUILD: bool>(Vec<(Flag, Vec<OsString>)>);

impl<const OF_BUILD: bool> Given<OF_BUILD> {
    pub fn over(&self, mut defaults: Options) -> Options {
        // Backwards, so that the dimensions of `--shape` follow those of `--dim`.
        for (flag, words) in self.0.iter().rev() {
            words.iter().for_each(|word| (flag.read)(&mut defaults, word).expect("clap has checked the value"));
        }
        defaults
    }
}

fn argument(flag: Flag) -> Arg {
    let heading = match flag.group {
        Group::Model => Some("Model options"),
        Group::Preparation => Some("Pictures and sound"),
        Group::Build => None,
    };
    let switch = Arg::new(flag.name).long(flag.name).help(flag.help).help_heading(heading);
    let switch = flag.requires.into_iter().fold(switch, Arg::requires);
    let valued = switch.clone().value_name(flag.value_name).allow_hyphen_values(flag.is_signed);
    let valued = valued.action(if flag.repeats { ArgAction::Append } else { ArgAction::Set });
    // clap wants a default for ever.
    let valued = valued.default_values(flag.default_value().map(|default| &*default.leak()));
    match flag.takes {
        Takes::Nothing => switch.action(ArgAction::SetTrue),
        Takes::Path => valued.value_parser(PathBufValueParser::new()),
        Takes::OneOf(names) => {
            let value = |(name, help): (&'static str, Option<&'static str>)| {
                help.into_iter().fold(PossibleValue::new(name), PossibleValue::help)
            };
            valued.value_parser(PossibleValuesParser::new(names.into_iter().map(value)))
        }
        Takes::Text => valued
            .value_parser(OsStringValueParser::new().try_map(move |word| (flag.read)(&mut Options::default(), &word))),
    }
}

impl<const OF_BUILD: bool> Args for Given<OF_BUILD> {
    fn augment_args(command: Command) -> Command {
        let mut own = flags();
        own.retain(|flag| (flag.group == Group::Build) == OF_BUILD);
        let names = Vec::from_iter(own.iter().map(|flag| flag.name));
        own.sort_by_key(|flag| {
            let place = names.iter().position(|&name| name == flag.listed_before.unwrap_or(flag.name));
            (flag.group == Group::Preparation, place, flag.listed_before.is_none())
        });
        command.args(own.into_iter().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const OF_BUILD: bool> FromArgMatches for Given<OF_BUILD> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = |flag: &Flag| {
            (flag.group == Group::Build) == OF_BUILD
                && matches.value_source(flag.name) == Some(ValueSource::CommandLine)
        };
        let with_words = |flag: Flag| {
            let words = match flag.takes {
                Takes::Nothing => vec![OsString::new()],
                _ => matches.get_raw(flag.name).into_iter().flatten().map(OsString::from).collect(),
            };
            (flag, words)
        };
        Ok(Self(flags().into_iter().filter(is_given).map(with_words).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
