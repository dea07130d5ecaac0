//! Tells a run's new findings from those that an earlier report already had.
//!
//! A finding is identified by its kind and by the user's functions on its stack. Line numbers, addresses and the
//! toolchain's frames are left out, so it stays known when code moves or Rust is updated. Each identity also has
//! an amount, such as the bytes leaked. A run that goes over that amount has a new finding.

use std::collections::{HashMap, HashSet};

use grindmark_report::{Finding, Frame, LeakKind, Outcome, Report};

use super::frames;

/// A stack with this many real functions may have been cut off, and the place of the cut depends on the toolchain.
const DEEP: usize = 45;

#[derive(Default)]
pub struct Baseline {
    /// By the kind and the innermost function.
    entries: HashMap<(String, Option<String>), Vec<Entry>>,
    /// Whether the run has no filter, so that a test which is missing from a suite no longer exists.
    pub runs_all_tests: bool,
}

struct Entry {
    identity: Identity,
    findings: Vec<Finding>,
    allowed: Amount,
    used: Amount,
}

struct Identity {
    /// The finding's kind, with its object's fate, and the names that the user gave to its object and its holder.
    kind: String,
    /// The type of a heap block, which one build may name and another not.
    heap_type: Option<String>,
    callers: Vec<Caller>,
    may_be_cut: bool,
}

#[derive(PartialEq)]
struct Caller {
    /// The file's name and the function's.
    name: String,
    /// The type or module that the function is in, or the function that a closure is in. An inlined one does not say.
    owner: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    /// How many blocks leaked, or at how many lines an error happened.
    items: u64,
    /// How many bytes leaked, or how often an error happened.
    size: u64,
}

impl Amount {
    fn of<'a>(findings: impl Iterator<Item = &'a Finding>) -> Self {
        let (mut total, mut places) = (Self::default(), HashSet::new());
        for finding in findings {
            // Optimisation may make several instructions of one line, each with a record of its own.
            let is_own = frames::own_frames(finding);
            let lines =
                Vec::from_iter(finding.stack.iter().filter(|it| is_own(it)).map(|it| it.line));
            total = total.plus(match finding.leak {
                Some(leak) => Self { items: leak.blocks, size: leak.direct_bytes() },
                None => Self {
                    items: places.insert((&finding.test, lines)).into(),
                    size: finding.count,
                },
            });
        }
        total
    }

    fn plus(self, other: Self) -> Self {
        Self {
            items: self.items.saturating_add(other.items),
            size: self.size.saturating_add(other.size),
        }
    }

    /// The size may be a quarter larger, as the sizes of types and paths differ between machines and toolchains.
    fn is_within(self, allowed: Self) -> bool {
        self.items <= allowed.items && self.size <= allowed.size.saturating_add(allowed.size / 4)
    }
}

impl Caller {
    fn new(frame: &Frame) -> Self {
        let function = frame.function.as_deref().unwrap_or_default();
        // `<Type as Trait>::method` belongs to the type.
        let function = match function.strip_prefix('<').and_then(|it| it.rsplit_once(">::")) {
            Some((owner, method)) => {
                format!("{}::{method}", owner.split(" as ").next().unwrap_or(owner))
            }
            None => function.into(),
        };
        let mut depth = 0;
        let without_arguments = function.chars().filter(|&it| {
            let was_outside = depth == 0;
            depth += i32::from("<(".contains(it)) - i32::from(">)".contains(it) && !was_outside);
            was_outside && depth == 0
        });
        let function = String::from_iter(without_arguments);
        let mut path = function.rsplit("::").filter(|it| !it.is_empty());
        // Closures are spelt in several ways, and a doctest's function has its line number in its name.
        let name = path.next().filter(|it| !it.starts_with('{') && !it.contains("_doctest"));
        let file = frame.file.as_deref().or(frame.module.as_deref()).unwrap_or_default();
        let file = if frame.file.is_some() || name.is_none() {
            file.rsplit('/').next().unwrap_or(file)
        } else {
            ""
        };
        let is_name = |it: &&str| {
            it.len() > 1 && it.starts_with(char::is_alphabetic) && !it.contains("doctest")
        };
        let owner = path.find(|it| name.is_some() || !it.starts_with('{')).filter(is_name);
        Self { name: format!("{file} {}", name.unwrap_or_default()), owner: owner.map(Into::into) }
    }

