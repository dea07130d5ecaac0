//! Running and timing commands.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Where the benchmark builds and writes things.
pub fn work(name: &str) -> PathBuf {
    root().join("target/bench").join(name)
}

/// A command from a line with no quoting.
pub fn command(folder: &Path, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .current_dir(folder)
        .env("RUST_BACKTRACE", "0")
        .env_remove("CARGO_TARGET_DIR");
    command
}

pub fn valgrind(program: impl AsRef<OsStr>) -> Command {
    valgrind_with(&[], program)
}

pub fn valgrind_with(options: &[&str], program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(env::var_os("VALGRIND").unwrap_or("valgrind".into()));
    command.arg("-q").args(options).arg(program).env("RUST_BACKTRACE", "0");
    command
}

/// Its standard output. It must exit with `status`.
pub fn output(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

/// The peak memory of the largest of the command's processes. It must exit with `status`.
#[expect(clippy::zombie_processes, reason = "`wait4` waits for it")]
pub fn peak_megabytes(command: &mut Command, status: i32) -> f64 {
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // SAFETY: zeros are a valid `rusage`.
    let (mut ending, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to live values.
    unsafe { libc::wait4(child.id() as i32, &mut ending, 0, &mut usage) };
    assert_eq!(libc::WEXITSTATUS(ending), status, "{command:?}");
    usage.ru_maxrss as f64 / 1024.0
}

pub fn numbers(command: &mut Command) -> Vec<f64> {
    output(command, 0).split_whitespace().map(|it| it.parse().unwrap()).collect()
}

/// The least seconds of each, over `rounds` in which they take turns.
pub fn race<const N: usize>(rounds: usize, runners: [&dyn Fn(); N]) -> [f64; N] {
    let mut best = [f64::MAX; N];
    for _ in 0..rounds {
        for (run, best) in runners.iter().zip(&mut best) {
            let start = Instant::now();
            run();
            *best = best.min(start.elapsed().as_secs_f64());
        }
    }
    best
}

/// A package with one dependency line, and these files.
pub fn package(name: &str, dependency: &str, files: &[(String, String)]) -> PathBuf {
    let folder = work(name);
    let _ = fs::remove_dir_all(&folder);
    let manifest = format!(
        "[workspace]\n[package]\nname = 'it'\nedition = '2024'\n[lib]\ntest = false\ndoctest = false\n[dependencies]\n{dependency}"
    );
    for (path, text) in
        [("Cargo.toml".into(), manifest), ("src/lib.rs".into(), String::new())].iter().chain(files)
    {
        fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), text).unwrap();
    }
    folder
}

pub fn row(work: &str, ratio: String, measured: String) {
    println!("| {work} | {ratio} | {measured} |");
}
