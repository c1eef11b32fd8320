//! A table of any length for a classical model, whose columns are found by the names of its features.

use super::fixed;
use super::text::{counts_up, is_decimal_comma, is_heading, is_index, is_missing, number};
use crate::Reader;
use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;
use modelc_frontend::Size;
use modelc_ir::limits::MAX_FOREST_COLUMNS;
use modelc_ir::{ElementType, Scalar, Tensor};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{Cursor, Read};
use std::path::Path;

/// So much of the file decides its separator and its decimal mark, and must hold its header.
const HEAD_BYTES: u64 = 1 << 22;
const HEAD_ROWS: usize = 200;
const HEADER_ROWS: usize = 32;
/// A header of column numbers could be data, but hardly with so many.
const LEAST_NUMBERED: usize = 4;

struct Input {
    name: String,
    ty: ElementType,
    features: Vec<Feature>,
}

struct Feature {
    name: Option<String>,
    /// Where it takes the position of a text.
    categories: Option<HashMap<String, usize>>,
    /// Where the library reads it in 64 bits, and the input has 32. They rise.
    thresholds: Vec<f64>,
    /// In the file.
    column: usize,
}

pub struct Rows {
    records: csv::Reader<Box<dyn Read>>,
    record: ByteRecord,
    inputs: Vec<Input>,
    shape: Shape,
    /// The batch that the model or the options fix.
    pub batch: Option<usize>,
    /// The first cell with each doubt, and how many have it.
    doubts: BTreeMap<Doubt, (String, usize)>,
    empty_rows: usize,
}

/// Why a cell may not be scored as it is meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    UnknownCategory,
    TooPrecise,
}

/// What the head of the file tells.
struct Shape {
    separator: u8,
    /// The records before the data.
    skipped: usize,
    width: usize,
    /// For each feature.
    columns: Vec<usize>,
    has_decimal_commas: bool,
}

impl Reader<'_> {
    /// None unless the model is a classical one that takes rows of features.
    pub fn rows(&self, file: &Path) -> Option<Result<Rows>> {
        let (schema, mut inputs, mut batch) = (self.model.schema()?, Vec::new(), None);
        for declared in self.model.inputs() {
            let (columns, sizes) =
                (schema.inputs.iter().find(|own| own.input == declared.name)?, self.sizes(declared)?);
            let [_, Some(width @ ..=MAX_FOREST_COLUMNS)] = fixed(&sizes)[..] else { return None };
            batch = batch.or(sizes[0].as_ref().map(Size::most).filter(|&rows| rows > 0));
            let feature = |n: usize| {
                let categories =
                    columns.categories.get(&n).or(columns.categories.get(&0).filter(|_| columns.is_one_vocabulary));
                let categories = categories.map(|texts| texts.iter().cloned().zip(0..).collect());
                let thresholds = columns.thresholds.get(&n).cloned().unwrap_or_default();
                Feature { name: columns.names.get(n).cloned(), categories, thresholds, column: 0 }
            };
            inputs.push(Input {
                name: declared.name.clone(),
                ty: declared.ty?,
                features: (0..width).map(feature).collect(),
            });
        }
        let has_features = inputs.iter().any(|input| !input.features.is_empty());
        has_features.then(|| Rows::open(file, inputs, batch).with_context(|| format!("cannot read {}", file.display())))
    }
}

fn records<R: Read>(separator: u8, text: R) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

fn cells(record: &ByteRecord, separator: u8) -> Vec<std::borrow::Cow<'_, str>> {
    record.iter().filter(|cell| separator != b' ' || !cell.is_empty()).map(String::from_utf8_lossy).collect()
}

fn bare(cell: &str) -> &str {
    cell.trim().trim_matches('"')
}

/// LightGBM stores a name with `_` for its spaces.
fn loosely(name: &str) -> String {
    name.trim().to_lowercase().replace(char::is_whitespace, "_")
}

/// What skl2onnx makes of a name.
fn as_identifier(name: &str) -> String {
    let start = if name.starts_with(char::is_numeric) { "_" } else { "" };
    format!("{start}{}", name.replace(|one: char| !one.is_alphanumeric(), "_"))
}

