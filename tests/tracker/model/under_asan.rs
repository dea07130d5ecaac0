//! The model against AddressSanitizer's shadow memory and its reports.

use testkit::asan;

use super::*;
use crate::common;

#[cfg(under_asan)]
fn is_poisoned(address: usize) -> bool {
    unsafe extern "C" {
        safe fn __asan_address_is_poisoned(address: usize) -> i32;
    }
    __asan_address_is_poisoned(address) != 0
}

#[cfg(not(under_asan))]
fn is_poisoned(_: usize) -> bool {
    unreachable!("only the instrumented copy of a test probes")
}

/// Checks the byte's poison. If it has any, prints what the model expects of the report, and reads it.
fn probe(probe: &Probe, _: Setting) {
    let _alone = QUIET.write();
    let is_poisoned = is_poisoned(probe.address);
    assert!(!(probe.is_accessible && is_poisoned), "{:#x} is poisoned", probe.address);
    assert!(is_poisoned || probe.shares_granule, "{:#x} is open", probe.address);
    if !is_poisoned {
        return;
    }
    let expected = probe.object.as_ref().zip(probe.place());
    let expected = expected.map_or("nothing".into(), |((_, object), (distance, side))| {
        let Object { size, name, fate, by, born_by, .. } = object;
        let (end, death) = fate.map_or_else(Default::default, |fate| {
            (format!(", which was {fate}"), format!("|{fate} here:|{by}"))
        });
        format!(
            "is {distance} byte| {side} Class{name} ({size} byte|){end}; born at tests/tracker/model/mod.rs|\
             born here:|{born_by}{death}"
        )
    });
    eprintln!("EXPECT {expected}");
    testkit::read(pointer(probe.address));
}

#[track_caller]
fn check(is_mapping: bool, memory: impl FnOnce(&dyn Fn(*const u8))) {
    let setting = Setting { is_mapping, is_busy: false, detail: "full", probe };
    let log = asan::closure(|| memory(&|memory| histories(memory, setting)));
    let (dangling, probes) = (count_dangling(&log.stdout), log.text.matches("EXPECT ").count());
    assert_eq!(log.text.matches(", points at Class").count(), dangling);
    assert_eq!(log.reports().len(), dangling + probes);

    let mut seen = BTreeMap::<&str, usize>::new();
    for probe in log.text.split("EXPECT ").skip(1) {
        let (expected, said) = probe.split_once('\n').unwrap();
        let report = testkit::Record(said.split("grindmark: error at").next().unwrap().into());
        match expected {
            "nothing" => report.lacks("born at"),
            _ => report.has(&Vec::from_iter(expected.split('|'))),
        };
        for kind in ["nothing", "freed", "reset", "moved", "before", "after"] {
            *seen.entry(kind).or_default() += usize::from(expected.contains(kind));
        }
    }
    assert!(seen.values().all(|&count| count >= 20), "too few probes of some kind: {seen:?}");
}

#[test]
fn in_a_region_from_malloc() {
    check(false, |run| run(testkit::heap(MEMORY)));
}

#[test]
fn in_a_region_from_mmap() {
    check(true, |run| run(common::mapped(MEMORY)));
}

#[test]
fn on_the_stack() {
    check(false, |run| run(black_box(&mut [0u8; MEMORY]).as_mut_ptr()));
}
