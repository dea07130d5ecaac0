//! Separates our options from Cargo's. Unknown options go to Cargo, since a newer Cargo may have added them.

use std::ffi::OsString;

/// The Cargo options that take a value. We must know them to tell their values from positional arguments.
const CARGO_OPTIONS_WITH_VALUES: [&str; 21] = [
    "--package",
    "--exclude",
    "--bin",
    "--example",
    "--test",
    "--bench",
    "--features",
    "--profile",
    "--target",
    "--target-dir",
    "--manifest-path",
    "--lockfile-path",
    "--config",
    "--jobs",
    "--color",
    "--message-format",
    "-p",
    "-m",
    "-F",
    "-j",
    "-Z",
];

/// The arguments that we pass on to Cargo, the tests or the program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Passed {
    /// Cargo's options, with joined short options split up: `-qr` is stored as `-q -r`.
    pub options: Vec<OsString>,
    /// The positional arguments (a test filter, or the program's arguments), then `--` and all that follows.
    pub rest: Vec<OsString>,
}

impl Passed {
    /// Returns the arguments that Cargo gives a test harness: `rest` without its first `--`.
    pub fn for_harness(&self) -> Vec<OsString> {
        let mut words = self.rest.clone();
        words.iter().position(|it| it == "--").map(|at| words.remove(at));
        words
    }
}

/// Splits the arguments after `test` or `run` into our own options and the arguments to pass on.
pub fn split(subcommand: &clap::Command, words: Vec<OsString>) -> (Vec<OsString>, Passed) {
    let (mut ours, mut passed) = (Vec::new(), Passed::default());
    let mut words = std::collections::VecDeque::from(words);
    while let Some(word) = words.pop_front() {
        let text = word.to_string_lossy().into_owned();
        if text == "--" || text == "-" || !text.starts_with('-') {
            passed.rest.push(word);
            // As in `cargo run`, everything after the program's first argument also goes to the program.
            if text == "--" || subcommand.get_name() == "run" {
                passed.rest.extend(words.drain(..));
            }
            continue;
        }
        let name = match text.starts_with("--") {
            true => text.split('=').next().unwrap_or(&text),
            false => &text[..text.ceil_char_boundary(2)],
        };
        let is_named = |it: &&clap::Arg| {
            it.get_long().is_some_and(|it| name == format!("--{it}"))
                || it.get_short().is_some_and(|it| name == format!("-{it}"))
        };
        let own = subcommand.get_arguments().find(is_named);
        let takes_value = own.map_or(CARGO_OPTIONS_WITH_VALUES.contains(&name), |it| {
            it.get_action().takes_values() && !it.is_require_equals_set()
        });
        let into = if own.is_some() { &mut ours } else { &mut passed.options };
        match &text[name.len()..] {
            "" if takes_value => {
                // Don't take a following option as the value of a Cargo option: a bare `--example` is valid,
                // and lists the examples. The value of `-j` is an exception, as it can be negative.
                let has_value = own.is_some()
                    || name.ends_with("jobs")
                    || name == "-j"
                    || words.front().is_some_and(|it| !it.to_string_lossy().starts_with('-'));
                into.push(word);
                into.extend(has_value.then(|| words.pop_front()).flatten());
            }
            more if !more.is_empty() && !takes_value && !text.starts_with("--") => {
                into.push(name.into());
                words.push_front(format!("-{more}").into());
            }
            _ => into.push(word),
        }
    }
    (ours, passed)
}

#[cfg(test)]
mod tests {
    use clap::{Arg, ArgAction, Command};

    use super::*;

    fn split_line(subcommand: &'static str, line: &str) -> [String; 3] {
        let command = Command::new(subcommand)
            .arg(Arg::new("jobs").short('j').long("jobs").action(ArgAction::Set))
            .arg(Arg::new("full").long("full").action(ArgAction::SetTrue));
        let (ours, passed) = split(&command, line.split(' ').map(Into::into).collect());
        [ours, passed.options, passed.rest].map(|it| it.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn options_may_follow_a_tests_name_but_not_a_programs_argument() {
        let line = "-p a name --full -q -- --full";
        assert_eq!(split_line("test", line), ["--full", "-p a -q", "name -- --full"]);
        assert_eq!(split_line("test", "-m a/Cargo.toml name"), ["", "-m a/Cargo.toml", "name"]);
        assert_eq!(split_line("run", line), ["", "-p a", "name --full -q -- --full"]);
    }

    #[test]
    fn short_options_may_be_joined() {
        assert_eq!(
            split_line("test", "-qrj2 -pqr --new=1 -j -1"),
            ["-j2 -j -1", "-q -r -pqr --new=1", ""]
        );
    }
}
