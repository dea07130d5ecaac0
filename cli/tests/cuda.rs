//! The CUDA rules go by the names of libraries. These tests use small libraries that have those names.

mod common;

use std::path::Path;
use std::process::Command;

use common::{fixtures, folder, grind_with};
use testkit::succeed;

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

#[test]
fn a_stand_ins_leak_and_ioctl_are_hidden_and_the_callers_are_not() {
    // Only the driver has a rule for its ioctls. Another library's is hidden because of the value's origin.
    let by_origin = "cuda: an uninitialised value that NVIDIA's libraries made and used";
    for (name, ioctl_hidden_as) in [
        ("libcuda.so.570.158.01", Some("cuda: an ioctl of the driver")),
        ("libcublasLt.so.12", Some(by_origin)),
        ("libours.so", None),
    ] {
        let home = folder();
        let (library, program) = (home.join(name), home.join("program"));
        compile("stand_in.c", &library, &["-shared", "-fPIC"]);
        compile("uses_stand_in.c", &program, &[library.to_str().unwrap()]);
        let run =
            |words: &[&str]| grind_with("exec --", |command| _ = command.arg(&program).args(words));

        let mistakes = ["syscall-param", "leak-definitely-lost"];
        match ioctl_hidden_as {
            Some(reason) => {
                assert_eq!(run(&[]).is(0, &[]).json["suppressed"][reason], 1);
                run(&["mistakes"]).is(99, &mistakes);
            }
            None => {
                run(&[]).is(99, &mistakes);
                run(&["mistakes"]).is(99, &mistakes.repeat(2));
            }
        }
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
