//! `--tool asan` gives the reports and the statuses that Memcheck does.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{Ran, fixtures, folder, grind_with, in_project, project};
use testkit::{root, succeed};

const TESTS: &str = r#"
    use std::hint::black_box;
    pub struct Sample { pub id: u64, pub value: u64 }
    fn read(at: *const u64) { black_box(unsafe { at.read_volatile() }); }

    /// ```
    /// let stale = std::hint::black_box(&raw const *Box::new(1u8));
    /// std::hint::black_box(unsafe { stale.read_volatile() });
    /// ```
    pub struct Documented;

    #[test] fn clean() { read(&*Box::new(1)); }
    #[test] fn fails() { assert_eq!(1, black_box(2)); }
    #[test] fn stale() {
        let all = Vec::from_iter((0..3).map(|id| Sample { id, value: 0 }));
        let at = &raw const all[2].value;
        drop(all);
        read(at);
    }
    #[test] fn leaks() { std::mem::forget(black_box(Box::new(Sample { id: 1, value: 2 }))); }
    #[test] fn on_a_thread() {
        std::thread::spawn(|| read(black_box(vec![1u64; 2]).as_ptr().wrapping_add(2))).join().unwrap();
    }
    #[test] fn null() { read(black_box(8 as *const u64)); }
    #[test] fn tracked() {
        let (memory, tracker) = (vec![0u64; 64], grindmark::Tracker::new());
        tracker.add_region(memory.as_ptr().cast(), 512);
        tracker.alloc(memory.as_ptr().cast(), 16, grindmark::Name::new("Pair"));
        tracker.reset();
        read(memory.as_ptr());
        tracker.free(memory.as_ptr().cast());
    }
    #[test] fn in_an_arena() {
        let mut arena = bumpalo::Bump::new();
        let at = &raw const arena.alloc(Sample { id: 1, value: 2 }).value;
        arena.reset();
        read(at);
    }
    #[test] fn in_c() {
        unsafe extern "C" { fn fill(bytes: *mut u8, len: usize); }
        unsafe { fill(vec![0u8; 4].as_mut_ptr(), 5) };
    }
    #[test] fn forks() {
        unsafe extern "C" { safe fn fork() -> i32; safe fn wait(status: &mut i32) -> i32; }
        if fork() == 0 { std::process::exit(0) } else { wait(&mut 0); }
    }
    #[test] #[ignore] fn quits() {
        unsafe extern "C" { safe fn _exit(status: i32); }
        _exit(0);
    }"#;

fn rows(ran: &Ran) -> Vec<String> {
    let [tests, kinds, objects] = ["test", "kind", "object"].map(|it| ran.each("findings", it));
    let row = |at: usize| format!("{}: {} {}", tests[at], kinds[at], objects[at]).trim().into();
    let mut rows = Vec::from_iter((0..tests.len()).map(row));
    rows.sort();
    rows
}

#[test]
fn each_bug_has_its_test_its_kind_and_its_object() {
    let manifest = format!(
        "[dependencies]\nbumpalo = '3'\ngrindmark.path = '{}'\n[build-dependencies]\ncc = '1.2'",
        root().display()
    );
    let project = project(&manifest, TESTS);
    let fill =
        "void fill(volatile char *bytes, unsigned long len) { while (len) bytes[--len] = ONE; }";
    fs::write(project.join("fill.c"), fill).unwrap();
    fs::create_dir(project.join(".cargo")).unwrap();
    fs::write(project.join(".cargo/config.toml"), "env.CFLAGS = '-DONE=1'").unwrap();
    let build = r#"fn main() { cc::Build::new().file("fill.c").compile("fill") }"#;
    fs::write(project.join("build.rs"), build).unwrap();
    let run = |rest: &str| grind_with(&format!("test --tool asan {rest}"), in_project(&project));

    let ran = run("--no-fail-fast --emit=json=all.json");
    let expected = [
        "in_an_arena: invalid-read it::Sample",
        "in_c: invalid-write Vec<u8>",
        "leaks: leak-definitely-lost Box<it::Sample>",
        "null: null-pointer",
        "on_a_thread: invalid-read Vec<u64>",
        "src/lib.rs - Documented (line 6): invalid-read",
        "stale: invalid-read Vec<it::Sample>",
        "tracked: invalid-free Pair",
        "tracked: invalid-read Pair",
    ];
    assert_eq!((ran.status, rows(&ran)), (99, expected.map(String::from).into()), "{}", ran.stderr);
    ran.says("Vec<it::Sample>[2].value, which was freed").says("fill.c:1");
    ran.says("does not see uninitialised values").says("left: 1");
    assert!(!ran.stderr.contains("macros.rs"), "{}", ran.stderr);
    assert!(!project.join("target/debug").exists());

    run("--lib clean").is(0, &[]).says("tests: 1 passed");
    run("--lib fails").is(101, &[]);
    run("--lib typo").is(98, &[]);
    assert_ne!(run("--lib quits -- --ignored").status, 0);
    assert_eq!(run("--lib --baseline=all.json -- stale leaks tracked").status, 0);
}

