//! Fetches an address's history: the objects that occupied it, which a tracker logs for `GRINDMARK_WATCH`.
//!
//! The first pass asks only which regions have reused their bytes. If a test has a finding in such a region,
//! the test runs again with the finding's address watched. So does a test that used a dead tracked object, as only
//! the history has the stack of that object's birth.

use grindmark_report::Finding;

use crate::findings::placing::is_same_place;

/// The most addresses that a tracker can watch.
const MOST_ADDRESSES: usize = 16;
/// The most times that one test is run again to fetch histories.
const MOST_RUNS: usize = 6;

/// `reused` has the findings' addresses that several objects may have occupied.
pub fn is_wanted(finding: &Finding, reused: &[u64]) -> bool {
    let lacks_birth = finding.holder.is_none()
        && finding.block.as_ref().is_some_and(|it| it.fate.is_some() && it.born_at.is_some());
    finding.history.is_empty()
        && finding.address.is_some_and(|it| lacks_birth || reused.contains(&it))
}

pub fn announcement(test: &str) -> String {
    format!("running {test} again, for the history of an address")
}

/// Gives a history to each of one test's findings. `rerun`
/// runs that test with some addresses watched.
///
/// A test may get different addresses when it runs alone than it got after other tests. Addresses also depend
/// on a race between the test's start and the harness's own allocations. So if a finding appears at a new
/// address, the test runs again with the new address watched too.
pub fn fetch(mut findings: Vec<&mut Finding>, rerun: impl Fn(&[u64]) -> Option<Vec<Finding>>) {
    findings.truncate(MOST_ADDRESSES);
    let mut addresses: Vec<u64> = findings.iter().filter_map(|it| it.address).collect();
    for _ in 0..MOST_RUNS {
        let Some(seen) = rerun(&addresses) else { return };
        let watched = std::mem::take(&mut addresses);
        for finding in &mut findings {
            let is_twin = |it: &&Finding| is_same_place(it, finding) && it.block == finding.block;
            let Some(twin) = seen.iter().find(is_twin) else { continue };
            addresses.extend(twin.address);
            if !twin.history.is_empty() {
                finding.history.clone_from(&twin.history);
            }
        }
        if addresses.iter().all(|it| watched.contains(it)) {
            return;
        }
        addresses.extend(watched);
        addresses.truncate(MOST_ADDRESSES);
    }
}
