//! Allocators that are checked with no line changed: the shipped descriptions, users' own, and global allocators.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Ran, fixtures, folder, grind_with, in_project, project};
use testkit::{line_of, succeed};

/// Compiles a file of `fixtures/allocators`. The shell expands `flags`.
fn compile(source: &str, flags: &str) -> PathBuf {
    let (program, compiler) =
        (folder().join("program"), if source.ends_with(".cpp") { "c++" } else { "cc" });
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{compiler} -g {source} -o \"$0\" {flags}")]).arg(&program);
    succeed(shell.current_dir(fixtures().join("allocators")));
    program
}

fn exec(options: &str, program: &Path, bug: &str) -> Ran {
    let line = format!("exec {options}");
    grind_with(line.trim_end(), |it| {
        _ = it.current_dir(fixtures().join("allocators")).arg("--").arg(program).arg(bug)
    })
}

/// The program is clean and prints what it does natively. Each bug gives exactly its one finding.
fn check(options: &str, program: &Path, bugs: &[(&str, &str, &str)]) {
    let native = succeed(&mut Command::new(program)).stdout;
    assert_eq!(exec(options, program, "none").is(0, &[]).stdout, String::from_utf8_lossy(&native));
    for (bug, kind, words) in bugs {
        exec(options, program, bug).is(99, &[kind]).says(words);
    }
}

#[test]
fn a_users_pool_is_checked_from_its_description() {
    let cleared = line_of("cli/tests/fixtures/allocators/zone.c", "// cleared");
    let zone = compile("zone.c", "");
    check(
        "--allocator zone.toml",
        &zone,
        &[
            ("overrun", "invalid-write", "0 bytes after"),
            ("unset", "uninit-condition", "zone.c"),
            ("lost", "leak-definitely-lost", "lose_a_zone"),
            ("stale", "invalid-read", &cleared),
        ],
    );
    assert_eq!(
        exec("--allocator zone.toml", &zone, "stale").json["findings"][0]["block"]["fate"],
        "reset"
    );
    exec("--allocator zone.toml --allocator none", &zone, "stale").is(0, &[]);
}

fn described(functions: &str) -> String {
    let path = folder().join("it.toml");
    fs::write(&path, format!("\u{feff}name = 'it'\r\n[functions]\r\n{functions}")).unwrap();
    format!("--allocator={}", path.display())
}

const CELLS: &str =
    "cell_new = { does = 'alloc', size = 1 }\ncell_free = { does = 'free', pointer = 1 }\n";

#[test]
fn a_users_free_list_has_the_findings_of_malloc() {
    let bugs = [
        ("leak", "leak-definitely-lost", "8 bytes"),
        ("twice", "invalid-free", "freed"),
        ("interior", "invalid-free", "8 bytes inside"),
    ];
    let cells = compile("cells.c", "");
    check(&described(CELLS), &cells, &bugs);
    let prefixed = folder().join("prefixed.toml");
    fs::write(&prefixed, format!("name = 'it'\nprefixes = ['', 'old_']\n[functions]\n{CELLS}"))
        .unwrap();
    check(&format!("--allocator={}", prefixed.display()), &cells, &[]);
}

#[test]
fn an_allocator_that_is_only_partly_served_is_98() {
    let cells = compile("cells.c", "");
    exec(&described(CELLS), &cells, "undescribed").is(98, &[]).says("cell_free was given a block");
    exec("--allocator zone.toml", &cells, "")
        .is(98, &[])
        .says("none of the allocator zone was checked");
    let misspelt = described(&[CELLS, "cell_claer = { does = 'reset' }"].concat());
    exec(&misspelt, &cells, "")
        .is(98, &[])
        .says("only part of the allocator it")
        .says("cell_claer");
    exec("--allocator zone.toml", &compile("zone.c", "-O2"), "stale")
        .is(98, &[])
        .says("as the compiler has");
}

#[test]
fn a_bad_description_is_2_with_its_line() {
    exec(&described("a = { does = 'alloc' }"), "true".as_ref(), "")
        .is(2, &[])
        .says("it.toml:3: a needs `size`");
    exec("--allocator missing.toml", "true".as_ref(), "").is(2, &[]).says("jemalloc, mimalloc");
}

