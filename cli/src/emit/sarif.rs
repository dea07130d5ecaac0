//! SARIF 2.1.0 output, with the fields that GitHub's code scanning requires. Each cause becomes one result.

use std::collections::BTreeMap;
use std::path::Path;

use grindmark_report::{Finding, Frame, Report};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_sarif::sarif::{
    ArtifactLocation, Invocation, Location, LogicalLocation, Message, MultiformatMessageString,
    Notification, PhysicalLocation, Region, ReportingDescriptor, Result as SarifResult,
    ResultLevel, Run, SCHEMA_URL, Sarif, Stack, StackFrame, ToolComponent,
};

use crate::findings::account::listed;
use crate::findings::causes::{self, Cause};
use crate::findings::frames;
use crate::render;

const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(report: &Report, root: &Path) -> Sarif {
    let errors = causes::group(&report.findings).into_iter().map(|it| (it, ResultLevel::Error));
    let warnings = causes::group(&report.warnings).into_iter().map(|it| (it, ResultLevel::Warning));
    let all: Vec<_> = errors.chain(warnings).collect();
    let rules: BTreeMap<_, _> =
        all.iter().map(|(it, _)| (&it.example().kind, rule(&it.example().kind))).collect();
    let driver = ToolComponent::builder()
        .name("cargo-grind")
        .version(env!("CARGO_PKG_VERSION"))
        .rules(rules.into_values().collect::<Vec<_>>())
        .build();

    let problems: Vec<_> = report
        .problems
        .iter()
        .map(|it| Notification::builder().message(message(it)).build())
        .collect();
    let invocation = Invocation::builder()
        .execution_successful(report.complete)
        .tool_execution_notifications(problems)
        .build();
    let results: Vec<_> =
        all.into_iter().map(|(cause, level)| result(&cause, level, root)).collect();
    let run = Run::builder().tool(driver).invocations(vec![invocation]).results(results).build();
    Sarif::builder().schema(SCHEMA_URL).version("2.1.0").runs(vec![run]).build()
}

fn rule(kind: &str) -> ReportingDescriptor {
    let text = |text: String| {
        MultiformatMessageString::builder().text(message(&text).text.unwrap_or_default()).build()
    };
    ReportingDescriptor::builder()
        .id(kind)
        .short_description(text(kind.replace('-', " ")))
        .full_description(text(format!(
            "A run under cargo grind had a finding of the kind {kind}."
        )))
        .help(text(
            "The result's stacks show where it happened, and where its memory is from.".into(),
        ))
        .build()
}

/// Escapes `text` for a SARIF message, where braces are placeholders and square brackets are links.
fn message(text: &str) -> Message {
    let text = text.replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]");
    Message::builder().text(text).build()
}

fn result(cause: &Cause<'_>, level: ResultLevel, root: &Path) -> SarifResult {
    let finding = cause.example();
    let tests = match &cause.tests()[..] {
        [] => String::new(),
        [test] => format!(", in test {test}"),
        tests => format!(", in tests {}", listed(tests, 5)),
    };
    let others = finding.related.iter().map(|it| (it.message.as_str(), &it.stack));
    let stacks = [(finding.message.as_str(), &finding.stack)]
        .into_iter()
        .chain(others)
        .filter(|it| !it.1.is_empty());
    let stack = |(title, frames): (&str, &Vec<Frame>)| {
        let frames = frames
            .iter()
            .map(|frame| StackFrame::builder().location(location(frame, root)).build());
        Stack::builder().message(message(title)).frames(frames.collect::<Vec<_>>()).build()
    };
    // The SARIF schema requires a result's stacks to be unique.
    let mut distinct = Vec::new();
    stacks.map(stack).for_each(|it| distinct.extend((!distinct.contains(&it)).then_some(it)));
    SarifResult::builder()
        .rule_id(&finding.kind)
        .level(level)
        .message(message(&(render::sentence(finding) + &tests)))
        .locations(vec![place(finding, root)])
        .occurrence_count(i64::try_from(cause.count().max(1)).unwrap_or(i64::MAX))
        .stacks(distinct)
        .build()
}

/// Returns the result's location. GitHub requires a file and line, so the fallback is line 1 of Cargo.toml.
fn place(finding: &Finding, root: &Path) -> Location {
    let with_lines = || {
        frames::stacks(finding)
            .filter_map(|it| frames::principal(finding, it))
            .filter(|it| it.file.is_some() && it.line.is_some())
    };
    let is_relative = |frame: &&Frame| frame.file.as_ref().is_some_and(|it| !it.starts_with('/'));
    let mut manifest = Frame::default();
    (manifest.file, manifest.line) = (Some("Cargo.toml".into()), Some(1));
    let mut location = location(with_lines().find(is_relative).unwrap_or(&manifest), root);
    if let Some(region) = location.physical_location.as_mut().and_then(|it| it.region.as_mut()) {
        // Select the whole line, by ending the region at column 1 of the next line.
        (region.start_column, region.end_column) = (Some(1), Some(1));
        region.end_line = region.start_line.map(|line| line + 1);
    }
    location
}

fn location(frame: &Frame, root: &Path) -> Location {
    let mut location = Location::builder().build();
    location.logical_locations = frame
        .function
        .as_ref()
        .map(|it| vec![LogicalLocation::builder().fully_qualified_name(it).build()]);
    location.physical_location = frame.file.as_ref().or(frame.module.as_ref()).map(|file| {
        let path = super::in_repository(file, root);
        let scheme = if path.starts_with('/') { "file://" } else { "" };
        let artifact = ArtifactLocation::builder()
            .uri(format!("{scheme}{}", utf8_percent_encode(&path, ESCAPED_IN_URIS)))
            .build();
        let mut physical = PhysicalLocation::builder().artifact_location(artifact).build();
        physical.region =
            frame.line.map(|line| Region::builder().start_line(i64::from(line)).build());
        physical
    });
    location
}
