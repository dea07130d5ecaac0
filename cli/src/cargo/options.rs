//! Inspects the few Cargo options that matter to us. Options that we don't know are passed on unchanged.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// The options that change how the code is built, as opposed to which packages or targets are selected.
const BUILD_FLAGS: [&str; 4] = ["--release", "-r", "--all-features", "--no-default-features"];
const BUILD_VALUES: [&str; 8] = [
    "--profile",
    "--features",
    "-F",
    "--target",
    "--manifest-path",
    "-m",
    "--target-dir",
    "--config",
];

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

    pub fn manifest_path(&self) -> Option<&OsStr> {
        self.values("--manifest-path").chain(self.values("-m")).last()
    }

    /// Returns these options with each `option`, and its value, removed.
    pub fn without(&self, option: &str) -> Self {
        let is_part = |at: usize| {
            let rest = self.0[at].as_bytes().strip_prefix(option.as_bytes());
            matches!(rest, Some([] | [b'=', ..])) || at > 0 && self.0[at - 1] == option
        };
        Self((0..self.0.len()).filter(|&at| !is_part(at)).map(|at| self.0[at].clone()).collect())
    }

    /// Returns the options to pass to Cargo, without `--message-format` or any runner, which we set ourselves.
    pub fn for_cargo(&self) -> impl Iterator<Item = &OsString> {
        let is_runner = |setting: &[u8]| {
            let table = String::from_utf8_lossy(setting).parse::<toml::Table>().unwrap_or_default();
            let targets = table.get("target").and_then(toml::Value::as_table);
            targets.is_some_and(|it| it.values().any(|it| it.get("runner").is_some()))
        };
        let word = |at: usize| self.0.get(at).map_or(&[][..], |it| it.as_bytes());
        let is_dropped_pair = move |at: usize| {
            word(at) == b"--message-format" || word(at) == b"--config" && is_runner(word(at + 1))
        };
        let is_dropped = move |at: usize| {
            is_dropped_pair(at)
                || at > 0 && is_dropped_pair(at - 1)
                || word(at).starts_with(b"--message-format=")
                || word(at).strip_prefix(b"--config=").is_some_and(is_runner)
        };
        self.0.iter().enumerate().filter(move |(at, _)| !is_dropped(*at)).map(|(_, word)| word)
    }

    /// Returns only the options that affect how the code is built, for a suggested rerun command.
    pub fn build_options(&self) -> Vec<String> {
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
