//! The examples under plain Valgrind: each planted bug is one report, about the right object.

use testkit::{Record, Run, example, line_of};

fn vm(arguments: &[&str]) -> testkit::Log {
    let options =
        ["--track-origins=yes", "--num-callers=30", "--show-leak-kinds=definite,possible"];
    Run::new(&options).program(example("nursery_vm"), arguments)
}

fn planted(bug: &str) -> Record {
    let [record] = vm(&[bug, "--depth", "3"]).expect();
    record
}

fn line(file: &str, marker: &str) -> String {
    line_of(&format!("examples/nursery_vm/{file}"), marker)
}

/// The optimiser may leave an instruction with no line, so only a debug build must have it.
fn site(file: &str, marker: &str) -> String {
    if cfg!(debug_assertions) { line(file, marker) } else { "nursery_vm::".into() }
}

fn label(name: &str, fate: &str, file: &str, marker: &str) -> String {
    format!(": {name} ({fate}born at examples/nursery_vm/{}", line(file, marker))
}

#[test]
fn clean_run_through_every_kind_of_collection() {
    let log = Run::new(&[]).program(example("nursery_vm"), &["--depth", "13", "--rounds", "2"]);
    log.assert_clean();
    assert!(log.stdout.contains("short-lived trees: 32766 nodes\nlong-lived tree: 16383 nodes"));
}

#[test]
fn missed_root() {
    planted("missed-root").has(&[
        "Invalid read of size 8",
        &site("eval.rs", "// missed-root"),
        "is 8 bytes inside a block of size 24 ",
        &label("Closure", "moved; ", "eval.rs", "self.object(CLOSURE"),
        &line("heap.rs", "tracker.relocate("),
        "collect",
    ]);
}

#[test]
fn missed_write_barrier() {
    let [dangling, read] = vm(&["missed-barrier", "--depth", "3"]).expect();
    dangling.has(&[
        ": Tally.count, 8 bytes inside Tally, points at Pair, which was reset (holder born at",
        &line("builtins.rs", "let instance ="),
        &label("Pair", "reset; ", "builtins.rs", "self.object(PAIR"),
        &line("nursery.rs", "tracker.reset_region("),
    ]);
    read.has(&[
        "Invalid read of size 8",
        &site("builtins.rs", "// missed-barrier"),
        "is 8 bytes inside a block of size 24 ",
        &label("Pair", "reset; ", "builtins.rs", "self.object(PAIR"),
        &line("nursery.rs", "tracker.reset_region("),
    ]);
}

#[test]
fn read_three_collections_later() {
    planted("late-read").has(&[
        "Invalid read of size 1",
        &site("eval.rs", "// late-read"),
        &label("String", "reset; ", "eval.rs", "self.string(text)"),
        &line("eval.rs", "self.push_all(body"),
    ]);
}

#[test]
fn collecting_at_every_allocation_is_clean() {
    let log = vm(&["--stress", "--depth", "2", "--rounds", "1"]);
    log.assert_clean();
    let (objects, rest) = log.stdout.lines().last().unwrap().split_once(" objects, ").unwrap();
    let collections: u32 = rest.trim_end_matches(" collections").parse().unwrap();
    assert!(collections >= objects.parse().unwrap());
}

#[test]
fn a_missed_root_under_stress_is_still_named() {
    let records = vm(&["missed-root", "--stress", "--depth", "2", "--rounds", "1"]).records();
    records[0].has(&["Invalid read of size 8", ": Closure (moved; "]);
}

#[test]
fn read_after_reset() {
    planted("read-after-reset").has(&[
        "Invalid read of size 1",
        &site("builtins.rs", "// read-after-reset"),
        "is 8 bytes inside a block of size 22 ",
        &label("String", "reset; ", "eval.rs", "self.string(text)"),
        &line("nursery.rs", "tracker.reset_region("),
    ]);
}

#[test]
fn overrun() {
    let records = vm(&["overrun", "--depth", "3"]).records();
    records[0].has(&[
        "Invalid write of size 1",
        &site("builtins.rs", "// overrun"),
        "is 0 bytes after a block of size 30 ",
        &label("String", "", "builtins.rs", "self.string(&text)"),
        &line("heap.rs", "self.tracker.alloc("),
    ]);
    // Each `concat` overruns, and Memcheck tells some of them apart by their callers.
    assert!(records.iter().all(|it| it.has(&["0 bytes after", ": String ("]).0.contains("write")));
}

#[test]
fn underrun() {
    planted("underrun").has(&[
        "Invalid read of size ",
        &site("builtins.rs", "// underrun"),
        // An optimised build reads only the two bytes that it needs.
        if cfg!(debug_assertions) { "is 8 bytes before" } else { " bytes before" },
        " a block of size 24 ",
        &label("Tally", "", "builtins.rs", "let instance ="),
        &line("heap.rs", "self.tracker.alloc("),
    ]);
}

#[test]
fn uninitialised_field() {
    vm(&["uninitialised", "--depth", "3"]).records()[0].has(&[
        "uninitialised value",
        "eval",
        "Uninitialised value was created",
        &label("Tally.note", "", "builtins.rs", "let instance ="),
        &line("heap.rs", "self.tracker.alloc("),
    ]);
}

#[test]
fn double_free() {
    planted("double-free").has(&[
        "Invalid free()",
        &site("old_space.rs", "// double-free"),
        "is 0 bytes inside a block of size 13 ",
        &label("String", "freed; ", "eval.rs", "self.string(text)"),
        "sweep",
    ]);
}

#[test]
fn leak_in_old_space() {
    let [_label_of_the_phase, unit] = vm(&["leak", "--depth", "3"]).expect();
    unit.has(&[
        "13 bytes in 1 blocks are definitely lost",
        &label("String", "", "eval.rs", "self.string(text)"),
        // Its birth, in the nursery, and not its promotion.
        &line("heap.rs", "self.tracker.alloc("),
    ]);
}

#[test]
fn bump_example() {
    let [record] = Run::new(&[]).program(example("bump"), &[]).expect();
    record.has(&[
        "Invalid read of size 8",
        "is 8 bytes inside a block of size 72 ",
        &format!(
            ": Closure (reset; born at examples/{})",
            line_of("examples/bump.rs", "= bump.alloc")
        ),
        &line_of("examples/bump.rs", "tracker.reset()"),
    ]);
}
