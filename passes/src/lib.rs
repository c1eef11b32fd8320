//! The passes of modelc, from graph to loop IR. They know no file format and no language.

mod anatomy;
mod assign_bags;
mod choose_kernels;
pub mod choose_layouts;
mod dead_bags;
pub mod fold_constants;
pub mod fuse;
mod global_data;
mod gpu;
mod link;
mod memory;
mod narrow;
pub mod narrow_integers;
mod pack_weights;
mod pipeline;
mod plan_memory;
mod probes;
mod program;
pub mod recognize;
mod reuse_bags;
mod rewrite;
mod schedule;
pub mod simplify;
mod sizes;
mod split;
mod swap;
mod tied;
mod tuning;

pub use anatomy::{Anatomy, StepFacts, Tenant};
pub use global_data::DataEntry;
pub use memory::{Budget, Memory, Swapping};
pub use modelc_kernels::Optimize;
pub use narrow::calibrate::{Batch, Calibration, calibrate};
pub use narrow::{Accuracy, Narrowed, Narrowing, OutputError, Precision, Trial};
pub use pipeline::{Compiled, EntryPoint, Options, compile, compile_entries, narrowed, pass_names, passes_for};
pub use tuning::{Choices, Chosen, Key};
