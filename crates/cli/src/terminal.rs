//! All that goes to stderr: notes, warnings, errors and progress. Colour and progress are for a terminal only.

use anstream::eprintln;
use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// Quicker work shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(120);

static IS_QUIET: AtomicBool = AtomicBool::new(false);
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn be_quiet() {
    IS_QUIET.store(true, Ordering::Relaxed);
    BARS.set_draw_target(ProgressDrawTarget::hidden());
}

pub fn is_quiet() -> bool {
    IS_QUIET.load(Ordering::Relaxed)
}

pub fn note(message: impl Display) {
    if !is_quiet() {
        say(AnsiColor::Cyan, "note", message);
    }
}

pub fn warning(message: impl Display) {
    say(AnsiColor::Yellow, "warning", message);
}

pub fn error(message: impl Display) {
    say(AnsiColor::Red, "error", message);
}

fn say(colour: AnsiColor, label: &str, message: impl Display) {
    crate::interrupt::wait_if_ending();
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let message = modelc_ir::printable(&message.to_string());
    BARS.suspend(|| eprintln!("{style}{label}{style:#}: {message}"));
}

/// A bar of this many steps, which clears itself at the end.
pub fn bar(steps: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = BARS.add(ProgressBar::new(steps).with_style(style).with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(TICK);
    bar
}

/// Does the work, and says what it is once it has taken a while.
pub fn working<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_busy, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                let spinner = bar(0, "{spinner} {msg} {elapsed}").with_message(doing).with_elapsed(PATIENCE);
                done.recv().ok();
                spinner.finish_and_clear();
            }
        });
        work()
    })
}
