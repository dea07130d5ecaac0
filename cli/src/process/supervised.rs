//! Runs a child process with a time limit, and ends any processes that it leaves running.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, thread};

use grindmark_report::Outcome;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};

use super::interrupt;

const POLL: Duration = Duration::from_millis(4);
/// How long Valgrind gets to finish its log once it has been told to stop.
pub const GRACE: Duration = Duration::from_secs(10);

/// How long one thread has to take a signal, before its whole process group gets one.
const HEAD_START: Duration = Duration::from_secs(1);

/// The wait status that we report if waiting for a process fails. It reads as death by SIGKILL.
const LOST: i32 = 9;

pub struct Supervised {
    child: Child,
    has_own_group: bool,
}

/// What a process has as its standard input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Ours,
    Nothing,
}

/// Why we ended a process early.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    TimedOut,
    Interrupted,
}

impl Cut {
    pub fn outcome(self) -> Outcome {
        if self == Self::TimedOut { Outcome::TimedOut } else { Outcome::Interrupted }
    }

    /// Returns the message that explains why `name` was not checked to its end.
    pub fn reason(self, name: &str) -> String {
        match self {
            Self::TimedOut => format!("{name} was stopped at the time limit (--timeout raises it)"),
            Self::Interrupted => interrupt::REASON.into(),
        }
    }
}

pub struct Ending {
    pub status: ExitStatus,
    /// Why we ended the process early, or `None` if it ended by itself.
    pub cut: Option<Cut>,
}

impl Supervised {
    /// A process that may read the terminal must stay in our process group. Any other process gets a new group,
    /// so that one signal can end it and all its descendants.
    pub fn spawn(command: &mut Command, input: Input) -> io::Result<Self> {
        let has_own_group = !(input == Input::Ours && io::stdin().is_terminal());
        if has_own_group {
            command.process_group(0);
        }
        let prepare = || {
            // Valgrind fails if the descriptor limit is about a billion, as it is in some containers.
            let capped = |limit: Option<u64>| Some(limit.unwrap_or(u64::MAX).min(1 << 20));
            let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
            let limit = Rlimit { current: capped(current), maximum: capped(maximum) };
            let _ = process::setrlimit(Resource::Nofile, limit);
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            Ok(())
        };
        // SAFETY: `prepare` only makes system calls, which is safe between fork and exec.
        Ok(Self { child: unsafe { command.pre_exec(prepare) }.spawn()?, has_own_group })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.child.stdout.take()
    }

    /// Waits for the process, and ends it at the deadline or on an interrupt. `deadline` is called repeatedly,
    /// so the caller can extend the limit. `thread` gives the id of the thread whose stack the checker is to show.
    pub fn wait(
        &mut self,
        mut deadline: impl FnMut() -> Option<Instant>,
        thread: impl Fn() -> Option<u32>,
    ) -> Ending {
        let (mut cut, mut has_told_all) = (None::<(Cut, Instant)>, false);
        loop {
            let is_late = deadline().is_some_and(|deadline| Instant::now() > deadline);
            if let Some(status) = self.child.try_wait().unwrap_or(Some(ExitStatus::from_raw(LOST)))
            {
                let cut = cut
                    .map(|(cut, _)| cut)
                    .or(interrupt::is_requested().then_some(Cut::Interrupted));
                if cut.is_some() && !has_told_all && self.has_own_group {
                    self.signal(Signal::TERM);
                }
                return Ending { status, cut };
            }
            match cut {
                None if interrupt::is_requested() || is_late => {
                    cut = Some((
                        if is_late { Cut::TimedOut } else { Cut::Interrupted },
                        Instant::now(),
                    ));
                    self.terminate_thread(thread().unwrap_or(self.id()));
                }
                Some((_, since))
                    if since.elapsed() > HEAD_START
                        && !std::mem::replace(&mut has_told_all, true) =>
                {
                    self.signal(Signal::TERM)
                }
                Some((_, since)) if since.elapsed() > GRACE => self.signal(Signal::KILL),
                _ => {}
            }
            thread::sleep(POLL);
        }
    }

    /// Waits up to `GRACE` for the processes that `running` lists, then ends the rest and returns their ids.
    pub fn wait_for_others(&self, running: impl Fn() -> Vec<u32>) -> Vec<u32> {
        let mut stopped = Vec::new();
        for signal in [Signal::TERM, Signal::KILL] {
            let (start, is_patient) =
                (Instant::now(), || signal == Signal::KILL || !interrupt::is_requested());
            let mut others = running();
            while !others.is_empty() && start.elapsed() < GRACE && is_patient() {
                thread::sleep(POLL * 5);
                others = running();
            }
            if others.is_empty() {
                break;
            }
            for other in others {
                let _ = Pid::from_raw(other as i32).map(|it| process::kill_process(it, signal));
                stopped.push(other);
            }
        }
        stopped
    }

    /// Returns the live processes in the child's process group, or none if the child shares our group.
    pub fn leftovers(&self) -> Vec<u32> {
        let group = Pid::from_child(&self.child);
        if !self.has_own_group || process::test_kill_process_group(group).is_err() {
            return Vec::new();
        }
        let group_of = |it: u32| process::getpgid(Some(Pid::from_raw(it as i32)?)).ok();
        all_processes().filter(|&it| is_alive(it) && group_of(it) == Some(group)).collect()
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Sends SIGKILL to the child and `others`. A Valgrind that waits for a debugger ignores other signals.
    pub fn kill_with(&self, others: impl Iterator<Item = u32>) {
        self.signal(Signal::KILL);
        for other in others.filter_map(|it| Pid::from_raw(it as i32)) {
            let _ = process::kill_process(other, Signal::KILL);
        }
    }

    fn terminate_thread(&self, thread: u32) {
        // SAFETY: the call takes only numbers, and fails unless the thread is one of our child's.
        unsafe { libc::syscall(libc::SYS_tgkill, self.id(), thread, libc::SIGTERM) };
    }

    fn signal(&self, signal: Signal) {
        let send =
            if self.has_own_group { process::kill_process_group } else { process::kill_process };
        let _ = send(Pid::from_child(&self.child), signal);
    }

    /// Kills every process that is left in the child's process group, if the child has its own group.
    pub fn kill_group(&self) {
        if self.has_own_group {
            self.signal(Signal::KILL);
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// Whether `process` exists and is not a zombie.
pub fn is_alive(process: u32) -> bool {
    fs::read_link(format!("/proc/{process}/exe")).is_ok()
}

pub fn all_processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.parse().ok())
}

/// Returns a `/proc/PID/fd/N` path to an open file or folder. The path is short and has no space or colon. Only
/// this user's processes can follow it.
pub fn short_path(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}
