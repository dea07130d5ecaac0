//! Splits one line of Valgrind's text log into its parts.

use crate::Frame;
use crate::scan::hex;

/// The source of a line, as shown by the pair of characters on each side of its pid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Voice {
    /// `==`
    Tool,
    /// `--`
    Verbose,
    /// `**`
    Client,
}

/// Finds the prefix `==123== ` or `==00:00:00:01.234 123== ` anywhere in the line, since other output may
/// precede it. Returns the line's source, the pid, and the text after the prefix.
pub(super) fn split(line: &str) -> Option<(Voice, u64, &str)> {
    let bytes = line.as_bytes();
    // compute-sanitizer's lines start with a run of `=`. Only the last two could begin a Valgrind prefix.
    let skipped = bytes.iter().take_while(|&&byte| byte == b'=').count().saturating_sub(2);
    memchr::memchr3_iter(b'=', b'-', b'*', &bytes[skipped..]).find_map(|at| {
        let at = skipped + at;
        let mark = [bytes[at]; 2];
        let inside = bytes[at..].strip_prefix(&mark)?;
        inside.first().filter(|it| it.is_ascii_digit())?;
        let len = inside
            .iter()
            .take(32)
            .take_while(|it| it.is_ascii_digit() || b":. ".contains(it))
            .count();
        inside[len..].starts_with(&mark).then_some(())?;
        let pid = line[at + 2..at + 2 + len].rsplit(' ').next()?.parse().ok()?;
        let rest = &line[at + len + 4..];
        let voice = match mark[0] {
            b'=' => Voice::Tool,
            b'-' => Voice::Verbose,
            _ => Voice::Client,
        };
        // Require a space after the prefix. AddressSanitizer uses the same prefix, but without the space.
        Some((
            voice,
            pid,
            rest.strip_prefix([' ', '\t']).or(rest.is_empty().then_some(""))?.trim_end(),
        ))
    })
}

/// Reads `at 0x1234: function (file.c:12)` or `by 0x1234: function (in /path/lib.so)`.
pub(super) fn frame(line: &str) -> Option<Frame> {
    let rest = line.strip_prefix("by ").or_else(|| line.strip_prefix("at "))?;
    let mut frame = Frame { address: Some(hex(rest)?), ..Frame::default() };
    let mut function = rest.split_once(':').map_or("", |(_, rest)| rest.trim_start());
    if let Some(inside) = function.strip_suffix(')') {
        let place = inside.rsplit_once(" (").filter(|(_, place)| !place.starts_with("in "));
        if let Some((name, _)) = place.filter(|(_, place)| frame.set_place(place)) {
            function = name;
        } else if let Some((name, module)) = inside.rsplit_once(" (in ") {
            frame.set_module(module);
            function = name;
        }
    }
    frame.set_function(function);
    Some(frame)
}
