//! Parses decimal and hexadecimal numbers in the forms that the tools print.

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

pub(crate) fn number_after(text: &str, marker: &str) -> Option<u64> {
    number(text.split_once(marker)?.1)
}

/// Parses the `0x…` number at the start of `text`.
pub(crate) fn hex(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x")?;
    let len = digits.bytes().take_while(u8::is_ascii_hexdigit).count();
    u64::from_str_radix(&digits[..len], 16).ok()
}

pub(crate) fn first_hex(text: &str) -> Option<u64> {
    hex(&text[text.find("0x")?..])
}
