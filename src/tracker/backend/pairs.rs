//! Notices an access or a move that began and never ended.

use super::log;
use crate::sys::os;

/// How many waits, of about 100 ms in all, another thread gets to end its access or move.
const PATIENCE: usize = 500;

/// Logs a warning if an access or a move was never ended, because its dead bytes have stayed unchecked.
pub(super) extern "C" fn warn_if_unended() {
    let counts = || query!(|ledger, proof| ledger.pairs(proof)).unwrap_or_default();
    let (open, ended) = counts();
    // Another thread may simply be inside its allocator now, so wait to see whether any access or move ends.
    let goes_on = |attempt| {
        os::wait(attempt);
        counts().1 > ended
    };
    if open > 0 && !(0..PATIENCE).any(goes_on) {
        log(
            "grindmark: not checked: an access, an access_all or a move was never ended, so the uses \
             of the dead memory that it opened have gone unreported. Don't leave one by an exception, a \
             jump or a fork. In C++, use the guards in grindmark.hpp.",
        );
    }
}
