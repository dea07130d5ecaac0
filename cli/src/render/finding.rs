//! A finding, as rustc would show it.

use std::fs;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use grindmark_report::{Finding, Frame, Related};

use super::sentence::sentence;
use super::{frames, one_line};
use crate::check::program::lacks_origin;

const OWN_STACK: usize = 6;
const OTHER_STACKS: usize = 3;

/// Whether a live object's stack is of the move or the rename that gave it a new chunk.
fn is_after_birth(stack: &[Frame]) -> bool {
    let label =
        stack.first().filter(|it| it.is_object_name()).and_then(|it| it.function.as_deref());
    let details = label.and_then(|it| it.rsplit_once(" ("));
    details.is_some_and(|(_, details)| details.contains("; last moved or renamed here"))
}

/// Whether another thread finished the call that the stack is of.
fn is_cut_short(stack: &[Frame]) -> bool {
    let last = stack.last().and_then(|it| it.function.as_deref());
    last.is_some_and(|it| it.ends_with("::finish_interrupted_call"))
}

pub fn render(finding: &Finding, level: Level<'_>, root: &Path, in_full: bool) -> String {
    let painter = Painter { finding, root, in_full };
    let title = level.primary_title(one_line(&sentence(finding))).id(one_line(&finding.kind));
    let mut first = painter.with_stack(Group::with_title(title), &finding.stack, OWN_STACK);

    let mut later = Vec::new();
    let (fate, born_at) = finding
        .block
        .as_ref()
        .map_or((None, None), |it| (it.fate.as_deref(), it.born_at.as_deref()));
    // A dead object's stack is of its death, so its birth is only a line. So is that of an object
    // whose stack is of a later move, or was taken on another thread.
    let stacks = || finding.related.iter().map(|it| &it.stack).chain([&finding.stack]);
    let lacks_birth = fate.is_some() || stacks().any(|it| is_after_birth(it) || is_cut_short(it));
    if let Some((file, line)) = born_at.filter(|_| lacks_birth).and_then(|it| it.rsplit_once(':')) {
        later.push(painter.with_source(note("born here"), Some(file), line.parse().ok()));
    }
    let mut related: Vec<&Related> = finding.related.iter().collect();
    related.sort_by_key(|it| !it.message.starts_with("Block was alloc'd"));
    for Related { message, stack, .. } in related {
        let is_described = message.starts_with("Address 0x") && finding.block.is_some();
        let title = match fate {
            Some(fate) if is_described => format!("{fate} here"),
            _ if is_after_birth(stack) => "last moved or renamed here".into(),
            _ if is_described || message.starts_with("Block was alloc'd") => "born here".into(),
            _ if message.starts_with("Uninitialised value was created by a stack") => {
                "the value is a local of this function".into()
            }
            _ if message.starts_with("Uninitialised value was created") => {
                "the value is from memory born here".into()
            }
            _ => one_line(message),
        };
        if is_cut_short(stack) {
            first = first.element(Level::NOTE.message(
                "the object has no stack: its thread was stopped inside the tracker's call",
            ));
        } else if !stack.is_empty() {
            later.push(painter.with_stack(note(title), stack, OTHER_STACKS));
        } else if !is_described && finding.kind != "null-pointer" {
            first = first.element(Level::NOTE.message(title));
        }
    }

    let mut last = later.pop().map_or_else(
        || first.clone(),
        |last| {
            later.insert(0, first.clone());
            last
        },
    );
    for (level, text) in footer(finding) {
        last = last.element(level.message(one_line(&text)));
    }
    later.push(last);
    Renderer::styled().render(&later)
}

fn note<'a>(title: impl Into<String>) -> Group<'a> {
    Group::with_title(Level::NOTE.secondary_title(title.into()))
}

fn footer(finding: &Finding) -> Vec<(Level<'static>, String)> {
    let mut facts = Vec::new();
    match (&finding.test, &finding.suite, &finding.thread) {
        (Some(test), ..) => facts.push(format!("in test {test}")),
        (None, Some(suite), _) => {
            facts.push(format!("in {suite}, but no one test could be shown to cause it"))
        }
        (None, None, Some(thread)) => facts.push(format!("on thread {thread}")),
        _ => {}
    }
    facts.extend((finding.count > 1).then(|| format!("{} times", finding.count)));
    facts.extend(
        finding
            .signal
            .iter()
            .filter(|_| finding.kind != "fatal-signal")
            .map(|it| format!("ended by {it}")),
    );
    let facts = (!facts.is_empty()).then(|| (Level::NOTE, facts.join("; ")));
    let origin = (lacks_origin(finding) && finding.test.is_none())
        .then(|| "--track-origins shows where the value is from".into());
    let help = origin.into_iter().chain(finding.repeat.clone()).map(|text| (Level::HELP, text));
    facts.into_iter().chain(help).collect()
}

struct Painter<'a> {
    finding: &'a Finding,
    root: &'a Path,
    in_full: bool,
}

impl Painter<'_> {
    fn with_stack<'g>(&self, group: Group<'g>, stack: &[Frame], most: usize) -> Group<'g> {
        let Some(frame) = frames::principal(self.finding, stack) else { return group };
        let lines: Vec<_> = frames::lines(self.finding, stack, most, self.in_full)
            .iter()
            .map(|it| one_line(it))
            .collect();
        let group = self.with_source(group, frame.file.as_deref(), frame.line);
        group.element(Level::NOTE.with_name("stack").message(lines.join("\n")))
    }

    fn with_source<'g>(
        &self,
        group: Group<'g>,
        file: Option<&str>,
        line: Option<u32>,
    ) -> Group<'g> {
        let Some((file, line)) =
            file.zip(line.filter(|&it| it > 0)).map(|(file, line)| (file, line as usize))
        else {
            return group;
        };
        // A log can name any path, so only a plain file of a source's size is opened.
        let path = self.root.join(file);
        let is_source = fs::metadata(&path).is_ok_and(|it| it.is_file() && it.len() < 1 << 24);
        let source = is_source
            .then(|| fs::read(path).ok())
            .flatten()
            .map(|it| grindmark_report::decode(&it));
        let Some(text) =
            source.as_deref().and_then(|it| it.lines().nth(line - 1)).map(str::trim_end)
        else {
            return group.element(Origin::path(one_line(file)).line(line));
        };
        let code = text.len() - text.trim_start().len()..text.find(" // ").unwrap_or(text.len());
        let code = if code.is_empty() { 0..text.len() } else { code };
        let snippet = Snippet::source(text.to_owned()).path(one_line(file)).line_start(line);
        group.element(snippet.annotation(AnnotationKind::Primary.span(code)))
    }
}
