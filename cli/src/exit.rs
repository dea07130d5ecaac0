//! Exit statuses, and errors that end the command.
//!
//! | Status | Meaning |
//! |---|---|
//! | 0 | checked, and clean |
//! | 99 | there are findings. This takes precedence over the rows below |
//! | 98 | nothing, or not everything, could be checked |
//! | 2 | wrong usage |
//! | other | no findings, and the build, the tests or the program failed: its own status |
//!
//! `Account::status`, in `findings/account.rs`, decides the status of a run.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub const CLEAN: u8 = 0;
pub const FINDINGS: u8 = 99;
pub const UNCHECKED: u8 = 98;
pub const USAGE: u8 = 2;
/// What libtest and Cargo exit with when a test fails.
pub const TESTS_FAILED: u8 = 101;

/// Converts `status` as a shell does: the exit code, or 128 plus the signal number.
pub fn of_process(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}

/// An error that ends the command. `message` says what went wrong, and what the user should do next.
#[derive(Debug)]
pub struct Error {
    pub message: String,
    pub status: u8,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: USAGE }
    }

    pub fn unchecked(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: UNCHECKED }
    }
}

/// Converts any error into an [`Error`] with the message "can't `what`: …" and the status `UNCHECKED`.
pub trait Doing<T> {
    fn doing(self, what: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: std::fmt::Display> Doing<T> for std::result::Result<T, E> {
    fn doing(self, what: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| Error::unchecked(format!("can't {what}: {error}")))
    }
}
