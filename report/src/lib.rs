//! Parses the logs of Valgrind, AddressSanitizer and NVIDIA's compute-sanitizer into structured findings.
//!
//! ```
//! let log = "\
//! ==7== Invalid read of size 4
//! ==7==    at 0x109151: main (main.c:5)
//! ==7==  Address 0x4a5f044 is 0 bytes after a block of size 4 alloc'd
//! ==7== ERROR SUMMARY: 1 errors from 1 contexts (suppressed: 0 from 0)
//! ";
//! let report = grindmark_report::read(log.as_bytes(), &[]);
//! assert!(report.complete);
//! assert_eq!(report.findings[0].kind, "invalid-read");
//! assert_eq!(report.findings[0].stack[0].line, Some(5));
//! ```
//!
//! [`read`] accepts Valgrind's text and XML (Memcheck, Helgrind and DRD, from any number of processes), the
//! text of AddressSanitizer, LeakSanitizer, cuda-memcheck and compute-sanitizer, and a [`Report`] saved as JSON. It detects the format itself.
//! [`read_events`] accepts the same input, and delivers its events in order, without merging repeats.
//!
//! Both functions stream their input, and accept logs as people save them: in UTF-8 or UTF-16, with any line
//! endings, colour codes, a prefix on each line, or the program's own output mixed in. Neither returns an
//! error. Anything wrong with the input is listed in the report's `problems`, and what could be read is kept.
//!
//! Reading stops with a problem at a line or XML text over 1 MiB, XML nested over 32 deep, a
//! record with over 10,000 frames and notes, or over 100,000 processes or distinct findings.

/// The hidden lines that many examples start with.
macro_rules! example_report {
    () => {
        r#"# let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
# let mut report = grindmark_report::read(log.as_bytes(), &[]);"#
    };
}

pub mod suppress;

mod asan;
mod collect;
mod event;
mod finding;
mod format;
mod frame;
mod lines;
mod report;
mod sanitizer;
mod scan;
mod valgrind;

pub use collect::read;
pub use event::Event;
pub use finding::{Block, Finding, Holder, Leak, LeakKind, Occurrence, Related};
pub use format::{NO_OUTPUT, read_events};
pub use frame::Frame;
pub use lines::decode;
pub use report::{Outcome, Report, Test};
