//! Classifies the unindented lines in the output of cuda-memcheck or compute-sanitizer.

/// Pairs of a phrase in a headline and the kind of finding that it indicates. The first match wins.
const KINDS: [(&str, &str); 19] = [
    ("Program hit ", "cuda-api-error"),
    ("Race reported between", "device-race"),
    (" hazard detected", "device-race"),
    ("Uninitialized __", "device-uninit-read"),
    ("Unused memory in", "device-unused-memory"),
    ("Host API memory access error", "device-host-access"),
    ("Barrier error", "device-barrier"),
    ("Leaked ", "device-leak"),
    ("__ read of size", "device-invalid-read"),
    ("__ write of size", "device-invalid-write"),
    ("__ atomic of size", "device-invalid-atomic"),
    ("Malloc/Free error", "device-invalid-free"),
    ("Use-after-free", "device-use-after-free"),
    ("Use-before-alloc", "device-use-before-alloc"),
    ("Fatal UVM", "device-uvm-fault"),
    ("Out-of-range ", "device-exception"),
    ("Misaligned ", "device-exception"),
    ("Illegal Instruction", "device-exception"),
    ("Stack overflow", "device-exception"),
];

/// Phrases that mean that the tool did not check the program, or stopped before the program ended.
const UNCHECKED: [&str; 7] = [
    "terminated before first instrumented",
    "No attachable process",
    "didn't terminate successfully",
    "Internal error",
    "No CUDA-MEMCHECK results",
    "were skipped",
    "Couldn't find",
];

pub(super) enum Line {
    Banner {
        is_old_tool: bool,
    },
    Record {
        kind: &'static str,
        is_warning: bool,
    },
    /// `ERROR SUMMARY` or `RACECHECK SUMMARY`.
    Summary,
    NotPrinted,
    Unchecked,
    /// The tool itself has failed. Its summary counts this line as one error.
    ToolError,
    /// The tool says that it dropped records. Its summary counts this line as one error.
    RecordsDropped,
    ProgramFailed,
    /// Advice, or a headline that is not known.
    Other,
}

pub(super) fn classify(line: &str) -> Line {
    let has = |words: &str| line.contains(words);
    let is_warning = ["WARN", "Warning", "INFO", "Info"].iter().any(|it| line.starts_with(it));
    if line == "CUDA-MEMCHECK" || line == "COMPUTE-SANITIZER" {
        Line::Banner { is_old_tool: line == "CUDA-MEMCHECK" }
    } else if line.starts_with("ERROR SUMMARY:") || line.starts_with("RACECHECK SUMMARY:") {
        if has("not printed") { Line::NotPrinted } else { Line::Summary }
    } else if let Some((_, kind)) = KINDS.iter().find(|(words, _)| has(words)) {
        Line::Record { kind, is_warning }
    } else if has("records have been dropped") {
        Line::RecordsDropped
    } else if UNCHECKED.iter().any(|words| has(words)) || is_warning && casts_doubt(line) {
        Line::Unchecked
    } else if line.starts_with("Error:") || line.starts_with("Internal Sanitizer Error") {
        Line::ToolError
    } else if has("Target application returned an error") {
        Line::ProgramFailed
    } else {
        Line::Other
    }
}

/// Whether a warning says that the tool's own results can't be trusted.
fn casts_doubt(warning: &str) -> bool {
    const DOUBTS: [&str; 9] = [
        "incorrect",
        "inaccurate",
        "incomplete",
        "false positive",
        "false negative",
        "overflow of tracked",
        "not be checked",
        "not be detected",
        "not supported",
    ];
    let warning = warning.to_lowercase();
    DOUBTS.iter().any(|words| warning.contains(words))
}
