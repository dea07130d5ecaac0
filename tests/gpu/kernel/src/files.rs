//! Answers the calls that take a path. The driver's devices and its files in /proc are files in memory.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::mem::offset_of;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use crate::process::Process;
use crate::seccomp::{Answer, Call};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Open,
    Stat,
    Access,
    Change,
}

/// Each call, the position of its path among its arguments, and what it does with that path.
pub const PATH_CALLS: [(i64, usize, Use); 27] = [
    (libc::SYS_open, 0, Use::Open),
    (libc::SYS_openat, 1, Use::Open),
    (libc::SYS_stat, 0, Use::Stat),
    (libc::SYS_lstat, 0, Use::Stat),
    (libc::SYS_newfstatat, 1, Use::Stat),
    (libc::SYS_access, 0, Use::Access),
    (libc::SYS_creat, 0, Use::Change),
    (libc::SYS_mknod, 0, Use::Change),
    (libc::SYS_mknodat, 1, Use::Change),
    (libc::SYS_mkdir, 0, Use::Change),
    (libc::SYS_mkdirat, 1, Use::Change),
    (libc::SYS_chmod, 0, Use::Change),
    (libc::SYS_fchmodat, 1, Use::Change),
    (libc::SYS_chown, 0, Use::Change),
    (libc::SYS_lchown, 0, Use::Change),
    (libc::SYS_fchownat, 1, Use::Change),
    (libc::SYS_symlink, 1, Use::Change),
    (libc::SYS_symlinkat, 2, Use::Change),
    (libc::SYS_link, 1, Use::Change),
    (libc::SYS_linkat, 3, Use::Change),
    (libc::SYS_rename, 1, Use::Change),
    (libc::SYS_renameat, 3, Use::Change),
    (libc::SYS_renameat2, 3, Use::Change),
    (libc::SYS_rmdir, 0, Use::Change),
    (libc::SYS_truncate, 0, Use::Change),
    (libc::SYS_unlink, 0, Use::Change),
    (libc::SYS_unlinkat, 1, Use::Change),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    /// The resource manager, which is most of the driver.
    Manager,
    UnifiedMemory,
}

struct DeviceFile {
    name: &'static str,
    device: Device,
    major: u32,
    minor: u32,
}

const DEVICES: [DeviceFile; 4] = [
    DeviceFile { name: "nvidiactl", device: Device::Manager, major: 195, minor: 255 },
    DeviceFile { name: "nvidia0", device: Device::Manager, major: 195, minor: 0 },
    DeviceFile { name: "nvidia-uvm", device: Device::UnifiedMemory, major: 510, minor: 0 },
    DeviceFile { name: "nvidia-uvm-tools", device: Device::UnifiedMemory, major: 510, minor: 1 },
];
/// The driver maps device memory at offsets of its own choice.
const DEVICE_SIZE: u64 = 1 << 40;

const TEXTS: [(&str, &str); 3] = [
    ("/proc/modules", "nvidia 4096 1 nvidia_uvm, Live 0x0\nnvidia_uvm 4096 0 - Live 0x0\n"),
    ("/proc/devices", "Character devices:\n195 nvidia\n195 nvidiactl\n510 nvidia-uvm\n"),
    (
        "/proc/driver/nvidia/params",
        "ModifyDeviceFiles: 0\nDeviceFileUID: 0\nDeviceFileGID: 0\nDeviceFileMode: 438\n",
    ),
];

/// The only files under /dev that the command can see. Every program uses them.
const HARMLESS: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];

pub fn device_of(process: &Process, descriptor: i32) -> Option<Device> {
    let link = fs::read_link(format!("/proc/{}/fd/{descriptor}", process.thread)).ok()?;
    let name = link.to_str()?.strip_prefix("/memfd:")?.strip_suffix(" (deleted)")?;
    DEVICES.iter().find(|it| it.name == name).map(|it| it.device)
}

pub fn answer(process: &Process, call: &Call) -> io::Result<Answer> {
    let &(_, position, purpose) =
        PATH_CALLS.iter().find(|it| it.0 == call.number).expect("the filter has it");
    // What follows the path is the flags of an `open`, or the buffer of a `stat`.
    let (path, next) = (process.text(call.arguments[position])?, call.arguments[position + 1]);
    let device = DEVICES.iter().find(|it| path.strip_prefix("/dev/") == Some(it.name));
    let text = TEXTS.iter().find(|it| it.0 == path).map(|it| it.1);
    let is_hidden = path.starts_with("/dev/") || path.starts_with("/proc/driver/nvidia");
    match purpose {
        Use::Change if is_hidden => Ok(Answer::Fail(libc::EPERM)),
        Use::Change => Ok(Answer::Continue),
        _ if device.is_none() && text.is_none() => match is_hidden && !HARMLESS.contains(&&*path) {
            true => Ok(Answer::Fail(libc::ENOENT)),
            false => Ok(Answer::Continue),
        },
        Use::Access => Ok(Answer::Done),
        Use::Open => {
            let file = file_in_memory(device.map_or("text", |it| it.name))?;
            text.map_or_else(
                || file.set_len(DEVICE_SIZE),
                |it| file.write_all_at(it.as_bytes(), 0),
            )?;
            Ok(Answer::Opened { file, flags: next as u32 & libc::O_CLOEXEC as u32 })
        }
        Use::Stat => {
            let mode = if device.is_some() { libc::S_IFCHR | 0o666 } else { libc::S_IFREG | 0o444 };
            let numbers = device.map_or(0, |it| libc::makedev(it.major, it.minor));
            process.write(next, &[0; size_of::<libc::stat>()])?;
            process.write_u32s(next + offset_of!(libc::stat, st_mode) as u64, &[mode])?;
            process.write(next + offset_of!(libc::stat, st_rdev) as u64, &numbers.to_ne_bytes())?;
            Ok(Answer::Done)
        }
    }
}

fn file_in_memory(name: &str) -> io::Result<File> {
    let name = CString::new(name)?;
    // SAFETY: `name` is a C string, and the descriptor is new.
    unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}
