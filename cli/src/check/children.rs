//! The evidence for each process that a program started.

use std::collections::HashSet;

use super::logs::LogFile;
use super::pass::Finished;
use super::routing::{Program, file_name};
use super::trace::Trace;
use super::{Checker, Invocation, heap};
use crate::findings::account::{Account, Evidence, Subject};

/// One of a child's logs.
pub struct Child<'a> {
    pub file: &'a LogFile,
    pub trace: &'a Trace,
    pub program: &'a Program,
    /// Whether no other program followed it in its process.
    pub is_last: bool,
}

impl Child<'_> {
    pub fn evidence(
        &self,
        checker: &Checker,
        parent: &Invocation,
        finished: &Finished,
    ) -> Evidence {
        let Self { file, trace, program, is_last } = *self;
        let child = Invocation { program: program.path.clone(), ..parent.clone() };
        let name = child.name();
        let blindness = (file.is_of_new_program && program.must_be_checked)
            .then(|| heap::blindness(checker, &child, program.binary, false));
        // The child of `posix_spawn` writes no mark, and does nothing but exec.
        let has_left =
            !is_last || trace.ends_in_exec || !file.is_of_new_program && !trace.is_forked;
        let has_hook =
            finished.launches.all.get(file.launch).is_some_and(|it| it.program.binary.takes_hook);

        if let Some(reason) = blindness.flatten() {
            Evidence::Lacking(format!("the child process {reason}"))
        } else if finished.stopped.contains(&file.process) && is_last {
            Evidence::Lacking(format!(
                "the child process {name} was still running 10 s after its parent had ended, and was \
                 stopped. End it and wait for it."
            ))
        } else if file.is_of_new_program && has_hook && !trace.has_started {
            Evidence::Lacking(never_started(&name))
        } else if trace.is_whole || !checker.searches_for_leaks() {
            Evidence::Checked(0)
        } else if has_left {
            Evidence::NotMeantToRun(0)
        } else {
            Evidence::Lacking(format!(
                "the child process {name} was killed before Valgrind could finish with it. End it with \
                 SIGTERM and not SIGKILL, or give up leaks with `--leak-kinds none`."
            ))
        }
    }
}

fn never_started(name: &str) -> String {
    format!(
        "the child process {name} ended before its own code had begun. Valgrind or the loader gave up, \
         and said why on its standard error, or it was killed in the second that Valgrind takes to start."
    )
}

/// Adds an entry for each child that has no log. `whole` has the forks of all the pass's logs.
pub fn account_for_unlogged(
    account: &mut Account,
    finished: &Finished,
    files: &[LogFile],
    whole: &Trace,
) {
    let logged: HashSet<usize> = files.iter().map(|it| it.launch).collect();
    let children = finished.launches.all.iter().enumerate().skip(1);
    let unlogged = children.filter(|(number, it)| it.process.is_some() && !logged.contains(number));
    let unlogged = unlogged.map(|(_, it)| never_started(&file_name(&it.program.path)));
    let lost_fork = whole.forks.values().any(|&balance| balance > 0).then(|| {
        "a forked child ended before Valgrind had opened its log. Valgrind ends a child that may not \
         create that file, as after setuid, chroot or a seccomp filter. Fork before that step, or leave \
         it out under Valgrind."
            .into()
    });
    for reason in unlogged.chain(lost_fork).chain(finished.launches.gaps.iter().cloned()) {
        account.add(Subject::Whole("a child process".into()), Evidence::Lacking(reason));
    }
}
