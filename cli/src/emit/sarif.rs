//! SARIF 2.1.0.

use std::collections::BTreeSet;
use std::path::Path;

use grindmark_report::{Finding, Frame, Report};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_sarif::sarif::{
    ArtifactLocation, Invocation, Location, LogicalLocation, Message, Notification,
    PhysicalLocation, Region, ReportingDescriptor, Result as SarifResult, ResultLevel, Run, Sarif,
    Stack, StackFrame, ToolComponent,
};

use crate::exit::Result;
use crate::render;

const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(report: &Report, root: &Path) -> Result<String> {
    let errors = report.findings.iter().map(|it| (it, ResultLevel::Error));
    let all: Vec<_> =
        errors.chain(report.warnings.iter().map(|it| (it, ResultLevel::Warning))).collect();
    let kinds: BTreeSet<_> = all.iter().map(|(finding, _)| &finding.kind).collect();
    let rules: Vec<_> =
        kinds.into_iter().map(|kind| ReportingDescriptor::builder().id(kind).build()).collect();
    let driver = ToolComponent::builder()
        .name("cargo-grind")
        .version(env!("CARGO_PKG_VERSION"))
        .rules(rules)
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
        all.into_iter().map(|(finding, level)| result(finding, level, root)).collect();
    let run = Run::builder().tool(driver).invocations(vec![invocation]).results(results).build();
    super::json(&Sarif::builder().version("2.1.0").runs(vec![run]).build())
}

/// In SARIF's messages, braces are placeholders and square brackets are links.
fn message(text: &str) -> Message {
    let text = text.replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]");
    Message::builder().text(text).build()
}

fn result(finding: &Finding, level: ResultLevel, root: &Path) -> SarifResult {
    let test = finding.test.as_ref().map_or(String::new(), |test| format!(", in test {test}"));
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
    let principal = render::principal(finding, &finding.stack).map(|frame| location(frame, root));
    SarifResult::builder()
        .rule_id(&finding.kind)
        .level(level)
        .message(message(&(render::sentence(finding) + &test)))
        .locations(Vec::from_iter(principal))
        .stacks(stacks.map(stack).collect::<Vec<_>>())
        .build()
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
