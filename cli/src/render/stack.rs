//! Formats a stack trace as lines of text.

use grindmark_report::{Finding, Frame};

use crate::findings::frames::{
    UNKNOWN_INLINED, first_outside_allocator, is_in_arena_crate, own_frames,
};

/// Formats a frame as `function (file:line)`, leaving out the parts that are unknown.
pub fn describe(frame: &Frame) -> String {
    let function = match frame.function.as_deref() {
        Some(UNKNOWN_INLINED) => "an inlined function",
        function => function.unwrap_or("?"),
    };
    match (&frame.file, frame.line, &frame.module) {
        (Some(file), Some(line), _) => format!("{function} ({file}:{line})"),
        (Some(place), ..) | (.., Some(place)) => format!("{function} ({place})"),
        _ => function.into(),
    }
}

/// Formats `stack`. Unless `in_full`, hides irrelevant frames, folds repeats, and stops after `most` lines.
pub fn lines(finding: &Finding, stack: &[Frame], most: usize, in_full: bool) -> Vec<String> {
    let is_own = own_frames(finding);
    let has_own = stack.iter().any(&is_own);
    // Keep the top frame if it is a C function that the program called, such as `memcpy` or `write`.
    let is_callee = |frame: &Frame| {
        let function = frame.function.as_deref().unwrap_or(":");
        !function.contains([':', '<', ' '])
            && !["grindmark", "_Z", "malloc", "calloc", "realloc", "free"]
                .iter()
                .any(|it| function.starts_with(it))
            && !frame.file.as_deref().is_some_and(|it| it.ends_with(".rs"))
    };
    // Hide the closure through which the harness calls each test, as it only repeats the test's name.
    let is_wrapper = |at: usize| {
        let name = stack[at].function.as_deref().and_then(|it| it.strip_suffix("::{{closure}}"));
        name.is_some() && at > 0 && stack[at - 1].function.as_deref() == name
    };
    // Of consecutive frames in an arena crate, show only the outermost, which the program called.
    let is_inside_arena = |at: usize| {
        let mut own = stack[at..].iter().filter(|it| is_own(it));
        at > 0
            && own.next().is_some_and(is_in_arena_crate)
            && own.next().is_some_and(is_in_arena_crate)
    };
    let shown = stack.iter().enumerate().filter(|&(at, frame)| {
        let matters =
            is_own(frame) || at == 0 && is_callee(frame) || !has_own && !frame.is_object_name();
        in_full || matters && !is_wrapper(at) && !is_inside_arena(at)
    });
    let all: Vec<String> = shown.map(|(_, frame)| describe(frame)).collect();
    let runs: Vec<_> = all.chunk_by(|a, b| a == b && !in_full).collect();
    let most = if in_full { usize::MAX } else { most };
    // However deep the allocator's own calls go, show who called it.
    let caller = first_outside_allocator(finding, stack).map(describe);
    let caller = runs.iter().position(|it| Some(&it[0]) == caller.as_ref());
    let is_shown = |at: usize| at < most || Some(at) == caller;
    let mut lines = Vec::new();
    for part in Vec::from_iter(0..runs.len()).chunk_by(|&a, &b| !is_shown(a) && !is_shown(b)) {
        lines.push(match runs[part[0]] {
            _ if !is_shown(part[0]) => format!("and {} more", part.len()),
            [only] => only.clone(),
            run => format!("{}, {} times", run[0], run.len()),
        });
    }
    lines
}
