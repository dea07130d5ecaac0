//! Maps the kinds of finding to the error kinds that suppression files use.

use crate::Finding;
use crate::scan::number_after;

#[rustfmt::skip]
pub(super) const MEMCHECK: [&str; 29] = [
    "Param", "User", "CoreMem", "Jump", "Free", "Leak", "Overlap", "Mempool", "Cond",
    "Addr1", "Addr2", "Addr4", "Addr8", "Addr16", "Addr32",
    "Value0", "Value1", "Value2", "Value4", "Value8", "Value16", "Value32",
    "FishyValue", "ReallocZero", "BadAlign", "BadSize", "UnsafeZeroSize", "SizeMismatch",
    "AlignMismatch",
];
pub(super) const CORE: [&str; 3] = ["FdBadClose", "FdNotClosed", "FdBadUse"];

/// Each row has a finding's kind, then the tool and the kind that a suppression uses for it.
const PLAIN: [(&str, &str, &str); 37] = [
    ("uninit-condition", "Memcheck", "Cond"),
    ("invalid-free", "Memcheck", "Free"),
    ("mismatched-free", "Memcheck", "Free"),
    ("client-check", "Memcheck", "User"),
    ("overlap", "Memcheck", "Overlap"),
    ("invalid-mem-pool", "Memcheck", "Mempool"),
    ("core-mem-error", "Memcheck", "CoreMem"),
    ("realloc-size-zero", "Memcheck", "ReallocZero"),
    ("invalid-alignment", "Memcheck", "BadAlign"),
    ("invalid-size-and-alignment", "Memcheck", "BadAlign"),
    ("mismatched-allocate-deallocate-size", "Memcheck", "SizeMismatch"),
    ("mismatched-allocate-deallocate-alignment", "Memcheck", "AlignMismatch"),
    ("fd-bad-close", "CoreError", "FdBadClose"),
    ("fd-not-closed", "CoreError", "FdNotClosed"),
    ("fd-bad-use", "CoreError", "FdBadUse"),
    ("race", "Helgrind", "Race"),
    ("lock-order", "Helgrind", "LockOrder"),
    ("unlock-unlocked", "Helgrind", "UnlockUnlocked"),
    ("unlock-foreign", "Helgrind", "UnlockForeign"),
    ("unlock-bogus", "Helgrind", "UnlockBogus"),
    ("pth-apierror", "Helgrind", "PthAPIerror"),
    ("misc", "Helgrind", "Misc"),
    ("dubious", "Helgrind", "Dubious"),
    ("conflicting-access", "drd", "ConflictingAccess"),
    ("mutex-err", "drd", "MutexErr"),
    ("cond-err", "drd", "CondErr"),
    ("cond-destr-err", "drd", "CondDestrErr"),
    ("cond-race-err", "drd", "CondRaceErr"),
    ("cond-wait-err", "drd", "CondWaitErr"),
    ("semaphore-err", "drd", "SemaphoreErr"),
    ("barrier-err", "drd", "BarrierErr"),
    ("rwlock-err", "drd", "RwlockErr"),
    ("holdtime-err", "drd", "HoldtimeErr"),
    ("generic-err", "drd", "GenericErr"),
    ("invalid-thread-id", "drd", "InvalidThreadId"),
    ("unimp-hg-cl-req", "drd", "UnimpHgClReq"),
    ("unimp-drd-cl-req", "drd", "UnimpDrdClReq"),
];

/// The tool, kind and extra line of the rule that would suppress `finding`, if any could.
pub(super) fn of(finding: &Finding) -> Option<(&'static str, String, Option<String>)> {
    let message = finding.message.as_str();
    let sized = |kind: &str| Some(format!("{kind}{}", number_after(message, "of size ")?));
    let (kind, extra) = if let Some(leak) = finding.leak {
        ("Leak".into(), Some(format!("match-leak-kinds: {}", leak.kind.word())))
    } else if message.starts_with("Invalid read") || message.starts_with("Invalid write") {
        (sized("Addr")?, None)
    } else if message.starts_with("Jump to the invalid") {
        ("Jump".into(), None)
    } else if finding.kind == "invalid-size" {
        // Valgrind 3.26 changed this error's message, and renamed its suppression kind from `BadSize`.
        (if message.starts_with("Unsafe") { "UnsafeZeroSize" } else { "BadSize" }.into(), None)
    } else if finding.kind == "dangling-pointer" {
        (if message.starts_with("Illegal") { "Mempool" } else { "User" }.into(), None)
    } else if finding.kind == "uninit-value" {
        (sized("Value")?, None)
    } else if let Some(rest) = message.strip_prefix("Syscall param ") {
        let parameter = rest.split_once(" points to ").or(rest.split_once(" contains "))?.0;
        ("Param".into(), Some(parameter.into()))
    } else if let Some(rest) = message.strip_prefix("Argument '") {
        let (argument, rest) = rest.split_once("' of function ")?;
        ("FishyValue".into(), Some(format!("{}({argument})", rest.split(' ').next()?)))
    } else {
        let (_, tool, kind) = PLAIN.iter().find(|(kind, ..)| *kind == finding.kind)?;
        return Some((tool, (*kind).into(), None));
    };
    Some(("Memcheck", kind, extra))
}
