//! Renders one cause in the style of a rustc diagnostic.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use grindmark_report::{Finding, Frame, Related};

use super::sentence::{counted, holdings, lower_first, place_of_pointer, sentence};
use super::{hints, history, one_line, stack};
use crate::findings::account::listed;
use crate::findings::causes::Cause;
use crate::findings::held::death_of;
use crate::findings::{frames, lacks_names, split_off_holder};

const OWN_STACK: usize = 6;
/// Two leaks may differ only in a caller, above several wrappers.
const LEAK_STACK: usize = 12;
const OTHER_STACKS: usize = 3;
const MOST_LISTED: usize = 5;
const MOST_CALLS: usize = 3;

/// Returns whether `stack` records a live object's last move or rename, and not its allocation.
fn is_after_birth(stack: &[Frame]) -> bool {
    let label =
        stack.first().filter(|it| it.is_object_name()).and_then(|it| it.function.as_deref());
    let details = label.and_then(|it| it.rsplit_once(" ("));
    details.is_some_and(|(_, details)| details.contains("; last moved or renamed here"))
}

/// Returns whether `stack` is missing its callers because another thread finished the tracker call.
fn is_cut_short(stack: &[Frame]) -> bool {
    let last = stack.last().and_then(|it| it.function.as_deref());
    last.is_some_and(|it| it.ends_with("::finish_interrupted_call"))
}

