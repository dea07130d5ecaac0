//! CUDA's noise is hidden, and a caller's bugs are not. No test here needs a GPU.
//!
//! Those of the real libraries are ignored unless asked for: `GRINDMARK_CUDA` must be a prefix with
//! conda-forge's cuda-compat, cuda-cudart, cuda-cudart-static and cuda-sanitizer-api.

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Ran, fixtures, folder, grind_with};
use testkit::{Run, root, succeed};

const ALL_LEAKS: &str = "--leak-kinds definite,indirect,possible,reachable";

fn compile(source: &str, output: &Path, flags: &[&str]) {
    succeed(
        Command::new("cc")
            .args(["-g", "-w"])
            .arg(fixtures().join("cuda").join(source))
            .arg("-o")
            .arg(output)
            .args(flags),
    );
}

fn prefix() -> PathBuf {
    std::env::var_os("GRINDMARK_CUDA").expect("set GRINDMARK_CUDA, as .ci/run does").into()
}

fn library_path() -> String {
    format!("{0}/cuda-compat:{0}/lib", prefix().display())
}

fn with_real_cuda(source: &str, flags: &str) -> PathBuf {
    let (program, search) =
        (folder().join("program"), format!("-L{}", library_path().replace(':', " -L")));
    compile(source, &program, &search.split(' ').chain(flags.split(' ')).collect::<Vec<_>>());
    program
}

/// A library to preload. Run as root, the driver would otherwise create its files in /dev.
fn no_device_files() -> PathBuf {
    let library = folder().join("no_device_files.so");
    compile("no_device_files.c", &library, &["-shared", "-fPIC"]);
    library
}

fn device_files() -> Vec<String> {
    let names = std::fs::read_dir("/dev").unwrap().map(|it| it.unwrap().file_name());
    names
        .map(|it| it.to_string_lossy().into_owned())
        .filter(|it| it.starts_with("nvidia"))
        .collect()
}

fn exec(options: &str, program: &Path) -> Ran {
    grind_with(&format!("exec {options} --"), |command| {
        // The driver tries to connect to a socket in this folder.
        command.env("CUDA_MPS_PIPE_DIRECTORY", folder()).env("LD_LIBRARY_PATH", library_path());
        command
            .env("PATH", format!("{}/bin:{}", prefix().display(), std::env::var("PATH").unwrap()));
        command.env("LD_PRELOAD", no_device_files()).arg(program);
    })
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn starting_cuda_leaves_no_record_of_any_kind() {
    let before = device_files();
    for flags in ["-lcuda", "-DLOADED", "-DRUNTIME -l:libcudart.so.13", "-DRUNTIME -lcudart_static"]
    {
        let program = with_real_cuda("start.c", flags);
        let ran = exec(ALL_LEAKS, &program);
        assert!(ran.is(0, &[]).says("started with").json["suppressed"]["cuda: memory kept by the driver"].as_u64() > Some(0));

        let plain = |options: &[&str]| {
            let run = Run::new(
                &[&["--show-leak-kinds=all", "--keep-debuginfo=yes", "--num-callers=30"], options]
                    .concat(),
            );
            run.env("CUDA_MPS_PIPE_DIRECTORY", folder())
                .env("LD_LIBRARY_PATH", library_path())
                .env("LD_PRELOAD", no_device_files())
                .program(&program, &[])
        };
        assert!(plain(&[]).records().len() > 10);
        plain(&[&format!("--suppressions={}/valgrind-suppressions/cuda.supp", root().display())])
            .expect::<0>();
    }
    assert_eq!(device_files(), before);
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn a_callers_bugs_show_beneath_the_driver() {
    let program = with_real_cuda("callers_bugs.c", "-lcuda");
    let ran = exec("--track-origins", &program);
    let mut kinds = ran.each("findings", "kind");
    kinds.dedup();
    assert_eq!(
        kinds,
        ["invalid-write", "uninit-condition", "leak-definitely-lost"],
        "{}",
        ran.stderr
    );
    ran.says("leaky_logger").says("pass_a_freed_pointer").says("pass_an_unset_value");

    // The opt-in rules hide two of the three, as they say.
    let ran = exec("--suppressions cuda-broad", &program);
    assert!(
        ran.each("findings", "kind").iter().all(|kind| kind.starts_with("leak"))
            && ran.status == 99
    );
}

#[test]
#[ignore = "needs NVIDIA's libraries"]
fn compute_sanitizer_with_nothing_to_check_is_not_clean() {
    let program = with_real_cuda("start.c", "-DRUNTIME -l:libcudart.so.13");
    let ran = exec("--tool compute-sanitizer:racecheck", &program);
    if ran.says("started with").stdout.contains("started with 0") {
        ran.is(0, &[]);
    } else {
        ran.is(98, &[]).says("terminated before first instrumented API call");
    }
}

#[test]
fn a_stand_ins_leak_and_ioctl_are_hidden_and_the_callers_are_not() {
    for (name, has_ioctl_rule) in [
        ("libcuda.so.570.158.01", true),
        ("libnvidia-ml.so.1", true),
        ("libdxcore.so", true),
        ("libcublasLt.so.12", false),
        ("libours.so", false),
    ] {
        let home = folder();
        let (library, program) = (home.join(name), home.join("program"));
        compile("stand_in.c", &library, &["-shared", "-fPIC"]);
        compile("uses_stand_in.c", &program, &[library.to_str().unwrap()]);
        let run =
            |words: &[&str]| grind_with("exec --", |command| _ = command.arg(&program).args(words));

        let mut kinds = vec!["syscall-param"; usize::from(!has_ioctl_rule)];
        kinds.extend((name == "libours.so").then_some("leak-definitely-lost"));
        run(&[]).is(if kinds.is_empty() { 0 } else { 99 }, &kinds);
        kinds.extend(["syscall-param", "leak-definitely-lost"]);
        run(&["mistakes"]).is(99, &kinds);
    }
}

#[test]
fn every_leak_rule_hides_a_stand_in_of_its_name() {
    let rules = grindmark_report::suppress::parse(grindmark::suppressions::CUDA.text()).unwrap();
    let rules: Vec<_> =
        rules.iter().filter(|rule| rule.kind == "Leak" && rule.frames.len() == 2).collect();
    let (home, mut calls, mut libraries) = (folder(), String::new(), Vec::new());
    for (number, rule) in rules.iter().enumerate() {
        let name = rule.frames[1][4..].trim_start_matches("*/").replace('*', "1");
        let (entry, file) = match rule.frames[1].starts_with("fun:") {
            true => (name, format!("lib{number}.so")),
            false => (format!("entry{number}"), name),
        };
        calls += &format!("void {entry}(void); {entry}();");
        libraries.push(home.join(file).display().to_string());
        compile(
            "stand_in.c",
            libraries[number].as_ref(),
            &["-shared", "-fPIC", &format!("-DENTRY={entry}")],
        );
    }
    let (source, program) = (home.join("main.c"), home.join("program"));
    std::fs::write(&source, format!("int main(void) {{ {calls} }}")).unwrap();
    compile(
        source.to_str().unwrap(),
        &program,
        &libraries.iter().map(String::as_str).collect::<Vec<_>>(),
    );

    let ran = grind_with("exec --", |command| _ = command.arg(&program));
    assert!(
        rules.len() > 15
            && ran.each("findings", "kind").iter().all(|kind| *kind == "syscall-param"),
        "{}",
        ran.stderr
    );
    for rule in rules {
        assert_eq!(ran.json["suppressed"][&rule.name], 1, "{}", rule.name);
    }
}
