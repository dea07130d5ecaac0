//! Parses host and device stack frames, in every format that versions of NVIDIA's tools have used.

use crate::Frame;
use crate::scan::hex;

/// Parses the text after `Host Frame:`, which has one of these forms:
///
/// ```text
/// /lib/libcuda.so.1 (cuLaunchKernel + 0x346) [0x297db6]
/// ./program [0x101d9]
/// function [0xb2c4] in module
/// function in file.cu:12 [0xb2c4] in module
/// function [0xb2c4]                             with `in module` on the next line
/// ```
pub(super) fn host(text: &str, is_old_tool: bool) -> Frame {
    let mut frame = Frame::default();
    let (mut name, after) =
        text.split_at(text.rsplit_once("[0x").map_or(text.len(), |it| it.0.len()));
    frame.address = after.strip_prefix('[').and_then(hex);
    name = name.trim();
    if let Some((_, module)) = after.split_once("] in ") {
        frame.set_module(module.trim());
    }
    let with_symbol =
        name.strip_suffix(')').and_then(|it| it.rsplit_once(" + 0x")?.0.split_once(" ("));
    let is_path = name.starts_with(['/', '.']) || name.get(1..3) == Some(":\\");
    if let Some((module, function)) = with_symbol {
        frame.set_module(module);
        frame.set_function(function);
    } else if let Some(function) = after_place(name, &mut frame) {
        frame.set_function(function);
    } else if frame.module.is_none() && (is_path || is_old_tool) {
        frame.set_module(name);
    } else {
        let function = before_place(name, &mut frame);
        frame.set_function(function);
    }
    frame
}

/// Parses the text after `at` or `Device Frame:`, which has one of these forms:
///
/// ```text
/// 0x00000020 in function
/// 0x00000e98 in file.cu:251:function
/// function+0x1b0 in file.cu:88
/// file.h:67:function (function : 0x3d0)
/// file.cu:12:function [0x40]
/// ```
pub(super) fn device(text: &str) -> Frame {
    let mut frame = Frame::default();
    let mut text = text.trim();
    if let Some(rest) = text.strip_suffix(']').and_then(|it| it.rsplit_once(" [")) {
        (text, frame.address) = (rest.0, hex(rest.1));
    }
    if let Some(address) = hex(text) {
        (text, frame.address) = (text.split_once(" in ").map_or("", |it| it.1), Some(address));
    }
    if let Some((both, offset)) = text.strip_suffix(')').and_then(|it| it.rsplit_once(" : ")) {
        // The name appears twice, as `name (name : offset)`, and may itself contain parentheses.
        let mut halves = both.match_indices(" (").map(|(at, _)| (&both[..at], &both[at + 2..]));
        let first = halves.clone().next();
        text = halves.find(|(name, again)| name.ends_with(again)).or(first).map_or(both, |it| it.0);
        frame.address = hex(offset);
    }
    let mut function =
        after_place(text, &mut frame).unwrap_or_else(|| before_place(text, &mut frame));
    if let Some((name, offset)) = function.rsplit_once('+').filter(|it| it.1.starts_with("0x")) {
        (function, frame.address) = (name, hex(offset));
    }
    frame.set_function(function);
    frame
}

/// Moves a leading `file:12:` into `frame`, and returns the rest of `text`. Returns `None` if there is none.
fn after_place<'a>(text: &'a str, frame: &mut Frame) -> Option<&'a str> {
    let end = text.match_indices(':').find_map(|(at, _)| {
        let digits = text[at + 1..].bytes().take_while(u8::is_ascii_digit).count();
        (digits > 0 && text[at + 1 + digits..].starts_with(':')).then_some(at + 1 + digits)
    })?;
    frame.set_place(&text[..end]).then(|| &text[end + 1..])
}

/// Moves a trailing ` in file:12`, if there is one, into `frame`. Returns the rest of `text`.
fn before_place<'a>(text: &'a str, frame: &mut Frame) -> &'a str {
    text.split_once(" in ").filter(|(_, place)| frame.set_place(place)).map_or(text, |it| it.0)
}
