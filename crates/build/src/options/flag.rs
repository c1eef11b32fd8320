//! An option as a command line has it, in terms that need no library for parsing one.

use super::Options;
use std::ffi::OsStr;

pub struct Flag {
    /// Without its dashes.
    pub name: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    pub group: Group,
    pub takes: Takes,
    pub repeats: bool,
    /// The flag without which it means nothing.
    pub requires: Option<&'static str>,
    /// Where help lists it, if not in its turn.
    pub listed_before: Option<&'static str>,
    /// Whether a value may start with a minus sign.
    pub is_signed: bool,
    pub read: fn(&mut Options, &OsStr) -> Result<(), String>,
    /// Its values as they would be typed. Folders are left out, so that the code is the same on every machine.
    pub(super) spell: fn(&Options) -> Vec<String>,
    pub(super) stated: Stated,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// Of every command that reads a model.
    Model,
    /// Of those too, for pictures and sound.
    Preparation,
    /// Of `modelc build` alone.
    Build,
}

pub enum Takes {
    Nothing,
    Text,
    Path,
    /// Names, each with its help if it has any.
    OneOf(Vec<(&'static str, Option<&'static str>)>),
}

/// When the comment that opens the generated code states an option.
pub(super) enum Stated {
    IfChanged,
    If(fn(&Options) -> bool),
}

impl Flag {
    /// The default that help shows after the text, for an option that always has a value.
    pub fn default_value(&self) -> Option<String> {
        let is_shown = !matches!(self.takes, Takes::Nothing) && !self.help.contains("[default: ");
        (self.spell)(&Options::default()).pop().filter(|_| is_shown)
    }

    pub(crate) fn words(&self, options: &Options) -> Vec<String> {
        let values = (self.spell)(options);
        let is_stated = match self.stated {
            Stated::IfChanged => values != (self.spell)(&Options::default()),
            Stated::If(holds) => holds(options),
        };
        let word = |value| match self.takes {
            Takes::Nothing => format!("--{}", self.name),
            _ => format!("--{} {value}", self.name),
        };
        values.into_iter().filter(|_| is_stated).map(word).collect()
    }
}

/// Declares [`Options`], its flags, and the methods that it and [`Builder`](crate::Builder) share. An entry is a field
/// with its default, the flag with its value's name and help, any fields of [`Flag`] that the type does not decide,
/// and the method with the value that it stores.
macro_rules! options {
    ($(
        $field:ident: $type:ty = $default:expr, $flag:literal $value_name:literal $help:literal
        $(, $key:ident: $own:expr)*;
        $(#[$doc:meta])+
        fn $method:ident($($parameter:ident: $parameter_type:ty),*) = $value:expr;
    )*) => {
        /// What [`generate`](crate::generate) makes of a model. Each method is the option of `modelc build` with that
        /// name, and the defaults are the command's.
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct Options {
            /// The source file.
            #[doc(hidden)]
            pub out: PathBuf,
            /// Cargo's target is known to have Cortex-M's DSP extension.
            #[doc(hidden)]
            pub has_dsp: bool,
            $(#[doc(hidden)] pub $field: $type,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { out: "net.rs".into(), has_dsp: false, $($field: $default,)* }
            }
        }

        impl Options {
            $($(#[$doc])+
            pub fn $method(mut self, $($parameter: $parameter_type),*) -> Self {
                self.$field.put($value);
                self
            })*
        }

        impl crate::Builder {
            $($(#[$doc])+
            pub fn $method(self, $($parameter: $parameter_type),*) -> Self {
                Self { options: self.options.$method($($parameter),*), ..self }
            })*
        }

        /// In the order in which the generated code's opening comment states them.
        pub fn flags() -> Vec<Flag> {
            vec![$(Flag {
                $($key: $own,)*
                ..Flag {
                    name: $flag,
                    value_name: $value_name,
                    help: $help,
                    group: Group::Model,
                    takes: <$type as Field>::Value::takes(),
                    repeats: <$type as Field>::REPEATS,
                    requires: None,
                    listed_before: None,
                    is_signed: false,
                    read: |options, text| Value::from_word(text).map(|value| options.$field.put(value)),
                    spell: |options| options.$field.values().iter().map(Value::spell).collect(),
                    stated: Stated::IfChanged,
                }
            }),*]
        }
    };
}
pub(super) use options;
