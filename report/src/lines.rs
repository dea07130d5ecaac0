//! Decodes a saved log into lines of plain text, whatever its encoding, line endings and colour codes.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::Range;

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::event::Stop;

pub(crate) const LONGEST_LINE: usize = 1 << 20;

/// Wraps `input` so that UTF-16, with or without a byte order mark, is read as UTF-8. Drops any such mark.
fn utf8<'a>(mut input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let unmarked = match start[..] {
        [1..=127, 0, 1..=127, 0] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127] => Some(UTF_16BE),
        _ => None,
    };
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(unmarked).utf8_passthru(true).strip_bom(true);
    Ok(builder.build(Cursor::new(start).chain(input)))
}

/// Decodes a small file that is in UTF-8 or UTF-16. Every line ending becomes `\n`, colour codes are removed,
/// and invalid bytes become U+FFFD.
///
/// ```
/// assert_eq!(grindmark_report::decode(b"\xff\xfeo\0k\0"), "ok");
/// ```
#[must_use]
pub fn decode(bytes: &[u8]) -> String {
    let mut decoded = Vec::new();
    // Reading from memory can't fail.
    let _ = utf8(bytes).and_then(|mut reader| reader.read_to_end(&mut decoded));
    let mut text = String::new();
    push_without_colour(&String::from_utf8_lossy(&decoded), &mut text);
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
    text.replace('\r', "\n").replace('\u{feff}', "").replace('\u{a0}', " ")
}

pub(crate) struct Lines<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    bytes: Vec<u8>,
    /// A batch of complete lines. Lines are decoded and stripped of colour codes a batch at a time.
    text: String,
    /// The range in `text` of the line last returned. `next` is where the following line starts.
    last: Range<usize>,
    next: usize,
    /// Whether the last line ended in a carriage return, so that a line feed may follow.
    after_return: bool,
    /// Whether `next` should give the last line again.
    is_unread: bool,
    /// The number of the line last returned, starting at 1.
    number: u64,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(input: impl Read + 'a) -> Result<Self, Stop> {
        let input: Box<dyn Read> = Box::new(utf8(input).map_err(unreadable)?);
        Ok(Self {
            input: BufReader::with_capacity(1 << 16, input),
            bytes: Vec::new(),
            text: String::new(),
            last: 0..0,
            next: 0,
            after_return: false,
            is_unread: false,
            number: 0,
        })
    }

    /// The next line, with no line end and no colour codes.
    pub(crate) fn next(&mut self) -> Result<Option<&str>, Stop> {
        if !std::mem::take(&mut self.is_unread) {
            loop {
                if self.next == self.text.len() && !self.refill()? {
                    return Ok(None);
                }
                let first = self.text.as_bytes()[self.next];
                if !self.after_return || !matches!(first, b'\r' | b'\n') {
                    break;
                }
                (self.after_return, self.next) = (first == b'\r', self.next + 1);
            }
            let rest = &self.text.as_bytes()[self.next..];
            let len = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len() - 1);
            (self.last, self.next) = (self.next..self.next + len, self.next + len + 1);
            (self.after_return, self.number) = (rest[len] == b'\r', self.number + 1);
        }
        Ok(Some(&self.text[self.last.clone()]))
    }

    /// Makes the next call of `next` return the last line again.
    pub(crate) fn unread(&mut self) {
        self.is_unread = true;
    }

    /// Returns the underlying reader, which has no limit on line length. Call this only before reading a line.
    pub(crate) fn into_input(self) -> impl BufRead + 'a {
        self.input
    }

    /// Returns whether the input starts like a JSON object. JSON may be one line, longer than `LONGEST_LINE`.
    pub(crate) fn starts_as_json(&mut self) -> bool {
        let start = self.input.fill_buf().unwrap_or(&[]);
        let mut marks = start.iter().filter(|it| !it.is_ascii_whitespace());
        marks.next() == Some(&b'{') && marks.next().is_none_or(|&it| it == b'"')
    }

    /// Refills `text` with one or more lines, including their endings. Returns `false` at the end of the input.
    fn refill(&mut self) -> Result<bool, Stop> {
        self.read_lines()?;
        let text = match str::from_utf8(&self.bytes) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => String::from_utf8_lossy(&self.bytes),
        };
        self.text.clear();
        self.next = 0;
        push_without_colour(&text, &mut self.text);
        if !self.text.is_ascii() {
            self.text = self.text.replace('\u{a0}', " ");
        }
        Ok(!self.text.is_empty())
    }

    fn read_lines(&mut self) -> Result<(), Stop> {
        self.bytes.clear();
        loop {
            let buffer = match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.map_err(unreadable)?,
            };
            if buffer.is_empty() {
                self.bytes.extend((!self.bytes.is_empty()).then_some(b'\n'));
                return Ok(());
            }
            let first_end = memchr::memchr2(b'\n', b'\r', buffer);
            if self.bytes.len() + first_end.unwrap_or(buffer.len()) > LONGEST_LINE {
                return Err(format!("line {} is longer than 1 MiB", self.number + 1));
            }
            let len = memchr::memrchr2(b'\n', b'\r', buffer).map_or(buffer.len(), |end| end + 1);
            self.bytes.extend_from_slice(&buffer[..len]);
            self.input.consume(len);
            if first_end.is_some() {
                return Ok(());
            }
        }
    }
}

fn unreadable(error: io::Error) -> Stop {
    format!("the input can't be read: {error}")
}

/// Appends `text` to `out` without ANSI colour and cursor codes. An escape byte that starts no code is kept.
fn push_without_colour(text: &str, out: &mut String) {
    // Most logs have no escape byte, and searching for one is many times faster than parsing.
    match text.contains('\x1b') {
        true => out.push_str(&console::strip_ansi_codes(text)),
        false => out.push_str(text),
    }
}
