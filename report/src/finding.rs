//! [`Finding`], which describes one error, leak or crash, and the types of its fields.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Frame;

/// One error, leak or crash.
///
/// ```
#[doc = example_report!()]
/// assert_eq!(report.findings[0].kind, "invalid-read");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of error, such as `invalid-read`. For Valgrind's errors this is the XML `<kind>` in kebab case,
    /// even if the log was text. The set is open, because newer Valgrinds add kinds.
    pub kind: String,
    /// The first line of the record, in the tool's own words.
    pub message: String,
    /// The test that caused the finding.
    pub test: Option<String>,
    /// The name of the object involved, if it has one. For a heap block, `cargo grind` gives its Rust type.
    pub object: Option<String>,
    /// The stack trace of the error or, for a leak, of the allocation. The innermost frame is first.
    pub stack: Vec<Frame>,
    /// The rest of the record, such as what is at the address, where it was freed, or a value's origin.
    pub related: Vec<Related>,
    /// How many times the error occurred, as far as the log shows.
    pub count: u64,
    /// The memory address involved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// The heap block or tracked object involved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<Block>,
    /// For a dangling pointer, where the pointer is stored. `object` and `block` then describe its dead target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// The earlier events at `address`, oldest first, if `GRINDMARK_WATCH` was watching that address.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Occurrence>,
    /// For a use of dead memory, the call during which the object died, in the innermost function that is on
    /// the stacks of both the use and the death. Only `cargo grind` sets this; the log readers leave it `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_across: Option<Frame>,
    /// The kind and size of the leak, if the finding is a leak that Memcheck found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<Leak>,
    /// The signal, such as `SIGSEGV`, if this error killed the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// The thread's name, which Valgrind may have cut to 15 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The package and target of `test`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// A shell command that runs only `test` again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
}

/// A line of a record after the headline, with the stack trace printed under that line.
///
/// ```
#[doc = example_report!()]
/// # let mut finding = report.findings[0].clone();
/// for related in &finding.related {
///     println!("{}, with {} frames", related.message, related.stack.len());
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Related {
    /// The line, in the tool's own words.
    pub message: String,
    /// The stack trace, innermost frame first. It may be empty.
    pub stack: Vec<Frame>,
}

/// What is known of the block or object that a finding is about.
///
/// ```
#[doc = example_report!()]
/// # let mut finding = report.findings[0].clone();
/// let how_it_died = finding.block.and_then(|block| block.fate);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Block {
    /// The block's size in bytes.
    pub size: Option<u64>,
    /// The address's offset from the block's start. It is negative before the block, and `size` or more after.
    pub offset: Option<i64>,
    /// How the block died: `freed`, `reset` or `moved`. `None` if it is not known to be dead.
    pub fate: Option<String>,
    /// The `FILE:LINE` where a tracked object was allocated.
    pub born_at: Option<String>,
    /// The part of the object that the finding is about, if its parts have names.
    pub part: Option<String>,
}

/// Where a dangling pointer is stored: a live object, or a range of GC roots.
///
/// ```
#[doc = example_report!()]
/// # let mut finding = report.findings[0].clone();
/// if let Some(holder) = &finding.holder {
///     println!("stored {} bytes inside {}", holder.offset, holder.object);
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Holder {
    /// The name of the object or range of roots.
    pub object: String,
    /// The pointer's offset from the start of the holder, in bytes.
    pub offset: u64,
    /// The part of the holder that contains the pointer, if the holder's parts have names.
    pub part: Option<String>,
    /// The `FILE:LINE` where the holder was allocated. `None` for roots.
    pub born_at: Option<String>,
    /// The address at which the pointer is stored.
    pub address: Option<u64>,
}

impl Holder {
    /// Returns a key that is equal for pointers in the same field of the same kind of object. Offsets of 128 or
    /// more are taken to be array items, and share one key. So do all the slots in a range of roots.
    fn field(&self) -> impl Hash {
        let offset = (self.part.is_none() && self.born_at.is_some()).then(|| self.offset.min(128));
        (&*self.object, self.born_at.as_deref(), self.part.as_deref(), offset)
    }
}

/// One event in the life of an object that occupied an address that `GRINDMARK_WATCH` was watching.
///
/// ```
#[doc = example_report!()]
/// # let mut finding = report.findings[0].clone();
/// let births = finding.history.iter().filter(|it| it.event == "born").count();
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Occurrence {
    /// What happened: `born`, `moved in`, `resized`, `renamed`, or a death (`freed`, `reset` or `moved`).
    pub event: String,
    /// The object's name.
    pub object: Option<String>,
    /// The object's size and allocation site, and the watched address's offset in the object.
    pub block: Block,
    /// The stack trace of the event, innermost frame first.
    pub stack: Vec<Frame>,
}

