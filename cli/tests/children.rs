//! The project's programs are checked however they are started, and behave as they do natively.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use common::{Ran, fixtures, grind_with, in_project, project};
use tempfile::TempDir;
use testkit::succeed;

/// A C project outside any Cargo workspace. `project` is the current folder, and `tools/bin` is on `PATH`.
struct Workshop(TempDir);

impl Workshop {
    fn new() -> Self {
        let workshop = Self(tempfile::tempdir().unwrap());
        for folder in ["project", "tools/bin"] {
            fs::create_dir_all(workshop.0.path().join(folder)).unwrap();
        }
        for source in fs::read_dir(fixtures().join("c")).unwrap().flatten() {
            fs::copy(source.path(), workshop.folder().join(source.file_name())).unwrap();
        }
        workshop
    }

    fn folder(&self) -> PathBuf {
        self.0.path().join("project")
    }

    fn enter<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let tools = self.0.path().join("tools/bin");
        command.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
        command.current_dir(self.folder()).env_remove("CARGO_MANIFEST_DIR")
    }

    /// Runs a line of the shell natively, and returns what it printed.
    fn shell(&self, line: &str) -> String {
        String::from_utf8(succeed(self.enter(Command::new("sh").args(["-ec", line]))).stdout)
            .unwrap()
    }

    /// Builds each of these programs from the source of its name.
    fn with(programs: &[&str]) -> Self {
        let workshop = Self::new();
        programs
            .iter()
            .for_each(|it| _ = workshop.shell(&format!("cc -g -w -pthread {it}.c -o {it}")));
        workshop
    }

    fn script(&self, name: &str, text: &str) {
        fs::write(self.folder().join(name), text).unwrap();
        fs::set_permissions(self.folder().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn exec(&self, line: &str) -> Ran {
        grind_with(&format!("exec {line}"), |command| _ = self.enter(command))
    }

    /// Runs a line of the shell under `exec`. The `true` keeps the shell from becoming the last program.
    fn exec_shell(&self, options: &str, line: &str) -> Ran {
        let start = format!("exec {options} -- sh -c").replace("  ", " ");
        grind_with(&start, |command| _ = self.enter(command).arg(format!("{line}; true")))
    }
}

const READ: &[&str] = &["invalid-read"];

#[test]
fn each_way_to_start_a_program_is_followed() {
    let workshop = Workshop::with(&["stale", "starts"]);
    for way in [
        "system",
        "popen",
        "execl",
        "vfork",
        "fexecve",
        "spawnp",
        "spawn-elsewhere",
        "raw",
        "nameless",
        "small-stack",
    ] {
        let ran = workshop.exec(&format!("-- ./starts {way}"));
        let name = if way == "system" || way == "popen" { "./stale\n" } else { "chosen-name\n" };
        assert_eq!(
            (&*ran.is(99, READ).stdout, &ran.json["complete"]),
            (name, &true.into()),
            "{way}"
        );
    }
}

#[test]
fn system_tools_start_the_projects_programs_and_have_no_findings_of_their_own() {
    let workshop = Workshop::with(&["stale"]);
    workshop.script(
        "Makefile",
        "check: a b\na b:\n\techo b a | sort | timeout 600 env -i ./stale $(BUG)\n",
    );
    workshop.exec("-- make -j2 check").is(0, &[]);
    let ran = workshop.exec("-- make -j2 check BUG=1");
    assert_eq!(ran.is(99, &["invalid-read"; 2]).json["complete"], true);

    workshop.script("suite", "#!/usr/bin/env bash\nf() { echo $(./stale $1); }\nf $1\n");
    workshop.exec("-- ./suite").is(0, &[]);
    workshop.exec("-- ./suite bug").is(99, READ);
    workshop.exec_shell("", "(./stale bug &) ; sleep 0.2").is(99, READ);

    // `sort` leaks, and takes the place of the shell.
    workshop.script("ends-in-sort", "#!/bin/sh\n./stale\nexec sort /dev/null\n");
    workshop.exec("-- ./ends-in-sort").is(0, &[]);
}

#[test]
fn a_job_that_a_test_leaves_in_the_background_is_followed() {
    let workshop = Workshop::with(&["stale"]);
    let line = format!("(sleep 3; {}/stale bug) &", workshop.folder().display());
    let test = format!(
        r#"#[test] fn leaves() {{ std::process::Command::new("sh").args(["-c", {line:?}]).status().unwrap(); }}"#
    );
    grind_with("test --lib", in_project(&project("", &test))).is(99, READ);
}

#[test]
fn a_skipped_program_can_run_itself_again() {
    let workshop = Workshop::new();
    let source = r#"int main(int count) { if (count > 1) return puts("again"), 0;
        if (!fork()) execl("/proc/self/exe", "name", "skip", (char *)0); wait(0); }"#;
    workshop.script("again.c", source);
    workshop.shell("cc -g -w again.c -o again");
    let ran = workshop.exec("--valgrind-arg=--trace-children-skip-by-arg=skip -- ./again");
    assert_eq!(ran.is(0, &[]).stdout, "again\n");
}

