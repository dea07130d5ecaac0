//! What a project with many findings needs: a baseline, one error for one mistake, and news of stuck tests.

mod common;

use std::fs;
use std::path::Path;
use std::time::Duration;

use common::{Ran, grind_with, in_project, project};

const WRAPPERS: &str = "
    #[inline(never)] fn raw_block(size: usize) -> *mut u8 { vec![1u8; size].leak().as_mut_ptr() }
    #[inline(never)] fn counted_block(size: usize) -> *mut u8 { raw_block(size) }
    fn open_config() { std::hint::black_box(counted_block(40)); }
    fn open_cursor() { std::hint::black_box(counted_block(40)); }
";
const OLD: &str = "#[test] fn old() { open_config() }";

fn run(root: &Path, source: &str, options: &str) -> Ran {
    fs::write(root.join("src/lib.rs"), source).unwrap();
    grind_with(format!("test --lib {options}").trim_end(), in_project(root))
}

#[test]
fn a_baseline_passes_old_findings_and_fails_new_ones() {
    const LEAK: &[&str] = &["leak-definitely-lost"];
    let root = project("", "");
    run(&root, &[WRAPPERS, OLD].concat(), "--emit json=old.json").is(99, LEAK);
    let moved =
        run(&root, &["\n\n", OLD, WRAPPERS].concat(), "--baseline old.json --emit json=old.json");
    moved
        .is(0, &[])
        .says("no new findings")
        .says("baseline: 1 known, 0 gone")
        .says("test old ... ok");

    // The report of a run that had a baseline serves as one too, however an editor has saved it.
    let saved = fs::read_to_string(root.join("old.json")).unwrap().replace('\n', "\r\n");
    fs::write(root.join("old.json"), format!("\u{feff}{saved}")).unwrap();
    let manifest = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    fs::write(
        root.join("Cargo.toml"),
        manifest + "[package.metadata.grind]\nbaseline = 'old.json'",
    )
    .unwrap();
    let changed = |test: &str| run(&root, &format!("{WRAPPERS}#[test] fn old() {{ {test} }}"), "");
    changed("open_cursor()").is(99, LEAK).says("0 known, 1 gone");
    changed("for _ in 0..2 { open_config() }").is(99, LEAK).says("have grown");
    changed("").is(0, &[]).says("gone since the baseline: 40 bytes in 1 Vec<u8> leaked");

    run(&root, "#[test] fn renamed() {}", "").is(0, &[]).says("0 known, 1 gone");

    let other = run(&root, &[WRAPPERS, OLD, "#[test] fn other() {}"].concat(), "other");
    assert!(!other.is(0, &[]).stderr.contains("gone"), "{}", other.stderr);
    for bad in ["missing.json", "Cargo.toml"] {
        run(&root, OLD.replace("open_config()", "").as_str(), &format!("--baseline {bad}"))
            .is(2, &[])
            .says(bad);
    }
}

#[test]
fn another_mistake_at_a_known_place_is_new() {
    let root = project("", "");
    let source = |mistakes: [&str; 2]| {
        let [pointer, block] = mistakes;
        format!(
            "#[test] fn reads() {{ let all = vec![1u64; 4]; unsafe {{ let at = {pointer}; at.read_volatile(); }} }}
             #[test] fn leaks() {{ std::mem::forget(std::hint::black_box({block})) }}"
        )
    };
    let kinds = ["invalid-read", "leak-definitely-lost"];
    run(&root, &source(["all.as_ptr().add(4)", "vec![0u8; 64]"]), "--emit json=old.json")
        .is(99, &kinds);
    run(&root, &source(["all.clone().as_ptr()", "Box::new(0u8)"]), "--baseline old.json")
        .is(99, &kinds);
}

#[test]
fn leaks_through_one_wrapper_are_one_cause_for_each_caller() {
    let tests = "#[test] fn again() { open_config() } #[test] fn new() { open_cursor() }";
    let ran = run(&project("", ""), &[WRAPPERS, OLD, tests].concat(), "");
    ran.says("3 findings with 2 causes").says("it::open_config").says("it::open_cursor");
}

