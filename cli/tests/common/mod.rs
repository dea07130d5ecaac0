//! Runs the real binary on the fixture projects.

#![allow(dead_code, reason = "each test file uses a part of this")]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub use testkit::folder;

pub const GRIND: &str = env!("CARGO_BIN_EXE_cargo-grind");

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

pub fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("fixtures")
}

/// Builds the fixtures' program, in a folder that no other test builds in with other options.
pub fn planted() -> PathBuf {
    let (mut cargo, folder) = (testkit::cargo(), target().with_file_name("fixtures-elsewhere"));
    cargo.current_dir(fixtures()).args(["build", "-q", "-p", "planted", "--target-dir"]);
    testkit::succeed(cargo.arg(&folder));
    folder.join("debug/planted")
}

/// `cargo grind`, in the fixtures' workspace.
pub fn command() -> Command {
    let mut command = Command::new(GRIND);
    command.arg("grind").current_dir(fixtures());
    command.env("CARGO_TARGET_DIR", target()).env("RUST_BACKTRACE", "0").env("NO_COLOR", "1");
    command
}

/// Runs `cargo grind SUBCOMMAND --emit json=… REST`, with `line` split at spaces.
pub fn grind(line: &str) -> Ran {
    grind_with(line, |_| ())
}

pub fn grind_with(line: &str, adjust: impl FnOnce(&mut Command)) -> Ran {
    let (mut command, json) = (command(), folder().join("report.json"));
    let mut words = line.split(' ');
    command.args(words.next()).arg(format!("--emit=json={}", json.display())).args(words);
    adjust(&mut command);
    Ran::new(&command.output().unwrap(), &json)
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub json: Value,
}

impl Ran {
    pub fn new(output: &Output, json: &Path) -> Self {
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it).into());
        let json =
            std::fs::read(json).map_or(Value::Null, |it| serde_json::from_slice(&it).unwrap());
        Self { status: output.status.code().unwrap(), stdout, stderr, json }
    }

    /// Asserts the exit status, and the findings' kinds in any order.
    #[track_caller]
    pub fn is(&self, status: i32, kinds: &[&str]) -> &Self {
        let (mut found, mut kinds) = (self.each("findings", "kind"), kinds.to_vec());
        found.sort_unstable();
        kinds.sort_unstable();
        assert_eq!((self.status, found), (status, kinds), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stderr.contains(text) || self.stdout.contains(text),
            "expected {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// One key of each item in a list of the report. Null is "".
    pub fn each(&self, list: &str, key: &str) -> Vec<&str> {
        self.json[list]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it[key].as_str().unwrap_or(""))
            .collect()
    }

    pub fn finding_of(&self, test: &str) -> &Value {
        self.json["findings"].as_array().unwrap().iter().find(|it| it["test"] == test).unwrap()
    }
}

/// `planted/src/lib.rs:LINE`, for the line that ends in the comment `marker`.
pub fn planted_at(marker: &str) -> String {
    format!(
        "planted/src/{}",
        testkit::line_of("cli/tests/fixtures/planted/src/lib.rs", &format!("; // {marker}"))
    )
}

pub const OVERRUN: &str =
    "#[test] fn overruns() { let mut it = vec![0u8; 4]; unsafe { *it.as_mut_ptr().add(4) = 1 } }";

/// A package of its own, in a folder with an awkward name.
pub fn project(manifest_end: &str, source: &str) -> PathBuf {
    let root = folder().join("my project, 2");
    std::fs::create_dir_all(root.join("src")).unwrap();
    let manifest = "[workspace]\n[package]\nname = 'it'\nedition = '2024'\n";
    std::fs::write(root.join("Cargo.toml"), [manifest, manifest_end].concat()).unwrap();
    std::fs::write(root.join("src/lib.rs"), source).unwrap();
    root
}

pub fn in_project(root: &Path) -> impl FnOnce(&mut Command) {
    move |command| _ = command.current_dir(root).env_remove("CARGO_TARGET_DIR")
}

/// Runs the tests of `scripted.rs`, each with its word of `script`.
pub fn run_script(script: &str, options: &str) -> Ran {
    let line = format!("test -p planted --test scripted {options}");
    grind_with(line.trim_end(), |command| _ = command.env("SCRIPT", script))
}
