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
