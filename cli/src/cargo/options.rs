//! The few of Cargo's arguments that matter here. All are passed on, known or not.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// The options that change what is built, as opposed to what is selected.
const BUILD_FLAGS: [&str; 4] = ["--release", "-r", "--all-features", "--no-default-features"];
const BUILD_VALUES: [&str; 7] =
    ["--profile", "--features", "-F", "--target", "--manifest-path", "--target-dir", "--config"];

pub struct Options(pub Vec<OsString>);

impl Options {
    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|word| word == flag)
    }

    /// Each value of `option`, as `--option VALUE` or `--option=VALUE`.
    pub fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a OsStr> {
        self.0.iter().enumerate().filter_map(move |(at, word)| {
            match word.as_bytes().strip_prefix(option.as_bytes())? {
                [] => self.0.get(at + 1).map(OsString::as_os_str),
                [b'=', value @ ..] => Some(OsStr::from_bytes(value)),
                value => (option.len() == 2).then(|| OsStr::from_bytes(value)),
            }
        })
    }

    /// All but the message format, which is ours to choose.
    pub fn for_cargo(&self) -> impl Iterator<Item = &OsString> {
        let is_format = |at: usize| {
            self.0[at].as_bytes().starts_with(b"--message-format")
                || at > 0 && self.0[at - 1] == "--message-format"
        };
        self.0.iter().enumerate().filter(move |(at, _)| !is_format(*at)).map(|(_, word)| word)
    }

    /// The arguments that would build the same code again.
    pub fn of_the_build(&self) -> Vec<String> {
        let mut words: Vec<String> =
            BUILD_FLAGS.into_iter().filter(|flag| self.has(flag)).map(Into::into).collect();
        for option in BUILD_VALUES {
            words.extend(
                self.values(option)
                    .flat_map(|value| [option.into(), value.to_string_lossy().into()]),
            );
        }
        words
    }
}
