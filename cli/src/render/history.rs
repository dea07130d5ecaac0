//! Renders the history of a watched address: the objects that have occupied it.

use annotate_snippets::{Group, Level};
use grindmark_report::{Finding, Frame, Occurrence};

use super::sentence::counted;
use super::{one_line, stack};
use crate::findings::held;

/// How many of the most recent occupants are shown without `--full`.
const MOST_OCCUPANTS: usize = 6;
const DEATHS: [&str; 3] = ["freed", "reset", "moved"];

fn is_arrival(occurrence: &Occurrence) -> bool {
    ["born", "moved in"].contains(&&*occurrence.event)
}

/// Splits the finding's history into one slice of events for each occupant, oldest first.
fn occupants(finding: &Finding) -> Vec<&[Occurrence]> {
    finding.history.chunk_by(|_, next| !is_arrival(next)).collect()
}

/// Returns the stack trace that allocated the finding's object, if the address's history includes it.
pub fn birth_stack(finding: &Finding) -> Option<&[Frame]> {
    let birth = &occupants(finding).pop()?[0];
    let is_its_own = birth.block.born_at == finding.block.as_ref()?.born_at;
    (birth.event == "born" && is_its_own).then_some(&birth.stack)
}

/// Finds an earlier object that the stale pointer may have been meant for: the latest occupant that died in a
/// call made before the use, and predates that call. Returns its first event and the call, or `None` if that
/// occupant is the finding's own object.
pub fn earlier_victim(finding: &Finding) -> Option<(&Occurrence, Frame)> {
    let call = |it: &Occurrence| held::call_before_use(finding, &it.stack);
    let mut latest_first = occupants(finding).into_iter().rev().enumerate();
    let (age, birth, call) = latest_first.find_map(|(age, events)| {
        let death = events.last().filter(|it| DEATHS.contains(&&*it.event))?;
        let fatal = call(death).filter(|it| call(&events[0]).as_ref() != Some(it))?;
        Some((age, &events[0], fatal))
    })?;
    (age > 0 || finding.object.is_none()).then_some((birth, call))
}

/// Describes an occupant, as in `String (9 bytes), born at eval.rs:40`.
pub fn identify(Occurrence { object, block, .. }: &Occurrence) -> String {
    let (name, size) = (object.as_deref().unwrap_or("an object"), block.size.unwrap_or(0));
    let birth = block.born_at.as_ref().map_or(String::new(), |it| format!(", born at {it}"));
    format!("{name} ({}){birth}", counted(size, "byte"))
}

pub fn note<'g>(finding: &Finding, in_full: bool) -> Option<Group<'g>> {
    // If the finding names no object, only the history shows what was there, so one occupant is enough.
    let least = if finding.object.is_some() { 2 } else { 1 };
    let occupants = Some(occupants(finding)).filter(|it| it.len() >= least)?;
    let left_out = if in_full { 0 } else { occupants.len().saturating_sub(MOST_OCCUPANTS) };
    let title = match left_out {
        0 => format!("this address has had {}", counted(occupants.len() as u64, "occupant")),
        _ => format!("the last {MOST_OCCUPANTS} occupants of this address"),
    };
    let mut group = Group::with_title(Level::NOTE.secondary_title(title));
    for events in &occupants[left_out..] {
        let mut lines = vec![identify(&events[0])];
        for Occurrence { event, stack, .. } in *events {
            let frames = stack::lines(finding, stack, 3, in_full);
            let frames = frames.iter().enumerate();
            lines.extend(
                frames.map(|(at, it)| format!("{:>9} {it}", if at == 0 { event } else { "" })),
            );
        }
        let lines: Vec<_> = lines.iter().map(|it| one_line(it)).collect();
        group = group.element(Level::NOTE.no_name().message(lines.join("\n")));
    }
    Some(group)
}
