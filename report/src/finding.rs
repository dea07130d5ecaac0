//! One thing that is wrong with a program.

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
    /// Such as `invalid-read`. For Valgrind's errors it is the XML kind in kebab case, whichever
    /// format was read, so there are as many as Valgrind invents.
    pub kind: String,
    /// The tool's own first line.
    pub message: String,
    /// The test that caused it.
    pub test: Option<String>,
    /// The name of the object that it is about.
    pub object: Option<String>,
    /// Where it happened, or where a leak was allocated. Innermost first.
    pub stack: Vec<Frame>,
    /// The rest of the record: what the address is, where it was freed, an origin.
    pub related: Vec<Related>,
    /// How many times it happened, as far as the log tells.
    pub count: u64,
    /// The address that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// The block or object that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<Block>,
    /// For a dangling pointer: where it is stored. `object` and `block` are then of its dead target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// What had happened at its address, oldest first, if that address was watched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Occurrence>,
    /// For a use of dead memory: the innermost function on both the use's stack and the death's, at
    /// the call that led to the death. `cargo grind` fills it in, and the log readers do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_across: Option<Frame>,
    /// What was lost, if it is a leak that Memcheck found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<Leak>,
    /// The signal that it ended the process with, such as `SIGSEGV`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// The thread's name, which Valgrind may have cut to 15 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The package and target of `test`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// A command that runs just that test again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
}

/// A further line of a record, and the stack under it.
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
    /// The tool's own words.
    pub message: String,
    /// Innermost first. It may be empty.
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
    /// In bytes.
    pub size: Option<u64>,
    /// Of the address from the block's start: negative before it, and `size` or more after it.
    pub offset: Option<i64>,
    /// How it died: `freed`, `reset` or `moved`.
    pub fate: Option<String>,
    /// The `FILE:LINE` where a tracked object was allocated.
    pub born_at: Option<String>,
    /// The part of the object that the finding is about, if its parts have names.
    pub part: Option<String>,
}

/// The live object, or the roots, that a dangling pointer is stored in.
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
    /// Its name.
    pub object: String,
    /// Of the pointer from its start, in bytes.
    pub offset: u64,
    /// The part that the pointer is in, if its parts have names.
    pub part: Option<String>,
    /// The `FILE:LINE` where it was allocated. Roots have none.
    pub born_at: Option<String>,
    /// Where the pointer is stored.
    pub address: Option<u64>,
}

impl Holder {
    /// Equal for two pointers in one field of one kind of object. All the items of an array that
    /// are 128 bytes or more into it count as one field, and so do all of some roots.
    fn field(&self) -> impl Hash {
        let offset = (self.part.is_none() && self.born_at.is_some()).then(|| self.offset.min(128));
        (&*self.object, self.born_at.as_deref(), self.part.as_deref(), offset)
    }
}

/// One thing that happened to one occupant of a watched address.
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
    /// `born`, `moved in`, `resized`, `renamed`, or how it died: `freed`, `reset` or `moved`.
    pub event: String,
    /// The occupant's name.
    pub object: Option<String>,
    /// Its size and place of birth, and where in it the watched address is.
    pub block: Block,
    /// Innermost first.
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
    /// How lost it is.
    pub kind: LeakKind,
    /// With the bytes of the blocks that only these point at.
    pub bytes: u64,
    /// How many blocks were allocated at this stack.
    pub blocks: u64,
}

/// How lost a block is. It parses from Valgrind's own words for it, such as `definite`.
///
/// ```
/// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
/// assert_eq!("definite".parse(), Ok(grindmark_report::LeakKind::Definite));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LeakKind {
    /// Nothing points at it.
    Definite,
    /// Only lost blocks point at it.
    Indirect,
    /// There is only a pointer into its middle.
    Possible,
    /// It could still have been freed.
    Reachable,
}

impl LeakKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Definite, Self::Indirect, Self::Possible, Self::Reachable];

    /// Valgrind's word for it, in options and suppressions.
    ///
    /// ```
    /// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
    /// assert_eq!(grindmark_report::LeakKind::Possible.word(), "possible");
    /// ```
    #[must_use]
    pub fn word(self) -> &'static str {
        ["definite", "indirect", "possible", "reachable"][self as usize]
    }

    /// Reads a set as Valgrind writes it: `all`, `none`, or words with commas between.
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
    /// A finding that happened once, with no stack yet.
    ///
    /// ```
    /// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
    /// let own = grindmark_report::Finding::new("pool-overrun", "a cell's guard was overwritten");
    /// ```
    pub fn new(kind: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), count: 1, ..Self::default() }
    }

    /// Equal for repeats of one fault in one build: the same kind, object and stack. It is not
    /// stable between releases.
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
            // Words with digits in them are addresses, coordinates and counts, which vary.
            let mut previous = "";
            for word in self.message.split(' ') {
                if previous == "size" || !word.contains(|it: char| it.is_ascii_digit()) {
                    word.hash(&mut hasher);
                }
                previous = word;
            }
        }
        // A race has two sides, and a sanitizer's record may have only a host stack.
        let has_sides = self.stack.is_empty() || self.kind.contains("race");
        let others = self.related.iter().filter(|_| has_sides).flat_map(|it| &it.stack);
        for frame in self.stack.iter().chain(others).filter(|frame| !frame.is_object_name()) {
            (frame.address, frame.line, &frame.function).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Every stack's frames, to change them.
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

    /// The stack that a parser is adding to.
    pub(crate) fn last_stack(&mut self) -> &mut Vec<Frame> {
        self.related.last_mut().map_or(&mut self.stack, |related| &mut related.stack)
    }

    pub(crate) fn add_related(&mut self, message: impl Into<String>) {
        self.related.push(Related { message: message.into(), stack: Vec::new() });
    }
}
