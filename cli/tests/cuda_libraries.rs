//! NVIDIA's real libraries, over the stand-in for the kernel's driver in `tests/gpu/kernel`. Their noise is hidden,
//! and a caller's bugs are not.
//!
//! These tests run only when asked for. `.ci/run` shows what `GRINDMARK_CUDA` and `GRINDMARK_OLDER_CUDA` must hold.

mod common;

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use common::{GRIND, Ran, fixtures, folder};
use testkit::{Log, root, succeed};

const DRIVERS: [&str; 2] = ["GRINDMARK_CUDA", "GRINDMARK_OLDER_CUDA"];
const NEWEST: &str = DRIVERS[0];

/// The folder in which the stand-in and the cudarc tests are built.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = common::target().with_file_name("gpu-tests");
    for goal in [["build", "--package=nvidia-kernel"], ["test", "--no-run"]] {
        let mut cargo = testkit::cargo();
        succeed(
            cargo.current_dir(root().join("tests/gpu")).args(goal).env("CARGO_TARGET_DIR", &target),
        );
    }
    target
});

fn prefix(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as .ci/run does"))
}

fn over_the_stand_in(driver: &str) -> Command {
    let mut command = Command::new(BUILT.join("debug/nvidia-kernel"));
    let (driver, path) = (prefix(driver), env::var("PATH").unwrap());
    command.env("LD_LIBRARY_PATH", format!("{driver}/cuda-compat:{driver}/lib"));
    command.env("PATH", format!("{driver}/bin:{path}")).env("CARGO_TARGET_DIR", &*BUILT);
    command.current_dir(root().join("tests/gpu")).env("NO_COLOR", "1");
    command
}

/// Runs `cargo-grind LINE`, with `line` split at spaces, and then `rest`.
fn grind(driver: &str, line: &str, rest: &[&Path]) -> Ran {
    let (mut command, mut words, json) =
        (over_the_stand_in(driver), line.split(' '), folder().join("report.json"));
    command.arg(GRIND).args(words.next()).arg(format!("--emit=json={}", json.display()));
    Ran::new(&command.args(words).args(rest).output().unwrap(), &json)
}

/// Runs plain Valgrind, with nothing hidden but what `rules` hide.
fn plainly(rules: &str, program: &Path, arguments: &[&str]) -> Log {
    let (file, mut command) = (folder().join("rules.supp"), over_the_stand_in(NEWEST));
    fs::write(&file, [grindmark::suppressions::RUST.text(), rules].concat()).unwrap();
    command.arg(testkit::valgrind()).args([
        "--leak-check=full",
        "--keep-debuginfo=yes",
        "--num-callers=30",
    ]);
    Log::new(&succeed(
        command.arg(format!("--suppressions={}", file.display())).arg(program).args(arguments),
    ))
}

fn compile(source: &Path, flags: &str) -> PathBuf {
    let (program, mut cc, cuda) = (folder().join("program"), Command::new("cc"), prefix(NEWEST));
    cc.args(["-g", "-w", &format!("-L{cuda}/cuda-compat"), &format!("-L{cuda}/lib")]).arg(source);
    succeed(cc.args(flags.split(' ')).arg("-o").arg(&program));
    program
}

fn fixture(name: &str, flags: &str) -> PathBuf {
    compile(&fixtures().join("cuda").join(name), flags)
}

