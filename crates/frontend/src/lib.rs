//! Reads net.json, ONNX, TFLite, LightGBM and XGBoost models, and writes their operators in the graph's primitives.
//!
//! Each reader gives the same [`network`] form, so there is one importer behind all formats.
//! This crate knows no target.

mod boosters;
mod credits;
mod draft;
mod files;
mod import;
mod json;
mod layers;
mod model;
mod network;
mod numbers;
mod onnx;
mod operators;
mod options;
mod pixels;
mod problem;
mod schema;
mod size;
mod splits;
mod tflite;
mod trained;

pub use draft::{Draft, Setting};
pub use files::{is_own_npy, read_safetensors, read_tensor, write_npy};
pub use json::{Converted, is_own_safetensors, read_json, schema as json_schema};
pub use layers::Layer;
pub use model::Model;
pub use network::{Declared, DeclaredDim};
pub use numbers::{convert_numbers, parse_number};
pub use operators::{Operator, Types, operators};
pub use options::{Constant, ImportOptions, Imported, starred_part};
pub use pixels::{InputFormat, PixelInput, fraction};
pub use problem::{Problem, Problems};
pub use schema::{Columns, Schema};
pub use size::Size;
