//! Parses the text output of cuda-memcheck and compute-sanitizer.

mod frames;
mod lines;

use crate::event::{Sink, Stop, grow};
use crate::scan::{first_hex, number_after};
use crate::{Event, Finding};
use lines::{Line, classify};

const PREFIX: &str = "=========";
/// cuda-memcheck prints no more records than this, and does not say so.
const OLD_PRINT_LIMIT: u64 = 10_000;

#[derive(Default)]
pub(crate) struct Text {
    run: Option<Run>,
    open: Option<Open>,
    /// The last unrecognised line. If a stack trace follows, that line is treated as a record's headline.
    candidate: Option<String>,
}

/// The state of one run of the tool, from its banner line to its summary line.
#[derive(Default)]
struct Run {
    is_old_tool: bool,
    /// How many errors the log has shown so far. The summary's count should match.
    shown: u64,
    summary: Option<u64>,
    not_printed: u64,
}

struct Open {
    finding: Finding,
    lines: usize,
    is_warning: bool,
}

impl Text {
    /// Parses one line. Returns whether the line came from the sanitizer.
    pub(crate) fn take(&mut self, line: &str, sink: Sink<'_>) -> Result<bool, Stop> {
        // Test runners print separators made of `=` too. Unlike the sanitizer's lines, those also end in `===`.
        let rest = line.split_once(PREFIX).map(|it| it.1.trim_start_matches('='));
        let Some(rest) = rest.filter(|it| !it.trim_end().ends_with("===")) else {
            // A pasted log may lack the prefix on its first line, so this line could still be a headline.
            if self.open.is_none() && line.contains("of size") {
                self.candidate = Some(line.trim().into());
            }
            return Ok(false);
        };
        let words = rest.trim();
        let is_indented = rest.starts_with("   ") || rest.starts_with('\t');
        let is_detail = ["Host Frame", "Device Frame", "Saved host", "at 0x", "by thread"];
        if words.is_empty() {
            self.close(sink)?;
        } else if is_indented || is_detail.iter().any(|it| words.starts_with(it)) {
            self.detail(words)?;
        } else {
            self.close(sink)?;
            self.headline(words, sink)?;
        }
        Ok(true)
    }

    fn headline(&mut self, line: &str, sink: Sink<'_>) -> Result<(), Stop> {
        let class = classify(line);
        match class {
            Line::Other => {
                self.candidate = Some(line.into());
                return Ok(());
            }
            Line::Banner { .. } => drop(self.finish(sink)?),
            _ => {}
        }
        let run = self.run.get_or_insert_default();
        match class {
            Line::Banner { is_old_tool } => run.is_old_tool = is_old_tool,
            Line::Record { kind, is_warning } => self.begin(kind, line, is_warning),
            Line::Summary => {
                let count = number_after(line, "SUMMARY:").unwrap_or(0);
                run.summary = Some(run.summary.unwrap_or(0).saturating_add(count));
            }
            Line::NotPrinted => run.not_printed = number_after(line, "SUMMARY:").unwrap_or(0),
            Line::Unchecked => sink(Event::Problem(format!("not everything was checked: {line}")))?,
            Line::ToolError => {
                run.shown += 1;
                sink(Event::ToolError(format!("nothing was checked: {line}")))?;
            }
            Line::RecordsDropped => {
                run.shown += 1;
                sink(Event::Problem(format!("not everything was checked: {line}")))?;
            }
            Line::ProgramFailed => sink(Event::Note("the program itself failed".into()))?,
            Line::Other => {}
        }
        Ok(())
    }

    fn begin(&mut self, kind: &str, headline: &str, is_warning: bool) {
        let mut finding = Finding::new(kind, headline);
        if kind == "device-race" {
            // A race's headline gives the location of one of the conflicting accesses.
            if let Some((message, place)) = headline.split_once(" access at ") {
                finding.message = format!("{message} access");
                finding.stack.push(frames::device(place));
            }
        } else if kind == "cuda-api-error" {
            // Drop the final dots, which may be lost when the program's own output interrupts the line.
            finding.message = headline.trim_end_matches('.').into();
        }
        finding.object = headline
            .split_once(" called ")
            .map(|(_, name)| name.split(" of size ").next().unwrap_or(name).into());
        self.run.get_or_insert_default().shown += 1;
        self.open = Some(Open { finding, lines: 0, is_warning });
    }

