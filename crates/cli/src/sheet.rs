//! Outputs as the rows of a table: the first few on the terminal, or all of them in a CSV file.

use crate::display::table;
use crate::interrupt;
use anyhow::{Result, bail};
use modelc_build::driver::{require_writable, write_streamed};
use modelc_frontend::Schema;
use modelc_ir::{Scalar, Tensor, printable_line};
use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

const SHOWN_ROWS: usize = 10;
const SHOWN_COLUMNS: usize = 12;

pub fn is_csv(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv")) && !path.is_dir()
}

pub struct Sheet<'a> {
    names: &'a [String],
    schema: Option<&'a Schema>,
    /// Rows wait in a file without a name, so that a failure leaves the old one as it was.
    file: Option<(&'a Path, csv::Writer<File>)>,
    shown: Vec<Vec<String>>,
    rows: usize,
}

/// A spreadsheet would take a text that starts so for a formula.
fn as_text(text: &str) -> String {
    let is_risky = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']);
    format!("{}{text}", if is_risky { "'" } else { "" })
}

impl<'a> Sheet<'a> {
    pub fn new(
        names: &'a [String],
        schema: Option<&'a Schema>,
        path: Option<&'a Path>,
        protected: &[PathBuf],
    ) -> Result<Self> {
        let open = |path| -> Result<_> {
            interrupt::deferred(|| require_writable(path, protected))?;
            Ok((path, csv::Writer::from_writer(tempfile::tempfile()?)))
        };
        Ok(Self { names, schema, file: path.map(open).transpose()?, shown: Vec::new(), rows: 0 })
    }

    fn headings(&self, widths: &[usize]) -> Vec<String> {
        let classes = self.schema.map_or(&[][..], |schema| &schema.classes);
        let heading = |name: &String, width: usize, column: usize| match width {
            1 => name.clone(),
            _ if width == classes.len() => format!("{name}_{}", classes[column]),
            _ => format!("{name}_{column}"),
        };
        self.names
            .iter()
            .zip(widths)
            .flat_map(|(name, &width)| (0..width).map(move |at| heading(name, width, at)))
            .collect()
    }

    /// A row for each position along the outputs' first axis.
    pub fn add(&mut self, outputs: &[Tensor], shown: fn(Scalar) -> String) -> Result<()> {
        let lengths = Vec::from_iter(outputs.iter().map(|output| output.dims().first().copied().unwrap_or(1)));
        let rows = lengths.first().copied().unwrap_or(0);
        if lengths.iter().any(|&own| own != rows) {
            bail!(
                "the outputs have {lengths:?} rows, and so make no table\n  help: keep one with --output, or --save to a folder"
            );
        }
        let widths = Vec::from_iter(outputs.iter().map(|output| output.dims().iter().skip(1).product::<usize>()));
        if self.shown.is_empty() {
            let headings = self.headings(&widths);
            self.file
                .iter_mut()
                .try_for_each(|(_, file)| file.write_record(headings.iter().map(|own| as_text(own))))?;
            self.shown.push(headings);
        }
        let labels =
            Vec::from_iter(self.names.iter().map(|name| self.schema.map_or(&[][..], |own| own.labels_of(name))));
        let cells = |row: usize, number: fn(Scalar) -> String, text: fn(&str) -> String| {
            let columns = outputs.iter().zip(&widths).zip(&labels);
            columns.flat_map(move |((output, &width), labels)| {
                let cell = move |value: Scalar| {
                    labels.get(value.bits() as usize).map_or_else(|| number(value), |own| text(own))
                };
                (row * width..(row + 1) * width).map(move |at| cell(output.get(at)))
            })
        };
        self.shown.extend(
            (0..rows.min(SHOWN_ROWS.saturating_sub(self.rows))).map(|row| cells(row, shown, str::to_owned).collect()),
        );
        if let Some((_, file)) = &mut self.file {
            (0..rows).try_for_each(|row| file.write_record(cells(row, |value| value.to_string(), as_text)))?;
        }
        self.rows += rows;
        Ok(())
    }

    /// Writes the file, and gives the first rows as they are shown.
    pub fn finish(self, protected: &[PathBuf]) -> Result<String> {
        let cut = |row: &Vec<String>| {
            let more = (row.len() > SHOWN_COLUMNS).then(|| "...".into());
            Vec::from_iter(row.iter().take(SHOWN_COLUMNS).map(|cell| printable_line(cell)).chain(more))
        };
        let mut text = table(&Vec::from_iter(self.shown.iter().map(cut)), 0);
        text += &format!("{}{} row(s)", if self.rows > SHOWN_ROWS { "... " } else { "" }, self.rows);
        if let Some((path, file)) = self.file {
            let mut file = file.into_inner()?;
            file.rewind()?;
            interrupt::deferred(|| write_streamed(path, file, protected))?;
            text += &format!(", written to {}", path.display());
        }
        Ok(text)
    }
}
