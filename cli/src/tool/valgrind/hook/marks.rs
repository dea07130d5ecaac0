//! Parses what the hook adds to a log: its messages ("marks"), and its dummy frames in stack traces.

use grindmark_report::{Finding, Frame};

use super::{FORKED_MODULE_END, MODULE_START};

#[derive(Debug, PartialEq, Eq)]
pub enum Mark {
    /// The loader has finished, and the program's own code is about to run.
    Started,
    /// A test's own thread has started. `printed` is the size of the stdout and stderr files at that time.
    Begin { milliseconds: u64, printed: [u64; 2] },
    /// A test has ended. `errors` is Valgrind's error count so far. `helpers` is the number of live threads
    /// that any test started, and `outliving` is the number of those that this test started.
    End { milliseconds: u64, errors: u64, helpers: u64, outliving: u64, result: String },
    /// A process has appeared during the test that is about to end.
    Child { process: u32, is_alive: bool },
    /// One of the hook's leak searches begins (`Some`) or ends (`None`).
    Search(Option<Search>),
    /// Whether Memcheck sees the blocks of Rust's global allocator.
    HeapIsSeen(bool),
    /// This process is about to fork. The child's `Forked` mark has the same `key`.
    Forking { key: u64 },
    /// The fork with this `key` failed, so there is no child.
    ForkFailed { key: u64 },
    /// This process is a forked child. `errors` is the error count that it inherited, of which `leaks` came
    /// from the hook's leak searches. `has_frames` is true if it has mapped its own copy of the frames image.
    Forked { key: u64, errors: u64, leaks: u64, has_frames: bool },
    /// The process is about to exec. `errors` is Valgrind's error count so far.
    Exec { errors: u64 },
    /// The exec failed, so the process is still running the same program.
    ExecFailed,
    /// The harness's own thread, and not a test, is exiting the process.
    HarnessExit,
    /// The hook is ending the process, so that the remaining tests run in a new one.
    Handover,
    /// A mapping of this many GiB has failed.
    Refused(u64),
    /// The frames image is not mapped, so one test's errors may merge into another's.
    Merging,
    /// A user's allocator is in this executable or library.
    AllocatorFile(String),
    /// The hook could not follow a call of the described function with this number.
    Unserved(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    AfterEach,
    /// A search that produces no findings. It only shows which blocks were already lost at that point.
    Sample,
    /// A search at the start of a forked child. Blocks that are already lost do not count as the child's leaks.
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
            "allocator-file" => Self::AllocatorFile(words[1..].join(" ")),
            "unserved" => Self::Unserved(number(1)? as usize),
            _ => return None,
        })
    }
}

fn from_hex(hex: &str) -> Option<String> {
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
    Some(String::from_utf8_lossy(&bytes?).into())
}

/// The thread on which a stack trace was recorded. Each number is a test's position in run order, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thread {
    Own(usize),
    Helper(usize),
    /// The main thread, or one that was started before any test.
    NoTest,
    /// The stack trace ends before the frames that would identify the thread.
    Unknown,
}

/// Whether the finding's main stack trace was recorded in a forked child of a harness, after the fork.
pub fn is_from_after_fork(finding: &Finding) -> bool {
    finding
        .stack
        .iter()
        .any(|it| it.module.as_deref().is_some_and(|it| it.ends_with(FORKED_MODULE_END)))
}

pub fn is_in_hook(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|it| it.starts_with(MODULE_START))
}

/// Returns the thread of the finding's main stack trace, and removes the hook's frames from all its traces.
pub fn take_frames(finding: &mut Finding) -> Thread {
    let (mut number, mut thread) = (0usize, Thread::Unknown);
    for frame in &finding.stack {
        let function = frame.function.as_deref().unwrap_or("");
        let digit =
            function.strip_prefix("grind_digit_").and_then(|it| it.chars().next()?.to_digit(16));
        let test = number.checked_sub(1);
        match digit {
            _ if !is_in_hook(frame) => {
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
    if finding.related.iter().any(|it| has_frame(&it.stack, "grind_reset_pool")) {
        finding.block.iter_mut().for_each(|it| it.fate = Some("reset".into()));
    }
    let others = finding.related.iter_mut().map(|it| &mut it.stack);
    let history = finding.history.iter_mut().map(|it| &mut it.stack);
    for stack in others.chain(history).chain([&mut finding.stack]) {
        // The frame below `grind_serve` has the name of the allocator's function. It takes the place of the
        // function of Valgrind's that the hook called.
        let served = stack
            .iter()
            .position(|it| it.function.as_deref().is_some_and(|it| it.starts_with("grind_serve")));
        if let Some(wrapper) = served.and_then(|at| stack.get(at + 1)).cloned()
            && stack[0].module.as_deref().is_some_and(|it| it.starts_with("vgpreload"))
        {
            (stack[0].function, stack[0].symbol) = (wrapper.function, wrapper.symbol);
            (stack[0].file, stack[0].line) = (None, None);
        }
        stack.retain(|frame| !is_in_hook(frame));
        stack.shrink_to_fit();
    }
    thread
}

/// Whether a leak is of an object that a described pool owns. Only the pool itself can leak.
pub fn is_leak_in_pool(finding: &Finding) -> bool {
    finding.leak.is_some() && has_frame(&finding.stack, "grind_alloc_in_pool")
}

/// The compiler may have added a suffix to the function's name.
fn has_frame(stack: &[Frame], function: &str) -> bool {
    stack.iter().any(|it| it.function.as_deref().is_some_and(|it| it.starts_with(function)))
}
