//! When things go wrong: a clear message, the right status, and nothing left behind.

mod common;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use common::{OVERRUN, Ran, folder, grind, grind_with, in_project, project};
use rustix::process::{Pid, Signal, kill_process};

fn is_sleeping(seconds: &str) -> bool {
    let commands = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|it| fs::read(it.path().join("cmdline")).ok());
    commands.into_iter().any(|it| it == format!("sleep\0{seconds}\0").as_bytes())
}

#[test]
fn no_valgrind() {
    let ran = grind("test -p planted --valgrind /no/such/valgrind");
    ran.is(98, &[]).says("can't run /no/such/valgrind").says("apt install valgrind");
    assert_eq!(ran.json["complete"], false);
}

#[test]
fn a_build_error() {
    grind_with("test", in_project(&project("", "fn broken(")))
        .is(101, &[])
        .says("unclosed delimiter")
        .says("the build failed");
}

#[test]
fn wrong_usage() {
    grind("test --emit xml").is(2, &[]).says("json, junit, sarif, github and ctest");
    grind("test --partition 3/2").is(2, &[]).says("M from 1 to N");
    grind("test --no-such-flag").is(2, &[]).says("--no-such-flag");
    grind("test --suppressions nope").is(2, &[]).says("can't read the suppressions");
    for (table, message) in [
        ("timeot = 5", "`timeot`"),
        ("timeout = 'long'", "`timeout`"),
        ("leak-kinds = ['all']", "`leak-kinds`"),
    ] {
        let root = project(&format!("[package.metadata.grind]\n{table}"), "");
        grind_with("test", in_project(&root))
            .is(2, &[])
            .says(message)
            .says("[package.metadata.grind] of");
    }
}

