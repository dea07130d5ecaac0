//! GitHub Actions' annotations.

use std::path::Path;

use grindmark_report::{Finding, Outcome, Report};

use crate::findings::{causes, frames};
use crate::render::{self, one_line};

/// GitHub keeps this many annotations of each level for a step, and this many characters of each.
const MOST_ANNOTATIONS: usize = 10;
const MOST_CHARACTERS: usize = 4096;

struct Annotation {
    /// The properties `file` and `line`, or nothing.
    place: String,
    title: String,
    body: String,
}

pub fn render(report: &Report, root: &Path) -> String {
    let plain = |title: String, body: String| Annotation { place: String::new(), title, body };
    // A reader who sees only some annotations must still learn that the run was incomplete, so that comes first.
    let incomplete = (!report.problems.is_empty())
        .then(|| plain("not everything was checked".into(), report.problems.join("\n")));
    let failed = report.tests.iter().filter(|test| test.outcome == Outcome::Failed).map(|test| {
        // The reason for a failure is at the end of the output.
        let output = Vec::from_iter(test.output.as_deref().unwrap_or("").chars());
        plain(
            format!("{} failed", test.name),
            output[output.len().saturating_sub(MOST_CHARACTERS / 2)..].iter().collect(),
        )
    });
    let errors = incomplete.into_iter().chain(of_findings(&report.findings, root)).chain(failed);
    commands("error", errors.collect()) + &commands("warning", of_findings(&report.warnings, root))
}

fn of_findings(findings: &[Finding], root: &Path) -> Vec<Annotation> {
    let annotation = |cause: &causes::Cause<'_>| {
        let finding = cause.example();
        let frame = frames::principal(finding, &finding.stack);
        let place = frame.and_then(|it| it.file.as_deref().zip(it.line)).map(|(file, line)| {
            format!("file={},line={line},", property(&super::in_repository(file, root)))
        });
        Annotation {
            place: place.unwrap_or_default(),
            title: render::sentence(finding),
            body: render::plain(cause, root),
        }
    };
    causes::group(findings).iter().map(annotation).collect()
}

/// The last annotation that GitHub keeps lists those that it would drop.
fn commands(level: &str, mut annotations: Vec<Annotation>) -> String {
    if annotations.len() > MOST_ANNOTATIONS {
        let titles = Vec::from_iter(annotations.drain(MOST_ANNOTATIONS - 1..).map(|it| it.title));
        annotations.push(Annotation {
            place: String::new(),
            title: format!("and {} more", titles.len()),
            body: titles.join("\n"),
        });
    }
    let command = |Annotation { place, title, body }: Annotation| {
        let mut body = render::printable(&body);
        if let Some((end, _)) = body.char_indices().nth(MOST_CHARACTERS - 1) {
            body.replace_range(end.., "…");
        }
        format!("::{level} {place}title={}::{}\n", property(&title), data(&body))
    };
    annotations.into_iter().map(command).collect()
}

fn data(text: &str) -> String {
    render::printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&one_line(text)).replace(':', "%3A").replace(',', "%2C")
}
