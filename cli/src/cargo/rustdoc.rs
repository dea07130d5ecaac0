//! Reads rustdoc's output. With one test thread it names each doctest before it runs it.

use grindmark_report::{Outcome, Test};

/// Reads `test NAME ... RESULT`.
fn split(line: &str) -> Option<(&str, &str)> {
    let (name, result) = line.strip_prefix("test ")?.rsplit_once(" ... ")?;
    let modes = [" - should panic", " - compile fail", " - compile"];
    Some((modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name), result))
}

/// The doctest that rustdoc has named, and not yet given a result for.
pub fn running(output: &str) -> Option<&str> {
    split(output.lines().last()?).filter(|(_, result)| result.is_empty()).map(|(name, _)| name)
}

pub fn results(output: &str) -> Vec<Test> {
    let tests = output.lines().filter_map(split).filter(|(name, _)| name.contains("(line "));
    let test = |(name, result): (&str, &str)| {
        let mut test = Test::default();
        test.name = name.into();
        test.outcome = match result {
            "ok" => Outcome::Passed,
            "FAILED" => Outcome::Failed,
            _ if result.starts_with("ignored") => Outcome::Ignored,
            _ => Outcome::NotRun,
        };
        test.output = crate::check::libtest::failure_note(output, name).map(Into::into);
        test
    };
    tests.map(test).collect()
}
