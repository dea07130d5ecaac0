//! Tells the user's stack frames from those of the toolchain, system libraries, Valgrind and grindmark.

use std::path::Path;

use grindmark_report::{Finding, Frame, Report};

/// The source folders of the sanitizers, of glibc's start and of Rust's standard crates, as they appear in debug information.
const TOOLCHAIN_FILES: [&str; 11] = [
    "/libsanitizer/",
    "compiler-rt/",
    "/sysdeps/",
    "/csu/",
    "/rustc/",
    "/rust/deps/",
    "/rustlib/src/",
    "library/std/src",
    "library/core/src",
    "library/alloc/src",
    "library/test/src",
];
const TOOLCHAIN_PATHS: [&str; 9] = [
    "std::",
    "core::",
    "alloc::",
    "test::",
    "__rust",
    "__rdl_",
    "_start",
    "(below main)",
    "grindmark_",
];
/// The module of the frames that are in AddressSanitizer's runtime, even where that is linked into the program.
pub const SANITIZER_MODULE: &str = "libasan";
const SYSTEM_MODULES: [&str; 10] = [
    SANITIZER_MODULE,
    "libclang_rt",
    "libc.so",
    "libc-",
    "libpthread",
    "ld-",
    "ld64.",
    "vgpreload_",
    "libgcc_s",
    "libdl",
];
/// Source files of Valgrind, libc and our shim. In a text log, a frame with a line has no module to go by.
const SYSTEM_FILES: [&str; 10] = [
    "drd_pthread_intercepts",
    "hg_intercepts",
    "mappings.c",
    "vg_replace_",
    "vg_preloaded",
    "pthread_create.c",
    "clone",
    "libc-start.c",
    "libc_start_call",
    "shim.c",
];

/// Parts of the paths of system headers, and of the source files of test frameworks.
const FRAMEWORK_FILES: [&str; 12] = [
    "/usr/include/",
    "/usr/lib/gcc/",
    "/include/c++/",
    "/usr/local/include/",
    "googletest/src/",
    "googlemock/src/",
    "/gtest/",
    "/gmock/",
    "/catch2/",
    "catch.hpp",
    "catch_amalgamated",
    "/libtest-mimic-",
];
const FRAMEWORK_PATHS: [&str; 4] = ["testing::", "Catch::", "libtest_mimic::", "__gnu_cxx::"];
const FRAMEWORK_MODULES: [&str; 5] = ["libgtest", "libgmock", "libCatch2", "libstdc++", "libc++"];

/// What Valgrind calls an inlined function whose name it can't find.
pub const UNKNOWN_INLINED: &str = "UnknownInlinedFun";

/// The file that every tracker call from Rust passes through.
const ENTRY_MACROS: &str = "src/tracker/backend/macros.rs";
const C_HEADER: &str = "grindmark.h";
/// Part of the path of the folder where `--arenas` keeps its copies of crates and the modules added to them.
const ARENAS: &str = "/grind/arenas/";

/// Iterates over a finding's main stack, and then the stacks of its `related` entries.
pub fn stacks(finding: &Finding) -> impl Iterator<Item = &Vec<Frame>> + Clone {
    [&finding.stack].into_iter().chain(finding.related.iter().map(|it| &it.stack))
}

/// Returns a predicate that says whether a frame of `finding` is *own*: code of the user or of a dependency,
/// and not of the toolchain, the C library, a test framework, Valgrind or grindmark.
pub fn own_frames(finding: &Finding) -> impl Fn(&Frame) -> bool + use<> {
    // An inlined frame's name has no module path, so find grindmark's source folder to recognise its frames.
    let library = stacks(finding)
        .flatten()
        .filter(|it| {
            it.function.as_deref().is_some_and(|it| it.starts_with("grindmark"))
                || it.file.as_deref().is_some_and(|it| it.ends_with(ENTRY_MACROS))
        })
        .find_map(|frame| {
            let file = frame.file.as_deref().filter(|it| !it.ends_with(C_HEADER))?;
            Some(file[..file.rfind("src/")? + 4].to_owned())
        })
        // If grindmark has no debug information, only its inlined functions have files. They call its C shim.
        .or_else(|| {
            let is_shim =
                |it: &Frame| it.function.as_deref().is_some_and(|it| it.starts_with("grindmark_"));
            let mut calls =
                stacks(finding).flat_map(|it| it.windows(2)).filter(|it| is_shim(&it[0]));
            calls.find_map(|pair| {
                let file = pair[1].file.as_deref().filter(|it| it.ends_with(".rs"))?;
                let folders = ["src/tracker/", "src/sys/", "src/request/", "src/tools/"];
                Some(file[..folders.iter().find_map(|it| file.rfind(it))? + 4].to_owned())
            })
        });
    let is_own = move |frame: &Frame| {
        let [function, file, module] =
            [&frame.function, &frame.file, &frame.module].map(|it| it.as_deref().unwrap_or(""));
        let path = function.trim_start_matches(['<', '&']);
        let is_toolchain = TOOLCHAIN_FILES.iter().any(|it| file.contains(it))
            || !is_in_project(frame) && TOOLCHAIN_PATHS.iter().any(|it| path.starts_with(it))
            || ["alloc", "core"].iter().any(|it| is_impl_for_primitive(function, it))
            || function == "main" && file.is_empty();
        let is_system = SYSTEM_MODULES.iter().any(|it| module.starts_with(it))
            || module.is_empty() && SYSTEM_FILES.iter().any(|it| file.starts_with(it));
        let is_grindmark = path.starts_with("grindmark::")
            || file_name(frame) == C_HEADER
            || file.contains(ARENAS) && file.contains("/calls/")
            || frame.is_object_name()
            || library.as_ref().is_some_and(|it| file.starts_with(it));
        // A C++ function's name may start with its return type.
        let name =
            function.split(['<', '(']).next().and_then(|it| it.rsplit(' ').next()).unwrap_or(path);
        let is_framework = FRAMEWORK_FILES.iter().any(|it| file.contains(it))
            || FRAMEWORK_MODULES.iter().any(|it| module.starts_with(it))
            || !is_in_project(frame)
                && FRAMEWORK_PATHS
                    .iter()
                    .chain(&["std::"])
                    .any(|it| name.starts_with(it) || path.starts_with(it));
        !(is_toolchain
            || is_system
            || is_framework
            || is_grindmark
            || function.is_empty() && module.is_empty())
    };
    let is_text = finding.stack.iter().any(|it| it.module.is_none() && it.file.is_some());
    let foreign = if is_text { foreign_inlined(finding, &is_own) } else { Vec::new() };
    move |frame| is_own(frame) && !foreign.contains(frame)
}

