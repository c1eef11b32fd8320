//! The constant array: as a string literal, as numbers, and as a file beside the source.
//!
//! Build scripts run this unoptimised on weights of hundreds of megabytes, so the loops over bytes call nothing.

use crate::template::Template;
use crate::{Embed, Language, replaceable};
use modelc_loops::Module;

/// Stands for the literal in a source file until the rest of it is complete.
const PLACE: char = '\u{1}';

/// Opens the trailer of a side file, and ends with the version of its format.
const MAGIC: &[u8; 8] = b"modelc\0\x01";

/// With four letters for a byte, a line stays within the 4,095 that C99 promises.
const BYTES_PER_LINE: usize = 1000;
const NUMBERS_PER_LINE: usize = 64;

pub struct Constants<'a> {
    /// What the source holds.
    in_source: &'a [u8],
    /// If there is a side file: of the whole array, or of the structure if the weights are replaceable.
    fingerprint: Option<u64>,
    /// The end of that file, by which the generated code knows it for its own.
    pub trailer: Vec<u8>,
    /// Empty unless there is a swap file.
    pub swap_stamp: Vec<u8>,
    as_numbers: bool,
}

impl<'a> Constants<'a> {
    pub fn new(module: &'a Module, embed: Embed, structure: Option<u64>) -> Self {
        let data = &module.data[..];
        let fingerprint = structure.or_else(|| (embed == Embed::File || module.data_is_lent).then(|| hash(data)));
        let in_source = if fingerprint.is_some() { &data[..module.metadata_bytes] } else { data };
        let swap_stamp = module.swap.as_ref().map(crate::backing::stamp).unwrap_or_default();
        let trailer = match structure {
            Some(structure) => replaceable::trailer(data, structure),
            None => fingerprint.map_or(Vec::new(), |fingerprint| [*MAGIC, fingerprint.to_le_bytes()].concat()),
        };
        Self { in_source, fingerprint, trailer, swap_stamp, as_numbers: embed == Embed::Array }
    }

    pub fn describe(&self, template: &mut Template, module: &Module, language: Language) {
        template.flag("side_file", self.fingerprint.is_some() && !module.data_is_lent);
        template.flag("names_only", self.fingerprint.is_some());
        template.set("literal", PLACE);
        template.set("literal_bytes", self.in_source.len());
        template.set("data_bytes", module.data.len());
        template.set("file_bytes", module.data.len() + self.trailer.len());
        let checksum_bytes = if module.is_replaceable { replaceable::CHECKSUM_BYTES } else { 0 };
        template.flag("replaceable", module.is_replaceable);
        template.set("trailer_offset", module.data.len() + checksum_bytes);
        template.set("trailer", literal_text(&self.trailer[checksum_bytes..], language));
        template.set("stamp", literal_text(&self.swap_stamp, language));
        template.set("fingerprint", format!("{:016x}", self.fingerprint.unwrap_or_default()));
    }

    /// The source with the literal in its place.
    pub fn insert(&self, source: &str, language: Language) -> Vec<u8> {
        let (before, after) = source.split_once(PLACE).expect("the source has a place for the constants");
        let mut text = Vec::with_capacity(source.len() + self.in_source.len() * 3);
        text.extend_from_slice(before.as_bytes());
        match (self.as_numbers, language) {
            (true, Language::C) => numbers(self.in_source, ["{", "0}"], &mut text),
            (true, Language::Rust) => numbers(self.in_source, ["[", "]"], &mut text),
            (false, Language::C) => literal(self.in_source, language, &mut text),
            (false, Language::Rust) => {
                text.push(b'*');
                literal(self.in_source, language, &mut text);
            }
        }
        text.extend_from_slice(after.as_bytes());
        text
    }
}

/// Whether any release wrote the side file that ends so.
pub fn is_own_side_file(end: &[u8]) -> bool {
    end.last_chunk::<16>().is_some_and(|trailer| trailer.starts_with(&MAGIC[..MAGIC.len() - 1]))
}

/// Tells accidents apart, not attacks.
pub fn hash(mut bytes: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = (state ^ word) as u128 * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64) ^ 0x2545_f491_4f6c_dd1d
    };
    let mut state = mix(0, bytes.len() as u64);
    while let &[a, b, c, d, e, f, g, h, ref rest @ ..] = bytes {
        state = mix(state, u64::from_le_bytes([a, b, c, d, e, f, g, h]));
        bytes = rest;
    }
    bytes.iter().fold(state, |state, &byte| mix(state, byte.into()))
}

pub fn literal_text(bytes: &[u8], language: Language) -> String {
    let mut text = Vec::new();
    literal(bytes, language, &mut text);
    String::from_utf8(text).expect("a literal is ASCII")
}

/// Up to four letters, and their number.
fn spell(byte: u8, before_digit: bool, language: Language) -> ([u8; 4], usize) {
    let text = match (byte, language) {
        // A question mark could start a trigraph, and Rust skips spaces at the start of a continued line.
        (b'"' | b'\\', _) | (b'?', Language::C) => format!("\\{}", byte as char),
        (b'!'..=b'~', _) => (byte as char).to_string(),
        (_, Language::C) if before_digit => format!("\\{byte:03o}"),
        (_, Language::C) => format!("\\{byte:o}"),
        (0, Language::Rust) if !before_digit => "\\0".into(),
        (_, Language::Rust) => format!("\\x{byte:02x}"),
    };
    let mut letters = [0; 4];
    letters[..text.len()].copy_from_slice(text.as_bytes());
    (letters, text.len())
}

fn numbers(bytes: &[u8], [opening, closing]: [&str; 2], text: &mut Vec<u8>) {
    let spellings: [_; 256] = std::array::from_fn(|byte| format!("{byte},"));
    text.extend_from_slice(opening.as_bytes());
    for line in bytes.chunks(NUMBERS_PER_LINE) {
        line.iter().for_each(|&byte| text.extend_from_slice(spellings[usize::from(byte)].as_bytes()));
        text.extend_from_slice(b"\n    ");
    }
    text.extend_from_slice(closing.as_bytes());
}

fn literal(bytes: &[u8], language: Language, text: &mut Vec<u8>) {
    let spellings: [_; 512] = std::array::from_fn(|code| spell(code as u8, code >= 256, language));
    let (opening, line_break): (&[u8], &[u8]) =
        if language == Language::C { (b"\"", b"\"\n    \"") } else { (b"b\"", b"\\\n    ") };
    text.extend_from_slice(opening);
    let mut line = [0; 4 * BYTES_PER_LINE];
    for (number, mut rest) in bytes.chunks(BYTES_PER_LINE).enumerate() {
        let mut end = 0;
        while let &[byte, ref after @ ..] = rest {
            let code = byte as usize + if let [b'0'..=b'9', ..] = after { 256 } else { 0 };
            let ([a, b, c, d], count) = spellings[code];
            (line[end], line[end + 1], line[end + 2], line[end + 3]) = (a, b, c, d);
            (end, rest) = (end + count, after);
        }
        if number > 0 {
            text.extend_from_slice(line_break);
        }
        text.extend_from_slice(&line[..end]);
    }
    text.push(b'"');
}
