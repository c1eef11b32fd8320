//! Each graph pass gives the graph that is expected of it, and that graph computes what the original did.

mod choose_layouts;
mod contract;
mod fold_constants;
mod fuse;
mod harness;
mod large_images;
mod narrow_integers;
mod net;
mod random_graphs;
mod recognize;
mod simplify;
mod structure;
mod unfuse;