#[test]
fn settings_and_generated_suppressions_in_a_path_with_spaces() {
    let tables = "[workspace.metadata.grind]\nleak-kinds = []\n[package.metadata.grind]\nsuppressions = ['my rules.supp']";
    let root =
        project(tables, &format!("{OVERRUN}\n#[test] fn leaks() {{ vec![1u8; 9].leak(); }}"));
    let (temporary, rules) = (root.join("temporary files 100%p"), root.join("my rules.supp"));
    fs::create_dir(&temporary).unwrap();
    fs::write(&rules, "\u{feff}# ours\r\n").unwrap();
    let test = || {
        grind_with("test --lib", |command| {
            in_project(&root)(command);
            command.env("TMPDIR", &temporary).current_dir(root.join("src"));
        })
    };
    test().is(99, &["invalid-write"]).says("--> src/lib.rs:1");

    let supp = |words: &[&str]| {
        let mut command = common::command();
        in_project(&root)(&mut command);
        Ran::new(&command.arg("supp").args(words).output().unwrap(), "".as_ref())
    };
    supp(&["generate", "--output", "my rules.supp"]).is(0, &[]).says("added 1 rule ");
    supp(&["generate", "--output", "my rules.supp"]).says("added 0 rules");
    let text = fs::read_to_string(&rules).unwrap();
    assert!(
        text.starts_with("\u{feff}# ours\r\n{\n   invalid-write in it::overruns\n")
            && !text.contains('/'),
        "{text}"
    );

    // Another mangling and other hashes stand in for another toolchain.
    fs::create_dir(root.join(".cargo")).unwrap();
    fs::write(
        root.join(".cargo/config.toml"),
        "build.rustflags = ['-Csymbol-mangling-version=v0']",
    )
    .unwrap();
    test().is(0, &[]);
    supp(&["check", "--against", "target/grind/last.json"]).is(0, &[]).says("1 rules, 0 warnings");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn an_accepted_leak_hides_no_new_one_through_the_same_wrappers() {
    let source = r#"
        #[inline(never)] fn raw(size: usize) { std::hint::black_box(vec![1u8; size].leak()); }
        #[inline(never)] fn counted(depth: u8) { if depth == 0 { raw(9) } else { counted(depth - 1) } }
        fn depth() -> u8 { std::env::var("DEPTH").unwrap().parse().unwrap() }
        fn open_config() { counted(depth()) }
        fn open_cursor() { counted(depth()) }
        #[test] fn old() { open_config() }
        #[test] fn new() { open_cursor() }"#;
    let root = project("", source);
    let run =
        |line: &str, depth: &str| grind_with(line, |it| in_project(&root)(it.env("DEPTH", depth)));
    run("test --lib old", "2").is(99, &["leak-definitely-lost"]);
    let mut generate = common::command();
    in_project(&root)(generate.args(["supp", "generate", "--output", "old.supp"]));
    testkit::succeed(&mut generate);
    let ran = run("test --lib --suppressions old.supp", "5");
    assert_eq!(ran.is(99, &["leak-definitely-lost"]).each("findings", "test"), ["new"]);
}

#[test]
fn a_temporary_folder_may_have_a_long_name_that_is_not_utf_8() {
    let name = [&b"caf\xe9 "[..], &[b'x'; 150]].concat();
    let temporary = folder().join(std::ffi::OsStr::from_bytes(&name));
    fs::create_dir(&temporary).unwrap();
    let ran = grind_with("test -p planted --test troubles through_a_shell", |it| {
        _ = it.env("TMPDIR", &temporary)
    });
    ran.is(99, &["invalid-read"]);
}

#[test]
fn an_output_that_cant_be_written() {
    // `/proc` is read-only even to root.
    for path in ["/dev/full", "/proc/report.json"] {
        grind(&format!("run -p planted --emit junit={path} -- use-after-free"))
            .is(99, &["invalid-read"])
            .says(&format!("can't write {path}"));
        grind(&format!("exec --emit json={path} -- true")).is(98, &[]).says("can't write");
    }
    grind_with("exec -- true", |it| _ = it.env("TMPDIR", "/proc")).is(98, &[]).says("TMPDIR");
}

#[test]
fn a_hang_is_stopped_and_the_rest_go_on() {
    let ran =
        grind("test -p planted --test statuses --timeout 15 -- --include-ignored hangs passes");
    ran.is(99, &["invalid-write"]).says("hangs was stopped at the time limit");
    assert_eq!(ran.each("tests", "outcome"), ["timed-out", "passed"]);
    assert!(!is_sleeping("1234.6") && ran.json["complete"] == false);
}

#[test]
fn ctrl_c_keeps_the_findings_and_leaves_nothing() {
    let (temporary, json) = (folder(), folder().join("report.json"));
    let mut command = common::command();
    command.args([
        "run",
        "-p",
        "planted",
        &format!("--emit=json={}", json.display()),
        "--",
        "hang",
    ]);
    let child = command
        .env("TMPDIR", &temporary)
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let start = Instant::now();
    while !is_sleeping("1234.5") {
        assert!(start.elapsed() < Duration::from_secs(300), "the program never got to its hang");
        std::thread::sleep(Duration::from_millis(50));
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let ran = Ran::new(&child.wait_with_output().unwrap(), &json);
    ran.is(99, &["invalid-write"]).says("interrupted");
    assert!(!is_sleeping("1234.5") && ran.json["complete"] == false);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn a_static_binary_is_never_clean() {
    let root = project("", OVERRUN);
    let ran = grind_with("test --lib", |command| {
        in_project(&root)(command);
        command.env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
    });
    assert_eq!(
        ran.is(98, &[]).says("linked statically").says("-crt-static").each("tests", "outcome"),
        ["not-run"]
    );
}

#[test]
fn an_allocator_that_memcheck_cant_see_is_never_clean() {
    let source = "
        use std::{alloc::*, sync::atomic::*};
        struct Bump(AtomicUsize);
        static mut HEAP: [u128; 1 << 16] = [0; 1 << 16];
        unsafe impl GlobalAlloc for Bump {
            unsafe fn alloc(&self, it: Layout) -> *mut u8 {
                let at = (&raw mut HEAP).cast::<u8>().wrapping_add(self.0.fetch_add(it.size() + it.align(), Ordering::SeqCst));
                at.wrapping_add(at.align_offset(it.align()))
            }
            unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
        }
        #[global_allocator] static BUMP: Bump = Bump(AtomicUsize::new(0));";
    let root = project("[profile.release]\nlto = true\ndebug = 1", &[source, OVERRUN].concat());
    fs::write(root.join("src/main.rs"), [source, "fn main() {}"].concat()).unwrap();
    // With LTO the allocator has no symbol to be tried by.
    for line in ["test --lib", "run --release"] {
        grind_with(line, in_project(&root)).is(98, &[]).says("Wrap it in `grindmark::Global`");
    }
}

#[test]
fn grindmark_with_its_feature_off_is_never_clean() {
    grind("test -p old_edition --lib --features grindmark")
        .is(98, &[])
        .says("--features grindmark/valgrind");
}
