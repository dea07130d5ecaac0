//! Makes any text safe to hand to Valgrind.
//!
//! Valgrind takes C strings, and copies their bytes into text and XML reports. A character that
//! would end the string, forge a line or break the XML is written as Rust writes it: `\u{1b}`.

use core::ffi::CStr;
use core::fmt::{self, Display, Write};

use crate::support::table::Table;

/// Where the text goes, which decides what is escaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// A log message. Line feeds and tabs are not escaped.
    Message,
    /// An object's name. A backslash is doubled, so that a reader can undo the escapes.
    Name,
    /// The text after the name in a label. Parentheses, semicolons and commas delimit it, so they are escaped.
    Detail,
    /// A named block's description. Valgrind copies it into XML unescaped, so `<`, `>` and `&` become entities.
    Block,
}

pub(crate) struct Escaped<T>(pub(crate) T, pub(crate) Use);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaped(out, self.1), "{}", self.0)
    }
}

impl Write for Escaped<&mut fmt::Formatter<'_>> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let Self(out, purpose) = self;
        let mut plain_from = 0;
        for (at, character) in text.char_indices() {
            let replacement = match (character, *purpose) {
                ('\n' | '\t', Use::Message) => continue,
                ('\\', Use::Name | Use::Detail) => Some("\\\\"),
                ('<', Use::Block) => Some("&lt;"),
                ('>', Use::Block) => Some("&gt;"),
                ('&', Use::Block) => Some("&amp;"),
                ('(' | ')' | ';' | ',', Use::Detail) => None,
                ('\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}', _) => None,
                _ => continue,
            };
            out.write_str(&text[plain_from..at])?;
            plain_from = at + character.len_utf8();
            match replacement {
                Some(replacement) => out.write_str(replacement)?,
                None => write!(out, "{}", character.escape_unicode())?,
            }
        }
        out.write_str(&text[plain_from..])
    }
}

/// Formats `text` as a temporary C string and passes it to `send`. Returns `None` if formatting fails.
#[inline(always)]
pub(crate) fn with_c_string<R>(text: impl Display, send: impl FnOnce(&CStr) -> R) -> Option<R> {
    let buffer = c_string(&text)?;
    Some(send(CStr::from_bytes_until_nul(&buffer).ok()?))
}

#[cold]
fn c_string(text: &dyn Display) -> Option<Table<u8>> {
    let mut buffer = Table::new();
    write!(buffer, "{text}\0").ok()?;
    Some(buffer)
}
