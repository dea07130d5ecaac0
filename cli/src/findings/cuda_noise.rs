//! Leaves out the uninitialised values that NVIDIA's libraries both make and use.
//!
//! A suppression sees only where a value is used, so it would also hide one that the caller passed in. The value's
//! origin tells the two apart.

use grindmark_report::{Finding, Frame, Report};

use super::{is_uninitialised, origin};

/// The starts of the file names of NVIDIA's libraries.
pub const LIBRARIES: [&str; 26] = [
    "libcuda.",
    "libcudart",
    "libnvidia-",
    "libcublas",
    "libcudnn",
    "libcudss",
    "libcufft",
    "libcufile",
    "libcupti",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libnccl",
    "libnpp",
    "libnvblas",
    "libnvcomp",
    "libnvcuvid",
    "libnvfatbin",
    "libnvinfer",
    "libnvJitLink",
    "libnvjpeg",
    "libnvoptix",
    "libnvrtc",
    "libnvshmem",
    "libnvvm",
];
/// The starts of the names of their functions, where they are linked statically.
const FUNCTIONS: [&str; 5] = [
    "libcudart_static_",
    "libnvrtc_static_",
    "libnvJitLink_static_",
    "libnvptxcompiler_static_",
    "__cudart",
];
/// The libraries that only act for their caller, as `malloc` and `memcmp` do.
const HELPERS: [&str; 5] = ["vgpreload_", "libc.so", "libm.so", "libstdc++", "libgcc_s"];

/// The name under which a report counts these, as if a rule had suppressed them.
const NAME: &str = "cuda: an uninitialised value that NVIDIA's libraries made and used";

pub fn is_noise(finding: &Finding) -> bool {
    is_uninitialised(finding)
        && is_nvidias(&finding.stack)
        && origin(finding).is_some_and(is_nvidias)
}

/// Whether a value is used inside the libraries, and so may be noise.
pub fn is_nvidias(stack: &[Frame]) -> bool {
    let starts = |name: &Option<String>, starts: &[&str]| {
        name.as_ref().is_some_and(|name| starts.iter().any(|it| name.starts_with(it)))
    };
    let actor = stack.iter().find(|it| !starts(&it.module, &HELPERS));
    actor.is_some_and(|it| starts(&it.module, &LIBRARIES) || starts(&it.function, &FUNCTIONS))
}

pub fn remove(report: &mut Report) {
    let noise = Vec::from_iter(report.findings.extract_if(.., |it| is_noise(it)));
    for finding in &noise {
        *report.suppressed.entry(NAME.into()).or_default() += finding.count;
    }
    if noise.iter().any(|it| it.count > 1) {
        report.add_note(
            "NVIDIA's libraries used an uninitialised value of their own several times at one place. Valgrind keeps \
             only the first origin there, so a value of yours that reached the same place later would be hidden too.",
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_noise_in(used: &[&str], made: &[&str]) -> bool {
        let stack =
            |modules: &[&str]| Vec::from_iter(modules.iter().map(|it| json!({"module": it})));
        let origin = json!({"message": "Uninitialised value was created by a heap allocation", "stack": stack(made)});
        let related = Vec::from_iter((!made.is_empty()).then_some(origin));
        let finding = json!({"message": "Use of uninitialised value", "stack": stack(used), "related": related});
        is_noise(&serde_json::from_value(finding).unwrap())
    }

    #[test]
    fn a_value_must_both_start_and_be_used_inside() {
        let (theirs, ours) = (["libc.so.6", "libnvrtc.so.12", "app"], ["libc.so.6", "app"]);
        assert!(is_noise_in(&theirs, &theirs));
        assert!(!is_noise_in(&theirs, &ours) && !is_noise_in(&ours, &theirs));
        assert!(!is_noise_in(&theirs, &[]));
        assert!(!is_noise_in(&["callback", "libcuda.so.1"], &theirs));
        assert!(!is_noise_in(&["libcurl.so.4"], &["libcurl.so.4"]));
    }

    #[test]
    fn each_library_that_has_a_rule_is_known() {
        let rules = grindmark_report::suppress::parse(grindmark::suppressions::CUDA_BROAD.text());
        for rule in rules.unwrap() {
            assert!(LIBRARIES.iter().any(|it| rule.frames[0].contains(it)), "{}", rule.name);
        }
    }
}
