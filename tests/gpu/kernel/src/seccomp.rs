//! Receives another thread's system calls, and answers them in place of the kernel.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem};

use libc::{_IOW, _IOWR, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp, sock_filter};

const MAGIC: u32 = b'!' as u32;
const RECEIVE: libc::Ioctl = _IOWR::<seccomp_notif>(MAGIC, 0);
const SEND: libc::Ioctl = _IOWR::<seccomp_notif_resp>(MAGIC, 1);
const ADD_DESCRIPTOR: libc::Ioctl = _IOW::<seccomp_notif_addfd>(MAGIC, 3);

pub struct Call {
    id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub enum Answer {
    /// The kernel makes the call.
    Continue,
    /// The call returns 0.
    Done,
    Fail(i32),
    /// The call returns a new descriptor of this file. `flags` may have `O_CLOEXEC`.
    Opened {
        file: File,
        flags: u32,
    },
}

pub struct Listener(OwnedFd);

impl Listener {
    /// From now on, each of these calls by this thread or its children waits for the listener's reply.
    pub fn install(calls: &[i64]) -> io::Result<Self> {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
        let instruction = |code: u32, skip_if_false, k| sock_filter {
            code: code as u16,
            jt: 0,
            jf: skip_if_false,
            k,
        };
        let number_offset = mem::offset_of!(libc::seccomp_data, nr) as u32;
        let mut code = vec![instruction(BPF_LD | BPF_W | BPF_ABS, 0, number_offset)];
        for &call in calls {
            code.push(instruction(BPF_JMP | BPF_JEQ, 1, call as u32));
            code.push(instruction(BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));
        }
        code.push(instruction(BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
        let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        // SAFETY: `program` outlives the call, and the descriptor that it returns is new.
        unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            match libc::syscall(libc::SYS_seccomp, mode, flags, &program) {
                ..0 => Err(io::Error::other(format!(
                    "no seccomp notifications: {}",
                    io::Error::last_os_error()
                ))),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor as i32))),
            }
        }
    }

    /// Returns `None` if no call comes in time, or if a signal has interrupted the one that came.
    pub fn next(&self, patience: Duration) -> Option<Call> {
        let mut poll = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: both pointers are to live values of the types that the calls take, and zeros are a valid notice.
        let notice = unsafe {
            let mut notice: seccomp_notif = mem::zeroed();
            libc::poll(&mut poll, 1, patience.as_millis() as i32);
            (poll.revents & libc::POLLIN != 0 && libc::ioctl(poll.fd, RECEIVE, &mut notice) == 0)
                .then_some(notice)?
        };
        let (number, arguments) = (notice.data.nr.into(), notice.data.args);
        Some(Call { id: notice.id, thread: notice.pid, number, arguments })
    }

    /// A reply fails only if its caller is no longer waiting, so errors are ignored.
    pub fn reply(&self, &Call { id, .. }: &Call, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Done => (0, 0),
            Answer::Fail(error) => (-error, 0),
            Answer::Opened { file, flags: newfd_flags } => {
                let (flags, srcfd) =
                    (libc::SECCOMP_ADDFD_FLAG_SEND as u32, file.as_raw_fd() as u32);
                let request = seccomp_notif_addfd { id, flags, srcfd, newfd: 0, newfd_flags };
                // SAFETY: `request` has the type that this ioctl takes.
                unsafe { libc::ioctl(self.0.as_raw_fd(), ADD_DESCRIPTOR, &request) };
                return;
            }
        };
        // SAFETY: the reply has the type that this ioctl takes.
        unsafe {
            libc::ioctl(self.0.as_raw_fd(), SEND, &seccomp_notif_resp { id, val: 0, error, flags })
        };
    }
}