/// Returns whether `function` is like `<u8 as OWNER::Trait>::method`. Only crate `owner` can have such an impl.
fn is_impl_for_primitive(function: &str, owner: &str) -> bool {
    let parts = function.strip_prefix('<').and_then(|it| it.split_once(" as "));
    parts.is_some_and(|(implementer, rest)| {
        !implementer.contains("::") && rest.split("::").next() == Some(owner)
    })
}

pub fn is_in_arena_crate(frame: &Frame) -> bool {
    frame.file.as_ref().is_some_and(|it| it.contains(ARENAS) && it.contains("/copies/"))
}

/// Returns whether the frame's file is inside the project. Text logs have bare file names, which never are.
pub fn is_in_project(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(|file| {
        file.contains('/')
            && !file.starts_with(['/', '.'])
            && !file.starts_with("library/")
            && !is_in_arena_crate(frame)
    })
}

/// Returns the frame whose source line a report shows: the first in the project, else the first own frame.
pub fn principal<'a>(finding: &Finding, stack: &'a [Frame]) -> Option<&'a Frame> {
    let is_own = own_frames(finding);
    // If the stack is of a call to malloc or free, the global allocator's own frames only passed that call on.
    let is_request = stack.first().is_some_and(|it| {
        it.module
            .as_deref()
            .is_some_and(|it| it.starts_with("vgpreload") || it.starts_with(SANITIZER_MODULE))
    });
    let entry = stack.iter().rposition(is_allocator_entry).filter(|_| is_request);
    let own = || stack[entry.map_or(0, |at| at + 1)..].iter().filter(|frame| is_own(frame));
    let with_line = || own().filter(|frame| frame.line.is_some());
    with_line()
        .find(|frame| is_in_project(frame))
        .or_else(|| with_line().next())
        .or_else(|| own().next())
        .or(stack.first())
}

/// Returns the inlined frames in a text log that probably belong to the toolchain or to grindmark.
///
/// In a text log, an inlined frame has no module path and almost no folder, so `is_own` wrongly accepts it. We
/// count it as own only if its file name is also that of an own frame that is not inlined.
fn foreign_inlined(finding: &Finding, is_own: impl Fn(&Frame) -> bool) -> Vec<Frame> {
    let calls = stacks(finding)
        .flat_map(|it| it.chunk_by(|a, b| a.address.is_some() && a.address == b.address));
    let own_files: Vec<_> =
        calls.clone().filter_map(<[_]>::last).filter(|it| is_own(it)).map(file_name).collect();
    let is_foreign = |it: &&Frame| {
        it.module.is_none() && file_name(it).ends_with(".rs") && !own_files.contains(&file_name(it))
    };
    // If all of the user's frames are inlined, there are no file names to compare with, so reject none.
    let inlined = calls.filter(|_| !own_files.is_empty()).flat_map(|call| &call[..call.len() - 1]);
    inlined.filter(is_foreign).cloned().collect()
}

/// Returns the first own frame of `stack` that is outside the allocator which the stack starts in. The allocator is
/// the first own frame's file, and any function or file with a word like "alloc" in its name.
pub fn first_outside_allocator<'a>(finding: &Finding, stack: &'a [Frame]) -> Option<&'a Frame> {
    const WORDS: [&str; 8] = ["alloc", "arena", "heap", "pool", "slab", "bump", "gc", "collect"];
    let is_own = own_frames(finding);
    let mut own = stack.iter().filter(|it| is_own(it));
    let first = own.next()?;
    own.find(|it| {
        let function = it.function.as_deref().unwrap_or("").split('<').next().unwrap_or("");
        let names =
            [function.rsplit("::").next().unwrap_or(""), file_name(it)].join(" ").to_lowercase();
        it.file != first.file && !WORDS.iter().any(|word| names.contains(word))
    })
}

/// Whether the frame is of a function that `#[global_allocator]` defines.
fn is_allocator_entry(frame: &Frame) -> bool {
    let name = frame.function.as_deref().and_then(|it| it.rsplit("::").next()).unwrap_or("");
    ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc", "__rust_dealloc"].contains(&name)
}

fn file_name(frame: &Frame) -> &str {
    frame.file.as_deref().and_then(|it| it.rsplit('/').next()).unwrap_or("")
}

pub fn make_paths_relative(report: &mut Report, root: &Path) {
    let findings = report.findings.iter_mut().chain(&mut report.warnings);
    for file in findings.flat_map(Finding::frames_mut).filter_map(|frame| frame.file.as_mut()) {
        if let Some(inside) =
            Path::new(file).strip_prefix(root).ok().filter(|_| root.parent().is_some())
        {
            *file = inside.to_string_lossy().into();
        }
    }
}