#[test]
fn an_installed_copy_of_the_projects_program_is_checked() {
    let workshop = Workshop::new();
    workshop.shell("touch ../tools/pyvenv.cfg; cc -w -g -gz stale.c -o ../tools/bin/compressed");
    workshop.exec_shell("", "compressed bug").is(99, READ);

    // With no debug information, only its bytes show where it is from.
    workshop.script("Cargo.toml", "[workspace]\n");
    workshop.shell("mkdir -p target/release; cc -w -s stale.c -o target/release/stale; cp target/release/stale ../tools/bin");
    let ran = grind_with("exec -- sh -c", |command| {
        workshop.enter(command).env_remove("CARGO_TARGET_DIR").arg("stale bug; true");
    });
    ran.is(99, READ);
}

#[test]
fn a_script_whose_interpreter_is_the_projects_is_checked() {
    let workshop = Workshop::with(&["stale"]);
    workshop.script("program.lisp", &format!("#!{}/stale\n", workshop.folder().display()));
    workshop.exec_shell("", "./program.lisp").is(99, READ);
}

#[test]
fn a_program_on_path_is_checked_unless_it_was_installed_there() {
    let workshop = Workshop::new();
    let run = |build: &str| {
        workshop.shell(&format!("cc -w stale.c -o ../tools/bin/stale {build}"));
        workshop.exec_shell("", "stale bug")
    };
    run("-g").is(99, READ);
    run("").is(99, READ);
    run("; touch -d 2001-01-01 ../tools/bin/stale").is(0, &[]);
}

#[test]
fn a_child_sees_the_environment_that_its_parent_gave_it() {
    let workshop = Workshop::new();
    workshop.script(
        "prints.c",
        "extern char **environ; int main() { while (*environ) puts(*environ++); }",
    );
    workshop.shell("cc -g -w prints.c -o prints");
    let line = "env -i a-b=1 /usr/bin/env; env -i LD_PRELOAD=libm.so.6 /usr/bin/env; env -i TMPDIR=/missing a-b=2 ./prints | sort";
    assert_eq!(workshop.exec_shell("", line).is(0, &[]).stdout, workshop.shell(line));
}

#[test]
fn a_spawn_fails_as_it_does_natively() {
    let workshop = Workshop::with(&["spawn_errors"]);
    workshop.script("no-interpreter", "#!/missing\n");
    workshop.script("no-format", "text\n");
    workshop.script("crlf", "#!/bin/sh\r\n");
    let native = workshop.shell("./spawn_errors");
    assert_eq!(native.matches("no child").count(), 10, "{native}");
    assert_eq!(workshop.exec("-- ./spawn_errors").is(0, &[]).stdout, native);
}

#[test]
fn a_library_of_the_projects_must_not_run_outside_valgrind() {
    let workshop = Workshop::new();
    workshop.shell("cc -g -w -shared -fPIC stale.c -o libstale.so; cc -s interpreter.c -ldl -o ../tools/bin/tool");
    let ran = workshop.exec_shell("", "tool ./libstale.so");
    ran.is(98, &[]).says("loaded the project's libstale.so").says("--check-program tool");
    workshop.exec_shell("--check-program tool", "tool ./libstale.so").is(99, READ);
    workshop.exec("-- env tool ./libstale.so").is(99, READ);
    workshop.exec_shell("", "tool libm.so.6").is(0, &[]);
    workshop.exec_shell("--check-program sort", "sort /dev/null").is(0, &[]);
}

#[test]
fn a_child_that_valgrind_cant_check_runs_natively_and_is_not_clean() {
    let workshop = Workshop::with(&["stale"]);
    workshop.shell("cc -w -static stale.c -o static; cc -w -fsanitize=address stale.c -o asan");
    workshop.shell("cp stale setuid; chmod u+s setuid");
    let ran = workshop.exec_shell("", "./static; ./asan; ./setuid");
    ran.is(98, &[]).says("static is linked statically").says("asan is built with a sanitizer");
    assert_eq!(ran.says("setuid or setgid").stdout, "./static\n./asan\n./setuid\n");
    workshop.exec("-- ./asan").is(98, &[]).says("built with a sanitizer");
    let line = format!("{} -q ./stale bug", testkit::valgrind().display());
    workshop.exec_shell("", &line).is(98, &[]).says("a Valgrind that cargo grind did not start");
}

