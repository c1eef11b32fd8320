//! Runs and times generated Rust. mod.rs describes the protocol, and appends the models.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::time::Instant;

const STATUS_EXIT: i32 = 64;

type Run<'a> = &'a mut dyn FnMut(&[Buffer], &mut [Buffer]);
type Serve<'a> = &'a mut dyn FnMut(Run);

struct Model {
    id: usize,
    calls: usize,
    /// The size of each, and that of its element.
    inputs: &'static [(usize, usize)],
    /// The same, and a byte that is valid in its type.
    outputs: &'static [(usize, usize, u8)],
    start: fn(Serve),
    /// Its worst run then counts, and no two share a sample.
    is_streaming: bool,
}

#[derive(Clone)]
#[repr(align(64))]
struct CacheLine(#[allow(dead_code)] [u8; 64]);

struct Buffer {
    lines: Vec<CacheLine>,
    start: usize,
    bytes: usize,
}

impl Buffer {
    /// Unless it is for timing, it has no more alignment than its element.
    fn new(bytes: usize, element_bytes: usize, is_timed: bool) -> Self {
        let start = if is_timed { 0 } else { element_bytes };
        Self { lines: vec![CacheLine([0; 64]); (start + bytes).div_ceil(64)], start, bytes }
    }

    fn elements<T>(&self) -> &[T] {
        // SAFETY: the lines cover the bytes and suit the element, and those of a bool tensor are 0 or 1.
        unsafe { std::slice::from_raw_parts(self.lines.as_ptr().byte_add(self.start).cast(), self.bytes / size_of::<T>()) }
    }

    fn elements_mut<T>(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe {
            let first = self.lines.as_mut_ptr().byte_add(self.start);
            std::slice::from_raw_parts_mut(first.cast(), self.bytes / size_of::<T>())
        }
    }
}

thread_local! {
    /// When the current call began, and one sample: the run's seconds, then each call's seconds and count.
    static PROFILE: RefCell<(Instant, Vec<f64>)> = RefCell::new((Instant::now(), Vec::new()));
}

#[allow(dead_code)]
fn profile_begin(call: usize) {
    PROFILE.with_borrow_mut(|(start, sample)| {
        sample[2 + 2 * call] += 1.0;
        *start = Instant::now();
    });
}

#[allow(dead_code)]
fn profile_end(call: usize) {
    PROFILE.with_borrow_mut(|(start, sample)| sample[1 + 2 * call] += start.elapsed().as_secs_f64());
}

/// One byte more than asked for, so that the arena can start at an odd address.
fn garbage(bytes: usize) -> Vec<MaybeUninit<u8>> {
    std::hint::black_box(vec![MaybeUninit::new(0xff); bytes + 1])
}

fn fail(status: i32, error: &dyn std::fmt::Display) -> ! {
    eprintln!("{error}");
    std::process::exit(STATUS_EXIT + status)
}

fn time_runs(model: &Model, run: &mut dyn FnMut(), seconds: f64, results: &mut Vec<u8>) {
    let (began, mut runs, mut samples) = (Instant::now(), 1, 0);
    while samples < 3 || began.elapsed().as_secs_f64() < seconds {
        PROFILE.with_borrow_mut(|(_, sample)| sample.fill(0.0));
        let start = Instant::now();
        (0..runs).for_each(|_| run());
        let took = start.elapsed().as_secs_f64();
        // A sample must be long beside the clock's own cost.
        if samples == 0 && !model.is_streaming && took < f64::max(2e-5, seconds / 1e4) {
            runs *= 2;
            continue;
        }
        PROFILE.with_borrow_mut(|(_, sample)| {
            sample[0] = took;
            results.extend(sample.iter().flat_map(|total| (total / f64::from(runs)).to_le_bytes()));
        });
        samples += 1;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let (id, frames, seconds): (usize, usize, f64) =
        (arguments[1].parse()?, arguments[2].parse()?, arguments[3].parse()?);
    let model = MODELS.iter().find(|model| model.id == id).ok_or("no such model")?;
    let buffer = |bytes, element_bytes| Buffer::new(bytes, element_bytes, seconds > 0.0);
    let mut inputs: Vec<_> = model.inputs.iter().map(|&(bytes, element)| buffer(bytes, element)).collect();
    let mut outputs: Vec<_> = model.outputs.iter().map(|&(bytes, element, _)| buffer(bytes, element)).collect();
    PROFILE.with_borrow_mut(|(_, sample)| sample.resize(1 + 2 * model.calls, 0.0));

    let mut results = Vec::new();
    (model.start)(&mut |run| {
        for _ in 0..frames {
            for input in &mut inputs {
                std::io::stdin().read_exact(input.elements_mut()).expect("an input");
            }
            for (output, &(.., poison)) in outputs.iter_mut().zip(model.outputs) {
                output.elements_mut().fill(poison);
            }
            run(&inputs, &mut outputs);
            outputs.iter().for_each(|output| results.extend_from_slice(output.elements()));
        }
        if seconds > 0.0 {
            time_runs(model, &mut || run(&inputs, &mut outputs), seconds, &mut results);
        }
    });
    Ok(std::io::stdout().write_all(&results)?)
}