/// For each name, the columns that have it: just so, or else loosely.
fn matched(header: &[String], names: &[String]) -> Vec<Vec<usize>> {
    let (mut exact, mut loose) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (column, name) in header.iter().enumerate() {
        exact.entry(name.as_str()).or_default().push(column);
        let spaced = loosely(name);
        let forms = Some(as_identifier(&spaced)).filter(|own| *own != spaced).into_iter().chain([spaced]);
        forms.for_each(|form| loose.entry(form).or_default().push(column));
    }
    names
        .iter()
        .map(|name| exact.get(name.as_str()).or(loose.get(&loosely(name))).cloned().unwrap_or_default())
        .collect()
}

impl Shape {
    /// The separator is the one that finds most of the names, or else cuts the data into most cells.
    fn of(head: &[u8], features: &[&Feature]) -> Result<Self> {
        let own = features.iter().map(|feature| feature.name.clone()).collect::<Option<Vec<_>>>();
        let usual = |stem: &str| Vec::from_iter((0..features.len()).map(|n| format!("{stem}{n}")));
        let namings = own.clone().map_or_else(|| vec![usual("Column_"), usual("f")], |own| vec![own]);
        let mut best = None;
        for separator in *b" ,|;\t" {
            let rows = records(separator, head).into_byte_records().take(HEAD_ROWS).map_while(Result::ok);
            let rows = Vec::from_iter(
                rows.map(|row| Vec::from_iter(cells(&row, separator).iter().map(|cell| bare(cell).to_owned()))),
            );
            let headers =
                (0..rows.len().min(HEADER_ROWS)).rev().flat_map(|row| namings.iter().map(move |names| (row, names)));
            let found = |columns: &[Vec<usize>]| columns.iter().filter(|own| !own.is_empty()).count();
            let header =
                headers.map(|(row, names)| (row, matched(&rows[row], names))).max_by_key(|(_, own)| found(own));
            let header = header.filter(|(_, columns)| found(columns) >= if own.is_some() { 1 } else { features.len() });
            let widest = rows.iter().map(Vec::len).max().unwrap_or(0);
            let fits = rows.iter().any(|row| row.len() == features.len()) && (widest > 1 || separator == b',');
            let merit = (
                header.as_ref().map_or(0, |(_, own)| found(own)),
                separator != b' ' && widest > 1,
                fits,
                widest.min(2),
            );
            if best.as_ref().is_none_or(|(most, _)| merit > *most || merit == *most && widest > 1) {
                best = Some((merit, (separator, rows, header)));
            }
        }
        let (_, (separator, rows, header)) = best.expect("there are separators");
        let (skipped, width, columns) = match header {
            Some((row, columns)) => (row + 1, rows[row].len(), by_name(&columns, &namings[0], row)?),
            None => by_position(&rows, features, own.as_deref())?,
        };
        let numeric = Vec::from_iter(columns.iter().zip(features).filter(|(_, own)| own.categories.is_none()));
        let has_comma =
            |row: &Vec<String>| numeric.iter().filter_map(|(at, _)| row.get(**at)).any(|own| is_decimal_comma(own));
        Ok(Self { separator, skipped, width, has_decimal_commas: rows[skipped..].iter().any(has_comma), columns })
    }
}

fn by_name(columns: &[Vec<usize>], names: &[String], row: usize) -> Result<Vec<usize>> {
    let with = |wanted: fn(usize) -> bool| {
        Vec::from_iter(names.iter().zip(columns).filter(|(_, own)| wanted(own.len())).map(|(name, _)| name).take(12))
    };
    let (absent, repeated) = (with(|count| count == 0), with(|count| count > 1));
    ensure!(
        absent.is_empty(),
        "its header has no column for {absent:?}\n  help: add them, with empty cells if the values are missing"
    );
    ensure!(repeated.is_empty(), "its header, in row {}, has several columns for {repeated:?}", row + 1);
    Ok(columns.iter().map(|own| own[0]).collect())
}

