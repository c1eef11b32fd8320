//! The plain interpreter of the primitives. It folds constants, and it is the tests' oracle.
//!
//! It shares no arithmetic with the kernels, and knows nothing of layouts or fusion.

mod arithmetic;
mod blocks;
mod compare;
mod cost;
mod distance;
mod error;
mod fold;
mod folder;
mod forest;
mod frames;
mod interpreter;
mod map;
mod movement;
mod narrow;
mod number;
mod primitive;
mod products;
mod reductions;
mod sizes;
mod spread;
mod stepper;
mod tiles;

pub use blocks::{cut_into_blocks, join_blocks, run_blocks};
pub use compare::{Mismatch, Tolerance, compare};
pub use cost::{cost, cost_of_run};
pub use distance::{Distance, percent};
pub use error::{Error, Result};
pub use fold::fold;
pub use folder::{Folder, parameters};
pub use frames::{initial_states, run_frames, run_frames_watched};
pub use interpreter::{Watcher, run};
pub use narrow::{round_filters, round_to_halves, round_to_levels};
pub use primitive::apply;
pub use spread::{Spread, add_to_spreads};
pub use stepper::Stepper;
