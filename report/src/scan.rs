//! Finding words, and numbers as the tools write them.

/// As `str::split_once`, which takes longer to set up its search than a line takes to scan.
#[inline]
pub(crate) fn split<'a>(text: &'a str, words: &str) -> Option<(&'a str, &'a str)> {
    let (offset, byte) = landmark(words);
    memchr::memchr_iter(byte, text.as_bytes()).find_map(|at| split_at(text, at, offset, words))
}

/// The same, for `str::rsplit_once`.
#[inline]
pub(crate) fn split_last<'a>(text: &'a str, words: &str) -> Option<(&'a str, &'a str)> {
    let (offset, byte) = landmark(words);
    memchr::memrchr_iter(byte, text.as_bytes()).find_map(|at| split_at(text, at, offset, words))
}

/// The first byte of `words` that is not a space, and where it is.
#[inline]
fn landmark(words: &str) -> (usize, u8) {
    words.bytes().enumerate().find(|&(_, byte)| byte != b' ').unwrap_or((0, b' '))
}

#[inline]
fn split_at<'a>(text: &'a str, at: usize, back: usize, words: &str) -> Option<(&'a str, &'a str)> {
    let (before, rest) = text.split_at_checked(at.checked_sub(back)?)?;
    Some((before, rest.strip_prefix(words)?))
}

/// The number at the start of `text`, which may have commas: `4,247`.
pub(crate) fn number(text: &str) -> Option<u64> {
    let text = text.trim_start();
    let mut digits = text.bytes().take_while(|it| it.is_ascii_digit() || *it == b',');
    text.starts_with(|it: char| it.is_ascii_digit()).then_some(())?;
    digits.try_fold(0u64, |total, digit| match digit {
        b',' => Some(total),
        _ => Some(total.saturating_mul(10).saturating_add((digit - b'0').into())),
    })
}

/// The number after the first `marker`.
pub(crate) fn number_after(text: &str, marker: &str) -> Option<u64> {
    number(split(text, marker)?.1)
}

/// The `0x…` at the start of `text`.
pub(crate) fn hex(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x")?;
    let len = digits.bytes().take_while(u8::is_ascii_hexdigit).count();
    u64::from_str_radix(&digits[..len], 16).ok()
}

/// The first `0x…` in `text`.
pub(crate) fn first_hex(text: &str) -> Option<u64> {
    hex(&text[text.find("0x")?..])
}
