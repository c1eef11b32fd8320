//! The native part of `import modelc`: the driver, the command, and runs that need no Python.

mod library;
mod runner;
mod source;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;

pyo3::create_exception!(_native, Refusal, PyException);

fn refusal(error: impl Into<anyhow::Error>) -> PyErr {
    Refusal::new_err(format!("{:#}", error.into()))
}

/// Tells where this module's file is, and of a compiler for a system that has none.
#[pyfunction]
fn locate(own_file: PathBuf, spare_compiler: Option<Vec<String>>) {
    modelc_cli::stamps::set_own_file(own_file);
    modelc_harness::set_spare_compiler(spare_compiler);
}

/// Gives the exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| modelc_cli::main(arguments));
    (0..=u8::MAX).find(|&number| status == number.into()).unwrap_or(1)
}

#[pyfunction]
fn flags() -> Vec<String> {
    modelc_build::driver::flags().iter().map(|flag| format!("--{}", flag.name)).collect()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        Refusal, command, flags,
        library::Built,
        locate,
        runner::{Plan, Runner},
        source::Source,
    };
}
