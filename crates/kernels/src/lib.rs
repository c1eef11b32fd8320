//! The kernel generators of modelc.
