//! Works out an error's kind from its headline. The kinds are the XML format's names, in kebab case.

use crate::scan::{number, number_after};
use crate::{Leak, LeakKind};

/// Pairs of a headline's prefix and the kind that it indicates.
const STARTS: [(&str, &str); 25] = [
    ("Invalid read of size", "invalid-read"),
    ("Invalid write of size", "invalid-write"),
    ("Conditional jump or move", "uninit-condition"),
    ("Use of uninitialised value", "uninit-value"),
    ("Invalid free()", "invalid-free"),
    ("Mismatched free()", "mismatched-free"),
    ("Syscall param ", "syscall-param"),
    ("Jump to the invalid address", "invalid-jump"),
    ("Source and destination overlap", "overlap"),
    ("Illegal memory pool address", "invalid-mem-pool"),
    ("Uninitialised byte(s) found", "client-check"),
    ("Unaddressable byte(s) found", "client-check"),
    ("Argument '", "fishy-value"),
    ("Invalid alignment value", "invalid-alignment"),
    ("Invalid size value", "invalid-size-and-alignment"),
    ("Open file descriptor", "fd-not-closed"),
    ("Open AF_", "fd-not-closed"),
    ("Open pf-", "fd-not-closed"),
    ("Unsafe allocation with size of zero", "invalid-size"),
    ("Possible data race", "race"),
    ("Conflicting load by", "conflicting-access"),
    ("Conflicting store by", "conflicting-access"),
    ("The object at address", "mutex-err"),
    ("Lock on ", "holdtime-err"),
    ("Probably a race condition", "cond-race-err"),
];

/// Each row has a headline's prefix, a phrase that the headline must also contain, and the resulting kind.
const WITHIN: [(&str, &str, &str); 23] = [
    ("File descriptor ", "is already closed", "fd-bad-close"),
    ("File descriptor ", "", "fd-bad-use"),
    ("Mismatched ", "size value", "mismatched-allocate-deallocate-size"),
    ("Mismatched ", "alignment", "mismatched-allocate-deallocate-alignment"),
    ("Thread #", "lock order", "lock-order"),
    ("Thread #", "unlocked a not-locked", "unlock-unlocked"),
    ("Thread #", "unlocked an invalid", "unlock-bogus"),
    ("Thread #", "currently held by", "unlock-foreign"),
    ("Thread #", "'s call to", "pth-apierror"),
    ("Thread #", ": ", "misc"),
    // Newer Valgrinds start these headlines with the name of the function that was called.
    ("realloc", "() with size 0", "realloc-size-zero"),
    ("", "() invalid size value", "invalid-size"),
    // DRD's headlines end with the object that they are about.
    ("", ": condition variable 0x", "cond-wait-err"),
    ("", " locked by thread ", "cond-destr-err"),
    ("", ": cond 0x", "cond-err"),
    ("", ": mutex 0x", "mutex-err"),
    ("", ": semaphore 0x", "semaphore-err"),
    ("", ": barrier 0x", "barrier-err"),
    ("", ": rwlock 0x", "rwlock-err"),
    ("pthread_", ": invalid thread ID", "invalid-thread-id"),
    ("The annotation macro", "helgrind.h", "unimp-hg-cl-req"),
    ("The annotation macro", "drd.h", "unimp-drd-cl-req"),
    ("", " contains unaddressable byte(s)", "core-mem-error"),
];

const LEAKS: [(&str, &str); 4] = [
    ("are definitely lost", "leak-definitely-lost"),
    ("are indirectly lost", "leak-indirectly-lost"),
    ("are possibly lost", "leak-possibly-lost"),
    ("are still reachable", "leak-still-reachable"),
];

pub(super) fn of_headline(line: &str) -> Option<&'static str> {
    if let Some(leak) = leak(line) {
        return Some(LEAKS[leak.kind as usize].1);
    }
    let within =
        WITHIN.iter().filter(|(start, rest, _)| line.starts_with(start) && line.contains(rest));
    let starts = STARTS.iter().filter(|(start, _)| line.starts_with(start));
    starts.map(|it| it.1).chain(within.map(|it| it.2)).next()
}

/// Converts an XML kind to kebab case, so `InvalidRead` becomes `invalid-read`. Unknown kinds work too.
pub(super) fn of_xml(kind: &str) -> String {
    let mut kebab = String::new();
    let mut previous = '-';
    for character in kind.trim().chars() {
        let character = if character.is_alphanumeric() { character } else { '-' };
        if character.is_uppercase() && previous.is_lowercase() {
            kebab.push('-');
        }
        kebab.extend(character.to_lowercase());
        previous = character;
    }
    if kebab.is_empty() { "unknown".into() } else { kebab }
}

/// Reads `5,965 (128 direct, 5,837 indirect) bytes in 2 (+1) blocks are definitely lost in …`.
pub(super) fn leak(line: &str) -> Option<Leak> {
    let bytes = number(line)?;
    let kind = LEAKS.iter().position(|(words, _)| line.contains(words))?;
    let (blocks, indirect_bytes) =
        (number_after(line, " bytes in ")?, number_after(line, " direct, ").unwrap_or(0));
    Some(Leak { kind: LeakKind::ALL[kind], bytes, blocks, indirect_bytes })
}
