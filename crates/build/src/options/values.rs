//! How the values of options are stored, read and spelled.

use super::{Options, Takes};
use crate::{Embed, Io, Optimize, Precision, RamBudget, Resize, Scratch, Size, Target, Weights};
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

type Result<T> = std::result::Result<T, String>;

/// A field of [`Options`]: one value, at most one, or a list.
pub trait Field {
    type Value: Value;
    const REPEATS: bool = false;
    fn put(&mut self, value: Self::Value);
    fn values(&self) -> &[Self::Value];
}

impl<T: Value> Field for Option<T> {
    type Value = T;
    fn put(&mut self, value: T) {
        *self = Some(value);
    }
    fn values(&self) -> &[T] {
        self.as_slice()
    }
}

impl<T: Value> Field for Vec<T> {
    type Value = T;
    const REPEATS: bool = true;
    fn put(&mut self, value: T) {
        self.push(value);
    }
    fn values(&self) -> &[T] {
        self
    }
}

macro_rules! plain_fields {
    ($($type:ty),*) => {$(
        impl Field for $type {
            type Value = Self;
            fn put(&mut self, value: Self) {
                *self = value;
            }
            fn values(&self) -> &[Self] {
                std::slice::from_ref(self)
            }
        }
    )*};
}
plain_fields!(bool, usize, Io, Optimize, Resize, Scratch, Target);

pub trait Value: Sized {
    fn takes() -> Takes;
    fn from_word(word: &OsStr) -> Result<Self>;
    fn spell(&self) -> String;
}

/// Each type with what it takes, and how it is read from text and spelled.
macro_rules! values {
    ($($type:ty: $takes:expr, $read:expr, $spell:expr;)*) => {$(
        impl Value for $type {
            fn takes() -> Takes {
                $takes
            }
            fn from_word(word: &OsStr) -> Result<Self> {
                text(word).and_then($read)
            }
            fn spell(&self) -> String {
                let spell: fn(&Self) -> String = $spell;
                spell(self)
            }
        }
    )*};
}

values! {
    bool: Takes::Nothing, |text| text.is_empty().then_some(true).ok_or("it takes no value".into()), Self::to_string;
    String: Takes::Text, parsed, Self::clone;
    usize: Takes::Text, parsed, Self::to_string;
    u32: Takes::Text, |text| from_one(text, u32::MAX), Self::to_string;
    f32: Takes::Text, modelc_frontend::fraction, Self::to_string;
    f64: Takes::Text, share, |share| format!("{}%", (share * 100.0) as f32);
    Vec<f32>: Takes::Text, |text| text.split(',').map(modelc_frontend::fraction).collect(), |list| joined(list, ",");
    RamBudget: Takes::Text, parsed, Self::to_string;
    (String, String): Takes::Text, pair, |(name, value)| format!("{name}={value}");
    (String, usize): Takes::Text, bound, |(name, most)| format!("{name}={most}");
    (String, Size): Takes::Text, named_size, |(name, size)| format!("{name}={size}");
    (String, Vec<usize>): Takes::Text, |text| shape(text).map(largest), |(input, dims)| format!("{input}={}", joined(dims, "x"));
    Embed: one_of(Self::NAMES), parsed, Self::to_string;
    Io: one_of(Self::NAMES), parsed, Self::to_string;
    Optimize: one_of(Self::NAMES), parsed, Self::to_string;
    Precision: one_of(Self::NAMES), parsed, Self::to_string;
    Scratch: one_of(Self::NAMES), parsed, Self::to_string;
    Target: one_of(Self::NAMES), parsed, Self::to_string;
    Weights: one_of(Self::NAMES), parsed, Self::to_string;
    Resize: Takes::OneOf(RESIZES.map(|(_, name, help)| (name, Some(help))).into()), resize, |&own| RESIZES[own as usize].1.into();
}

impl Value for PathBuf {
    fn takes() -> Takes {
        Takes::Path
    }
    fn from_word(word: &OsStr) -> Result<Self> {
        if word.is_empty() { Err("it needs a path".into()) } else { Ok(word.into()) }
    }
    fn spell(&self) -> String {
        self.file_name().unwrap_or(".".as_ref()).display().to_string()
    }
}

