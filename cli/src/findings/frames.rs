//! Which frames matter to the reader.

use std::path::Path;

use grindmark_report::{Finding, Frame, Report};

/// The folders of Rust's own crates, as their debug information has them.
const TOOLCHAIN_FILES: [&str; 7] = [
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
const SYSTEM_MODULES: [&str; 8] =
    ["libc.so", "libc-", "libpthread", "ld-", "ld64.", "vgpreload_", "libgcc_s", "libdl"];
/// For text logs, which give no module for a frame with a line.
const SYSTEM_FILES: [&str; 7] = [
    "vg_replace_",
    "vg_preloaded",
    "pthread_create.c",
    "clone",
    "libc-start.c",
    "libc_start_call",
    "shim.c",
];

/// Returns a test for whether a frame of `finding` is the user's code or a library's, and not of
/// the toolchain, the C library, Valgrind or grindmark.
pub fn own_frames(finding: &Finding) -> impl Fn(&Frame) -> bool + use<> {
    // An inlined frame has no path in its name, so grindmark's are known by their folder.
    let stacks = finding.stack.iter().chain(finding.related.iter().flat_map(|it| &it.stack));
    let library = stacks
        .filter(|it| it.function.as_deref().is_some_and(|it| it.starts_with("grindmark")))
        .find_map(|frame| {
            let file = frame.file.as_deref()?;
            Some(file[..file.rfind("src/")? + 4].to_owned())
        });
    move |frame| {
        let [function, file, module] =
            [&frame.function, &frame.file, &frame.module].map(|it| it.as_deref().unwrap_or(""));
        let path = function.trim_start_matches(['<', '&']);
        let is_toolchain = TOOLCHAIN_FILES.iter().any(|it| file.contains(it))
            || !is_in_project(frame) && TOOLCHAIN_PATHS.iter().any(|it| path.starts_with(it))
            || function == "main" && file.is_empty();
        let is_system = SYSTEM_MODULES.iter().any(|it| module.starts_with(it))
            || SYSTEM_FILES.iter().any(|it| file.starts_with(it));
        let is_grindmark = path.starts_with("grindmark::")
            || frame.is_object_name()
            || library.as_ref().is_some_and(|it| file.starts_with(it));
        !(is_toolchain || is_system || is_grindmark || function.is_empty() && module.is_empty())
    }
}

/// Whether its file is a path inside the project. A text log has only bare file names.
pub fn is_in_project(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(|file| {
        file.contains('/') && !file.starts_with(['/', '.']) && !file.starts_with("library/")
    })
}

/// The frame of `stack` to point at: the first in the project, or else the first that is own.
pub fn principal<'a>(finding: &Finding, stack: &'a [Frame]) -> Option<&'a Frame> {
    let is_own = own_frames(finding);
    let own = || stack.iter().filter(|frame| is_own(frame));
    let with_line = || own().filter(|frame| frame.line.is_some());
    with_line()
        .find(|frame| is_in_project(frame))
        .or(with_line().next())
        .or(own().next())
        .or(stack.first())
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

/// `function (file:line)`, or what there is of that.
pub fn describe(frame: &Frame) -> String {
    let function = match frame.function.as_deref() {
        Some("UnknownInlinedFun") => "an inlined function",
        function => function.unwrap_or("?"),
    };
    match (&frame.file, frame.line, &frame.module) {
        (Some(file), Some(line), _) => format!("{function} ({file}:{line})"),
        (Some(place), ..) | (.., Some(place)) => format!("{function} ({place})"),
        _ => function.into(),
    }
}

/// A stack's lines. Unless `in_full`, it keeps `most` own frames, and folds repeats.
pub fn lines(finding: &Finding, stack: &[Frame], most: usize, in_full: bool) -> Vec<String> {
    let is_own = own_frames(finding);
    let has_own = stack.iter().any(&is_own);
    // What the program called matters, if it is C: `memcpy`, `write`.
    let is_callee = |frame: &Frame| {
        let function = frame.function.as_deref().unwrap_or(":");
        !function.contains([':', '<', ' '])
            && !["grindmark", "malloc", "calloc", "realloc", "free"]
                .iter()
                .any(|it| function.starts_with(it))
            && !frame.file.as_deref().is_some_and(|it| it.ends_with(".rs"))
    };
    // The harness calls each test through a closure that has the test's name.
    let is_wrapper = |at: usize| {
        let name = stack[at].function.as_deref().and_then(|it| it.strip_suffix("::{{closure}}"));
        name.is_some() && at > 0 && stack[at - 1].function.as_deref() == name
    };
    let shown = stack.iter().enumerate().filter(|&(at, frame)| {
        let matters =
            is_own(frame) || at == 0 && is_callee(frame) || !has_own && !frame.is_object_name();
        in_full || matters && !is_wrapper(at)
    });
    let all: Vec<String> = shown.map(|(_, frame)| describe(frame)).collect();
    let runs: Vec<_> = all.chunk_by(|a, b| a == b && !in_full).collect();
    let most = if in_full { usize::MAX } else { most };
    let line = |run: &&[String]| {
        if run.len() > 1 { format!("{}, {} times", run[0], run.len()) } else { run[0].clone() }
    };
    let mut lines: Vec<_> = runs.iter().take(most).map(line).collect();
    if runs.len() > most {
        lines.push(format!("and {} more", runs.len() - most));
    }
    lines
}
