//! Catches SIGINT, SIGTERM and SIGHUP. The handlers only set a flag, so we can stop children and still report.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub const REASON: &str = "interrupted: these are the findings so far";

static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static TERMINATION: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn catch() {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // If this fails, the signal keeps its default action, and we only lose the orderly shutdown.
        let _ = signal_hook::flag::register(signal, Arc::clone(&FLAG));
    }
    for signal in [SIGTERM, SIGHUP] {
        let _ = signal_hook::flag::register(signal, Arc::clone(&TERMINATION));
    }
}

/// Ends the run as Ctrl-C would.
pub fn raise() {
    FLAG.store(true, Ordering::Relaxed);
}

pub fn is_requested() -> bool {
    FLAG.load(Ordering::Relaxed)
}

/// Whether SIGTERM or SIGHUP has arrived. Ctrl-C does not count.
pub fn is_termination() -> bool {
    TERMINATION.load(Ordering::Relaxed)
}
