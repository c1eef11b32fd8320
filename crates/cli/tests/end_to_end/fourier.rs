//! Fourier transforms of every kind of length, against their definition.

use crate::workbench::Workbench;
use modelc_ir::Tensor;
use serde_json::{Value, json};
use std::f64::consts::TAU;

const ROWS: usize = 3;

#[derive(Clone, Copy)]
struct Transform {
    points: usize,
    parts: usize,
    /// Zero for as many as the points.
    length: usize,
    is_inverse: bool,
    is_onesided: bool,
}

const COMPLEX: Transform = Transform { points: 0, parts: 2, length: 0, is_inverse: false, is_onesided: false };
const REAL: Transform = Transform { parts: 1, is_onesided: true, ..COMPLEX };
const TO_REAL: Transform = Transform { is_inverse: true, is_onesided: true, ..COMPLEX };

impl Transform {
    fn model(self, points: Value) -> String {
        let inputs = &["x", "length"][..1 + usize::from(self.length > 0)];
        let attributes = json!({"inverse": u8::from(self.is_inverse), "onesided": u8::from(self.is_onesided)});
        json!({"modelc": 1, "opset": 24, "inputs": [{"name": "x", "shape": [ROWS, points, self.parts]}],
            "weights": {"length": {"type": "i64", "shape": [], "values": [self.length]}},
            "nodes": [{"op": "DFT", "inputs": inputs, "attributes": attributes}]})
        .to_string()
    }

    fn by_definition(self, x: &[f32]) -> Tensor {
        let to_real = self.is_inverse && self.is_onesided;
        let own_length = if to_real { 2 * (self.points - 1) } else { self.points };
        let length = if self.length > 0 { self.length } else { own_length };
        let bins = if self.is_onesided && !to_real { length / 2 + 1 } else { length };
        let (sign, scale) = if self.is_inverse { (1.0, 1.0 / length as f64) } else { (-1.0, 1.0) };
        let turns = Vec::from_iter((0..length).map(|step| (sign * TAU * step as f64 / length as f64).sin_cos()));
        let mut y = Vec::new();
        for (row, bin) in x.chunks(self.points * self.parts).flat_map(|row| (0..bins).map(move |bin| (row, bin))) {
            let (mut real, mut imaginary, mut n) = (0.0, 0.0, 0);
            while n < self.points.min(length) {
                let (a, b) = (row[n * self.parts] as f64, if self.parts == 2 { row[2 * n + 1] as f64 } else { 0.0 });
                let ((sin, cos), times) =
                    (turns[n * bin % length], if to_real && 2 * n % length > 0 { 2.0 } else { 1.0 });
                (real, imaginary, n) = (real + times * (a * cos - b * sin), imaginary + a * sin + b * cos, n + 1);
            }
            y.extend([real, imaginary].map(|part| (part * scale) as f32).into_iter().take(2 - usize::from(to_real)));
        }
        Tensor::new([ROWS, bins, 2 - usize::from(to_real)], y)
    }

    fn write_data(self, bench: &Workbench, folder: &str) {
        let mut random = fastrand::Rng::with_seed(self.points as u64);
        let x = Vec::from_iter((0..ROWS * self.points * self.parts).map(|_| random.f32() - 0.5));
        bench.write_tensor(&format!("{folder}/output_0.npy"), self.by_definition(&x));
        bench.write_tensor(&format!("{folder}/input_0.npy"), Tensor::new([ROWS, self.points, self.parts], x));
    }
}

#[test]
fn every_kind_of_length_is_right() {
    let bench = Workbench::new();
    let transforms = [
        Transform { points: 400, ..REAL },
        Transform { points: 1125, is_inverse: true, ..COMPLEX },
        Transform { points: 3 * 127, ..COMPLEX },
        Transform { points: 257, ..TO_REAL },
        Transform { points: 251, ..REAL },
        Transform { points: 2 * 131, is_inverse: true, ..COMPLEX },
        Transform { points: 132, length: 263, ..TO_REAL },
        Transform { points: 100, length: 256, ..REAL },
        Transform { points: 300, length: 139, ..COMPLEX },
        Transform { points: 1, length: 149, ..COMPLEX },
    ];
    for (number, transform) in transforms.into_iter().enumerate() {
        bench.write(&format!("cases/{number}/model.json"), transform.model(transform.points.into()));
        transform.write_data(&bench, &format!("cases/{number}/test_data_set_0"));
    }
    bench.succeeds("modelc check cases --tolerance element --target native").prints("10 right");
}

#[test]
fn a_length_may_be_left_to_run_time() {
    let bench = Workbench::new();
    for (name, transform) in [("real", REAL), ("to-real", TO_REAL)] {
        bench.write(&format!("cases/{name}/model.json"), transform.model("n".into()));
        for (number, points) in [2, 97, 107, 108, 211, 500].into_iter().enumerate() {
            Transform { points, ..transform }.write_data(&bench, &format!("cases/{name}/test_data_set_{number}"));
        }
    }
    bench.succeeds("modelc check cases --tolerance element --target native --dim n=2..500").prints("2 right");
}

#[test]
fn work_and_memory_grow_as_n_log_n() {
    let bench = Workbench::new();
    for (points, options) in [(json!(8192), ""), (json!(4099), ""), (json!("n"), "--dim n=1..4099")] {
        bench.write("net.json", COMPLEX.model(points));
        bench.succeeds(&format!("modelc build net.json -o net.c --target portable --report report.json {options}"));
        let report: Value = bench.text("report.json").parse().unwrap();
        let [macs, arena, data] = ["macs", "arena_bytes", "data_bytes"].map(|key| report[key].as_u64().unwrap());
        // A matrix of 4,099 points takes 200 million multiply-adds, and 270 MB.
        assert!(macs < 25_000_000 && arena + data < 3_000_000, "{macs} {arena} {data}");
    }
}
