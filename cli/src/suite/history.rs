//! The history of a finding's address, which a tracker logs if `GRINDMARK_WATCH` has that address.
//!
//! A first pass asks only which regions have had their bytes reused. A test with a finding in one
//! then runs again, with the address watched.

use grindmark_report::Finding;

use crate::findings::placing::is_same_place;

/// A tracker watches at most this many.
const MOST_ADDRESSES: usize = 16;
/// How often one test may run again for its histories.
const MOST_RUNS: usize = 6;

pub fn announcement(test: &str) -> String {
    format!("running {test} again, for the history of an address")
}

/// Gives a history to each of one test's findings whose address has had several occupants. `rerun`
/// runs that test with some addresses watched.
///
/// A test that runs alone may get other addresses than it had after other tests, and they also depend on
/// how its start races with the harness's own allocations. So if a finding turns up at a new address, the
/// test runs again with that watched too.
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
            let arrivals =
                twin.history.iter().filter(|it| ["born", "moved in"].contains(&&*it.event));
            // With no block, the latest occupant has gone too, and its history is all that there is.
            let least = if twin.object.is_some() { 2 } else { 1 };
            if arrivals.count() >= least {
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
