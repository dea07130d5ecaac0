//! The evidence for each process that a program started.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::logs::LogFile;
use super::pass::Finished;
use super::trace::Trace;
use super::{Binary, Checker, Invocation, heap};
use crate::findings::account::{Account, Evidence, Subject};

/// Adds the entry for one of a child's logs. `is_last` says that no program followed it.
pub fn account_for(
    account: &mut Account,
    checker: &Checker,
    parent: &Invocation,
    finished: &Finished,
    (file, trace): (&LogFile, &Trace),
    is_last: bool,
) {
    let child = Invocation { program: parent.folder.join(&trace.program), ..parent.clone() };
    let name = child.name();
    let blindness = file
        .is_of_new_program
        .then(|| heap::blindness(checker, &child, Binary::inspect(&child.program), false));
    // The child of `posix_spawn` writes no mark, and does nothing but exec.
    let has_left = !is_last || trace.ends_in_exec || !file.is_of_new_program && !trace.is_forked;

    let evidence = if let Some(reason) = blindness.flatten() {
        Evidence::Lacking(format!("the child process {reason}"))
    } else if finished.stopped.contains(&file.process) && is_last {
        Evidence::Lacking(format!(
            "the child process {name} was still running 10 s after its parent had ended, and was \
             stopped. End it and wait for it."
        ))
    } else if trace.is_whole || !checker.searches_for_leaks() {
        Evidence::Checked(0)
    } else if has_left {
        Evidence::NotMeantToRun(0)
    } else {
        Evidence::Lacking(format!(
            "the child process {name} was killed before Valgrind could finish with it. End it with \
             SIGTERM and not SIGKILL, or give up leaks with `--leak-kinds none`."
        ))
    };
    account.add(Subject::Whole(name), evidence);
}

/// Adds an entry for each of the project's executables that the hook saw start outside Valgrind.
pub fn account_for_unchecked(account: &mut Account, checker: &Checker, folder: &Path) {
    let Ok(list) = File::open(folder.join("outside")) else { return };
    let paths = BufReader::new(list).split(0).map_while(Result::ok);
    let paths = paths.map(|it| PathBuf::from(OsStr::from_bytes(&it)));
    let ours: BTreeSet<PathBuf> = paths.filter(|it| checker.is_projects(it)).collect();
    for path in ours.into_iter().filter(|_| !checker.has_own_rule_for_children()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let reason = format!(
            "{name} ran outside Valgrind, as a shell or another of the system's programs started it. \
             Start it directly, or accept that with `--valgrind-arg=--trace-children=yes`."
        );
        account.add(Subject::Whole(name.into()), Evidence::Lacking(reason));
    }
}
