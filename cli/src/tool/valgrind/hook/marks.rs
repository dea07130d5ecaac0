//! What the hook leaves in a log: its marks, and its frames in each stack.

use grindmark_report::{Finding, Frame};

use super::{FORKED_MODULE_END, MODULE_START};

#[derive(Debug, PartialEq, Eq)]
pub enum Mark {
    /// The loader has finished, and the program's own code is about to run.
    Started,
    /// A test's own thread has started, and says this itself.
    Begin { milliseconds: u64, printed: [u64; 2] },
    /// A test has ended. `errors` is Valgrind's count so far, `helpers` how many threads that tests
    /// started are alive, and `outliving` how many of those are this test's.
    End { milliseconds: u64, errors: u64, helpers: u64, outliving: u64, result: String },
    /// A process has appeared during the test that is about to end.
    Child { process: u32, is_alive: bool },
    /// The hook's own leak search begins or ends.
    Search(Option<Search>),
    /// Whether Memcheck sees the blocks of Rust's global allocator.
    HeapIsSeen(bool),
    /// This process is about to fork. The child's mark has the same `key`.
    Forking { key: u64 },
    /// That fork has failed, so it has no child.
    ForkFailed { key: u64 },
    /// This process is a fork that goes on with the program's own code, and if it is a harness's,
    /// with frames of its own. `leaks` of its `errors` are records of the hook's searches.
    Forked { key: u64, errors: u64, leaks: u64, has_frames: bool },
    /// The process is about to become another program.
    Exec { errors: u64 },
    /// It is still the same program.
    ExecFailed,
    /// The harness's own thread is ending the process, so no test is.
    HarnessExit,
    /// The hook ends the process, so that the remaining tests get a fresh one.
    Handover,
    /// A mapping of this many GiB has failed.
    Refused(u64),
    /// The frames image is not mapped, so one test's errors may merge into another's.
    Merging,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    AfterEach,
    /// It makes no finding, and shows by when a block was lost.
    Sample,
    /// At the start of a forked child. What it finds is no leak of that child's.
    Inherited,
}

impl Mark {
    /// `token` is the word that each mark of the pass starts with.
    pub fn parse(text: &str, token: &str) -> Option<Self> {
        let words: Vec<&str> = text.strip_prefix(token)?.strip_prefix(' ')?.split(' ').collect();
        let number = |at: usize| words.get(at)?.parse::<u64>().ok();
        Some(match words[0] {
            "started" => Self::Started,
            "begin" => Self::Begin { milliseconds: number(1)?, printed: [number(2)?, number(3)?] },
            "end" => Self::End {
                milliseconds: number(1)?,
                errors: number(2)?,
                helpers: number(3)?,
                outliving: number(4)?,
                result: from_hex(words.get(5)?)?,
            },
            "child" => Self::Child { process: number(1)? as u32, is_alive: number(2)? != 0 },
            "search" => Self::Search(Some(Search::AfterEach)),
            "sample" => Self::Search(Some(Search::Sample)),
            "inherited" => Self::Search(Some(Search::Inherited)),
            "searched" => Self::Search(None),
            "seen" | "blind" => Self::HeapIsSeen(words[0] == "seen"),
            "forking" => Self::Forking { key: number(1)? },
            "fork-failed" => Self::ForkFailed { key: number(1)? },
            "forked" => Self::Forked {
                key: number(1)?,
                errors: number(2)?,
                leaks: number(3)?,
                has_frames: number(4)? != 0,
            },
            "exec" => Self::Exec { errors: number(1)? },
            "exec-failed" => Self::ExecFailed,
            "harness-exit" => Self::HarnessExit,
            "handover" => Self::Handover,
            "refused" => Self::Refused(number(1)?),
            "merging" => Self::Merging,
            _ => return None,
        })
    }
}

fn from_hex(hex: &str) -> Option<String> {
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
    Some(String::from_utf8_lossy(&bytes?).into())
}

/// The thread that a stack is of. Tests are counted from 0, in the order that they ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thread {
    Own(usize),
    Helper(usize),
    /// The main thread, or one that was started before any test.
    NoTest,
    /// The stack does not go down far enough to say.
    Unknown,
}

/// Whether a finding's own stack was recorded in a harness's forked child, and not before the fork.
pub fn is_from_after_fork(finding: &Finding) -> bool {
    finding
        .stack
        .iter()
        .any(|it| it.module.as_deref().is_some_and(|it| it.ends_with(FORKED_MODULE_END)))
}

/// Reads which thread a finding's own stack is of, and takes the hook's frames out of all its stacks.
pub fn take_frames(finding: &mut Finding) -> Thread {
    let is_hooks =
        |frame: &Frame| frame.module.as_deref().is_some_and(|it| it.starts_with(MODULE_START));
    let (mut number, mut thread) = (0usize, Thread::Unknown);
    for frame in &finding.stack {
        let function = frame.function.as_deref().unwrap_or("");
        let digit =
            function.strip_prefix("grind_digit_").and_then(|it| it.chars().next()?.to_digit(16));
        let test = number.checked_sub(1);
        match digit {
            _ if !is_hooks(frame) => {
                let is_main = ["(below main)", "_dl_init", "__libc_start_main"].contains(&function)
                    || function == "main" && frame.file.is_none();
                thread = if is_main && thread == Thread::Unknown { Thread::NoTest } else { thread };
            }
            Some(digit) => number = number.wrapping_mul(16) + digit as usize,
            None if function.starts_with("grind_own") => {
                thread = test.map_or(Thread::NoTest, Thread::Own)
            }
            None if function.starts_with("grind_helper") => {
                thread = test.map_or(Thread::NoTest, Thread::Helper)
            }
            None => {}
        }
    }
    let others = finding.related.iter_mut().map(|it| &mut it.stack);
    let history = finding.history.iter_mut().map(|it| &mut it.stack);
    for stack in others.chain(history).chain([&mut finding.stack]) {
        stack.retain(|frame| !is_hooks(frame));
        stack.shrink_to_fit();
    }
    thread
}
