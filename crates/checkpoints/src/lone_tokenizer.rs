//! A `tokenizer.json` alone, which has text calls and no tensors.

use crate::{Checkpoint, Result, Task, config, folder};
use modelc_frontend::{Draft, Model};
use std::path::Path;

/// It has no context of its own. This decides how long a text may be.
const USUAL_CONTEXT: usize = 1 << 15;
const MOST_CONTEXT: usize = 1 << 22;

pub(crate) fn read(path: &Path, context: Option<usize>) -> Result<Checkpoint> {
    let context = config::context(context.or(Some(USUAL_CONTEXT)), None, MOST_CONTEXT)?;
    let tokenizer = folder::tokenizer_in(&folder::map(path).map_err(|error| error.to_string())?)?;
    let model = Model::from_draft(Draft::default(), vec![path.into()], false);
    Ok(Checkpoint { tokenizer, ..Checkpoint::new(Task::Tokenize { context }, vec![(String::new(), model)]) })
}
