//! Runs of the interpreter side by side. No result depends on how many threads there are.

use modelc_ir::Result;
use std::thread;

/// Each holds a run's tensors.
const MOST_THREADS: usize = 4;
/// That of a main thread.
const STACK_BYTES: usize = 8 << 20;

pub(super) fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    // glibc keeps twice the largest block that it has seen freed, up to 32 MB. Without this it returns each layer's
    // tensors to the system, and a third of the time goes to page faults.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(31 << 20)));
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let share = |part: &[T]| part.iter().map(&work).collect::<Result<Vec<_>>>();
    thread::scope(|scope| {
        let start =
            |part| (part, thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || share(part)));
        let started: Vec<_> = items.chunks(items.len().div_ceil(threads).max(1)).map(start).collect();
        let mut results = Vec::new();
        for (part, thread) in started {
            results.extend(match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                Err(_) => share(part)?,
            });
        }
        Ok(results)
    })
}
