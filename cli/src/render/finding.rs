//! A cause, as rustc would show it.

use std::fs;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use grindmark_report::{Finding, Frame, Related};

use super::sentence::{counted, lower_first, sentence};
use super::{hints, one_line, stack};
use crate::findings::account::listed;
use crate::findings::causes::Cause;
use crate::findings::frames;

const OWN_STACK: usize = 6;
const OTHER_STACKS: usize = 3;
/// How many tests, places or objects are listed.
const MOST_LISTED: usize = 5;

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

pub fn render(cause: &Cause<'_>, level: Level<'_>, root: &Path, in_full: bool) -> String {
    let finding = cause.example();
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
    let lacks_birth =
        fate.is_some() || frames::stacks(finding).any(|it| is_after_birth(it) || is_cut_short(it));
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
            _ if message.starts_with("Locks held") => one_line(&lower_first(message)),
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

    if let Some(call) = &finding.held_across {
        let function = one_line(call.function.as_deref().unwrap_or("?"));
        let title = note(format!("the pointer may have been held across this call, in {function}"));
        later.push(painter.with_source(title, call.file.as_deref(), call.line));
    }

    let mut last = later.pop().map_or_else(
        || first.clone(),
        |last| {
            later.insert(0, first.clone());
            last
        },
    );
    for (level, text) in footer(cause) {
        last = last.element(level.message(one_line(&text)));
    }
    later.push(last);
    Renderer::styled().render(&later)
}

fn note<'a>(title: impl Into<String>) -> Group<'a> {
    Group::with_title(Level::NOTE.secondary_title(title.into()))
}

fn footer(cause: &Cause<'_>) -> Vec<(Level<'static>, String)> {
    let (finding, mut facts) = (cause.example(), Vec::new());
    let has_unplaced = cause.0.iter().any(|it| it.test.is_none());
    let verb = if finding.leak.is_some() { "allocated " } else { "" };
    match (&cause.tests()[..], &finding.suite, &finding.thread) {
        ([], Some(suite), _) => {
            facts.push(format!("in {suite}, but no one test could be shown to cause it"))
        }
        ([], None, Some(thread)) => facts.push(format!("on thread {thread}")),
        ([], ..) => {}
        ([test], ..) => facts.push(format!("{verb}in test {test}")),
        (tests, ..) => {
            facts.push(format!("{verb}in {} tests: {}", tests.len(), listed(tests, MOST_LISTED)))
        }
    }
    facts.extend((has_unplaced && finding.test.is_some()).then(|| "also with no test".into()));
    match cause.0.iter().filter_map(|it| it.leak).map(|it| it.bytes).reduce(u64::saturating_add) {
        Some(bytes) if cause.0.len() > 1 => {
            facts.push(format!("{} in all", counted(bytes, "byte")))
        }
        _ => facts.extend((cause.count() > 1).then(|| format!("{} times", cause.count()))),
    }
    let signal = finding.signal.as_ref().filter(|_| finding.kind != "fatal-signal");
    facts.extend(signal.map(|it| format!("ended by {it}")));

    let mut notes = Vec::from_iter((!facts.is_empty()).then(|| facts.join("; ")));
    let places: Vec<String> = cause.other_places().into_iter().map(stack::describe).collect();
    let places: Vec<&str> = places.iter().map(String::as_str).collect();
    for (start, names) in [("also at", places), ("also of", cause.other_objects())] {
        notes.extend(
            (!names.is_empty()).then(|| format!("{start} {}", listed(&names, MOST_LISTED))),
        );
    }
    if cause.0.iter().any(|it| it.count > 1 && it.block.is_some() && it.leak.is_none()) {
        notes.push("Valgrind describes only the first of equal errors: the repeats may have touched other objects".into());
    }
    let help = hints::hints(finding).map(String::from).chain(finding.repeat.clone());
    notes.into_iter().map(|it| (Level::NOTE, it)).chain(help.map(|it| (Level::HELP, it))).collect()
}

struct Painter<'a> {
    finding: &'a Finding,
    root: &'a Path,
    in_full: bool,
}

impl Painter<'_> {
    fn with_stack<'g>(&self, group: Group<'g>, stack: &[Frame], most: usize) -> Group<'g> {
        let Some(frame) = frames::principal(self.finding, stack) else { return group };
        let lines: Vec<_> = stack::lines(self.finding, stack, most, self.in_full)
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
