//! The machine-readable reports that `--emit` writes.

mod ctest;
mod github;
mod junit;
mod sarif;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::ValueEnum;
use grindmark_report::Report;

use crate::exit::{Doing, Result};
use crate::process::private;
use crate::render;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Junit,
    Sarif,
    Github,
    Ctest,
}

#[derive(Clone)]
pub struct Emit {
    format: Format,
    /// `None` is standard output.
    path: Option<PathBuf>,
}

impl FromStr for Emit {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (format, path) = text.split_once('=').unwrap_or((text, "-"));
        let format = Format::from_str(format, false)
            .map_err(|_| "the formats are json, junit, sarif, github and ctest")?;
        match path {
            "" => Err("there is no path after the =".into()),
            _ => Ok(Self { format, path: (path != "-").then(|| path.into()) }),
        }
    }
}

pub fn takes_stdout(emits: &[Emit]) -> bool {
    emits.iter().any(|emit| emit.path.is_none())
}

/// Writes each requested report, and prints an error for each that fails. Returns whether all were written.
pub fn write_all(emits: &[Emit], report: &Report, root: &Path) -> bool {
    let write = |emit: &Emit| {
        let text = |text: String| move |out: &mut dyn Write| out.write_all(text.as_bytes());
        let fill: Box<Fill<'_>> = match emit.format {
            Format::Json => Box::new(|out| json(report, out)),
            Format::Junit => Box::new(text(junit::render(report, root)?)),
            Format::Sarif => Box::new(|out| json(&sarif::render(report, root), out)),
            Format::Ctest => Box::new(text(ctest::render(report, root))),
            Format::Github => Box::new(text(github::render(report, root))),
        };
        match &emit.path {
            None => fill_stdout(&fill),
            Some(path) => to_file(path, &fill).doing(format_args!("write {}", path.display())),
        }
    };
    let failures = emits.iter().filter_map(|emit| write(emit).err());
    failures.map(|error| render::say_error(&error.message)).count() == 0
}

/// Saves the report for `supp generate`. A failure does not affect the run, but removes the stale file.
pub fn keep(report: &Report, path: &Path) {
    if to_file(path, &|out| json(report, out)).is_err() {
        let _ = fs::remove_file(path);
    }
}

/// A function that writes a report. This lets us stream JSON, which can be far larger than the `Report`.
type Fill<'a> = dyn Fn(&mut dyn Write) -> io::Result<()> + 'a;

fn buffered(out: impl Write, fill: &Fill<'_>) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    fill(&mut out).and_then(|()| out.flush())
}

fn json(value: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

pub fn to_stdout(bytes: &[u8]) -> Result<()> {
    fill_stdout(&|out| out.write_all(bytes))
}

fn fill_stdout(fill: &Fill<'_>) -> Result<()> {
    match buffered(io::stdout(), fill) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.doing("write to standard output"),
    }
}

/// Writes a report to `path`. A regular file is replaced atomically and keeps its permissions. A new file is
/// readable only by its owner, because the report includes the output of failed tests.
fn to_file(path: &Path, fill: &Fill<'_>) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|it| !it.is_file()) {
        return buffered(fs::File::create(path)?, fill);
    }
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    private::create_folders(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    buffered(&mut file, fill)?;
    file.persist(&path).map(drop).map_err(|error| error.error)
}

/// Returns the path of `file` relative to the git repository's root, which is how CI services name files.
fn in_repository(file: &str, root: &Path) -> String {
    let top = root.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
    let path = root.join(file);
    path.strip_prefix(top).unwrap_or(&path).to_string_lossy().into()
}