    fn may_be(&self, other: &Self) -> bool {
        // For one method, Rust's old mangling may give the module of the `impl` where its new one gives the type.
        let is_type = |it: &str| it.starts_with(char::is_uppercase);
        let owners = self.owner.as_ref().zip(other.owner.as_ref());
        self.name == other.name && owners.is_none_or(|(a, b)| a == b || is_type(a) != is_type(b))
    }
}

impl Identity {
    fn new(finding: &Finding) -> Self {
        let is_own = frames::own_frames(finding);
        let has_own = finding.stack.iter().any(&is_own);
        let mut callers: Vec<Caller> = Vec::new();
        // Count each function once, so that the depth of a recursion does not matter.
        for caller in finding.stack.iter().filter(|it| is_own(it) || !has_own).map(Caller::new) {
            if !callers.iter().any(|it| it.name == caller.name) {
                callers.push(caller);
            }
        }
        // Which block of a lost cycle counts as the lost one depends on their addresses.
        let is_lost = finding
            .leak
            .is_some_and(|it| [LeakKind::Definite, LeakKind::Indirect].contains(&it.kind));
        let is_tracked = finding.block.as_ref().is_some_and(|it| it.born_at.is_some());
        let holder = finding.holder.as_ref().map(|it| (&it.object, &it.part));
        let fate = finding.block.as_ref().and_then(|it| it.fate.as_ref());
        let names = (finding.object.as_ref().filter(|_| is_tracked), fate, holder);
        Self {
            heap_type: finding.object.clone().filter(|_| !is_tracked),
            kind: format!("{} {names:?}", if is_lost { "leak" } else { &finding.kind }),
            callers,
            may_be_cut: finding.stack.chunk_by(|a, b| a.address == b.address).count() >= DEEP,
        }
    }

    fn key(&self) -> (String, Option<String>) {
        (self.kind.clone(), self.callers.first().map(|it| it.name.clone()))
    }

    fn may_be(&self, other: &Self) -> bool {
        let shorter = if self.callers.len() < other.callers.len() { self } else { other };
        (self.callers.len() == other.callers.len() || shorter.may_be_cut)
            && self.heap_type.as_ref().zip(other.heap_type.as_ref()).is_none_or(|(a, b)| a == b)
            && self.callers.iter().zip(&other.callers).all(|(a, b)| a.may_be(b))
    }
}

impl Baseline {
    /// Adds the findings of a stored report, including those that its own baseline had.
    pub fn add(&mut self, report: Report) {
        for finding in report.findings.into_iter().chain(report.known) {
            let identity = Identity::new(&finding);
            let alike = self.entries.entry(identity.key()).or_default();
            match alike.iter_mut().find(|it| it.identity.may_be(&identity)) {
                Some(entry) => entry.findings.push(finding),
                None => alike.push(Entry {
                    identity,
                    findings: vec![finding],
                    allowed: Amount::default(),
                    used: Amount::default(),
                }),
            }
        }
        self.entries
            .values_mut()
            .flatten()
            .for_each(|it| it.allowed = Amount::of(it.findings.iter()));
    }

    fn position(&self, finding: &Finding) -> Option<((String, Option<String>), usize)> {
        let identity = Identity::new(finding);
        let at = self
            .entries
            .get(&identity.key())?
            .iter()
            .position(|it| it.identity.may_be(&identity))?;
        Some((identity.key(), at))
    }

    /// Moves the known findings of `report` to `report.known`. Call this once for each part of a run.
    pub fn sort_out(&mut self, report: &mut Report) {
        let positions = Vec::from_iter(report.findings.iter().map(|it| self.position(it)));
        let mut groups = HashMap::<_, Vec<&Finding>>::new();
        for (position, finding) in positions.iter().zip(&report.findings) {
            position.iter().for_each(|it| groups.entry(it).or_default().push(finding));
        }
        let mut grown = HashSet::new();
        for (position @ (key, at), findings) in groups {
            let Some(entry) = self.entries.get_mut(key).map(|it| &mut it[*at]) else { continue };
            entry.used = entry.used.plus(Amount::of(findings.into_iter()));
            grown.extend((!entry.used.is_within(entry.allowed)).then_some(position));
        }
        if !grown.is_empty() {
            report.add_note(
                "some findings are in the baseline, but count as new because they have grown",
            );
        }
        for (position, finding) in positions.iter().zip(std::mem::take(&mut report.findings)) {
            let is_known = position.as_ref().is_some_and(|it| !grown.contains(it));
            if is_known { &mut report.known } else { &mut report.findings }.push(finding);
        }
    }

