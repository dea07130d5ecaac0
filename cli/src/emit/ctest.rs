//! The log that `ctest -T memcheck` reads.
//!
//! CTest counts the lines that start with `==NUMBER==` and have one of a few of Valgrind's headlines
//! (`cmCTestMemCheckHandler.cxx`). So each finding gets the nearest such headline. Our own report follows.

use std::path::Path;

use grindmark_report::{Finding, LeakKind, Report};

use crate::findings::is_uninitialised;
use crate::render::{self, one_line};

pub fn render(report: &Report, root: &Path) -> String {
    let line = |it: &Finding| format!("==0== {} [{}]\n", headline(it), one_line(&it.kind));
    let mut text = Vec::new();
    let _ = render::report(&mut text, report, root, false);
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&text)).to_string();
    // Indent the report, so that CTest counts nothing that a test has put in it.
    report.findings.iter().map(line).chain(text.lines().map(|it| format!(" {it}\n"))).collect()
}

fn headline(finding: &Finding) -> String {
    if let Some(leak) = finding.leak {
        let how = match leak.kind {
            LeakKind::Definite | LeakKind::Indirect => "definitely lost",
            LeakKind::Possible => "possibly lost",
            LeakKind::Reachable => "still reachable",
        };
        return format!(
            "{} bytes in {} blocks are {how} in loss record 1 of 1",
            leak.direct_bytes(),
            leak.blocks
        );
    }
    let size =
        finding.message.split_once(" of size ").and_then(|it| it.1.parse().ok()).unwrap_or(0u64);
    match &*finding.kind {
        "invalid-free" => "Invalid free() / delete / delete[]".into(),
        "mismatched-free" => "Mismatched free() / delete / delete []".into(),
        "uninit-condition" => "Conditional jump or move depends on uninitialised value(s)".into(),
        _ if is_uninitialised(finding) => format!("Use of uninitialised value of size {size}"),
        "syscall-param" => "Syscall param buffer points to unaddressable byte(s)".into(),
        "invalid-read" => format!("Invalid read of size {size}"),
        // CTest has no class for the other kinds. It calls this one an invalid pointer write.
        _ => format!("Invalid write of size {size}"),
    }
}
