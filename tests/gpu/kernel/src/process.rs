//! Reads and writes the memory of a process that has made a call.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

pub struct Process {
    /// The id of one of its threads.
    pub thread: u32,
    memory: File,
}

impl Process {
    pub fn of_thread(thread: u32) -> io::Result<Self> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{thread}/mem"))?;
        Ok(Self { thread, memory })
    }

    pub fn id(&self) -> io::Result<u32> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.thread))?;
        let id = status.lines().find_map(|it| it.strip_prefix("Tgid:")?.trim().parse().ok());
        id.ok_or(io::ErrorKind::InvalidData.into())
    }

    /// Returns the version of the `libcuda` that the process has loaded, as a C string. The kernel's must match it.
    pub fn driver_version(&self) -> io::Result<Vec<u8>> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.thread))?;
        let version =
            maps.lines().find_map(|it| it.split_once("/libcuda.so.")).map_or("", |it| it.1);
        Ok([version.as_bytes(), b"\0"].concat())
    }

    fn bytes<const N: usize>(&self, at: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, at).map(|()| bytes)
    }

    pub fn u16(&self, at: u64) -> io::Result<u16> {
        self.bytes(at).map(u16::from_ne_bytes)
    }

    pub fn u32(&self, at: u64) -> io::Result<u32> {
        self.bytes(at).map(u32::from_ne_bytes)
    }

    pub fn u64(&self, at: u64) -> io::Result<u64> {
        self.bytes(at).map(u64::from_ne_bytes)
    }

    /// Reads a C string, or as much of its start as any path of interest has.
    pub fn text(&self, at: u64) -> io::Result<String> {
        let mut bytes = [0; 256];
        self.memory.read_at(&mut bytes, at)?;
        Ok(String::from_utf8_lossy(bytes.split(|&it| it == 0).next().unwrap_or(&[])).into())
    }

    pub fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, at)
    }

    pub fn write_u32s(&self, at: u64, words: &[u32]) -> io::Result<()> {
        self.write(at, &Vec::from_iter(words.iter().flat_map(|it| it.to_ne_bytes())))
    }
}
