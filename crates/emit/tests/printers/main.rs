//! Hand-built modules, printed in both languages, compiled and run.

mod api;
mod cases;
mod modules;
mod no_std;
mod oracle;
mod sample;
mod suite;
mod tables;
mod tools;
