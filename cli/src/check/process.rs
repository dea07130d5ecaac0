//! A child process, with a time limit, that leaves nothing running behind it.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::interrupt;

const POLL: Duration = Duration::from_millis(4);
/// How long Valgrind gets to finish its log once it has been told to stop.
const GRACE: Duration = Duration::from_secs(10);

pub struct Supervised {
    child: Child,
    has_own_group: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    TimedOut,
    Interrupted,
}

pub struct Ending {
    pub status: ExitStatus,
    /// Why we ended it, if we did.
    pub cut: Option<Cut>,
}

impl Supervised {
    /// A process that may read the terminal must stay in our group. Any other gets its own, so
    /// that all that it starts can be ended with it.
    pub fn spawn(command: &mut Command, takes_input: bool) -> io::Result<Self> {
        let has_own_group = !(takes_input && io::stdin().is_terminal());
        if has_own_group {
            command.process_group(0);
        }
        let prepare = || {
            // Valgrind fails if it may have about a billion descriptors, as some containers allow.
            const MOST: libc::rlim_t = 1 << 20;
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: these system calls are given valid pointers and values.
            unsafe {
                if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_max > MOST {
                    limit = libc::rlimit { rlim_cur: limit.rlim_cur.min(MOST), rlim_max: MOST };
                    libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
                }
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            }
            Ok(())
        };
        // SAFETY: `prepare` only makes system calls, which is safe between fork and exec.
        Ok(Self { child: unsafe { command.pre_exec(prepare) }.spawn()?, has_own_group })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the process. `deadline` is asked over and over, and may move.
    pub fn wait(&mut self, mut deadline: impl FnMut() -> Option<Instant>) -> Ending {
        let mut cut: Option<(Cut, Instant)> = None;
        loop {
            let is_late = deadline().is_some_and(|deadline| Instant::now() > deadline);
            if let Some(status) = self.child.try_wait().unwrap_or(Some(ExitStatus::default())) {
                let cut =
                    cut.map(|(cut, _)| cut).or(interrupt::has_come().then_some(Cut::Interrupted));
                return Ending { status, cut };
            }
            match cut {
                None if interrupt::has_come() || is_late => {
                    cut = Some((
                        if is_late { Cut::TimedOut } else { Cut::Interrupted },
                        Instant::now(),
                    ));
                    self.signal(libc::SIGTERM);
                }
                Some((_, since)) if since.elapsed() > GRACE => self.signal(libc::SIGKILL),
                _ => {}
            }
            thread::sleep(POLL);
        }
    }

    /// Gives the checked processes that outlive it a while to end, then ends them.
    pub fn wait_for_others(&self, others: impl Fn() -> Vec<u32>) {
        let running = || others().into_iter().filter(|&it| is_running(it)).collect::<Vec<_>>();
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            let (start, is_patient) =
                (Instant::now(), || signal == libc::SIGKILL || !interrupt::has_come());
            while !running().is_empty() && start.elapsed() < GRACE && is_patient() {
                thread::sleep(POLL * 5);
            }
            running().into_iter().for_each(|process| send(process as i32, signal));
        }
    }

    fn signal(&self, signal: i32) {
        send(if self.has_own_group { -(self.id() as i32) } else { self.id() as i32 }, signal);
    }

    /// Ends whatever is left in its group.
    pub fn sweep(&self) {
        if self.has_own_group {
            self.signal(libc::SIGKILL);
        }
    }
}

fn send(process: i32, signal: i32) {
    // SAFETY: `kill` has no precondition.
    unsafe { libc::kill(process, signal) };
}

/// Whether it is still under Valgrind. It may have gone on to a program that is not checked.
fn is_running(process: u32) -> bool {
    let program = fs::read_link(format!("/proc/{process}/exe"));
    program.is_ok_and(|it| it.to_string_lossy().ends_with("-linux"))
}