/// Each distinct test and kind among the findings.
fn verdicts(ran: &Ran) -> Vec<String> {
    let pairs = ran.each("findings", "test").into_iter().zip(ran.each("findings", "kind"));
    let mut verdicts = Vec::from_iter(pairs.map(|(test, kind)| format!("{test}: {kind}")));
    verdicts.sort();
    verdicts.dedup();
    verdicts
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn a_rust_projects_bugs_are_on_their_own_tests_and_its_correct_tests_are_clean() {
    for driver in DRIVERS {
        let ran = grind(driver, "test --package user", &[]);
        let expected = [
            "bugs::freed_buffer: invalid-read",
            "bugs::leak: leak-definitely-lost",
            "bugs::short_buffer: invalid-write",
            "bugs::unset_argument: uninit-condition",
        ];
        assert_eq!(verdicts(&ran), expected, "{}", ran.stderr);
        ran.says("with 4 causes; tests: 8 passed");
    }
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn plain_valgrind_is_as_quiet_with_the_rules_and_only_with_them() {
    let mut cargo = testkit::cargo();
    cargo.current_dir(root().join("tests/gpu")).env("CARGO_TARGET_DIR", &*BUILT);
    let built = succeed(cargo.args(["test", "--package=user", "--no-run"])).stderr;
    let built = String::from_utf8(built).unwrap();
    let tests = root()
        .join("tests/gpu")
        .join(built.rsplit_once('(').unwrap().1.trim().trim_end_matches(')'));
    let run = |rules: &str| plainly(rules, &tests, &["correct", "--test-threads=1"]);
    let quiet = run(grindmark::suppressions::CUDA.text());
    assert!(quiet.stdout.contains("4 passed"), "{}", quiet.stdout);
    quiet.expect::<0>();
    assert!(run("").records().len() > 10);
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn each_way_to_start_cuda_leaves_no_lost_block_and_no_file_in_dev() {
    let in_dev = || fs::read_dir("/dev").unwrap().count();
    let before = in_dev();
    for flags in ["-lcuda", "-DLOADED", "-DRUNTIME -l:libcudart.so.13", "-DRUNTIME -lcudart_static"]
    {
        let ran = grind(
            NEWEST,
            "exec --leak-kinds definite,indirect,possible --",
            &[&fixture("start.c", flags)],
        );
        ran.is(0, &[]).says("started with 0");
        assert!(ran.json["suppressed"]["cuda: memory kept by the driver"].as_u64() > Some(0));
    }
    assert_eq!(in_dev(), before);
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn a_callers_bugs_show_beneath_the_driver() {
    let program = fixture("callers_bugs.c", "-lcuda");
    let ran = grind(NEWEST, "exec --", &[&program]);
    let expected = [": invalid-write", ": leak-definitely-lost", ": uninit-condition"];
    assert_eq!(verdicts(&ran), expected, "{}", ran.stderr);
    ran.says("leaky_logger").says("pass_a_freed_pointer").says("pass_an_unset_value");

    // The opt-in rules hide two of the three, as they say.
    let ran = grind(NEWEST, "exec --suppressions cuda-broad --", &[&program]);
    assert_eq!(verdicts(&ran), [": leak-definitely-lost"], "{}", ran.stderr);
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn nvrtcs_own_unset_value_is_noise_and_the_callers_are_findings() {
    let program = compile(&root().join("tests/gpu/libraries.c"), "-ldl");
    let run = |rest: &[&str]| {
        let words =
            [program.to_str().unwrap(), "libnvrtc.so.12"].into_iter().chain(rest.iter().copied());
        grind(DRIVERS[1], "exec --", &Vec::from_iter(words.map(Path::new)))
    };
    let ran = run(&[]);
    let hidden = ran.is(0, &[]).json["suppressed"].to_string();
    assert!(hidden.contains("NVIDIA's libraries made and used"), "{hidden}");
    assert!(verdicts(&run(&["unset"])).contains(&": uninit-condition".into()));
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn only_a_copy_into_registered_memory_is_unseen() {
    let ran = grind(NEWEST, "exec --", &[&fixture("copies.c", "-lcuda")]);
    ran.is(99, &["uninit-condition"]).says("read_registered");
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn compute_sanitizer_with_nothing_to_check_is_not_clean() {
    let program = compile(&fixtures().join("c/stale.c"), "-O0");
    grind(NEWEST, "exec --tool compute-sanitizer:racecheck --", &[&program]).is(98, &[]);
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn the_stand_in_refuses_a_socket_and_a_device() {
    let (source, socket) = (folder().join("reach.c"), folder().join("socket"));
    let text = r#"#include <fcntl.h>
        #include <stdio.h>
        #include <sys/socket.h>
        #include <sys/un.h>
        int main(void) {
            struct sockaddr_un address = {AF_UNIX, "socket"};
            printf("%d ", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0);
            printf("%d", open("/dev/full", O_RDONLY) >= 0);
        }"#;
    fs::write(&source, text).unwrap();
    let (program, home) = (compile(&source, "-O0"), socket.parent().unwrap());
    // The path through /proc is short enough for a socket's address.
    let open_home = fs::File::open(home).unwrap();
    let _listener =
        UnixListener::bind(format!("/proc/self/fd/{}/socket", open_home.as_raw_fd())).unwrap();
    assert_eq!(succeed(Command::new(&program).current_dir(home)).stdout, b"1 1");
    assert_eq!(succeed(over_the_stand_in(NEWEST).arg(&program).current_dir(home)).stdout, b"0 0");
}