pub fn render(cause: &Cause<'_>, level: Level<'_>, root: &Path, in_full: bool) -> String {
    let (cause, held) = &cause.split_off_held();
    let finding = cause.example();
    let painter = Painter { finding, root, in_full };
    let title = level.primary_title(one_line(&sentence(finding))).id(one_line(&finding.kind));
    let most = match finding {
        Finding { holder: Some(_), .. } => OTHER_STACKS,
        Finding { leak: Some(_), .. } => LEAK_STACK,
        _ => OWN_STACK,
    };
    let mut first = painter.with_stack(Group::with_title(title), &finding.stack, most);

    if !held.is_empty() {
        first =
            first.element(Level::NOTE.message(one_line(&format!("it holds {}", holdings(held)))));
    }

    let (related, of_holder) = split_off_holder(finding);
    let mut later = Vec::from_iter(painter.holder(of_holder));
    later.extend(painter.birth(related));

    let mut related: Vec<&Related> = related.iter().collect();
    related.sort_by_key(|it| !it.message.starts_with("Block was alloc'd"));
    for it @ Related { message, stack, .. } in related {
        let is_described = message.starts_with("Address 0x") && finding.block.is_some();
        if is_cut_short(stack) {
            first = first.element(Level::NOTE.message(
                "the object has no stack: its thread was stopped inside the tracker's call",
            ));
        } else if !stack.is_empty() {
            later.push(painter.with_stack(note(title_of(it, finding)), stack, OTHER_STACKS));
        } else if !is_described && finding.kind != "null-pointer" {
            first = first.element(Level::NOTE.message(title_of(it, finding)));
        }
    }

    later.extend(history::note(finding, in_full));
    if let Some((victim, call)) = history::earlier_victim(finding) {
        let meant =
            format!("it would then be to an earlier occupant: {}", history::identify(victim));
        later.push(painter.held_across(&call).element(Level::NOTE.message(one_line(&meant))));
    } else {
        // A call that is itself the free has been shown already.
        let death = death_of(finding).and_then(|it| frames::principal(finding, it));
        let is_other = |it: &&Frame| {
            death.is_none_or(|death| (&death.file, death.line) != (&it.file, it.line))
        };
        later.extend(
            cause
                .calls()
                .into_iter()
                .filter(is_other)
                .take(MOST_CALLS)
                .map(|it| painter.held_across(it)),
        );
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

fn title_of(Related { message, stack, .. }: &Related, finding: &Finding) -> String {
    let is_described = message.starts_with("Address 0x") && finding.block.is_some();
    match finding.block.as_ref().and_then(|it| it.fate.as_deref()) {
        _ if is_described && lacks_names(finding) => "its region was added here".into(),
        Some(fate) if is_described => format!("{}{fate} here", subject(finding)),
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
    }
}

/// Returns a prefix for notes about the object. A dangling pointer has two objects, so we say which one.
fn subject(finding: &Finding) -> &'static str {
    if finding.holder.is_some() { "the target was " } else { "" }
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
    let holders: BTreeSet<String> = cause.other_holders().map(place_of_pointer).collect();
    let holders = holders.iter().map(String::as_str).collect();
    let at = if finding.holder.is_some() { "used at" } else { "also at" };
    for (start, names) in
        [(at, places), ("also of", cause.other_objects()), ("also held by", holders)]
    {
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
    /// Renders where a dangling pointer's holder was allocated. `related` is Memcheck's description of it.
    fn holder<'g>(&self, related: &[Related]) -> Option<Group<'g>> {
        let born_at = self.finding.holder.as_ref()?.born_at.as_deref()?;
        let title = note("the holder was born here");
        let stack = related.first().map_or(&[][..], |it| &it.stack);
        let is_birth = stack.first().is_some_and(Frame::is_object_name)
            && !is_after_birth(stack)
            && !is_cut_short(stack);
        let group = self.with_place(title, born_at);
        Some(if is_birth { self.with_frames(group, stack, OWN_STACK) } else { group })
    }

    /// Renders the allocation's line when no stack trace shows it: the object is dead, was moved or renamed, or
    /// had its call finished by another thread. Adds the allocation's stack if the address was watched.
    fn birth<'g>(&self, related: &[Related]) -> Option<Group<'g>> {
        let block = self.finding.block.as_ref()?;
        let stacks = related.iter().map(|it| &it.stack).chain([&self.finding.stack]);
        let lacks_birth = block.fate.is_some()
            || stacks.into_iter().any(|it| is_after_birth(it) || is_cut_short(it));
        let title = note(format!("{}born here", subject(self.finding)));
        let born_at = block.born_at.as_deref().filter(|_| lacks_birth)?;
        let Some(stack) = history::birth_stack(self.finding) else {
            return Some(self.with_place(title, born_at));
        };
        // If the allocator does not pass on its caller's line, all its objects are born at one line inside it.
        let first = stack.iter().find(|it| frames::own_frames(self.finding)(it));
        let is_in_allocator =
            first.and_then(|it| it.line).is_some_and(|line| born_at.ends_with(&format!(":{line}")));
        let group = match frames::first_outside_allocator(self.finding, stack)
            .filter(|it| is_in_allocator && it.line.is_some())
        {
            Some(caller) => self.with_source(title, caller.file.as_deref(), caller.line),
            None => self.with_place(title, born_at),
        };
        Some(self.with_frames(group, stack, OTHER_STACKS))
    }

    fn held_across<'g>(&self, call: &Frame) -> Group<'g> {
        let function = call.function.as_deref().unwrap_or("?");
        let title = format!("the pointer may have been held across this call, in {function}");
        self.with_source(note(one_line(&title)), call.file.as_deref(), call.line)
    }

    /// Adds the source line at `place`, which has the form `FILE:LINE`.
    fn with_place<'g>(&self, group: Group<'g>, place: &str) -> Group<'g> {
        let (file, line) = place.rsplit_once(':').unzip();
        match line.and_then(|it| it.parse().ok()).filter(|&it| it > 0) {
            Some(line) => self.with_source(group, file, Some(line)),
            None => group.element(Origin::path(one_line(file.unwrap_or(place)))),
        }
    }

    fn with_stack<'g>(&self, group: Group<'g>, stack: &[Frame], most: usize) -> Group<'g> {
        let Some(frame) = frames::principal(self.finding, stack) else { return group };
        self.with_frames(self.with_source(group, frame.file.as_deref(), frame.line), stack, most)
    }

    fn with_frames<'g>(&self, group: Group<'g>, stack: &[Frame], most: usize) -> Group<'g> {
        let lines = stack::lines(self.finding, stack, most, self.in_full);
        let lines: Vec<_> = lines.iter().map(|it| one_line(it)).collect();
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
        // A log can name any path, such as a device, so read only regular files smaller than 16 MiB.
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
