//! The captured output of tests. It stays in files, because there may be gigabytes of it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

/// How much of each stream a report keeps for a test that did not pass.
const MOST_KEPT: u64 = 128 << 10;
pub const WHOLE: Range<u64> = 0..u64::MAX;

/// Buffers stdout, stderr and client messages, to be shown when their test binary has finished.
pub struct Printed([SpooledTempFile; 3]);

impl Default for Printed {
    fn default() -> Self {
        Self([(); 3].map(|()| SpooledTempFile::new(1 << 20)))
    }
}

impl Printed {
    pub fn add(&mut self, output: &Captured) {
        for (stream, path, range) in &output.0 {
            let _ = copy(path, range.clone(), &mut self.0[*stream]);
        }
    }

    pub fn append(&mut self, other: &mut Self) {
        for (mut from, to) in other.take().into_iter().zip(&mut self.0) {
            let _ = io::copy(&mut from, to);
        }
    }

    /// Returns readers for the three streams, and leaves `self` empty.
    pub fn take(&mut self) -> [impl Read + use<>; 3] {
        std::mem::take(self).0.map(|mut file| {
            let _ = file.rewind();
            file
        })
    }
}

/// One test's output, as byte ranges of a pass's files. Each `usize` is an index into `Printed`'s streams.
pub struct Captured(Vec<(usize, PathBuf, Range<u64>)>);

impl Captured {
    pub fn new(folder: &Path, [stdout, stderr]: [Range<u64>; 2], messages: &[Range<u64>]) -> Self {
        let messages = messages.iter().map(|it| (2, "messages", it.clone()));
        let parts = [(0, "stdout", stdout), (1, "stderr", stderr)].into_iter().chain(messages);
        Self(parts.map(|(stream, name, range)| (stream, folder.join(name), range)).collect())
    }

    /// All that a pass printed.
    pub fn whole(folder: &Path) -> Self {
        Self::new(folder, [WHOLE; 2], &[WHOLE])
    }

    /// Returns the output as text. Keeps only the end of a long part, since a failure's message comes last.
    pub fn text(&self) -> String {
        let mut bytes = Vec::new();
        for (_, path, range) in &self.0 {
            let end = range.end.min(path.metadata().map_or(0, |it| it.len()));
            let start = range.start.max(end.saturating_sub(MOST_KEPT));
            if start > range.start {
                let left_out = start - range.start;
                let _ = writeln!(bytes, "[{left_out} bytes are left out: --nocapture shows all]");
            }
            let _ = copy(path, start..end, &mut bytes);
        }
        String::from_utf8_lossy(&bytes).into()
    }
}

fn copy(path: &Path, range: Range<u64>, to: &mut dyn Write) -> io::Result<u64> {
    if range.is_empty() {
        return Ok(0);
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    io::copy(&mut file.take(range.end - range.start), to)
}
