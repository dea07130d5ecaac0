//! Arenas, in projects that have no line changed for them.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::{Ran, fixtures, grind, grind_with, in_project, project};
use testkit::{Record, line_of, succeed};

/// Each finding's test and object.
fn found(ran: &Ran) -> Vec<String> {
    let pairs = ran.each("findings", "test").into_iter().zip(ran.each("findings", "object"));
    pairs.map(|(test, object)| format!("{test}: {object}")).collect()
}

fn line(marker: &str) -> String {
    line_of("cli/tests/fixtures/arenas/src/lib.rs", marker)
}

#[test]
fn plain_mode_names_values_in_two_versions_and_changes_no_result() {
    let lock = fs::read(fixtures().join("Cargo.lock")).unwrap();
    for profile in ["dev", "release"] {
        let ran = grind(&format!("test -p arenas --locked --offline --profile {profile}"));
        let expected = [
            "leaks_a_whole_arena: ",
            "plain_stale_after_growth: [u32]",
            "plain_stale_after_reuse: u64",
            "plain_underrun_into_free_space: ",
            "plain_use_after_reset_through_a_dependency: arenas::Point",
        ];
        assert_eq!(found(&ran), expected, "{}", ran.stderr);
        ran.says("tests: 9 passed").says(&line("// born")).says(&line("// cleared"));
        assert_eq!(ran.json["complete"], true);
    }
    assert_eq!(fs::read(fixtures().join("Cargo.lock")).unwrap(), lock);
}

#[test]
fn padded_mode_finds_more_and_says_why_chunks_cant_be_walked() {
    let ran = grind("test -p arenas --arenas=padded");
    let expected = [
        "leaks_a_whole_arena: ",
        "padded_overrun_into_a_neighbour: arenas::Point",
        "plain_stale_after_growth: [u32]",
        "plain_stale_after_reuse: u64",
        "plain_underrun_into_free_space: str",
        "plain_use_after_reset_through_a_dependency: arenas::Point",
    ];
    assert_eq!(found(&ran), expected, "{}", ran.stderr);
    ran.says("tests: 8 passed, 1 failed").says("chunks can't be walked under");
}

#[test]
fn a_project_that_uses_grindmark_shares_its_tracker() {
    let ran = grind("test -p arenas --features grindmark own_trackers");
    assert_eq!(found(ran.is(99, &["invalid-read"])), ["own_trackers_nest_in_an_arena: Token"]);
    ran.says("tests: 2 passed");
    assert_eq!(ran.json["complete"], true, "{}", ran.stderr);
}

#[test]
fn arenas_can_be_turned_off() {
    grind("test -p arenas --arenas=off after_reuse").is(0, &[]);
    grind("exec --arenas -- true").is(2, &[]);
}

/// It grows a vector in place, and then has a neighbour to read into.
const OVERREAD: &str = "#[test] fn grows() {
    let bump = bumpalo::Bump::new();
    bump.alloc([1u8; 64]);
    let mut bytes = bumpalo::collections::Vec::<u8>::with_capacity_in(8, &bump);
    bytes.reserve(32);
}";

/// A lock file makes Cargo take a version that has been yanked.
fn with_bumpalo_3_2_0(settings: &str) -> PathBuf {
    let dependency =
        "[dependencies]\nbumpalo = { version = '=3.2.0', features = ['collections'] }\n";
    let root = project(&[dependency, settings].concat(), OVERREAD);
    let lock = fs::read_to_string(fixtures().join("Cargo.lock")).unwrap();
    let source = lock.lines().find(|it| it.starts_with("source = ")).unwrap();
    fs::write(
        root.join("Cargo.lock"),
        format!("[[package]]\nname = 'bumpalo'\nversion = '3.2.0'\n{source}"),
    )
    .unwrap();
    root
}

#[test]
fn the_overread_in_bumpalo_3_2_0_is_named_and_memcheck_alone_misses_it() {
    let root = with_bumpalo_3_2_0("[package.metadata.grind]\narenas = 'padded'");
    let ran = grind_with("test --lib", in_project(&root));
    Record(ran.is(99, &["invalid-read"]).stderr.clone())
        .has(&["0 bytes after [u8] (8 bytes)", "src/lib.rs:5"]);
    grind_with("test --lib --arenas=off", in_project(&root)).is(0, &[]);
}

