//! Hand-built modules, printed in both languages, compiled and run.

mod api;
mod modules;
mod sample;
mod tools;