/// Memory that was not freed.
///
/// ```
#[doc = example_report!()]
/// let lost: u64 = report.findings.iter().filter_map(|it| it.leak).map(|it| it.bytes).sum();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leak {
    /// Memcheck's category for the leak.
    pub kind: LeakKind,
    /// The bytes leaked, including blocks that are reachable only through the leaked blocks.
    pub bytes: u64,
    /// The number of leaked blocks. They were all allocated with the same stack trace.
    pub blocks: u64,
    /// How many of `bytes` are in the blocks that are reachable only through the leaked blocks.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub indirect_bytes: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Leak {
    /// Returns the size of the leaked blocks themselves.
    ///
    /// ```
    #[doc = example_report!()]
    /// let lost: u64 = report.findings.iter().filter_map(|it| it.leak).map(|it| it.direct_bytes()).sum();
    /// ```
    #[must_use]
    pub fn direct_bytes(self) -> u64 {
        self.bytes.saturating_sub(self.indirect_bytes)
    }
}

/// Memcheck's category for an unfreed block. It parses from Valgrind's word for it, such as `definite`.
///
/// ```
/// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
/// assert_eq!("definite".parse(), Ok(grindmark_report::LeakKind::Definite));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LeakKind {
    /// Nothing points at the block.
    Definite,
    /// Only other lost blocks point at the block.
    Indirect,
    /// There are pointers into the middle of the block, but none to its start.
    Possible,
    /// The block is still reachable, so the program could have freed it.
    Reachable,
}

impl LeakKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Definite, Self::Indirect, Self::Possible, Self::Reachable];

    /// Returns the word that Valgrind uses for this kind in options and suppressions.
    ///
    /// ```
    /// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
    /// assert_eq!(grindmark_report::LeakKind::Possible.word(), "possible");
    /// ```
    #[must_use]
    pub fn word(self) -> &'static str {
        ["definite", "indirect", "possible", "reachable"][self as usize]
    }

    /// Parses a set of kinds in Valgrind's syntax: `all`, `none`, or a comma-separated list.
    pub(crate) fn parse_set(words: &str) -> Option<Vec<Self>> {
        match words {
            "all" => Some(Self::ALL.into()),
            "none" => Some(Vec::new()),
            _ => words.split(',').filter(|it| !it.is_empty()).map(|it| it.parse().ok()).collect(),
        }
    }
}

impl FromStr for LeakKind {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|kind| kind.word() == word);
        found.ok_or_else(|| format!("{word:?} is not definite, indirect, possible or reachable"))
    }
}

impl Finding {
    /// Creates a finding with a count of 1 and an empty stack trace.
    ///
    /// ```
    /// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
    /// let own = grindmark_report::Finding::new("pool-overrun", "a cell's guard was overwritten");
    /// ```
    pub fn new(kind: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), count: 1, ..Self::default() }
    }

    /// Returns a hash that is equal for repeats of one error in one build: those with the same kind, object and
    /// stack trace. The hash is not stable between releases of this crate.
    ///
    /// ```
    #[doc = example_report!()]
    /// # let mut finding = report.findings[0].clone();
    /// assert_eq!(finding.identity(), report.findings[0].identity());
    /// ```
    #[must_use]
    pub fn identity(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.kind, &self.object, self.block.as_ref().map(|block| &block.fate)).hash(&mut hasher);
        self.holder.as_ref().map(Holder::field).hash(&mut hasher);
        if self.leak.is_none() {
            // Skip words with digits (addresses, coordinates, counts), which vary between repeats. Keep sizes.
            let mut previous = "";
            for word in self.message.split(' ') {
                if previous == "size" || !word.contains(|it: char| it.is_ascii_digit()) {
                    word.hash(&mut hasher);
                }
                previous = word;
            }
        }
        // Hash the related stacks too for a race, which has two sides, or if there is only a host stack.
        let has_sides = self.stack.is_empty() || self.kind.contains("race");
        let others = self.related.iter().filter(|_| has_sides).flat_map(|it| &it.stack);
        for frame in self.stack.iter().chain(others).filter(|frame| !frame.is_object_name()) {
            (frame.address, frame.line, &frame.function).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Iterates mutably over all the frames in `stack`, `related`, `history` and `held_across`.
    ///
    /// ```
    #[doc = example_report!()]
    /// # let mut finding = report.findings[0].clone();
    /// finding.frames_mut().for_each(|frame| frame.module_path = None);
    /// ```
    pub fn frames_mut(&mut self) -> impl Iterator<Item = &mut Frame> {
        let others = self.related.iter_mut().flat_map(|it| &mut it.stack);
        let history = self.history.iter_mut().flat_map(|it| &mut it.stack);
        self.stack.iter_mut().chain(others).chain(history).chain(&mut self.held_across)
    }

    /// Returns the stack that a parser is filling: that of the last `related` entry, or else `self.stack`.
    pub(crate) fn last_stack(&mut self) -> &mut Vec<Frame> {
        self.related.last_mut().map_or(&mut self.stack, |related| &mut related.stack)
    }

    pub(crate) fn add_related(&mut self, message: impl Into<String>) {
        self.related.push(Related { message: message.into(), stack: Vec::new() });
    }
}
