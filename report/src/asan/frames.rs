//! Parses one frame of a sanitizer's stack trace.

use crate::Frame;
use crate::scan::hex;

const INTERCEPTORS: [&str; 3] = ["___interceptor_", "__interceptor_trampoline_", "__interceptor_"];

/// Parses `#3 0x55 in FUNCTION FILE:LINE:COLUMN`, where the function may be missing, and `(MODULE+0x1f)` may stand
/// for the file. The frame's address is the offset in the module if that is given, as it is the same in every run.
pub(super) fn read(line: &str) -> Option<Frame> {
    let (before, rest) = line.split_once(" 0x")?;
    before.rsplit_once('#')?.1.trim_end().parse::<u32>().ok()?;
    let (address, rest) = rest.split_once(' ').unwrap_or((rest, ""));
    let mut frame = Frame { address: u64::from_str_radix(address, 16).ok(), ..Frame::default() };
    let rest = rest.split(" (BuildId: ").next()?.trim();
    let (has_function, rest) = rest.strip_prefix("in ").map_or((false, rest), |it| (true, it));

    let in_module = rest.strip_suffix(')').and_then(|it| it.rsplit_once("+0x"));
    let function = if let Some((start, offset)) = in_module {
        let (function, path) = if has_function {
            start
                .split_once(" (/")
                .map(|it| (it.0, &start[it.0.len() + 2..]))
                .or(start.rsplit_once(" ("))?
        } else {
            ("", start.strip_prefix('(')?)
        };
        frame.set_module(path);
        frame.address = hex(&format!("0x{offset}"));
        function
    } else {
        // A path may have spaces in it, and so may a function's name.
        let start = rest.find(" /").or(rest.rfind(' ')).filter(|_| has_function);
        let (function, place) = start
            .map_or(if has_function { (rest, "") } else { ("", rest) }, |at| {
                (&rest[..at], &rest[at + 1..])
            });
        let without_column = place.rsplit_once(':').map_or(place, |it| it.0);
        if !frame.set_place(without_column)
            && !frame.set_place(place)
            && !place.is_empty()
            && !place.starts_with(['(', '<'])
        {
            frame.file = Some(place.into());
        }
        function
    };
    let intercepted = INTERCEPTORS.iter().find_map(|it| function.strip_prefix(it));
    // llvm-symbolizer leaves the hash at the end of a Rust name.
    let function =
        function.rsplit_once("::h").filter(|it| it.1.len() == 16).map_or(function, |it| it.0);
    frame.set_function(intercepted.unwrap_or(function));
    Some(frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_what_it_has() {
        let parts = |line: &str| {
            let Frame { function, file, line, module, address, .. } = read(line).unwrap();
            format!("{function:?} {file:?} {line:?} {module:?} {:#x}", address.unwrap())
                .replace("Some", "")
                .replace('"', "")
        };
        assert_eq!(
            parts("    #0 0x55 in <a as b>::f(int, char) /my src/a.rs:6:14"),
            "(<a as b>::f(int, char)) (/my src/a.rs) (6) None 0x55"
        );
        assert_eq!(
            parts("  #1 0x55 in __interceptor_free ../a.cpp:69"),
            "(free) (../a.cpp) (69) None 0x55"
        );
        assert_eq!(
            parts("12:01 #2 0x55  (/a (1)/demo+0x1f) (BuildId: 4f)"),
            "None None None (demo) 0x1f"
        );
        assert_eq!(parts("#3 0x55 in _start (/a b/demo+0x1f)"), "(_start) None None (demo) 0x1f");
        assert_eq!(read("#1234 NEW cov: 5 at 0x55"), None);
    }
}
