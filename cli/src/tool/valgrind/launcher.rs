//! Builds the Valgrind command line, both for a pass's main program and for each child program.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Kind;
use crate::tool::{Binary, GlobalAllocator, log_option};

const SYNONYMS: &str = "--soname-synonyms=";

#[derive(Clone)]
pub struct Launcher {
    pub program: PathBuf,
    /// The options that all launches of the pass share.
    pub arguments: Vec<OsString>,
    /// Environment variables that Valgrind and the hook need, whatever environment a parent gives its child.
    pub variables: Vec<(OsString, OsString)>,
    pub logs: PathBuf,
    pub kind: Kind,
}

impl Launcher {
    /// Returns the options that go before the program's path. `logs::files` parses the log names chosen here.
    pub fn options(&self, launch: usize, binary: Binary) -> Vec<OsString> {
        let mut words = self.arguments.clone();
        let log = |option: &str, name: String| log_option(option, &self.logs, &name);
        match self.kind {
            Kind::Profiler => words.push(log("--log-file", format!("%p.{launch}.log"))),
            // No `%p` in the text log's name: a forked child that opens its own text log opens no XML log.
            Kind::Memcheck | Kind::ThreadChecker => words.extend([
                log("--log-file", format!("0.{launch}.log")),
                log("--xml-file", format!("%p.{launch}.%n.xml")),
                "--child-silent-after-fork=no".into(),
            ]),
        }
        // This turns on `hook/allocators/global.c`. A program in another language may load a Rust library.
        if self.kind == Kind::Memcheck
            && matches!(binary.global_allocator, None | Some(GlobalAllocator::Custom(_)))
        {
            let given = words.iter().rev().find_map(|it| it.to_str()?.strip_prefix(SYNONYMS));
            words.push(
                format!(
                    "{SYNONYMS}grindglobal=*{}",
                    given.map_or(String::new(), |it| format!(",{it}"))
                )
                .into(),
            );
        }
        // Only origins tell the libraries' own uninitialised values from the program's, and a program never runs twice.
        if self.kind == Kind::Memcheck && binary.uses_cuda {
            words.insert(0, "--track-origins=yes".into());
        }
        words.push("--error-exitcode=0".into());
        // Without the hook to choose which children to check, Valgrind follows all of them. It skips rustc,
        // which would take minutes and starts none of the project's programs.
        let follow_all = ["--trace-children=yes", "--trace-children-skip=*/rustc"];
        words.extend(follow_all.into_iter().filter(|_| !binary.takes_hook).map(Into::into));
        words
    }
}