    fn detail(&mut self, line: &str) -> Result<(), Stop> {
        let starts_stack = line.starts_with("at ") || line.starts_with("Saved host");
        if let Some(headline) = self.candidate.take().filter(|_| starts_stack) {
            match classify(&headline) {
                Line::Record { kind, is_warning } => self.begin(kind, &headline, is_warning),
                _ => self.begin("unknown", &headline, headline.starts_with("Warning")),
            }
        }
        let is_old_tool = self.run.as_ref().is_some_and(|run| run.is_old_tool);
        let Some(Open { finding, lines, .. }) = &mut self.open else { return Ok(()) };
        grow(lines)?;
        let access = || {
            let by_thread = line.split_once(") at ").filter(|it| it.0.contains(" Thread ("));
            by_thread.or(line.split_once(" access at ").filter(|it| it.0.starts_with("and ")))
        };

        if let Some(frame) = line.strip_prefix("Host Frame:") {
            finding.last_stack().push(frames::host(frame, is_old_tool));
        } else if let Some(frame) = line.strip_prefix("Device Frame:").or(line.strip_prefix("at "))
        {
            finding.stack.push(frames::device(frame));
        } else if let Some(module) =
            line.strip_prefix("in").filter(|it| it.is_empty() || it.starts_with(' '))
        {
            finding.last_stack().last_mut().into_iter().for_each(|it| it.set_module(module.trim()));
        } else if let Some((side, place)) = access() {
            finding.add_related(format!(
                "{side}{}",
                if side.starts_with("and ") { " access" } else { ")" }
            ));
            let is_first = finding.stack.is_empty();
            if is_first { &mut finding.stack } else { finding.last_stack() }
                .push(frames::device(place));
        } else {
            if line.starts_with("Address 0x") || line.starts_with("Access ") {
                finding.address = first_hex(line);
            }
            finding.add_related(line);
        }
        Ok(())
    }

    fn close(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        self.candidate = None;
        let Some(Open { mut finding, is_warning, .. }) = self.open.take() else { return Ok(()) };
        // An API error or a leak has no device stack, so its host stack becomes the main one.
        if finding.stack.is_empty()
            && let Some(host) = finding.related.pop_if(|it| it.message.starts_with("Saved host"))
        {
            finding.stack = host.stack;
        }
        let finding = Box::new(finding);
        sink(if is_warning {
            Event::Warning(finding)
        } else {
            Event::Record { finding, thread: None }
        })
    }

    /// Ends the current run, and checks its records against its summary. Returns `false` if no run was open.
    pub(crate) fn finish(&mut self, sink: Sink<'_>) -> Result<bool, Stop> {
        self.close(sink)?;
        let Some(Run { is_old_tool, shown, summary, not_printed }) = self.run.take() else {
            return Ok(false);
        };
        let Some(summary) = summary else {
            sink(Event::Problem(
                "the sanitizer's log has no summary: it was cut, or the run was stopped".into(),
            ))?;
            return Ok(true);
        };
        let is_at_old_limit = is_old_tool && shown == OLD_PRINT_LIMIT && summary > shown;
        let not_printed = if is_at_old_limit { summary - shown } else { not_printed };
        if not_printed > 0 {
            sink(Event::Problem(format!(
                "the tool stopped printing at its limit, and left out {not_printed} of {summary} \
                 errors: raise --print-limit to see them"
            )))?;
        }
        let printed = summary.saturating_sub(not_printed);
        if shown != printed {
            sink(Event::Problem(format!(
                "the summary says that {printed} records were printed, but the log shows {shown}"
            )))?;
        }
        sink(Event::End { errors: Some(summary), leak_kinds: Vec::new() }).map(|()| true)
    }
}
