//! Decides whether a build gets the annotated copies of arena crates, when the settings don't say.

use std::fs;
use std::process::Stdio;

use super::options::Options;
use crate::instrument::arenas;
use crate::project::Project;
use crate::settings::{Arenas, Settings};

/// The options of `cargo test` and `cargo run` that decide which crates are built.
const FLAGS: [&str; 7] = [
    "--workspace",
    "--all",
    "--all-features",
    "--no-default-features",
    "--locked",
    "--offline",
    "--frozen",
];
const WITH_VALUES: [&str; 9] = [
    "--package",
    "-p",
    "--exclude",
    "--features",
    "-F",
    "--target",
    "--lockfile-path",
    "--config",
    "-Z",
];

pub fn choose_arenas(
    subcommand: &str,
    project: &Project,
    options: &Options,
    given: &Settings,
) -> Arenas {
    let by_default =
        || if links_arenas(subcommand, project, options) { Arenas::Plain } else { Arenas::Off };
    project.arenas(given).unwrap_or_else(by_default)
}

/// Whether an arena crate is linked into what runs. One that only a build script or a macro uses is not.
fn links_arenas(subcommand: &str, project: &Project, options: &Options) -> bool {
    let mut tree = super::command();
    let has_dev = subcommand == "test" || options.values("--example").next().is_some();
    let edges = if has_dev { "normal,dev,no-proc-macro" } else { "normal,no-proc-macro" };
    tree.args(["tree", "--prefix=none", "--edges", edges]);
    tree.args(FLAGS.into_iter().filter(|it| options.has(it)));
    for option in WITH_VALUES {
        tree.args(options.values(option).flat_map(|value| [option.as_ref(), value]));
    }
    tree.args(options.manifest_path().into_iter().flat_map(|it| ["--manifest-path".as_ref(), it]));
    let names_arena_crate = |text: &[u8]| {
        String::from_utf8_lossy(text)
            .lines()
            .any(|it| it.split([' ', '"']).take(4).any(arenas::is_arena_crate))
    };
    match tree.stdin(Stdio::null()).stderr(Stdio::null()).output() {
        Ok(output) if output.status.success() => names_arena_crate(&output.stdout),
        // The build will probably fail too. If it does not, the lock file errs towards checking.
        _ => fs::read(project.root.join("Cargo.lock")).is_ok_and(|it| names_arena_crate(&it)),
    }
}
