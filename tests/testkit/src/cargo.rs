//! Building things for a test.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

/// The workspace's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The folder of the profile that this test was built in, such as `target/debug`.
fn profile_folder() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
}

/// A new, empty folder inside the build's own.
pub fn scratch(name: &str) -> PathBuf {
    let folder = profile_folder().with_file_name("tmp").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// The same, with a name that no other test has.
pub fn folder() -> PathBuf {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    scratch(&format!("{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed)))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root());
    cargo
}

/// Runs `command`, and fails the test with its output unless it succeeds.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("can't run {command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{out}\n{err}", output.status);
    output
}

/// Builds one of the library's examples in this test's profile, and returns its path.
pub fn example(name: &str) -> PathBuf {
    example_in(profile_folder(), name)
}

/// The same, in a release build.
pub fn optimised_example(name: &str) -> PathBuf {
    example_in(profile_folder().with_file_name("release"), name)
}

fn example_in(folder: PathBuf, name: &str) -> PathBuf {
    let mut build = cargo();
    // These are the selections that the scripts test with, so the build is shared with theirs.
    let selection: &[&str] = match folder.ends_with("release") {
        true => &["--release", "--package", "grindmark"],
        false => &["--workspace"],
    };
    build.args(["build", "--quiet", "--all-features", "--example", name]).args(selection);
    build.arg("--target-dir").arg(folder.parent().unwrap());
    succeed(&mut build);
    folder.join("examples").join(name)
}

/// `FILE:LINE`, with no folder, for the one line of a workspace file that holds `marker`.
#[track_caller]
pub fn line_of(path: &str, marker: &str) -> String {
    let source = fs::read_to_string(root().join(path)).unwrap();
    let lines: Vec<_> = (1..).zip(source.lines()).filter(|(_, it)| it.contains(marker)).collect();
    assert_eq!(lines.len(), 1, "{path} should have {marker:?} once");
    format!("{}:{}", path.rsplit('/').next().unwrap(), lines[0].0)
}