#[test]
fn a_lost_block_is_shown_once_with_what_it_holds() {
    let source = "struct Session(Vec<String>, Box<u32>);
        #[test] fn forgets() {
            let names = Vec::from_iter((0..3).map(|_| String::from(\"name\")));
            std::mem::forget(std::hint::black_box(Box::new(Session(names, Box::new(7)))));
        }";
    let ran = run(&project("", ""), source, "");
    ran.says("in 1 Box<it::Session> leaked")
        .says("it holds 72 bytes in 1 Vec<String>, 12 bytes in 3 String, 4 bytes in 1 Box<u32>");
    assert_eq!(ran.stderr.matches("error[").count(), 1, "{}", ran.stderr);
}

#[test]
fn a_dead_objects_birth_is_at_the_allocators_caller() {
    let dependency = format!(
        "[dependencies]\ngrindmark = {{ path = '{}/..' }}\n[profile.dev.package.'*']\ndebug = false",
        env!("CARGO_MANIFEST_DIR")
    );
    let root = project(&dependency, "");
    let heap = "pub struct Heap(pub grindmark::Tracker, pub *const u8);
        impl Heap {
            fn announce(&self) { self.0.alloc_zeroed(self.1, 8, grindmark::Name::new(\"Value\")) }
            fn carve(&self) { self.announce() }
            fn refill(&self) { self.carve() }
            pub fn take(&self) { self.refill() }
        }";
    fs::write(root.join("src/heap.rs"), heap).unwrap();
    let test = "mod heap;
        #[test] fn stale() {
            let space = [0u8; 64];
            let heap = heap::Heap(grindmark::Tracker::new(), space.as_ptr());
            heap.0.add_region(heap.1, 64);
            heap.take();
            heap.0.reset();
            std::hint::black_box(unsafe { heap.1.read_volatile() });
        }";
    let ran = run(&root, test, "");
    ran.is(99, &["invalid-read"])
        .says("note: born here\n --> src/lib.rs:6")
        .says("it::stale (src/lib.rs:6)");
    assert!(!ran.stderr.contains("src/tracker/"), "{}", ran.stderr);
}

const STUCK: &str = "
    fn wait_for_a_reply() { let (_sender, replies) = std::sync::mpsc::channel::<u8>(); let _ = replies.recv(); }
    fn spin() { loop { std::hint::black_box(()) } }
    #[test] fn blocks() { std::fs::write(\"started\", \"\").unwrap(); wait_for_a_reply() }
    #[test] fn passes() {}
    #[test] fn spins() { spin() }";

#[test]
fn a_test_that_times_out_shows_where_it_was() {
    let ran = run(&project("", ""), STUCK, "--timeout 8 --emit junit");
    ran.is(98, &[]).says("blocks ... TIMED OUT").says("it::spin (").says("1 passed, 2 timed out");
    assert_eq!(ran.each("warnings", "test"), ["blocks", "spins"]);
    assert!(ran.stdout.contains("it::wait_for_a_reply"), "{}", ran.stdout);
}

#[test]
fn a_slow_test_is_announced_and_an_interrupted_one_is_named() {
    let (root, mut command) = (project("", STUCK), common::command());
    in_project(&root)(command.args(["test", "--lib", "blocks"]));
    let log = root.join("log");
    let mut child = command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
    let said = || fs::read_to_string(&log).unwrap();
    while !(said().contains("running blocks (for ") && root.join("started").exists())
        && child.try_wait().unwrap().is_none()
    {
        std::thread::sleep(Duration::from_millis(200));
    }
    testkit::succeed(std::process::Command::new("kill").arg(child.id().to_string()));
    assert_eq!(child.wait().unwrap().code(), Some(98));
    assert!(
        said().contains("blocks ... INTERRUPTED") && said().contains("it::wait_for_a_reply"),
        "{}",
        said()
    );
}

#[test]
fn the_skip_key_leaves_tests_out_and_counts_them() {
    let root = project("[package.metadata.grind]\nskip = ['block', 'spin']", "");
    run(&root, STUCK, "").is(0, &[]).says("1 passed, 2 skipped");
    run(&root, STUCK, "spins").is(98, &[]).says("no test that runs matches");
}