/// The records before the data, their width, and the features' columns.
fn by_position(
    rows: &[Vec<String>],
    features: &[&Feature],
    names: Option<&[String]>,
) -> Result<(usize, usize, Vec<usize>)> {
    let categories: HashSet<_> = features.iter().flat_map(|own| &own.categories).flat_map(HashMap::keys).collect();
    let is_category = |cell: &String| categories.contains(cell);
    let is_names = |row: &Vec<String>| {
        (is_heading(row) || row.len() >= LEAST_NUMBERED && counts_up(row)) && !row.iter().any(is_category)
    };
    let opening = rows.iter().take_while(|row| is_names(row) || row.iter().all(String::is_empty)).count();
    let header = rows[..opening].iter().rposition(is_names);
    // Empty cells under a mere title are layout, and under names they are missing values.
    let is_title = |row: usize| features.len() > 1 && rows[row][1..].iter().all(String::is_empty);
    let skipped = header.map_or(0, |row| if is_title(row) { opening } else { row + 1 });
    let Some(first) = rows[skipped..].iter().find(|row| row.len() > 1).or(rows.get(skipped)) else {
        bail!("it has no rows of data")
    };
    let heading = header.filter(|&row| !is_title(row)).map(|row| &rows[row]).filter(|row| row.len() == first.len());
    if let Some(names) = names.filter(|names| names.len() > 1 && heading.is_some_and(|row| is_heading(row))) {
        bail!(
            "its header has none of the model's features, which are {:?}\n  help: rename the columns, or delete the header to take them in order",
            &names[..names.len().min(12)]
        );
    }
    let may_be_header =
        header.is_none() && rows.len() > 1 && counts_up(first) && features.iter().all(|own| own.categories.is_none());
    ensure!(
        !may_be_header,
        "its first row may be a header of column numbers, as pandas writes\n  help: delete it, or if it is data, put a line of names above it"
    );
    let (start, count) = (usize::from(heading.is_some_and(|row| is_index(row))), features.len());
    let used =
        rows[skipped.saturating_sub(1)..].iter().filter_map(|row| row.iter().rposition(|cell| !cell.is_empty())).max();
    ensure!(
        first.len() >= start + count && used.is_none_or(|last| last < start + count),
        "it has {} columns, and the model takes {count} features\n  help: {}",
        first.len() - start,
        if names.is_some() {
            "put a header with the features' names above them"
        } else {
            "the model does not name them, so give just those, in its order"
        }
    );
    Ok((skipped, start + count, (start..start + count).collect()))
}

impl Rows {
    fn open(file: &Path, mut inputs: Vec<Input>, batch: Option<usize>) -> Result<Self> {
        let (mut text, mut head) = (DecodeReaderBytesBuilder::new().build(std::fs::File::open(file)?), Vec::new());
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let shape = Shape::of(&head, &Vec::from_iter(inputs.iter().flat_map(|input| &input.features)))?;
        inputs
            .iter_mut()
            .flat_map(|input| &mut input.features)
            .zip(&shape.columns)
            .for_each(|(own, &at)| own.column = at);
        let (mut records, mut record) =
            (records(shape.separator, Box::new(Cursor::new(head).chain(text)) as Box<dyn Read>), ByteRecord::new());
        (0..shape.skipped).try_for_each(|_| records.read_byte_record(&mut record).map(drop))?;
        Ok(Self { records, record, inputs, shape, batch, doubts: BTreeMap::new(), empty_rows: 0 })
    }

    /// The next rows, up to so many, as a tensor for each input. There are none after the last.
    pub fn read(&mut self, most: usize) -> Result<Vec<(String, Tensor)>> {
        let (mut bytes, mut count) = (vec![Vec::new(); self.inputs.len()], 0);
        while count < most && self.records.read_byte_record(&mut self.record)? {
            let (cells, line) =
                (cells(&self.record, self.shape.separator), self.record.position().map_or(0, csv::Position::line));
            let (width, is_empty) = (self.shape.width, |cell: &std::borrow::Cow<str>| cell.trim().is_empty());
            if cells.len() < width.min(2) && cells.iter().all(is_empty) {
                continue;
            }
            let fits = cells.len() >= width && cells[width..].iter().all(is_empty);
            ensure!(fits, "line {line} has {} cells, and the table has {width} columns", cells.len());
            self.empty_rows += usize::from(self.shape.columns.iter().all(|&at| is_missing(bare(&cells[at]))));
            for (input, bytes) in self.inputs.iter().zip(&mut bytes) {
                for feature in &input.features {
                    let (cell, place) = (&cells[feature.column], || match &feature.name {
                        Some(name) => format!("line {line}, column {name:?}"),
                        None => format!("line {line}, column {}", feature.column + 1),
                    });
                    let value = feature.value(cell, input.ty, self.shape.has_decimal_commas);
                    let (value, doubt) = value.map_err(|why| anyhow!("{}: {why}", place()))?;
                    if let Some(doubt) = doubt {
                        self.doubts.entry(doubt).or_insert_with(|| (format!("{cell:?} in {}", place()), 0)).1 += 1;
                    }
                    bytes.extend_from_slice(&value.bits().to_le_bytes()[..input.ty.bytes()]);
                }
            }
            count += 1;
        }
        let tensor = |(input, bytes): (&Input, Vec<u8>)| {
            Ok((input.name.clone(), Tensor::from_bytes(input.ty, [count, input.features.len()], bytes)?))
        };
        self.inputs.iter().zip(bytes).filter(|_| count > 0).map(tensor).collect()
    }

