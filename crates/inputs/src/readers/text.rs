//! Numbers in JSON and CSV files.

use anyhow::{Context, Error, Result, anyhow, ensure};
use modelc_frontend::{Declared, parse_number};
use modelc_ir::{ElementType, Scalar, Tensor};
use serde_json::Value;
use std::borrow::Cow;

/// What R, pandas, databases and spreadsheets write for a missing value.
const MISSING: &[&str] = &["", "-", "--", ".", "?", "#n/a", "<na>", "missing", "n/a", "na", "none", "null", "\\n"];

/// A number or nested lists, or an object that has them under the input's name.
pub fn json(bytes: &[u8], input: &Declared) -> Result<Tensor> {
    let (name, ty) = (&input.name, input.ty.unwrap_or(ElementType::F32));
    let document = modelc_frontend::read_json(bytes).map_err(Error::msg)?;
    let root = match &document {
        Value::Object(keys) => keys.get(name).with_context(|| format!("it is an object without the key {name:?}"))?,
        other => other,
    };
    let (mut level, mut dims) = (vec![root], Vec::new());
    while let Some(len) = level.first().and_then(|first| first.as_array()).map(Vec::len) {
        let rows = level.iter().map(|row| row.as_array().filter(|row| row.len() == len)).collect::<Option<Vec<_>>>();
        let rows = rows.with_context(|| format!("not all its lists have {len} items, as the first has"))?;
        level = rows.into_iter().flatten().collect();
        dims.push(len);
    }
    let number = |value: &Value| {
        let is_rounded = value.is_f64() && value.as_f64().is_some_and(|x| x.abs() >= 2f64.powi(53)) && !ty.is_float();
        ensure!(!is_rounded, "{value} is no exact {ty}\n  help: write such large integers as digits alone");
        parse_number(&value.as_str().map_or_else(|| value.to_string(), String::from), ty).map_err(Error::msg)
    };
    let values = level.into_iter().map(number).collect::<Result<Vec<_>>>()?;
    Ok(Tensor::from_fn(ty, dims, |n| values[n]))
}

/// A row for each line. Lines of names come first, and a first column that they leave unnamed is an index.
/// `len` is how many numbers the input takes, where that is fixed: it then tells what a doubtful line means.
pub fn csv(text: &str, input: &Declared, len: Option<usize>, notes: &mut Vec<String>) -> Result<Tensor> {
    let (mut rows, ty) = (rows(text)?, input.ty.unwrap_or(ElementType::F32));
    let opening = rows.iter().take_while(|(_, cells)| cells.is_empty() || is_heading(cells));
    let (heading_line, names) = opening.filter(|(_, cells)| !cells.is_empty()).last().cloned().unwrap_or_default();
    let skip = usize::from(is_index(&names));
    while let Some((line, _)) = rows.pop_if(|(_, cells)| cells.is_empty()) {
        *notes = vec![format!("the empty rows from line {line} on are no data for input {:?}", input.name)];
    }
    rows.retain(|(line, _)| *line > heading_line);
    let width = rows.iter().map(|(_, cells)| cells.len()).find(|&len| len > 0).context("it has no numbers")?;
    // Empty cells under a mere title are layout, and under names they are missing values.
    rows.retain(|(_, cells)| !cells.is_empty() || len.is_none() && !(1..width).contains(&names.len()));
    if names.is_empty() && rows.len() > 1 && counts_up(&rows[0].1) && len != Some(rows.len() * width) {
        let help = "delete it (pandas: header=False), or if it is data, put a line of names above it";
        ensure!(len.is_some(), "its first row may be a header of column numbers, as pandas writes\n  help: {help}");
        rows.remove(0);
    }
    let has_decimal_commas = rows.iter().flat_map(|(_, row)| row.iter().skip(skip)).any(|cell| is_decimal_comma(cell));
    let mut values = Vec::new();
    for (line, cells) in &rows {
        ensure!(!cells.is_empty(), "line {line} has only empty cells\n  help: delete it, or write nan in them");
        ensure!(cells.len() == width, "line {line} has {} cells, and the first has {width}", cells.len());
        for cell in &cells[skip..] {
            ensure!(!is_missing(cell), "line {line}: {cell:?} is not a number\n  help: write nan for a missing value");
            values.push(number(cell, ty, has_decimal_commas).map_err(|why| anyhow!("line {line}: {why}"))?);
        }
    }
    Ok(Tensor::from_fn(ty, [rows.len(), width - skip], |n| values[n]))
}

