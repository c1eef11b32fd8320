//! Makes of a picture, a sound or a table the tensor that a model's input takes, for `--input` and `--calibrate`.

mod kind;
mod preparation;
mod reader;
#[cfg(feature = "readers")]
mod readers;

pub use kind::Kind;
pub use preparation::{Preparation, Resize};
pub use reader::{Data, Reader, is_rate};
#[cfg(feature = "readers")]
pub use readers::Rows;
#[cfg(feature = "readers")]
pub use readers::read_speech;
