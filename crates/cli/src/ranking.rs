//! `modelc run --top N --labels FILE`.

use crate::display::table;
use anyhow::{Context, Result, ensure};
use clap::Args;
use modelc_ir::{Quantization, Scalar, Tensor};
use std::num::NonZero;
use std::path::{Path, PathBuf};

const USUAL_COUNT: usize = 5;
/// Of an output with more rows, such as a language model's, the last are shown.
const MOST_ROWS: usize = 8;

#[derive(Args)]
pub struct RankingOptions {
    /// List the N largest values of each output, in place of its summary
    #[arg(long, value_name = "N")]
    top: Option<NonZero<usize>>,
    /// A name for each position: one to a line, or a JSON list
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
}

pub struct Ranking {
    count: usize,
    labels: Option<Vec<String>>,
    classes: Vec<String>,
}

impl RankingOptions {
    pub fn is_given(&self) -> bool {
        self.top.is_some() || self.labels.is_some()
    }

    /// None unless one of them is given. `classes` are those that the model itself names.
    pub fn read(&self, classes: &[String]) -> Result<Option<Ranking>> {
        let read = |file: &PathBuf| labels(file).with_context(|| format!("cannot read {}", file.display()));
        let (count, labels) = (self.top.map_or(USUAL_COUNT, NonZero::get), self.labels.as_ref().map(read).transpose()?);
        Ok((self.top.is_some() || labels.is_some()).then_some(Ranking { count, labels, classes: classes.into() }))
    }
}

fn labels(file: &Path) -> Result<Vec<String>> {
    let bytes = std::fs::read(file)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "the text is not UTF-8\n  help: save the file as UTF-8");
    let list = modelc_frontend::read_json(&bytes)
        .map_err(anyhow::Error::msg)
        .and_then(|list| serde_json::from_value(list).ok().context("it is JSON, but not a list of names in quotes"));
    let is_json = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let lines = || text.trim_end().replace("\r\n", "\n").replace('\r', "\n").lines().map(String::from).collect();
    list.or_else(|error| if is_json { Err(error) } else { Ok(lines()) })
}

/// The length of the last axis that has more than one position.
fn classes(dims: &[usize]) -> usize {
    dims.iter().rev().copied().find(|&len| len != 1).unwrap_or(1)
}

impl Ranking {
    /// Labels that are off by one would name every class wrongly.
    pub fn require_labelled(&self, outputs: &[Tensor]) -> Result<()> {
        let Some(count) = self.labels.as_ref().map(Vec::len) else { return Ok(()) };
        let classes: Vec<_> = outputs.iter().map(|output| classes(output.dims())).collect();
        ensure!(classes.contains(&count), "there are {count} labels, but the outputs have {classes:?} classes");
        Ok(())
    }

    /// Each value with its position and its label. Quantized ones are shown as what they stand for.
    pub fn list(&self, output: &Tensor, quantization: Option<&Quantization>, number: fn(Scalar) -> String) -> String {
        let (classes, mut text) = (classes(output.dims()).max(1), String::new());
        let labels = Some(self.labels.as_ref().unwrap_or(&self.classes)).filter(|labels| labels.len() == classes);
        let rows = output.len() / classes;
        let real = |value: Scalar| match quantization.filter(|given| given.scales.len() == 1 && value.ty().is_integer())
        {
            Some(given) => ((value.to_f64() as f32 - given.zero_points[0] as f32) * given.scales[0]).into(),
            None => value,
        };
        for row in rows.saturating_sub(MOST_ROWS)..rows {
            let mut values: Vec<_> =
                (0..classes).map(|class| (class, real(output.get(row * classes + class)))).collect();
            values.sort_by(|a, b| b.1.to_f64().total_cmp(&a.1.to_f64()));
            let line = |&(class, value): &(usize, Scalar)| {
                let label =
                    labels.map(|labels| labels[class].trim().replace(char::is_control, " ")).unwrap_or_default();
                vec![number(value), class.to_string(), label]
            };
            text.extend((rows > 1).then(|| format!("\n  row {row}")));
            let lines = table(&values.iter().take(self.count).map(line).collect::<Vec<_>>(), 2);
            text.extend(lines.lines().map(|line| format!("\n  {line}")));
        }
        text
    }
}
