//! `nvidia-kernel COMMAND...` runs a command over a stand-in for NVIDIA's kernel driver.
//!
//! The real `libcuda` then finds one GPU, and gets through contexts, the JIT, copies and launches. Nothing is
//! computed or copied on that GPU. A seccomp filter passes the command's system calls to this process. So Valgrind
//! sees real ioctls, and does not see their answers being written, just as with the real kernel driver.
//!
//! Run as root, the real driver would make files in /dev and connect to a socket. So the command can't open or change
//! absolute paths under /dev, and can't connect to any socket but `cargo grind`'s own. This is no sandbox against a
//! hostile program.
//!
//! Numbers and layouts are those of NVIDIA's open-gpu-kernel-modules, and have its names without
//! their prefixes. `TRACE=1` lists the requests that get an empty answer.

mod channel;
mod controls;
mod driver;
mod files;
mod process;
mod seccomp;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fmt, io, thread};

use driver::Driver;
use process::Process;
use seccomp::{Answer, Call, Listener};

/// How long the GPU may be left idle. The driver waits for it by polling memory, with no system call.
const TICK: Duration = Duration::from_millis(2);

fn main() -> io::Result<ExitCode> {
    let mut words = env::args_os().skip(1);
    let usage = || io::Error::other("usage: nvidia-kernel COMMAND...");
    let mut command = Command::new(words.next().ok_or_else(usage)?);
    // With its cache, a compiler would run only once, and would write in the home folder.
    command.args(words).env("CUDA_CACHE_DISABLE", "1");

    // A filter applies only to the thread that installs it, and to that thread's children.
    let (sender, receiver) = mpsc::channel();
    let runner = thread::spawn(move || {
        let others = [libc::SYS_ioctl, libc::SYS_socket, libc::SYS_connect];
        let calls = Vec::from_iter(files::PATH_CALLS.iter().map(|it| it.0).chain(others));
        sender.send(Listener::install(&calls)?).map_err(io::Error::other)?;
        command.status()
    });
    if let Ok(listener) = receiver.recv() {
        let mut driver = Driver::default();
        while !runner.is_finished() {
            match listener.next(TICK) {
                // A call that we can't even read is refused, as it may be meant for /dev.
                Some(call) => listener
                    .reply(&call, answer(&mut driver, &call).unwrap_or(Answer::Fail(libc::EFAULT))),
                None => driver.run_gpu(),
            }
        }
    }
    let status = runner.join().expect("that thread does not panic")?;
    Ok(ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8))
}

fn answer(driver: &mut Driver, call: &Call) -> io::Result<Answer> {
    let (process, [first, second, third, ..]) = (Process::of_thread(call.thread)?, call.arguments);
    let refuse_unless =
        |is_allowed| if is_allowed { Answer::Continue } else { Answer::Fail(libc::EPERM) };
    match call.number {
        libc::SYS_ioctl => match files::device_of(&process, first as i32) {
            Some(device) => {
                driver.ioctl(&process, device, second as u32, third).map(|()| Answer::Done)
            }
            None => Ok(Answer::Continue),
        },
        libc::SYS_socket => {
            // A datagram needs no `connect`.
            let kind = second as i32 & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
            Ok(refuse_unless(first as i32 == libc::AF_UNIX && kind != libc::SOCK_DGRAM))
        }
        libc::SYS_connect => {
            // `cargo grind` listens on `/proc/PID/fd/N/…/socket`, in its own scratch folder.
            let path = process.text(second + size_of::<libc::sa_family_t>() as u64)?;
            Ok(refuse_unless(path.starts_with("/proc/") && path.ends_with("/socket")))
        }
        _ => files::answer(&process, call),
    }
}

fn trace(what: fmt::Arguments<'_>) {
    if env::var_os("TRACE").is_some() {
        eprintln!("nvidia-kernel: {what}");
    }
}
