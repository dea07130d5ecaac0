//! The model against Memcheck's marks and its descriptions of addresses.

use testkit::Run;

use super::*;
use crate::common;

/// Checks the byte's marks, prints what the model expects of its description, and has Memcheck describe it.
fn probe(probe: &Probe, setting: Setting) {
    let mut bits = [0];
    let state =
        memcheck::get_validity(pointer(probe.address), &mut bits).ok().map(|()| bits == [0]);
    assert_eq!(state.is_some(), probe.is_accessible, "at {:#x}", probe.address);
    assert!(state.zip(probe.is_defined).is_none_or(|(a, b)| a == b), "at {:#x}", probe.address);

    let expected = probe.object.as_ref().zip(probe.place());
    let expected = expected.map_or("nothing".into(), |((_, object), (distance, side))| {
        let Object { size, name, fate, by, .. } = object;
        let may_be_nameless = setting.is_busy && matches!(fate, Some("moved" | "reset"));
        let doubt = if may_be_nameless { "perhaps " } else { "" };
        let fate = fate.map_or(String::new(), |fate| format!("{fate}; "));
        format!(
            "{doubt}is {distance} bytes {side} a block of size {size} |\
             : Class{name} ({fate}born at tests/tracker/model/mod.rs|{by} "
        )
    });
    let _alone = QUIET.write();
    valgrind::print(format_args!("EXPECT {expected}"));
    common::describe(pointer(probe.address));
}

#[track_caller]
fn check(setting: Setting, memory: impl FnOnce(&dyn Fn(*const u8))) {
    let run = Run::new(&["--num-callers=8", "--fair-sched=yes"]);
    let run = run.env("GRINDMARK_BUSY_AFTER", if setting.is_busy { "0" } else { "never" });
    let run = run.env("GRINDMARK_DETAIL", setting.detail);
    let log = run.closure(|| memory(&|memory| histories(memory, setting)));
    for record in log.records() {
        record.has(&[", points at Class"]);
    }
    assert!(!log.text.contains("Warning") && !log.text.contains("not checked"));
    let dangling = count_dangling(&log.stdout);
    log.assert_has(&format!("ERROR SUMMARY: {dangling} errors"));

    let mut seen = BTreeMap::<&str, usize>::new();
    for probe in log.text.split("EXPECT ").skip(1) {
        let (mut expected, said) = probe.split_once('\n').unwrap();
        let said = said.split(", points at ").next().unwrap().rsplit_once('\n').unwrap().0;
        if let Some(if_named) = expected.strip_prefix("perhaps ") {
            expected = if said.contains("born at") { if_named } else { "nothing" };
        }
        let record = testkit::Record(said.replace(',', ""));
        if expected == "nothing" {
            record.lacks("born at");
        } else if setting.detail == "checks" {
            record.has(&["grindmark_names_need_GRINDMARK_DETAIL_full"]).lacks("born at");
        } else {
            record.has(&expected.split('|').collect::<Vec<_>>());
        }
        for kind in ["nothing", " (born", "freed", "reset", "moved", "before", "after"] {
            *seen.entry(kind).or_default() += usize::from(expected.contains(kind));
        }
        if setting.detail == "full" {
            *seen.entry("renamed").or_default() += usize::from(said.contains("or renamed here"));
        }
    }
    assert!(
        log.text.matches("EXPECT ").count()
            > 2 * SWAPS * STEPS_BETWEEN_SWAPS / STEPS_BETWEEN_PROBES
    );
    assert!(seen.values().all(|&count| count >= 20), "too few probes of some kind: {seen:?}");
}

const PLAIN: Setting = Setting { is_mapping: false, is_busy: false, detail: "full", probe };

#[test]
fn in_a_region_from_malloc() {
    check(PLAIN, |run| run(testkit::heap(MEMORY)));
}

#[test]
fn in_a_region_from_mmap() {
    check(Setting { is_mapping: true, ..PLAIN }, |run| run(common::mapped(MEMORY)));
}

#[test]
fn in_a_busy_region() {
    check(Setting { is_mapping: true, is_busy: true, ..PLAIN }, |run| run(common::mapped(MEMORY)));
}

#[test]
fn with_checks_alone_in_a_region_from_malloc() {
    check(Setting { detail: "checks", ..PLAIN }, |run| run(testkit::heap(MEMORY)));
}

#[test]
fn with_checks_alone_in_a_region_from_mmap() {
    check(Setting { is_mapping: true, detail: "checks", ..PLAIN }, |run| {
        run(common::mapped(MEMORY))
    });
}

#[test]
fn in_a_static() {
    static mut MEMORY_IN_A_STATIC: [u8; MEMORY] = [0; MEMORY];
    check(PLAIN, |run| run((&raw mut MEMORY_IN_A_STATIC).cast()));
}

#[test]
fn on_the_stack() {
    check(PLAIN, |run| run(black_box(&mut [0u8; MEMORY]).as_mut_ptr()));
}
