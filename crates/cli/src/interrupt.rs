//! Ends the command on a signal without leaving temporary files, which hold the model's weights.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

static HAS_COME: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static WORK: RwLock<()> = RwLock::new(());

/// A closed pipe is among the signals, so that `modelc ops | head` ends quietly.
#[cfg(unix)]
pub fn watch() -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    // `nohup` and a shell's background jobs ask for some to be ignored.
    let is_heeded = |signal: &i32| {
        // SAFETY: all zeros is a valid action, and without a new one the call only reads.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        unsafe { libc::sigaction(*signal, std::ptr::null(), &mut action) };
        action.sa_sigaction != libc::SIG_IGN
    };
    let heeded: Vec<_> = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_heeded).chain([SIGPIPE]).collect();
    let mut signals = signal_hook::iterator::Signals::new(&heeded)?;
    for &signal in &heeded {
        signal_hook::flag::register(signal, Arc::clone(&HAS_COME))?;
    }
    std::thread::Builder::new().spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let _no_more = WORK.write();
        modelc_harness::remove_temporary_folders();
        signal_hook::low_level::emulate_default_handler(signal)
            .unwrap_or_else(|_| signal_hook::low_level::exit(128 + signal));
    })?;
    Ok(())
}

#[cfg(not(unix))]
pub fn watch() -> std::io::Result<()> {
    Ok(())
}

/// Does short work that a signal must not cut.
pub fn deferred<T>(work: impl FnOnce() -> T) -> T {
    wait_if_ending();
    let _working = WORK.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// What fails after a signal is its doing, and not worth a message.
pub fn wait_if_ending() {
    while HAS_COME.load(Ordering::SeqCst) {
        std::thread::park();
    }
}