const HEAP_BUGS: [(&str, &str, &str); 3] = [
    ("overrun", "invalid-write", "0 bytes after a block of 40 bytes"),
    ("stale", "invalid-read", "20 bytes inside"),
    ("leak", "leak-definitely-lost", "72 bytes"),
];

#[test]
fn jemalloc_keeps_its_sizes_its_alignment_and_its_statistics() {
    let program = compile("sizes.c", "-DJEMALLOC -ljemalloc");
    check("", &program, &HEAP_BUGS);
    exec("", &program, "unsupported").is(98, &[]).says("mallctl was called");
}

#[test]
fn mimalloc_keeps_its_sizes_its_alignment_and_its_heaps() {
    let program = compile("sizes.c", "-lmimalloc");
    check("", &program, &[&HEAP_BUGS[..], &[("destroyed", "invalid-read", "reset")]].concat());
    exec("", &program, "unsupported").is(98, &[]).says("mi_malloc_aligned_at was called");
}

#[test]
fn the_pools_of_apr() {
    let bugs = [
        ("overrun", "invalid-write", "0 bytes after"),
        ("printed", "invalid-read", "reset"),
        ("child", "invalid-read", "reset"),
    ];
    check("", &compile("apr.c", "$(pkg-config --cflags --libs apr-1)"), &bugs);
}

#[test]
fn the_pools_of_std_pmr() {
    let program = compile("pmr.cpp", "-std=c++17 -O1");
    check("", &program, &[]);
    exec("", &program, "grown").is(99, &["invalid-read"; 2]);
    exec("", &program, "destroyed").is(99, &["invalid-write"; 2]);
}

#[test]
fn python_allocates_with_malloc_and_its_own_noise_is_hidden() {
    let program = compile("python.c", "$(pkg-config --cflags --libs python3-embed)");
    let run = |words: &[&str], allocator: Option<&str>| {
        grind_with("exec", |it| {
            _ = it
                .envs(allocator.map(|it| ("PYTHONMALLOC", it)))
                .arg("--")
                .arg(&program)
                .args(words)
        })
    };
    run(&[], None).is(0, &[]);
    run(&["bug"], None).is(99, &["invalid-read"]);
    let shown =
        grind_with("exec -- env", |it| _ = it.env("PYTHONMALLOC", "debug").env_remove("G_SLICE"));
    shown.says("PYTHONMALLOC=debug").says("G_SLICE=always-malloc");
}

#[test]
fn what_a_program_leaves_in_its_environment_is_no_leak() {
    let program = compile("environment.c", "");
    grind_with("exec --", |it| _ = it.arg(&program)).is(0, &[]);
    exec("", &program, "array").is(0, &[]);
}

const STALE_READ: &str = "fn main() {
    let bytes = std::hint::black_box(vec![1u8; 72]);
    let first = std::hint::black_box(bytes.as_ptr());
    drop(bytes);
    if std::env::args().len() > 1 { std::hint::black_box(unsafe { first.add(20).read_volatile() }); }
}";

fn program_with(dependencies: &str, allocator: &str) -> PathBuf {
    let root = project(
        &format!("[dependencies]\n{dependencies}\n[profile.release]\nlto = true\ndebug = 1"),
        "",
    );
    fs::write(root.join("src/main.rs"), [allocator, STALE_READ].concat()).unwrap();
    root
}

