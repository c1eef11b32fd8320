//! Winograd's minimal filtering for convolutions of stride one in one or two dimensions. In one they may be dilated:
//! a tile is then outputs that lie as far apart as the taps.
//!
//! Input tiles and filters are transformed to a few points each, multiplied point by point in ordinary
//! products over the channels, and transformed back. It trades multiplications for larger weights,
//! unless those are narrow.

mod direct;
mod filters;
mod kernel;
mod narrow;
mod outliers;
mod plan;
mod transform;
mod weights;

pub use filters::Filters;
pub(crate) use kernel::generate;
pub(crate) use plan::{Plan, direct_cycles, plans};