#[test]
fn a_lost_arena_is_found_in_a_program_that_runs_no_exit_handler() {
    let root = with_bumpalo_3_2_0("");
    let source = "unsafe extern \"C\" { safe fn _exit(status: i32) -> !; }
        fn main() {
            std::thread::spawn(|| std::mem::forget(bumpalo::Bump::with_capacity(64))).join().unwrap();
            _exit(0)
        }";
    fs::write(root.join("src/main.rs"), source).unwrap();
    let ran = grind_with("run --arenas", in_project(&root));
    ran.is(99, &["leak-definitely-lost"]).says("with_capacity(64)");
}

#[test]
fn a_version_that_is_not_understood_is_98_with_the_reason() {
    let root = with_bumpalo_3_2_0("");
    succeed(testkit::cargo().args(["vendor", "--quiet"]).current_dir(&root));
    let manifest = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    fs::write(
        root.join("Cargo.toml"),
        manifest.replace("version = '=3.2.0'", "path = 'vendor/bumpalo'"),
    )
    .unwrap();
    let source = root.join("vendor/bumpalo/src/lib.rs");
    let original = fs::read_to_string(&source).unwrap();
    let run = |source: &Path, text: String| {
        fs::write(source, text).unwrap();
        grind_with("test --lib --arenas", in_project(&root))
    };
    run(&source, format!("\u{feff}// é\r\n{}", original.replace('\n', "\r\n"))).is(0, &[]);
    let rewind = "impl Bump { fn rewind(&self, to: NonNull<u8>) { unsafe { self.current_chunk_footer.get().as_ref() }.ptr.set(to) } }";
    run(&source, original.clone() + rewind)
        .is(98, &[])
        .says("bumpalo 3.2.0: `rewind` moves the bump pointer");
    run(&source, original.replace("fn reset(", "fn clear("))
        .is(98, &[])
        .says("does not understand");
}

const STALE_AFTER_RESET: &str = "#[test] fn stale() {
    let mut bump = bumpalo::Bump::new();
    let stale: *const u64 = bump.alloc(7u64);
    bump.reset();
    bump.alloc(8u64);
    std::hint::black_box(unsafe { stale.read_volatile() });
}";

#[test]
fn the_annotated_copy_is_linked_under_a_build_dir_and_stays_out_of_it() {
    let root = project("[dependencies]\nbumpalo = '3'", STALE_AFTER_RESET);
    let option = "--config=build.build-dir='elsewhere'";
    succeed(testkit::cargo().args(["test", "--lib", option]).current_dir(&root));
    grind_with(&format!("test --lib {option}"), in_project(&root)).is(99, &["invalid-read"]);
    grind_with(&format!("test --lib --arenas=off {option}"), in_project(&root)).is(0, &[]);
}

#[test]
fn bumpalo_in_a_build_script_alone_changes_no_build() {
    let root = project("[build-dependencies]\nbumpalo = '3'", "#[test] fn passes() {}");
    fs::write(root.join("build.rs"), "fn main() { bumpalo::Bump::new().alloc(1); }").unwrap();
    grind_with("test --lib", in_project(&root)).is(0, &[]);
    assert!(!root.join("target/grind/arenas").exists());
}

#[test]
fn holding_a_resets_memory_back_changes_no_count() {
    let root = project("[dependencies]\nbumpalo = '3'", "");
    let main = "use std::alloc::*;
        use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
        static COUNTS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
        struct Counting;
        unsafe impl GlobalAlloc for Counting {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                COUNTS[0].fetch_add(layout.size(), SeqCst);
                unsafe { System.alloc(layout) }
            }
            unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
                COUNTS[1].fetch_add(layout.size(), SeqCst);
                unsafe { System.dealloc(at, layout) }
            }
        }
        #[global_allocator] static IT: Counting = Counting;
        fn main() {
            println!();
            let start = COUNTS.each_ref().map(|it| it.load(SeqCst));
            let mut bump = bumpalo::Bump::new();
            for round in 0..20 {
                (0..round * 50).for_each(|it| _ = bump.alloc(it));
                let counts = [0, 1].map(|at| COUNTS[at].load(SeqCst) - start[at]);
                println!(\"{counts:?} {} {}\", bump.allocated_bytes(), bump.chunk_capacity());
                bump.reset();
            }
        }";
    fs::write(root.join("src/main.rs"), main).unwrap();
    let native = succeed(testkit::cargo().args(["run", "--quiet"]).current_dir(&root)).stdout;
    let checked = grind_with("run", in_project(&root));
    assert_eq!(checked.is(0, &[]).stdout, String::from_utf8_lossy(&native));
    grind_with("exec -- target/debug/it", in_project(&root)).says("has bumpalo in it");
}