#[test]
fn the_mimalloc_crate_is_checked_in_debug_and_with_lto() {
    let root = program_with(
        "mimalloc = '*'",
        "#[global_allocator] static IT: mimalloc::MiMalloc = mimalloc::MiMalloc;",
    );
    for line in ["run", "run --release"] {
        grind_with(line, in_project(&root)).is(0, &[]);
        grind_with(&format!("{line} -- bug"), in_project(&root))
            .is(99, &["invalid-read"])
            .says("20 bytes inside");
    }
    grind_with("run --allocator none", in_project(&root)).is(98, &[]).says("grindmark::Global");
    let overrun = "fn main() {
        let bytes = std::hint::black_box(vec![1u8; 3]);
        std::hint::black_box(unsafe { bytes.as_ptr().add(3).read_volatile() });
    }";
    let main = root.join("src/main.rs");
    fs::write(&main, fs::read_to_string(&main).unwrap().replace(STALE_READ, overrun)).unwrap();
    grind_with("run", in_project(&root)).is(99, &["invalid-read"]).says("0 bytes after");
    let mixed = "unsafe extern \"C\" { fn free(it: *mut i8); fn strdup(it: *const i8) -> *mut i8; }
        fn main() { unsafe {
            free(std::ffi::CString::new(\"ours\").unwrap().into_raw().cast());
            drop(std::ffi::CString::from_raw(strdup(c\"theirs\".as_ptr().cast()).cast()));
        } }";
    fs::write(&main, fs::read_to_string(&main).unwrap().replace(overrun, mixed)).unwrap();
    grind_with("run", in_project(&root)).is(99, &["mismatched-free"; 2]);

    // Here it is not the global allocator and has no symbols, so only its own strings reveal it.
    let direct = "use std::alloc::{GlobalAlloc, Layout};
    fn main() {
        let layout = Layout::new::<u64>();
        unsafe { mimalloc::MiMalloc.dealloc(mimalloc::MiMalloc.alloc(layout), layout) };
        print!(\"{}\", std::env::current_exe().unwrap().display());
    }";
    fs::write(root.join("src/main.rs"), direct).unwrap();
    let (built, stripped) = (grind_with("run", in_project(&root)), folder().join("stripped"));
    succeed(Command::new("strip").arg("-o").arg(&stripped).arg(&built.is(0, &[]).stdout));
    exec("", &stripped, "none").is(98, &[]).says("has mimalloc in it, but no symbols");
}

/// It pools blocks only once `main` has begun, and only if it has an argument, so no probe can notice.
const SOMETIMES_POOLS: &str = "
    use std::alloc::*;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    static IS_ON: AtomicBool = AtomicBool::new(false);
    static mut CELL: [u128; 1024] = [0; 1024];
    fn cell() -> *mut u8 { (&raw mut CELL).cast::<u8>().wrapping_add(8192) }
    struct It;
    unsafe impl GlobalAlloc for It {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            if layout.size() > 1 << 20 { std::process::abort() }
            if layout.size() == 72 && IS_ON.load(SeqCst) { cell() } else { unsafe { System.alloc(layout) } }
        }
        unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
            if at != cell() { unsafe { System.dealloc(at, layout) } }
        }
    }
    #[global_allocator] static IT: It = It;";

#[test]
fn a_custom_global_allocator_is_judged_by_the_blocks_that_it_really_gives() {
    let root = program_with("", "");
    let main = STALE_READ
        .replace("fn main() {", "fn main() { IS_ON.store(std::env::args().len() > 1, SeqCst);");
    fs::write(root.join("src/main.rs"), [SOMETIMES_POOLS, &main].concat()).unwrap();
    for line in ["run", "run --release"] {
        grind_with(line, in_project(&root)).is(0, &[]);
        grind_with(&format!("{line} -- bug"), in_project(&root)).is(98, &[]).says("can't see");
    }
}

#[test]
fn an_inlined_global_allocator_with_no_debug_information_is_98() {
    let (source, program) = (folder().join("bump.rs"), folder().join("bump"));
    let bump = "use std::alloc::*;
        static mut SPACE: [u128; 65536] = [0; 65536];
        static mut USED: usize = 0;
        struct It;
        unsafe impl GlobalAlloc for It {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                let at = USED;
                USED += layout.size().div_ceil(16);
                (&raw mut SPACE).cast::<u128>().add(at).cast()
            }
            unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
        }
        #[global_allocator] static IT: It = It;
        fn main() { unsafe { System.dealloc(std::hint::black_box(System.alloc(Layout::new::<u8>())), Layout::new::<u8>()) } }";
    fs::write(&source, bump).unwrap();
    succeed(
        Command::new("rustc")
            .args(["--edition=2021", "-O", "-Clto", "-o"])
            .args([&program, &source]),
    );
    exec("", &program, "").is(98, &[]).says("global allocator");
}