#[test]
fn a_macros_tests_are_checked_and_an_unseen_heap_is_not_clean() {
    let run = |manifest: &str, source: &str| {
        grind_with("test --tool asan --lib", in_project(&project(manifest, source)))
    };
    run("[lib]\nproc-macro = true", common::OVERRUN).is(99, &["invalid-write"]);
    let pool = "use std::{alloc::*, sync::atomic::*};
        struct Pool(AtomicUsize);
        static mut MEMORY: [u128; 1 << 22] = [0; 1 << 22];
        #[global_allocator] static POOL: Pool = Pool(AtomicUsize::new(0));
        unsafe impl GlobalAlloc for Pool {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                let used = self.0.fetch_add(layout.size() + layout.align(), Ordering::Relaxed);
                let start = (&raw mut MEMORY).cast::<u8>().wrapping_add(used);
                start.wrapping_add(start.align_offset(layout.align()))
            }
            unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
        }";
    run("", &[pool, common::OVERRUN].concat()).is(98, &[]).says("grindmark::Global");
}

fn exec(program: &Path) -> Ran {
    grind_with("exec --tool asan --", |command| _ = command.arg(program))
}

#[test]
fn status_0_needs_an_instrumented_program_that_ran_to_its_end() {
    let compile = |compiler: &str, flags: &str, body: &str| {
        let (source, program) = (folder().join("main.c"), folder().join("program"));
        let text = format!(
            "#include <stdlib.h>\n#include <unistd.h>\n#include <stdio.h>\nint main(int count, char **words) {{ {body} }}"
        );
        fs::write(&source, text).unwrap();
        succeed(Command::new(compiler).args(flags.split(' ')).arg(source).arg("-o").arg(&program));
        program
    };
    let stale = "volatile char *it = malloc(4); free((char *)it); it[1] = 1; return 0;";
    exec(&compile("cc", "-g", stale)).is(98, &[]).says("not built with AddressSanitizer");
    for compiler in ["gcc", "clang"] {
        for flags in ["-g -fsanitize=address", "-g -fsanitize=address -fsanitize-recover=address"] {
            exec(&compile(compiler, flags, stale)).is(99, &["invalid-write"]).says("main.c:4");
        }
        let run = |body: &str| exec(&compile(compiler, "-g -fsanitize=address", body));
        run("free(malloc(1));").is(0, &[]);
        run("return 3;").is(3, &[]);
        run("_exit(0);").is(98, &[]).says("exit handlers");
        run("abort();").is(134, &[]);
        let with_child = |child: &str| {
            let parent = r#"char line[999]; sprintf(line, "exec %s child", words[0]); return system(line) != 0;"#;
            run(&format!("if (count > 1) {{ {child} }} else {{ {parent} }}"))
        };
        with_child("_exit(0);").is(98, &[]).says("exit handlers");
        with_child("abort();").is(1, &[]);
        with_child("*(volatile char *)0 = 1;").is(99, &["null-pointer"]);
    }
}

#[test]
fn a_saved_log_is_read() {
    let (program, log) = (folder().join("stale"), folder().join("run.log"));
    let mut compiler = Command::new("gcc");
    compiler.args(["-g", "-fsanitize=address"]).arg(fixtures().join("c/stale.c"));
    succeed(compiler.arg("-o").arg(&program));
    fs::write(&log, Command::new(program).arg("stale").output().unwrap().stderr).unwrap();
    grind_with("report", |command| _ = command.arg(&log)).is(99, &["invalid-read"]).says("stale.c");
}
