//! The reference interpreter of modelc.
