//! Hints for a finding: which option shows more, or which limitation of Valgrind may make the finding false.

use grindmark_report::Finding;

use crate::findings::{cuda_noise, frames, is_uninitialised, lacks_names, lacks_origin};

/// Words in the names of the functions that switch stacks.
const COROUTINES: [&str; 8] = [
    "swapcontext",
    "setcontext",
    "__start_context",
    "_fcontext",
    "corosensei::",
    "generator::",
    "wasmtime_fiber",
    "co_switch",
];

pub fn hints(finding: &Finding) -> impl Iterator<Item = &'static str> {
    let is_under = |words: &str| {
        frames::stacks(finding)
            .flatten()
            .any(|it| it.function.as_deref().is_some_and(|it| it.contains(words)))
    };
    let is_about_a_stack = finding
        .related
        .iter()
        .any(|it| it.message.contains("'s stack") || it.message.contains("stack allocation"));
    let hints = [
        (
            lacks_names(finding),
            "--detail full, or GRINDMARK_DETAIL=full, names the object and shows its stack",
        ),
        (
            lacks_origin(finding) && finding.test.is_none(),
            "--track-origins shows where the value is from",
        ),
        (
            lacks_origin(finding) && cuda_noise::is_nvidias(&finding.stack),
            "with --track-origins, this is left out if NVIDIA's libraries made the value themselves",
        ),
        (
            is_uninitialised(finding) && ["_uring", "uring::"].into_iter().any(is_under),
            "Valgrind does not see the kernel fill an io_uring buffer: `grindmark::memcheck::filled_unseen` marks its bytes",
        ),
        (
            finding.leak.is_none() && is_under("vdso"),
            "Valgrind hides the vDSO, so code that reads it directly fails: have it call libc instead",
        ),
        (
            finding.leak.is_none()
                && (is_about_a_stack || finding.block.is_none())
                && COROUTINES.into_iter().any(is_under),
            "this may be false if Valgrind was not told of a coroutine's stack: `grindmark::valgrind::Stack` registers one",
        ),
    ];
    hints.into_iter().filter(|(applies, _)| *applies).map(|(_, hint)| hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hints_for(message: &str, function: &str) -> String {
        let finding =
            serde_json::json!({"message": message, "test": "t", "stack": [{"function": function}]});
        hints(&serde_json::from_value(finding).unwrap()).collect()
    }

    #[test]
    fn a_hint_needs_the_blind_spots_own_frames() {
        assert!(hints_for("Use of uninitialised value", "tokio_uring::read").contains("io_uring"));
        assert!(hints_for("Invalid read", "rustix::backend::vdso::init").contains("vDSO"));
        assert!(hints_for("Invalid write", "swapcontext").contains("coroutine"));
        assert_eq!(hints_for("Invalid read", "tokio_uring::read"), "");
        assert_eq!(hints_for("Use of uninitialised value", "vm::during_collection"), "");
    }
}
