//! The arguments and the output of each harness other than Rust's own.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;

use grindmark_report::Outcome;

use super::catch2;
use crate::process::Invocation;
use crate::suite::libtest::Arguments;
use crate::tool::Framework;

/// The starts of the options that make a program do something else than run its tests and print their results.
const OTHER_JOBS: [&str; 12] = [
    "--help",
    "-h",
    "-?",
    "--list",
    "-l",
    "--gtest_list",
    "--reporter",
    "-r",
    "--out",
    "-o",
    "--success",
    "-s",
];
/// GoogleTest's options that a listing or a rerun must not have. A variable in capitals sets each of them too.
const FIRST_RUN_ONLY: [&str; 3] = ["gtest_filter", "gtest_output", "gtest_repeat"];

/// Whether the user's arguments leave us a run whose results we can read.
pub fn runs_tests(framework: Framework, given: &Invocation) -> bool {
    let words = given.arguments.iter().map(|it| it.to_string_lossy());
    let mut words = words
        .filter(|it| framework == Framework::Catch2 || it.starts_with("--gtest") || it == "--help");
    // A listing ignores sharding, so it would name tests that are not to run.
    !words
        .any(|word| OTHER_JOBS.iter().any(|it| word.starts_with(it)) || word.starts_with("--shard"))
        && given.variable("GTEST_TOTAL_SHARDS").is_none()
}

/// Returns the user's filters as one string for messages.
pub fn selection(framework: Framework, given: &Invocation) -> Option<String> {
    let mut words = given.arguments.iter().map(|it| it.to_string_lossy().into_owned());
    match framework {
        Framework::LikeLibtest => Arguments::parse(&given.arguments).selection(),
        Framework::GoogleTest => words
            .find(|it| it.starts_with("--gtest_filter"))
            .or(given.variable("GTEST_FILTER").map(|it| it.to_string_lossy().into())),
        Framework::Catch2 => words.find(|it| !it.starts_with('-')),
    }
}

/// Returns the user's invocation, changed so that it runs one test at a time and prints each result. With
/// `filters`, it runs those tests instead, and writes none of the user's files.
pub fn for_running(
    framework: Framework,
    given: &Invocation,
    filters: Option<&[String]>,
) -> Invocation {
    let mut invocation = given.clone();
    let words = &mut invocation.arguments;
    match framework {
        Framework::LikeLibtest => {
            let Arguments { mut options, narrowing, filters: users, shows_output, .. } =
                Arguments::parse(words);
            options.extend(shows_output.then(|| "--nocapture".into()));
            *words = if filters.is_some() { options } else { [options, narrowing, users].concat() };
            words.insert(0, "--test-threads=1".into());
        }
        Framework::GoogleTest => {
            let is_dropped = |word: &OsString| {
                let word = word.to_string_lossy().trim_start_matches('-').to_lowercase();
                ["gtest_brief", "gtest_shuffle"].iter().any(|it| word.starts_with(it))
                    || filters.is_some() && FIRST_RUN_ONLY.iter().any(|it| word.starts_with(it))
            };
            words.retain(|it| !is_dropped(it));
            invocation.environment.retain(|it| {
                !is_dropped(&it.0) && (filters.is_none() || it.0 != "XML_OUTPUT_FILE")
            });
        }
        Framework::Catch2 => {
            words.retain(|_| filters.is_none());
            for (option, value) in [("--reporter", "xml"), ("--order", "decl")] {
                if !words.iter().any(|it| it.to_string_lossy().starts_with(option)) {
                    words.extend([option.into(), value.into()]);
                }
            }
        }
    }
    invocation.arguments.extend(filters.into_iter().flatten().map(Into::into));
    invocation
}

/// Returns the arguments that may make a harness list its tests, in the order to try them.
pub fn listing_options(framework: Framework) -> &'static [&'static [&'static str]] {
    match framework {
        Framework::LikeLibtest => &[&["--list", "--format", "terse"]],
        Framework::GoogleTest => &[&["--gtest_list_tests"]],
        Framework::Catch2 => {
            &[&["--list-test-names-only"], &["--list-tests", "--verbosity", "quiet"]]
        }
    }
}

