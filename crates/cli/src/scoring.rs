//! Takes a table of any length through a classical model, a few batches at a time.

use crate::subject::{Named, Subject, find};
use crate::terminal;
use anyhow::{Context, Result, ensure};
use modelc_inputs::Rows;
use modelc_ir::{Graph, Op, Tensor};
use std::path::Path;

/// The rows that AVX2 takes through a forest at once.
const BATCH: usize = 256;
/// The program is started for about so many cells.
const CELLS_AT_ONCE: usize = 1 << 20;

/// Gives the outputs for each frame of inputs.
pub type Runner<'a> = Box<dyn Fn(&[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>> + 'a>;

pub struct Scoring<'a> {
    file: &'a Path,
    rows: Rows,
    batch: usize,
    /// Those that are read and not yet scored.
    waiting: Named,
}

fn len(rows: &Named) -> usize {
    rows.first().map_or(0, |(_, tensor)| tensor.dims()[0])
}

impl<'a> Scoring<'a> {
    pub fn new(file: &'a Path, rows: Rows) -> Result<Self> {
        let mut scoring = Self { file, batch: rows.batch.unwrap_or(BATCH), rows, waiting: Vec::new() };
        scoring.read()?;
        ensure!(len(&scoring.waiting) > 0, "cannot read {}: it has no rows of data", file.display());
        scoring.batch = scoring.rows.batch.unwrap_or(BATCH.min(len(&scoring.waiting)));
        Ok(scoring)
    }

    fn read(&mut self) -> Result<()> {
        let most = CELLS_AT_ONCE.div_ceil(self.rows.features().max(16)).next_multiple_of(self.batch);
        self.waiting = self.rows.read(most).with_context(|| format!("cannot read {}", self.file.display()))?;
        Ok(())
    }

    /// The batch from this row on. The last row fills what is left of it.
    fn frame(&self, first: usize) -> Result<Named> {
        let filled = |(name, all): &(String, Tensor)| {
            let own = all.along(0, first..all.dims()[0].min(first + self.batch));
            let (rows, bytes) = (own.dims()[0], own.bytes());
            let bytes = [&bytes[..], &bytes[bytes.len() / rows * (rows - 1)..].repeat(self.batch - rows)].concat();
            Ok((name.clone(), Tensor::from_bytes(own.ty(), [self.batch, own.dims()[1]], bytes)?))
        };
        self.waiting.iter().map(filled).collect()
    }

    pub fn import(&self, subject: &Subject) -> Result<Graph> {
        subject.import(&self.frame(0)?)
    }

    /// `inputs` are the graph's, and `take` gets the outputs of each batch.
    pub fn run(
        mut self,
        inputs: &[String],
        model: Runner,
        mut take: impl FnMut(Vec<Tensor>) -> Result<()>,
    ) -> Result<()> {
        while let count @ 1.. = len(&self.waiting) {
            let firsts = (0..count).step_by(self.batch);
            let ordered = |frame: Named| Vec::from_iter(inputs.iter().filter_map(|name| find(&frame, name).cloned()));
            let frames = firsts.clone().map(|first| self.frame(first).map(ordered)).collect::<Result<Vec<_>>>()?;
            for (first, outputs) in firsts.zip(model(&frames).map_err(|error| self.explained(error))?) {
                let has_rows = outputs.iter().all(|output| output.dims().first() == Some(&self.batch));
                ensure!(has_rows, "not every output has a row for each row of {}", self.file.display());
                take(outputs.iter().map(|output| output.along(0, 0..self.batch.min(count - first))).collect())?;
            }
            self.read()?;
        }
        self.rows.warnings().iter().for_each(terminal::warning);
        Ok(())
    }

    /// Each output, for all rows.
    pub fn all(self, inputs: &[String], model: Runner) -> Result<Vec<Tensor>> {
        let mut batches = Vec::new();
        self.run(inputs, model, |outputs| {
            batches.push(outputs);
            Ok(())
        })?;
        let joined = |output: usize| {
            let parts = Vec::from_iter(batches.iter().map(|outputs| outputs[output].clone()));
            Ok(modelc_eval::apply(&Op::Concat { axis: 0 }, &parts)?.remove(0))
        };
        (0..batches[0].len()).map(joined).collect()
    }

    /// An encoder may refuse a category that it does not know.
    fn explained(&self, error: anyhow::Error) -> anyhow::Error {
        self.rows.warnings().iter().for_each(terminal::warning);
        error.context(format!("cannot score {}", self.file.display()))
    }
}
