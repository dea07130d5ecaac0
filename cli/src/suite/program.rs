//! Checks an executable as a single unit: an ordinary program, or a program that counts as one test.

use grindmark_report::{Finding, Outcome, Test};

use super::reruns::for_details;
use super::{Checked, Update, Watcher, history};
use crate::exit::{self, Error, Result};
use crate::findings::account::{Evidence, Subject};
use crate::findings::placing::{Reason, is_same_place};
use crate::findings::{lacks_details, lacks_names, lacks_origin};
use crate::process::output::Captured;
use crate::process::{Invocation, interrupt};
use crate::tool::{self, Binary, Checker, Finished, Observed, Pass, Purpose, Streams};

/// How to run a program that counts as one test.
#[derive(Clone, Copy, Default)]
pub struct AsTest<'a> {
    pub name: &'a str,
    /// Whether the test passes when the program fails, as a `should_panic` doctest does.
    pub should_fail: bool,
    /// A doctest never runs twice, so its only pass tracks origins and object names.
    pub is_doctest: bool,
    /// Whether to capture the program's output, which is then shown only if the test fails.
    pub captures: bool,
    /// Whether to show the captured output even if the test passes.
    pub shows_output: bool,
}

/// The results of one pass of a program.
struct Ran {
    checked: Checked,
    status: u8,
    evidence: Evidence,
    finished: Finished,
}

/// Checks a program that is not a test. It runs once, with our standard input and output.
pub fn run(checker: &Checker, invocation: &Invocation) -> Checked {
    let name = invocation.name();
    match check(first_pass(checker, invocation), &name) {
        Ok(Ran { mut checked, evidence, finished, .. }) => {
            checked.account.add(Subject::Whole(name), evidence);
            checked.printed.add(&Captured::whole(finished.folder.path()));
            checked
        }
        Err(error) => Checked::failed(&name, error.message),
    }
}

/// Checks a program that counts as one test. Runs the program again if that can find an uninitialised value's
/// origin, an object's name, or an address's history.
pub fn test(
    checker: &Checker,
    invocation: &Invocation,
    it: AsTest<'_>,
    watch: Watcher<'_>,
) -> Checked {
    let mut test = Test::default();
    test.name = it.name.into();
    let pass = Pass {
        subject: tool::Subject::Test(it.name),
        purpose: if it.is_doctest { Purpose::Only } else { Purpose::First },
        streams: if it.captures { Streams::Captured } else { Streams::Inherited },
        ..first_pass(checker, invocation)
    };
    watch(Update::Running(Some(it.name.into())));
    let first = check(pass, it.name);
    watch(Update::Running(None));
    let Ran { mut checked, status, evidence, finished } = match first {
        Ok(ran) => ran,
        Err(error) => {
            let mut checked = Checked::default();
            checked.account.add(Subject::Test(it.name.into()), Evidence::Lacking(error.message));
            checked.report.tests.push(test);
            return checked;
        }
    };
    watch(Update::Ended(1));

    let findings = &mut checked.report.findings;
    let allowance = checker.settings.rerun_budget(finished.time);
    let has_origins = it.is_doctest || checker.settings.track_origins;
    let tracks_origins = !has_origins && findings.iter().any(lacks_origin);
    let may_rerun = !it.is_doctest && finished.ending.cut.is_none() && !allowance.is_zero();
    let again = Pass { streams: Streams::Captured, allowance: Some(allowance), ..pass };
    if may_rerun && (tracks_origins || findings.iter().any(lacks_names)) {
        watch(Update::Rerun(
            1,
            format!("running {} again, {}", it.name, for_details(tracks_origins)),
        ));
        let again =
            Pass { purpose: Purpose::Rerun { reason: Reason::Details, tracks_origins }, ..again };
        for better in check(again, it.name).into_iter().flat_map(|it| it.checked.report.findings) {
            let same =
                findings.iter_mut().find(|it| lacks_details(it) && is_same_place(it, &better));
            same.into_iter().for_each(|same| *same = better.clone());
        }
        watch(Update::Ended(1));
    }
    let addresses = &checked.worth_watching.clone();
    if may_rerun && findings.iter().any(|it| history::is_wanted(it, addresses)) {
        watch(Update::Rerun(1, history::announcement(it.name)));
        checked.worth_watching.clear();
        let is_wanted = |it: &&mut Finding| history::is_wanted(it, addresses);
        history::fetch(findings.iter_mut().filter(is_wanted).collect(), |watches| {
            let again = Pass { purpose: Purpose::History(watches), ..again };
            Some(check(again, it.name).ok()?.checked.report.findings)
        });
        watch(Update::Ended(1));
    }
    findings
        .iter_mut()
        .chain(&mut checked.report.warnings)
        .for_each(|finding| finding.test = Some(it.name.into()));

    test.seconds = Some(finished.time.as_secs_f64());
    test.outcome = match finished.ending.cut {
        Some(cut) => cut.outcome(),
        None if (status != 0) == it.should_fail => Outcome::Passed,
        None => Outcome::Failed,
    };
    if test.outcome != Outcome::Passed && it.captures {
        let why = if it.should_fail && status == 0 {
            "It should have panicked, and did not.\n"
        } else {
            ""
        };
        test.output = Some(Captured::whole(finished.folder.path()).text() + why);
    }
    if it.shows_output || !it.captures {
        checked.printed.add(&Captured::whole(finished.folder.path()));
    }
    // For a failed doctest, `cargo test` exits with libtest's status and not with the doctest's own status.
    let harness_status =
        if test.outcome == Outcome::Passed { exit::CLEAN } else { exit::TESTS_FAILED };
    let evidence = match evidence {
        Evidence::Checked(_) if it.is_doctest => Evidence::Checked(harness_status),
        Evidence::NoCudaCall(_) if it.is_doctest => Evidence::NoCudaCall(harness_status),
        other => other,
    };
    checked.account.add(Subject::Test(it.name.into()), evidence);
    checked.report.tests.push(test);
    checked
}

fn first_pass<'a>(checker: &'a Checker, invocation: &'a Invocation) -> Pass<'a> {
    Pass {
        checker,
        invocation,
        binary: Binary::inspect(&invocation.program),
        subject: tool::Subject::Program,
        purpose: Purpose::First,
        streams: Streams::Inherited,
        allowance: None,
    }
}

fn check(pass: Pass<'_>, name: &str) -> Result<Ran> {
    if interrupt::is_requested() {
        return Err(Error::unchecked(interrupt::REASON));
    }
    if let Some(refusal) = pass.checker.tool.refusal(&pass.invocation.name(), pass.binary) {
        return Err(Error::unchecked(refusal));
    }
    let observed = pass.run()?;
    let cut = observed.finished.ending.cut.map(|it| it.reason(name));
    let stopped = observed.where_stopped(None);
    let missing_evidence = cut.or(observed.missing_evidence()).or(observed.heap_unseen_reason);
    let Observed { finished, status, evidence, children, sightings, mut report, reused, .. } =
        observed;
    report.findings.extend(sightings.into_iter().filter(|it| !it.is_doubtful).map(|it| it.finding));
    report.warnings.extend(stopped);
    let worth_watching = reused.addresses_to_watch(report.findings.iter());
    Ok(Ran {
        checked: Checked { report, account: children, worth_watching, ..Checked::default() },
        status,
        evidence: missing_evidence.map_or(evidence, Evidence::Lacking),
        finished,
    })
}
