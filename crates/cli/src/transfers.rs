//! What `bench --profile` says of swapping.

use crate::display::{duration, layer_names, table};
use indicatif::BinaryBytes;
use modelc_harness::Timing;
use modelc_loops::{Module, TransferKind};
use serde_json::{Value, json};
use std::fmt;

/// For one run. Loads from a table count as if no two neighbouring indices named the same rows.
#[derive(Clone, Copy, Default)]
struct Traffic {
    loads: f64,
    loaded_bytes: f64,
    write_backs: f64,
    written_bytes: f64,
    /// The time that the run spent on transfers, rather than on computing.
    stall_seconds: f64,
}

pub struct Transfers<'a> {
    total: Traffic,
    layers: Vec<(&'a [String], Traffic)>,
}

impl<'a> Transfers<'a> {
    /// None unless the module swaps.
    pub fn of(module: &'a Module, timing: &Timing) -> Option<Self> {
        module.swap.as_ref()?;
        let (mut total, mut layers) = (Traffic::default(), Vec::<(&[String], Traffic)>::new());
        let times = &timing.calls[modelc_emit::profiled_calls(module).len()..];
        for (transfer, time) in modelc_emit::profiled_transfers(module).into_iter().zip(times) {
            let position = layers.iter().position(|(names, _)| *names == transfer.layers).unwrap_or_else(|| {
                layers.push((&transfer.layers, Traffic::default()));
                layers.len() - 1
            });
            let (loads, write_backs) = match transfer.kind {
                TransferKind::Load | TransferKind::Start | TransferKind::Reload => (time.count, 0.0),
                TransferKind::Rows { count, .. } => (time.count * count as f64, 0.0),
                TransferKind::WriteBack => (0.0, time.count),
                TransferKind::Wait => (0.0, 0.0),
            };
            for traffic in [&mut total, &mut layers[position].1] {
                traffic.loads += loads;
                traffic.loaded_bytes += loads * transfer.bytes as f64;
                traffic.write_backs += write_backs;
                traffic.written_bytes += write_backs * transfer.bytes as f64;
                traffic.stall_seconds += time.median;
            }
        }
        Some(Self { total, layers })
    }

    pub fn json(&self) -> Value {
        let of_layers = |(names, traffic): &(&[String], Traffic)| {
            let mut row = traffic.json();
            row["layers"] = json!(names);
            row
        };
        let mut result = self.total.json();
        result["by_layer"] = self.layers.iter().map(of_layers).collect();
        result
    }
}

impl Traffic {
    fn json(&self) -> Value {
        json!({
            "loads": self.loads as u64,
            "loaded_bytes": self.loaded_bytes as u64,
            "write_backs": self.write_backs as u64,
            "written_bytes": self.written_bytes as u64,
            "stall_seconds": self.stall_seconds,
        })
    }

    fn cells(&self, name: String) -> Vec<String> {
        let [loaded, written] =
            [self.loaded_bytes, self.written_bytes].map(|bytes| BinaryBytes(bytes as u64).to_string());
        vec![
            duration(self.stall_seconds),
            format!("{:.0}", self.loads),
            loaded,
            format!("{:.0}", self.write_backs),
            written,
            name,
        ]
    }
}

impl fmt::Display for Transfers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = ["stalls", "loads", "loaded", "write-backs", "written", "for"].map(String::from);
        let rows = self.layers.iter().map(|(names, traffic)| traffic.cells(layer_names(names)));
        let rows: Vec<_> =
            [head.into()].into_iter().chain(rows).chain([self.total.cells("the whole run".into())]).collect();
        f.write_str(&table(&rows, 5))
    }
}