    pub fn features(&self) -> usize {
        self.shape.columns.len()
    }

    /// Of the rows so far.
    pub fn warnings(&self) -> Vec<String> {
        let doubts = self.doubts.iter().map(|(doubt, (first, count))| {
            let what = match doubt {
                Doubt::UnknownCategory => "hold no category that the model knows",
                Doubt::TooPrecise => "lie between thresholds that f32 cannot tell apart, and may go the wrong way",
            };
            format!("{count} cell(s) {what}, such as {first}")
        });
        let empty = (self.empty_rows > 0)
            .then(|| format!("{} row(s) have no value for any feature, and are scored all the same", self.empty_rows));
        doubts.chain(empty).collect()
    }
}

impl Feature {
    fn value(&self, cell: &str, ty: ElementType, has_decimal_commas: bool) -> Result<(Scalar, Option<Doubt>)> {
        let is_missing = is_missing(bare(cell)) || bare(cell).eq_ignore_ascii_case("nan");
        let plain = |value: f64| Scalar::from_f64(ty, value);
        let Some(categories) = &self.categories else {
            ensure!(!is_missing || ty.is_float(), "the value is missing, which a feature of type {ty} cannot be");
            return if is_missing {
                Ok((plain(f64::NAN), None))
            } else {
                self.number(bare(cell), ty, has_decimal_commas)
            };
        };
        let as_number = || categories.get(&cell.trim().parse::<f64>().ok()?.to_string());
        let as_truth = || categories.get(&bare(cell).to_lowercase().parse::<bool>().ok()?.to_string());
        // An encoder may have a category for missing values. A booster takes NaN, and its "None" is just a text.
        let marks = ["", "nan", "None"].into_iter().filter(|_| is_missing && !ty.is_float());
        let as_missing = || marks.clone().find_map(|mark| categories.get(mark));
        let as_text = categories.get(cell).or_else(|| categories.get(bare(cell)));
        match as_text.or_else(as_number).or_else(as_truth).or_else(as_missing) {
            Some(&position) => Ok((plain(position as f64), None)),
            None if is_missing && ty.is_float() => Ok((plain(f64::NAN), None)),
            None if cell.contains(char::REPLACEMENT_CHARACTER) => {
                bail!("{cell:?} is not UTF-8\n  help: save the file as UTF-8")
            }
            None => Ok((plain(if ty.is_float() { f64::NAN } else { -1.0 }), Some(Doubt::UnknownCategory))),
        }
    }

    /// Of the two floats beside the number, the one that is on its side of every threshold.
    fn number(&self, cell: &str, ty: ElementType, has_decimal_commas: bool) -> Result<(Scalar, Option<Doubt>)> {
        let nearest =
            number(cell, ty, has_decimal_commas).map_err(|why| match cell.starts_with(char::is_alphabetic) {
                true => anyhow!(
                    "{why}\n  help: the model lists no categories for this column, so any must be given as codes"
                ),
                false => why,
            })?;
        if self.thresholds.is_empty() {
            return Ok((nearest, None));
        }
        let (exact, rounded) = (number(cell, ElementType::F64, has_decimal_commas)?.to_f64(), nearest.to_f64() as f32);
        let other = if f64::from(rounded) < exact { rounded.next_up() } else { rounded.next_down() };
        let rank = |value: f64| self.thresholds.partition_point(|&own| own < value);
        let faithful = [rounded, other].into_iter().find(|&own| rank(own.into()) == rank(exact));
        Ok(faithful.map_or((nearest, Some(Doubt::TooPrecise)), |own| (own.into(), None)))
    }
}
