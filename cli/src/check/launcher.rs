//! The command that starts the checker, for a pass's own program and for each of its children.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use super::Binary;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    /// Memcheck, Helgrind and DRD.
    Xml,
    /// Valgrind's other tools.
    Text,
    ComputeSanitizer,
}

#[derive(Clone)]
pub struct Launcher {
    pub program: PathBuf,
    /// The options that all launches of the pass share.
    pub arguments: Vec<OsString>,
    /// What Valgrind and the hook need in the environment, whatever a child's parent gives it.
    pub variables: Vec<(OsString, OsString)>,
    pub logs: PathBuf,
    pub format: LogFormat,
}

impl Launcher {
    /// All that goes before the program's path. `logs::LogFile` reads the names of the logs.
    pub fn options(&self, launch: usize, binary: Binary) -> Vec<OsString> {
        let mut words = self.arguments.clone();
        match self.format {
            LogFormat::ComputeSanitizer => {
                // Its own status says nothing of a program that made no CUDA call, so a shell notes that.
                let script = r#""$@"; status=$?; echo $status >"$0"; exit $status"#;
                words.push(self.log_option("--log-file", "0.log"));
                words.extend(["/bin/sh", "-c", script].map(Into::into));
                words.push(self.logs.join("status").into());
                return words;
            }
            LogFormat::Text => {
                words.push(self.log_option("--log-file", &format!("%p.{launch}.log")))
            }
            // A forked child opens an XML log of its own only if it opens no text log of its own.
            LogFormat::Xml => words.extend([
                self.log_option("--log-file", &format!("0.{launch}.log")),
                self.log_option("--xml-file", &format!("%p.{launch}.%n.xml")),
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

    /// The checker expands `%` in the path, so each one in the folder's name is doubled.
    fn log_option(&self, option: &str, name: &str) -> OsString {
        let parts: Vec<&[u8]> = self.logs.as_os_str().as_bytes().split(|&it| it == b'%').collect();
        let folder = OsString::from_vec(parts.join(&b"%%"[..]));
        [OsStr::new(option), "=".as_ref(), &folder, "/".as_ref(), name.as_ref()]
            .into_iter()
            .collect()
    }
}
