//! The command that starts the checker, for a pass's own program and for each of its children.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Kind;
use crate::tool::{Binary, log_option};

#[derive(Clone)]
pub struct Launcher {
    pub program: PathBuf,
    /// The options that all launches of the pass share.
    pub arguments: Vec<OsString>,
    /// What Valgrind and the hook need in the environment, whatever a child's parent gives it.
    pub variables: Vec<(OsString, OsString)>,
    pub logs: PathBuf,
    pub kind: Kind,
}

impl Launcher {
    /// All that goes before the program's path. `logs::LogFile` reads the names of the logs.
    pub fn options(&self, launch: usize, binary: Binary) -> Vec<OsString> {
        let mut words = self.arguments.clone();
        let log = |option: &str, name: String| log_option(option, &self.logs, &name);
        match self.kind {
            Kind::Profiler => words.push(log("--log-file", format!("%p.{launch}.log"))),
            // A forked child opens an XML log of its own only if it opens no text log of its own.
            Kind::Memcheck | Kind::ThreadChecker => words.extend([
                log("--log-file", format!("0.{launch}.log")),
                log("--xml-file", format!("%p.{launch}.%n.xml")),
                "--child-silent-after-fork=no".into(),
            ]),
        }
        words.push("--error-exitcode=0".into());
        // With no hook to pick among its children, Valgrind follows them all. A compiler would take
        // minutes, and starts none of the project's programs.
        let follow_all = ["--trace-children=yes", "--trace-children-skip=*/rustc"];
        words.extend(follow_all.into_iter().filter(|_| !binary.takes_hook).map(Into::into));
        words
    }
}