/// Returns the names in a listing, or `None` if the text is not one.
pub fn read_listing(framework: Framework, text: &str) -> Option<Vec<String>> {
    let lines = text.lines().filter(|it| !it.trim().is_empty());
    match framework {
        Framework::LikeLibtest => {
            let is_total = |line: &&str| {
                line.starts_with(|it: char| it.is_ascii_digit()) && !line.contains(": ")
            };
            let name = |line: &str| {
                let (name, kind) = line.rsplit_once(": ")?;
                ["test", "bench", "benchmark"].contains(&kind).then(|| name.into())
            };
            lines.filter(|it| !is_total(it)).map(name).collect()
        }
        Framework::GoogleTest => {
            let (mut suite, mut names) = ("", Vec::new());
            for line in lines.filter_map(|it| it.split("  #").next()) {
                match line.strip_prefix("  ") {
                    Some(test) if suite.ends_with('.') => names.push([suite, test].concat()),
                    _ => suite = line,
                }
            }
            Some(names)
        }
        // A name that starts with `#` is in quotes.
        Framework::Catch2 => Some(
            lines
                .map(|it| {
                    it.strip_prefix("\"#")
                        .and_then(|it| it.strip_suffix('"'))
                        .map_or(it.into(), |it| format!("#{it}"))
                })
                .collect(),
        ),
    }
}

/// Returns the arguments that select just `test`.
pub fn only(framework: Framework, test: &str) -> Vec<String> {
    filters(framework, &[test], &[]).remove(0)
}

/// Returns sets of arguments that may select just `wanted` and none of `others`, in the order to try them.
pub fn filters(framework: Framework, wanted: &[&str], others: &[&str]) -> Vec<Vec<String>> {
    match framework {
        Framework::LikeLibtest => {
            // libtest-mimic takes only one filter.
            let bare = |name: &&str| without_kind(name).to_owned();
            let exact = |words: Vec<String>| [vec!["--exact".into()], words].concat();
            let skipping = others.iter().flat_map(|it| ["--skip".into(), bare(it)]);
            vec![exact(wanted.iter().map(bare).collect()), exact(skipping.collect())]
        }
        Framework::GoogleTest => vec![vec![format!("--gtest_filter={}", wanted.join(":"))]],
        Framework::Catch2 => {
            let escape =
                |it: char| "\\,[]*~\"".contains(it).then_some('\\').into_iter().chain([it]);
            let names = Vec::from_iter(
                wanted.iter().map(|it| String::from_iter(it.chars().flat_map(escape))),
            );
            vec![vec![names.join(",")]]
        }
    }
}

/// libtest-mimic shows a test's kind in brackets, which is no part of its name.
fn without_kind(name: &str) -> &str {
    name.strip_prefix('[').and_then(|it| it.split_once("] ")).map_or(name, |it| it.1)
}

/// Whether a harness that has ended printed its results in the form that we read, and not in one of its own.
pub fn is_readable(framework: Framework, text: &str) -> bool {
    match framework {
        Framework::LikeLibtest => text.lines().any(|it| it.starts_with("running ")),
        Framework::GoogleTest => text.contains("[==========] "),
        Framework::Catch2 => text.contains("<Catch"),
    }
}

/// Returns the outcome of each of `names` that has ended, going by the standard output so far.
pub fn read_outcomes(
    framework: Framework,
    given: &Invocation,
    text: &str,
    names: &[&str],
) -> Vec<Option<Outcome>> {
    let ended = match framework {
        Framework::LikeLibtest => like_libtest(text, &HashSet::from_iter(names.iter().copied())),
        Framework::GoogleTest => googletest(given, text, names),
        Framework::Catch2 => {
            catch2::cases(text).filter_map(|it| Some((it.name, it.outcome?))).collect()
        }
    };
    let mut outcomes = HashMap::new();
    for (name, outcome) in ended {
        // A test that is repeated has failed if any of its runs has.
        let known = outcomes.entry(name).or_insert(outcome);
        if outcome == Outcome::Failed {
            *known = outcome;
        }
    }
    names.iter().map(|it| outcomes.get(*it).copied()).collect()
}

/// Returns the part of a harness's output that is about `test`: the lines that name it, and some after each.
pub fn output_of(text: &str, test: &str) -> String {
    const LINES_AFTER: usize = 30;
    if let Some(case) = catch2::cases(text).find(|it| it.name == test) {
        return case.output;
    }
    // libtest prints what it has captured under a heading, and libtest-mimic its message.
    let headings =
        [format!("---- {test} stdout ----\n"), format!("---- {} ----\n", without_kind(test))];
    if let Some((_, own)) = headings.iter().find_map(|it| text.split_once(it)) {
        return own
            .split("\n---- ")
            .next()
            .and_then(|it| it.split("\nfailures:\n").next())
            .unwrap_or(own)
            .into();
    }
    let lines = Vec::from_iter(text.lines());
    let mentions = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].contains(test)));
    let is_shown = |at: &usize| {
        mentions.is_empty() || mentions.iter().any(|it| (*it..it + LINES_AFTER).contains(at))
    };
    Vec::from_iter((0..lines.len()).filter(is_shown).map(|at| lines[at])).join("\n")
}

