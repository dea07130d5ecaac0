//! Repairs Valgrind's XML output so that an XML parser accepts it.
//!
//! Valgrind does not escape block names, thread names or client messages, so they can contain `<`, `&` and
//! newlines. A saved log may also have a prefix, such as a timestamp, on each line.

use std::io::{self, BufRead, Read};

use crate::event::Stop;
use crate::lines::{LONGEST_LINE, Lines};

/// The opening and closing tags of the elements that can contain unescaped text.
const FREE_TEXT: [(&str, &str); 4] = [
    ("<auxwhat>", "</auxwhat>"),
    ("<text>", "</text>"),
    ("<threadname>", "</threadname>"),
    ("<what>", "</what>"),
];

/// A reader that yields the repaired XML. It ends after the line that closes the last open document.
pub(super) struct Repaired<'a, 'input> {
    lines: &'a mut Lines<'input>,
    line: String,
    read: usize,
    /// If the last line ended inside a `FREE_TEXT` element, that element's closing tag and its length so far.
    inside: Option<(&'static str, usize)>,
    in_raw_text: bool,
    in_comment: bool,
    /// The length of the prefix before the last line's first tag. We strip as much from lines of free text.
    prefix_len: usize,
    documents: usize,
    is_done: bool,
    pub(super) stop: Option<Stop>,
}

impl<'a, 'input> Repaired<'a, 'input> {
    pub(super) fn new(lines: &'a mut Lines<'input>) -> Self {
        Self {
            lines,
            line: String::new(),
            read: 0,
            inside: None,
            in_raw_text: false,
            in_comment: false,
            prefix_len: 0,
            documents: 0,
            is_done: false,
            stop: None,
        }
    }

    fn refill(&mut self) -> Result<(), Stop> {
        self.line.clear();
        self.read = 0;
        let Some(mut rest) = self.lines.next()? else {
            self.is_done = true;
            return Ok(());
        };
        // Skip CDATA sections. They hold a generated suppression's raw text, which repeats earlier elements.
        if self.inside.is_none()
            && (self.in_raw_text
                || rest.split_once("![CDATA[").is_some_and(|it| it.0.ends_with('<')))
        {
            self.in_raw_text = !rest.contains("]]>");
            return Ok(());
        }
        if self.in_comment {
            rest = after_comment(rest, &mut self.in_comment);
        }
        if self.inside.is_none() {
            // Valgrind starts each line with a tag, so any text before the first `<` is a prefix to drop.
            let (prefix, tags) =
                rest.split_at(rest.bytes().position(|it| it == b'<').unwrap_or(rest.len()));
            (self.prefix_len, rest) = (prefix.trim_end().len(), tags);
        } else if self.prefix_len > 0 {
            rest = rest.get(self.prefix_len..).unwrap_or(rest);
            rest = rest.strip_prefix(' ').unwrap_or(rest);
        }
        while !rest.is_empty() {
            if let Some((close, len)) = self.inside {
                // The text may contain its own closing tag, so prefer the one at the end of the line, unless
                // the line opens this element again.
                let is_last = rest.ends_with(close) && !rest.contains(&close.replace('/', ""));
                let end = if is_last { Some(rest.len() - close.len()) } else { rest.find(close) };
                let text = &rest[..end.unwrap_or(rest.len())];
                escape(text, &mut self.line);
                if len + text.len() > LONGEST_LINE {
                    return Err("an XML element has more than 1 MiB of text".into());
                }
                self.inside = end.is_none().then_some((close, len + text.len() + 1));
                rest = &rest[text.len()..];
                continue;
            }
            if let Some(comment) = rest.trim_start().strip_prefix("<!--") {
                rest = after_comment(comment, &mut self.in_comment);
                continue;
            }
            let end = memchr::memchr(b'>', rest.as_bytes()).map_or(rest.len(), |at| at + 1);
            let (piece, after) = rest.split_at(end);
            self.line.push_str(piece);
            rest = after;
            if piece.ends_with("valgrindoutput>") {
                let is_closing = piece.ends_with("</valgrindoutput>");
                self.documents =
                    if is_closing { self.documents.saturating_sub(1) } else { self.documents + 1 };
                self.is_done = is_closing && self.documents == 0;
            }
            self.inside =
                FREE_TEXT.iter().find(|(open, _)| piece.ends_with(open)).map(|it| (it.1, 0));
        }
        // Omit the newline between tags, where it would only give the parser one more event to handle.
        if self.inside.is_some() || !self.line.ends_with('>') {
            self.line.push('\n');
        }
        Ok(())
    }
}

/// Skips to the end of the XML comment that `text` starts inside. Only hand-edited logs have comments.
fn after_comment<'a>(text: &'a str, in_comment: &mut bool) -> &'a str {
    let rest = text.split_once("-->").map(|(_, rest)| rest);
    *in_comment = rest.is_none();
    rest.unwrap_or("")
}

/// Escapes `<`, and each `&` that does not start one of the entities that Valgrind writes.
fn escape(text: &str, out: &mut String) {
    let mut copied = 0;
    for at in memchr::memchr2_iter(b'<', b'&', text.as_bytes()) {
        if !["&lt;", "&gt;", "&amp;", "&quot;", "&apos;"]
            .iter()
            .any(|it| text[at..].starts_with(it))
        {
            out.push_str(&text[copied..at]);
            out.push_str(if text.as_bytes()[at] == b'<' { "&lt;" } else { "&amp;" });
            copied = at + 1;
        }
    }
    out.push_str(&text[copied..]);
}

impl BufRead for Repaired<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.read == self.line.len() && !self.is_done {
            if let Err(stop) = self.refill() {
                (self.stop, self.is_done) = (Some(stop), true);
            }
        }
        Ok(&self.line.as_bytes()[self.read..])
    }

    fn consume(&mut self, amount: usize) {
        self.read += amount;
    }
}

impl Read for Repaired<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}
