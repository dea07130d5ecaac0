//! Decides, for each child process, whether it was checked to its end.

use std::collections::HashSet;

use super::LogFile;
use crate::findings::account::{Account, Evidence, Subject};
use crate::process::Invocation;
use crate::tool::valgrind::hook::routing::{Program, file_name};
use crate::tool::valgrind::hook::supervisor::Launches;
use crate::tool::valgrind::trace::Trace;
use crate::tool::valgrind::{Valgrind, heap};
use crate::tool::{self, Pass};

/// One of a child's logs.
pub struct Child<'a> {
    pub file: &'a LogFile,
    pub trace: &'a Trace,
    pub program: &'a Program,
    /// Whether this is the last log of its process, so no other checked program followed by exec.
    pub is_last: bool,
}

impl Child<'_> {
    /// `stopped` lists the children that we had to stop because they outlived the pass's main process.
    pub fn evidence(
        &self,
        valgrind: &Valgrind,
        pass: Pass<'_>,
        launches: &Launches,
        stopped: &[u32],
    ) -> Evidence {
        let Self { file, trace, program, is_last } = *self;
        let invocation = &Invocation { program: program.path.clone(), ..pass.invocation.clone() };
        let child =
            Pass { invocation, binary: program.binary, subject: tool::Subject::Program, ..pass };
        let name = invocation.name();
        let heap_unseen_reason = ((file.is_of_new_program || trace.heap_is_seen.is_some())
            && program.must_be_checked)
            .then(|| heap::unseen_reason(valgrind, child, trace.heap_is_seen));
        // Whether the process called exec. A child with no `Forked` mark is from `posix_spawn`, so it did.
        let has_execed =
            !is_last || trace.ends_in_exec || !file.is_of_new_program && !trace.is_forked;
        let has_hook = launches.all.get(file.launch).is_some_and(|it| it.program.binary.takes_hook);

        if let Some(reason) = heap_unseen_reason.flatten() {
            Evidence::Lacking(format!("the child process {reason}"))
        } else if stopped.contains(&file.process) && is_last {
            Evidence::Lacking(format!(
                "the child process {name} was still running 10 s after its parent had ended, and was \
                 stopped. End it and wait for it."
            ))
        } else if file.is_of_new_program && has_hook && !trace.has_started {
            Evidence::Lacking(never_started(&name))
        } else if trace.is_complete || !valgrind.searches_for_leaks {
            Evidence::Checked(0)
        } else if has_execed {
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

/// Adds a `Lacking` entry for each child with no log. `whole.forks` must be the sum over all the pass's logs.
pub fn account_for_unlogged(
    account: &mut Account,
    launches: &Launches,
    files: &[LogFile],
    whole: &Trace,
) {
    let logged: HashSet<usize> = files.iter().map(|it| it.launch).collect();
    let children = launches.all.iter().enumerate().skip(1);
    let unlogged = children.filter(|(number, it)| it.process.is_some() && !logged.contains(number));
    let unlogged = unlogged.map(|(_, it)| never_started(&file_name(&it.program.path)));
    let lost_fork = whole.forks.values().any(|&balance| balance > 0).then(|| {
        "a forked child ended before Valgrind had opened its log. Valgrind ends a child that may not \
         create that file, as after setuid, chroot or a seccomp filter. Fork before that step, or leave \
         it out under Valgrind."
            .into()
    });
    for reason in unlogged.chain(lost_fork).chain(launches.unchecked.iter().cloned()) {
        account.add(Subject::Whole("a child process".into()), Evidence::Lacking(reason));
    }
}