/// A test's own output comes between `test NAME ... ` and its result, and may look like a result. So the last such
/// line counts, and only once the harness has gone on.
fn like_libtest(text: &str, names: &HashSet<&str>) -> Vec<(String, Outcome)> {
    let (mut ended, mut running, mut latest) = (Vec::new(), None::<&str>, None);
    for line in text.lines() {
        let start = line.strip_prefix("test ").and_then(|it| it.split_once(" ... "));
        let start = start.and_then(|(name, result)| {
            // libtest-mimic pads the kind and the name.
            let unpadded = Vec::from_iter(name.split(' ').filter(|it| !it.is_empty())).join(" ");
            let name = names.get(name.trim_end().trim_end_matches(" - should panic"));
            Some((*name.or(names.get(&*unpadded))?, result))
        });
        if start.is_some() || line.starts_with("test result:") || line == "failures:" {
            ended.extend(running.map(String::from).zip(latest.take()));
            running = start.map(|it| it.0);
        }
        latest = match start.map_or(line, |it| it.1) {
            result if result.ends_with("FAILED") => Some(Outcome::Failed),
            result if result.starts_with("ignored") => Some(Outcome::Ignored),
            result if result.ends_with("ok") || result.starts_with("bench:") => {
                Some(Outcome::Passed)
            }
            _ => latest,
        };
    }
    ended
}

fn googletest(given: &Invocation, text: &str, names: &[&str]) -> Vec<(String, Outcome)> {
    const MARKS: [(&str, Outcome); 3] = [
        ("[       OK ] ", Outcome::Passed),
        ("[  FAILED  ] ", Outcome::Failed),
        ("[  SKIPPED ] ", Outcome::Ignored),
    ];
    let results = MARKS.iter().flat_map(|&(mark, outcome)| {
        let names = text.split(mark).skip(1).filter_map(|it| it.split([' ', ',', '\n']).next());
        names.map(move |it| (it.to_owned(), outcome))
    });
    // A disabled test is listed, but prints no result.
    let runs_disabled = given.variable("GTEST_ALSO_RUN_DISABLED_TESTS").is_some_and(|it| it != "0")
        || given.arguments.iter().any(|it| {
            it.to_string_lossy().trim_end_matches("=1").ends_with("gtest_also_run_disabled_tests")
        });
    let is_disabled = |name: &&&str| name.split(['.', '/']).any(|it| it.starts_with("DISABLED_"));
    let disabled = names
        .iter()
        .filter(is_disabled)
        .filter(|it| !runs_disabled && !text.contains(&format!("[ RUN      ] {it}\n")));
    results.chain(disabled.map(|it| (it.to_string(), Outcome::Ignored))).collect()
}

#[cfg(test)]
mod tests {
    use grindmark_report::Outcome::*;

    use super::*;

    #[test]
    fn a_tests_own_output_does_not_hide_its_result() {
        let text = "running 5 tests\ntest [file] a   ... ok\ntest b ... all ok\nFAILED\ntest c ... ignored\n\
            test d ... connect FAILED\nok\ntest e ... looks ok\n";
        let ended = like_libtest(text, &HashSet::from(["[file] a", "b", "c", "d", "e"]));
        let expected = [("[file] a", Passed), ("b", Failed), ("c", Ignored), ("d", Passed)];
        assert_eq!(ended, expected.map(|(name, outcome)| (name.into(), outcome)));
    }

    #[test]
    fn a_program_that_ignores_its_arguments_has_no_listing() {
        assert_eq!(read_listing(Framework::LikeLibtest, "a: test\nall is well\n"), None);
    }

    #[test]
    fn googletests_parameters_are_no_part_of_a_name() {
        let listing = "Running main() from x.cc\nSizes/Fits.  # TypeParam = int\n  Always/0  # GetParam() = 1\n";
        assert_eq!(read_listing(Framework::GoogleTest, listing).unwrap(), ["Sizes/Fits.Always/0"]);
    }
}
