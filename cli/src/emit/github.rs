//! GitHub Actions' annotations.

use std::path::Path;

use grindmark_report::{Outcome, Report};

use crate::findings::{causes, frames};
use crate::render::{self, one_line};

pub fn render(report: &Report, root: &Path) -> String {
    let mut text = String::new();
    for (findings, level) in [(&report.findings, "error"), (&report.warnings, "warning")] {
        for cause in causes::group(findings) {
            let finding = cause.example();
            let frame = frames::principal(finding, &finding.stack);
            let place = frame.and_then(|it| it.file.as_deref().zip(it.line)).map_or(
                String::new(),
                |(file, line)| {
                    format!("file={},line={line},", property(&super::in_repository(file, root)))
                },
            );
            let title = property(&render::sentence(finding));
            text += &format!(
                "::{level} {place}title={title}::{}\n",
                data(&render::plain(&cause, root))
            );
        }
    }
    for test in report.tests.iter().filter(|test| test.outcome == Outcome::Failed) {
        text += &format!(
            "::error title={} failed::{}\n",
            property(&test.name),
            data(test.output.as_deref().unwrap_or(""))
        );
    }
    for problem in &report.problems {
        text += &format!("::error title=not everything was checked::{}\n", data(problem));
    }
    text
}

fn data(text: &str) -> String {
    render::printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&one_line(text)).replace(':', "%3A").replace(',', "%2C")
}