pub fn number(cell: &str, ty: ElementType, has_decimal_commas: bool) -> Result<Scalar> {
    ensure!(
        !cell.contains(if has_decimal_commas { '.' } else { ',' }),
        "{cell:?} may have a thousands separator\n  help: save numbers with a decimal point only"
    );
    let is_plain = cell.is_ascii() && !has_decimal_commas;
    let plain: Cow<str> = if is_plain { cell.into() } else { cell.replace(',', ".").replace('\u{2212}', "-").into() };
    parse_number(&plain, ty).map_err(Error::msg)
}

/// Whether the first of these columns is the index that pandas writes.
pub fn is_index(names: &[String]) -> bool {
    names.len() > 1 && ["", "Unnamed: 0"].contains(&names[0].as_str())
}

/// Each line's number and cells, of which a line of separators alone has none.
fn rows(text: &str) -> Result<Vec<(u64, Vec<String>)>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // A heading may hold any separator.
    let last = text.lines().rfind(|line| line.contains(char::is_numeric)).unwrap_or(&text).trim_matches(' ');
    let separator = b"\t;|, ".iter().copied().find(|one| last.as_bytes().contains(one)).unwrap_or(b',');
    let (mut reader, mut rows) = (csv::ReaderBuilder::new(), Vec::<(u64, Vec<String>)>::new());
    for record in reader.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes()).records() {
        let record = record?;
        let cells = record.iter().map(|cell| cell.trim().trim_matches('"').replace('\u{2212}', "-"));
        let mut cells: Vec<_> = cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect();
        let is_blank = cells.is_empty() || cells == [""] && !record[0].is_empty();
        // Empty cells at the end count only under others.
        let used = cells.iter().rposition(|cell| !cell.is_empty());
        cells.truncate(used.map_or(0, |last| rows.last().map_or(0, |(_, above)| above.len()).max(last + 1)));
        rows.extend((!is_blank).then(|| (record.position().map_or(0, csv::Position::line), cells)));
    }
    Ok(rows)
}

/// Names, or the column numbers that pandas writes after an index. `5%` and `$1,200` are no names, and so are refused.
pub fn is_heading(cells: &[String]) -> bool {
    let has_digit_first = |cell: &str| cell.chars().find(|one| one.is_alphanumeric()).is_some_and(char::is_numeric);
    let has_number = cells.iter().any(|cell| has_digit_first(cell) || parse_number(cell, ElementType::F64).is_ok());
    if has_number { cells[0].is_empty() && counts_up(&cells[1..]) } else { !cells.iter().all(|cell| is_missing(cell)) }
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

pub fn counts_up(cells: &[String]) -> bool {
    !cells.is_empty() && cells.iter().zip(0..).all(|(cell, n)| *cell == n.to_string())
}

/// Whether it has a comma that cannot be one between thousands.
pub fn is_decimal_comma(cell: &str) -> bool {
    let Some((whole, fraction)) = cell.trim_start_matches(['-', '+']).split_once(',') else { return false };
    let may_group = (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3;
    !may_group && cell.replacen(',', ".", 1).parse::<f64>().is_ok()
}

/// In the input's shape, if no row is cut up: a single row or column is one sample, and a table's rows are its first axis.
pub fn reshaped(tensor: &Tensor, sizes: &[Option<usize>]) -> Option<Tensor> {
    let long: Vec<_> = tensor.dims().iter().copied().filter(|&len| len != 1).collect();
    let known: usize = sizes.iter().flatten().product();
    let mut dims: Vec<_> = sizes.iter().map(|size| size.unwrap_or(1)).collect();
    // The rest goes to the last open axis: the length, where a batch is open too.
    if let Some(axis) = sizes.iter().rposition(Option::is_none).filter(|_| known == 1 || known > 1 && long.len() > 1) {
        dims[axis] = tensor.len() / known;
    }
    let fits_already = tensor.dims().len() == sizes.len()
        && sizes.iter().zip(tensor.dims()).all(|(size, len)| size.is_none_or(|size| size == *len));
    let keeps_its_order = long.len() <= 1 || long.len() == 2 && dims.iter().find(|&&len| len != 1) == long.first();
    tensor.reshaped(dims).ok().filter(|_| keeps_its_order && !fits_already)
}