#[test]
fn a_program_that_the_loader_or_valgrind_gives_up_on_is_not_clean() {
    let workshop = Workshop::with(&["stale"]);
    workshop.shell("cc -w -shared -fPIC stale.c -o libgone.so; cc -w stale.c -Wl,--no-as-needed -L. -lgone -o needs; rm libgone.so");
    workshop.exec("-- ./needs").is(98, &[]).says("needs ended before its own code had begun");
    workshop
        .exec_shell("", "./needs")
        .is(98, &[])
        .says("needs ended before its own code had begun");
}

#[test]
fn a_sandboxed_process_can_hide_no_child() {
    let workshop = Workshop::with(&["stale", "confined"]);
    workshop.exec("-- ./confined open").is(98, &[]).says("a forked child ended before");
    let ran = workshop.exec("-- ./confined socket ./stale");
    assert_eq!(ran.is(98, &[]).says("stale was started outside Valgrind").stdout, "./stale\n");
    workshop.exec("-- ./confined socket /bin/sh -c ./stale").is(98, &[]).says("can't follow");
    workshop.exec("-- ./confined socket /bin/true").is(0, &[]);
}

#[test]
fn a_program_for_musl_is_checked_without_the_hook() {
    let workshop = Workshop::new();
    workshop.shell("musl-gcc -g -w stale.c -o stale");
    workshop.exec("-- ./stale").is(0, &[]);
    workshop.exec("-- ./stale bug").is(99, READ);
    workshop.exec_shell("", "./stale bug").is(99, READ);
}

#[test]
fn what_another_thread_held_is_no_leak_of_a_forked_childs() {
    let workshop = Workshop::new();
    for level in ["-O0", "-O2"] {
        workshop.shell(&format!("cc -g -w {level} -fno-builtin -pthread threads.c -o threads"));
        workshop.exec("-- ./threads fork").is(0, &[]);
        let ran = workshop.exec("-- ./threads fork leak");
        ran.is(99, &["leak-definitely-lost"]).says("threads.c");
        assert_eq!(ran.json["findings"][0]["leak"]["bytes"].as_u64().unwrap() % 7, 0);
    }
}

/// With Valgrind's own scheduling, this runs into the limit whenever a core is idle.
#[test]
fn a_thread_that_polls_does_not_starve_the_one_that_stops_it() {
    Workshop::with(&["threads"]).exec("--timeout 120 -- ./threads poll").is(0, &[]);
}

#[test]
fn a_program_that_valgrinds_new_ends_is_not_clean() {
    let workshop = Workshop::new();
    workshop.script(
        "big.cpp",
        "int main() { try { operator new(1ul << 60); } catch (...) { return 0; } return 3; }",
    );
    workshop.shell("c++ -g -w big.cpp -o big; ./big");
    workshop.exec("-- ./big").is(98, &[]).says("std::bad_alloc");
    workshop.shell(&format!("{} --log-file=big.log ./big || true", testkit::valgrind().display()));
    let ran = grind_with("report big.log", |command| _ = workshop.enter(command));
    ran.is(98, &[]).says("std::bad_alloc");
}

#[test]
fn a_nested_cargos_program_is_checked_and_its_build_script_and_macro_are_not() {
    let test = r#"#[test] fn nested() {
        let arguments = ["run", "-q", "--manifest-path=inner/Cargo.toml", "--target-dir=target/tests/trybuild"];
        assert!(std::process::Command::new(env!("CARGO")).args(arguments).status().unwrap().success());
    }"#;
    let root = project("", test);
    let overrun = "unsafe { *vec![0u8; 4].as_mut_ptr().add(4) = 1 }";
    let manifest =
        |name: &str, rest: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}");
    for (path, text) in [
        ("Cargo.toml", manifest("inner", "[dependencies]\nmacros.path = 'macros'\n[workspace]")),
        ("build.rs", "fn main() { std::hint::black_box(vec![1u8; 9].leak()); }".into()),
        ("src/main.rs", format!("macros::nothing!(); fn main() {{ {overrun} }}")),
        ("macros/Cargo.toml", manifest("macros", "[lib]\nproc-macro = true")),
        (
            "macros/src/lib.rs",
            "#[proc_macro] pub fn nothing(it: proc_macro::TokenStream) -> proc_macro::TokenStream { it }".into(),
        ),
    ] {
        let path = root.join("inner").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let ran = grind_with("test --lib", in_project(&root));
    assert_eq!(ran.is(99, &["invalid-write"]).each("findings", "test"), ["nested"]);
    assert_eq!(ran.json["complete"], true, "{}", ran.stderr);
}
