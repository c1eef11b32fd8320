//! Scalar code for any machine. The other records start from this one.

mod table;

pub(super) use table::entry;

use super::{Architecture, Class, Record};

pub(super) const ANY: Architecture = Architecture {
    c_condition: |_| "1",
    headers: &[],
    msvc_condition: None,
    c_detection: "",
    c_after_run: "",
    rust_condition: Some(|_| "all()"),
    rust_intrinsics: None,
    rust_detection: "",
    rust_prefetch: "let _ = (from, at);",
    cargo: None,
};

pub(super) const PORTABLE: Record = Record {
    name: "portable",
    target: "portable",
    falls_back: false,
    is_in_auto: true,
    class: Class::Any,
    extends: None,
    lanes: 1,
    // The fewest of the hosts.
    registers: 16,
    multiplies: &[],
    has_masks: false,
    loads_early: false,
    is_jitted: false,
    assembly: None,
    types: &[],
    vectors: |_| None,
    scalars: |_| None,
    architecture: &ANY,
    features: None,
    is_detected: false,
    compilers: None,
    pragmas: "",
    runs_here: || true,
};

pub(super) const HOST: Record = Record { class: Class::Host, runs_here: || false, ..PORTABLE };