const RESIZES: [(Resize, &str, &str); 2] = [
    (Resize::Stretch, "stretch", "All of it, whatever its proportions"),
    (Resize::Crop, "crop", "The largest middle part that has the model's proportions"),
];

fn resize(text: &str) -> Result<Resize> {
    let known = RESIZES.iter().find(|(_, name, _)| *name == text);
    known.map(|known| known.0).ok_or_else(|| format!("{text:?} is neither stretch nor crop"))
}

pub fn one_of(names: &[&'static str]) -> Takes {
    Takes::OneOf(names.iter().map(|&name| (name, None)).collect())
}

fn text(word: &OsStr) -> Result<&str> {
    word.to_str().ok_or_else(|| "it is not valid Unicode".into())
}

fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(|why: T::Err| why.to_string())
}

fn joined(values: &[impl Display], between: &str) -> String {
    Vec::from_iter(values.iter().map(ToString::to_string)).join(between)
}

fn from_one(text: &str, most: u32) -> Result<u32> {
    Some(parsed(text)?).filter(|number| (1..=most).contains(number)).ok_or(format!("{text} is not in 1..={most}"))
}

/// A bare number could be a share or a percentage.
fn share(text: &str) -> Result<f64> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..f64::INFINITY).contains(percent));
    Ok(percent.ok_or("write a percentage, such as 5% or 0.5%")? / 100.0)
}

fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or("it needs a name, `=` and a value")?;
    Ok((name.into(), value.into()))
}

fn bound(text: &str) -> Result<(String, usize)> {
    let (name, most) = pair(text)?;
    Ok((name, most.parse().map_err(|_| format!("{most:?} is not a size"))?))
}

pub fn named_size(text: &str) -> Result<(String, Size)> {
    let (name, value) = text.rsplit_once('=').ok_or("it needs a dimension's name, `=` and a size")?;
    Ok((name.into(), value.parse()?))
}

/// Commas do as well as `x`, and no sizes at all mean rank 0.
fn shape(text: &str) -> Result<(String, Vec<Size>)> {
    let (input, dims) = text.rsplit_once('=').ok_or("it needs an input's name, `=` and sizes")?;
    let dims = dims.split(['x', ',']).filter(|_| !dims.is_empty()).map(str::parse).collect::<Result<_>>()?;
    Ok((input.into(), dims))
}

fn largest((input, sizes): (String, Vec<Size>)) -> (String, Vec<usize>) {
    (input, sizes.iter().map(Size::most).collect())
}

/// An axis with a range is a `--dim` too.
pub fn read_shape(options: &mut Options, word: &OsStr) -> Result<()> {
    let (input, sizes) = shape(text(word)?)?;
    let open = sizes.iter().enumerate().filter(|(_, size)| !matches!(size, Size::One(_)));
    options.dims.extend(open.map(|(axis, size)| (format!("{input}:{axis}"), size.clone())));
    options.shapes.push(largest((input, sizes)));
    Ok(())
}

pub fn read_input_format(options: &mut Options, word: &OsStr) -> Result<()> {
    let named = pair(text(word)?).ok().filter(|(name, _)| !name.starts_with("u8,"));
    let (input, format) = named.ok_or("it needs an input's name, `=` and a format, as in x=u8,nhwc")?;
    format.parse::<modelc_frontend::InputFormat>().map(|_| options.input_formats.push((input, format)))
}

pub fn read_threads(options: &mut Options, word: &OsStr) -> Result<()> {
    from_one(text(word)?, u8::MAX.into()).map(|threads| options.threads = threads as usize)
}

/// A repeated flag goes on with the list.
pub fn read_more(numbers: &mut Option<Vec<f32>>, word: &OsStr) -> Result<()> {
    Vec::<f32>::from_word(word).map(|more| numbers.get_or_insert_default().extend(more))
}

pub fn spell_constants(options: &Options) -> Vec<String> {
    let spell = |(input, value): &(String, String)| match value.strip_prefix('@').map(Path::new) {
        Some(file) => format!("{input}=@{}", file.to_path_buf().spell()),
        None => format!("{input}={value}"),
    };
    options.constants.iter().map(spell).collect()
}
