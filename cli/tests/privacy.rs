//! Other users of the machine can't read a run's files, and can't pick a program for it to run.

mod common;

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;
use std::process::Command;

use common::{GRIND, folder, grind_with, in_project, project};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn temporary_folders_and_new_reports_are_their_owners_alone() {
    let source = r#"
        /// ```
        /// it::look();
        /// ```
        pub fn look() {
            use std::os::unix::fs::PermissionsExt;
            let entries = Vec::from_iter(std::fs::read_dir(std::env::temp_dir()).unwrap().flatten());
            assert!(entries.len() >= 3);
            for entry in entries {
                assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o77, 0, "{entry:?}");
            }
        }
        #[test] fn looks() { look() }"#;
    let (root, temporary) = (project("", source), folder());
    let (new, old) = (root.join("reports/new.json"), root.join("old.xml"));
    fs::write(&old, "").unwrap();
    fs::set_permissions(&old, fs::Permissions::from_mode(0o644)).unwrap();

    let mut command = Command::new("sh");
    command.args(["-c", r#"umask 0; exec "$@""#, "sh", GRIND, "test"]).env("TMPDIR", temporary);
    in_project(&root)(command.args(["--emit=json=reports/new.json", "--emit=junit=old.xml"]));
    let output = testkit::succeed(&mut command);
    assert!(String::from_utf8_lossy(&output.stderr).contains("2 passed"));
    assert_eq!([mode(&root.join("reports")), mode(&new), mode(&old)], [0o700, 0o600, 0o644]);
}

#[test]
fn exec_ignores_another_users_manifest() {
    let above = tempfile::tempdir().unwrap();
    let (manifest, below) = (above.path().join("Cargo.toml"), above.path().join("below"));
    fs::create_dir_all(below.join("src")).unwrap();
    fs::write(&manifest, "[workspace]\nmembers = []\nmetadata.grind.valgrind = './other'").unwrap();
    let run = || grind_with("exec -- true", |it| _ = it.current_dir(&below));
    run().is(98, &[]).says("./other");

    // Only root can give a file away. Any other user links to one of root's.
    let is_root = chown(&manifest, Some(65534), None).is_ok();
    if !is_root {
        fs::remove_file(&manifest).and_then(|()| symlink("/etc/passwd", &manifest)).unwrap();
    }
    run().is(0, &[]).says("Cargo.toml was ignored, as another user owns it");
    if is_root {
        fs::write(
            &manifest,
            "[workspace]\nmembers = ['below']\nmetadata.grind.valgrind = './other'",
        )
        .unwrap();
        fs::write(below.join("Cargo.toml"), "[package]\nname = 'own'\nedition = '2024'").unwrap();
        fs::write(below.join("src/lib.rs"), "").unwrap();
        run().is(0, &[]).says("Cargo.toml was ignored, as another user owns it");
    }
}
