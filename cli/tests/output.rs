//! The output formats, and the reading of saved logs.

mod common;

use std::fs;

use common::{folder, grind, grind_with, planted_at};

#[test]
fn sarif_has_what_code_scanning_requires() {
    let ran = grind("test -p planted --test troubles --emit sarif -- one_copy wild_call");
    let sarif: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let run = &sarif["runs"][0];
    assert!(sarif["$schema"].is_string());
    assert_eq!(run["results"].as_array().unwrap().len(), 2);
    for result in run["results"].as_array().unwrap() {
        let place = &result["locations"][0]["physicalLocation"];
        assert!(place["artifactLocation"]["uri"].as_str().unwrap().starts_with("cli/tests/"));
        assert!(
            ["startLine", "startColumn", "endLine", "endColumn"]
                .iter()
                .all(|it| place["region"][it].is_u64())
        );
    }
    for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
        assert!(
            ["shortDescription", "fullDescription", "help"]
                .iter()
                .all(|it| rule[it]["text"].is_string())
        );
    }
}

#[test]
fn a_saved_text_log_points_at_the_users_line() {
    grind("run -p planted -- clean").is(0, &[]);
    let log = common::folder().join("saved.log");
    let mut valgrind = std::process::Command::new(testkit::valgrind());
    valgrind.arg(format!("--log-file={}", log.display()));
    testkit::succeed(valgrind.arg(common::target().join("debug/planted")).arg("part"));
    let ran = grind_with("report", |it| _ = it.arg(&log));
    let line = testkit::line_of("cli/tests/fixtures/planted/src/main.rs", "tracker.reset();");
    assert!(
        ran.stdout.split("reset here").nth(1).unwrap().lines().nth(1).unwrap().ends_with(&line),
        "{}",
        ran.stdout
    );
    assert!(
        !ran.stdout.contains("driver.rs") && !ran.stdout.contains("catch_unwind"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_hostile_name_stays_text_in_every_format() {
    const NAME: &str = "<a&b>\"]]>%0A\n::error::{0}\x1b[31m,é";
    let out = folder();
    let ran = grind_with("run -p planted --emit github", |command| {
        command.args(
            ["junit", "sarif"].map(|it| format!("--emit={it}={}/new folder/{it}", out.display())),
        );
        command.args(["--", "stale", NAME]);
    });
    assert_eq!(ran.is(99, &["invalid-read"]).each("findings", "object"), [NAME]);
    assert!(!ran.stderr.contains('\x1b') && !ran.stderr.contains("\n::"));

    let (file, line) =
        planted_at("stale").split_once(':').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    assert_eq!(ran.stdout.lines().count(), 1);
    assert!(
        ran.stdout.starts_with("::error file=")
            && ran.stdout.contains(&format!("{file},line={line},title="))
    );
    assert!(ran.stdout.contains("]]>%250A\\n") && !ran.stdout.contains('\x1b'));

    let junit = fs::read_to_string(out.join("new folder/junit")).unwrap();
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let failure = junit.descendants().find(|it| it.has_tag_name("failure")).unwrap();
    assert!(failure.attribute("message").unwrap().contains("<a&b>\"]]>%0A\\n"));

    let sarif: serde_json::Value =
        serde_json::from_slice(&fs::read(out.join("new folder/sarif")).unwrap()).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert!(result["message"]["text"].as_str().unwrap().contains("::error::{{0}}"));
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"].to_string(), line);
    assert_eq!([&sarif["version"], &result["ruleId"]], ["2.1.0", "invalid-read"]);
}

/// A stored report with `count` findings that have one headline and different lines, a failed test and a problem.
fn stored_report(count: usize) -> std::path::PathBuf {
    let finding = |line: usize| {
        let frame =
            serde_json::json!({"function": "f".repeat(5000), "file": "src/a.rs", "line": line});
        let origin = serde_json::json!({"function": "g", "file": "src/b.rs", "line": line});
        let related = serde_json::json!([{"message": "Address 0x1 is", "stack": [origin]}]);
        serde_json::json!({"kind": "race", "message": "Race", "count": 1, "stack": [frame], "related": related})
    };
    let report = serde_json::json!({
        "version": 1, "complete": false, "problems": ["a reason"], "findings": Vec::from_iter((1..=count).map(finding)),
        "tests": [{"name": "fails", "outcome": "failed", "output": "the reason for the failure"}],
    });
    let path = folder().join("stored.json");
    fs::write(&path, report.to_string()).unwrap();
    path
}

#[test]
fn github_hears_first_that_the_run_was_incomplete_and_drops_nothing() {
    let ran = grind_with("report --emit github", |it| _ = it.arg(stored_report(15)));
    let lines = Vec::from_iter(ran.stdout.lines());
    assert_eq!((lines.len(), lines[0]), (10, "::error title=not everything was checked::a reason"));
    assert!(
        lines[9].starts_with("::error title=and 8 more::") && lines[9].ends_with("fails failed")
    );
    let bodies = lines.iter().map(|it| it[2..].split_once("::").unwrap().1.replace("%0A", "\n"));
    assert_eq!(bodies.map(|it| it.chars().count()).max(), Some(4096));
}

#[test]
fn junit_cases_have_distinct_names_and_reasons_in_their_bodies() {
    let ran = grind_with("report --emit junit", |it| _ = it.arg(stored_report(2)));
    let document = roxmltree::Document::parse(&ran.stdout).unwrap();
    let cases = Vec::from_iter(document.descendants().filter(|it| it.has_tag_name("testcase")));
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(cases.iter().map(|it| it.attribute("name")))
            .len(),
        4
    );
    let body = |at: usize| cases[at].first_element_child().unwrap().text().unwrap();
    assert_eq!([body(0), body(3)], ["the reason for the failure", "a reason"]);
}