    /// Returns the findings that did not happen in the whole run, although the run would have shown them.
    pub fn gone(&self, report: &Report) -> Vec<Finding> {
        let ran = report.tests.iter().filter(|it| it.outcome == Outcome::Passed);
        let ran = HashSet::<_>::from_iter(ran.map(|it| (&it.suite, &it.name)));
        let is_removed = |suite: &Option<String>, name: &String| {
            let mut tests = report.tests.iter().filter(|it| it.suite == *suite).peekable();
            self.runs_all_tests && tests.peek().is_some() && tests.all(|it| it.name != *name)
        };
        let has_run = |it: &&Finding| match &it.test {
            Some(test) => ran.contains(&(&it.suite, test)) || is_removed(&it.suite, test),
            None => it.suite.is_none() && report.tests.is_empty(),
        };
        let unused =
            self.entries.values().flatten().filter(|it| report.complete && it.used.items == 0);
        let mut gone = Vec::from_iter(unused.flat_map(|it| &it.findings).filter(has_run).cloned());
        gone.sort_by(|a, b| (&a.test, &a.message).cmp(&(&b.test, &b.message)));
        gone
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A leak whose stack is `FUNCTION@FILE:LINE` words, innermost first.
    fn leak(stack: &[&str], blocks: u64, bytes: u64) -> Report {
        let frames = stack.iter().map(|word| {
            let (function, (file, line)) = word.split_once('@').map(|it| (it.0, it.1.split_once(':').unwrap())).unwrap();
            serde_json::json!({"function": function, "file": file, "line": line.parse::<u32>().unwrap(), "module": "it"})
        });
        let leak = serde_json::json!({"kind": "definite", "bytes": bytes, "blocks": blocks});
        let mut report = Report::default();
        report.findings.push(
            serde_json::from_value(
                serde_json::json!({"stack": Vec::from_iter(frames), "leak": leak}),
            )
            .unwrap(),
        );
        report
    }

    const OLD: [&str; 4] = [
        "alloc::raw_vec::finish_grow@/rustc/1/library/alloc/src/raw_vec.rs:9",
        "it::Pool<T>::take@src/lib.rs:5",
        "it::open::{{closure}}@src/lib.rs:8",
        "it::open@src/lib.rs:9",
    ];

    fn is_known(mut report: Report) -> bool {
        let mut baseline = Baseline::default();
        baseline.add(leak(&OLD, 2, 100));
        baseline.sort_out(&mut report);
        report.findings.is_empty() && report.known.len() == 1
    }

    #[test]
    fn lines_mangling_inlining_and_the_toolchains_frames_do_not_matter() {
        let grow = "alloc::raw_vec::grow@/rustc/2/library/alloc/src/raw_vec/mod.rs:1";
        for take in
            ["<it::Pool<alloc::vec::Vec<u8>>>::take@src/lib.rs:50", "take<a::B>@src/lib.rs:6"]
        {
            let stack =
                [grow, grow, take, "it::open::{closure#0}@src/lib.rs:80", "it::open@src/lib.rs:90"];
            assert!(is_known(leak(&stack, 2, 100)), "{take}");
        }
    }

    #[test]
    fn another_caller_is_new() {
        assert!(!is_known(leak(&[OLD[1], OLD[2], "it::close@src/lib.rs:9"], 1, 1)));
        assert!(!is_known(leak(&[&OLD[..], &["it::reopen@src/lib.rs:20"]].concat(), 1, 1)));
        assert!(!is_known(leak(&["it::Stack<T>::take@src/lib.rs:5", OLD[2], OLD[3]], 1, 1)));
    }

    #[test]
    fn a_namesake_in_another_module_and_another_functions_closure_are_new() {
        assert!(!is_known(leak(&[OLD[1], OLD[2], "it::files::open@src/lib.rs:9"], 1, 1)));
        assert!(!is_known(leak(&[OLD[1], "it::close::{{closure}}@src/lib.rs:8", OLD[3]], 1, 1)));
    }

    #[test]
    fn growth_is_new() {
        let amounts = [(1, 50), (2, 120), (2, 130), (3, 100)];
        assert_eq!(
            amounts.map(|(blocks, bytes)| is_known(leak(&OLD, blocks, bytes))),
            [true, true, false, false]
        );
    }
}
