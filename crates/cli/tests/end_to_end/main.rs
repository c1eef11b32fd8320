//! Tests of the `modelc` binary and of the code that it writes, as users run them.

mod bad_input;
mod boards;
mod build_script;
mod check;
mod commands;
mod convert;
mod data_dependent;
mod digits;
mod grouped_query;
mod input_files;
mod inspect;
mod machine_code;
mod memory;
mod narrow;
mod options;
mod sizes;
mod snapshots;
mod suites;
mod swap;
mod tflite;
mod tuning;
mod user_programs;
mod workbench;
