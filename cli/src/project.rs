//! The Cargo workspace that the command runs in: its folders, its packages and their settings.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cargo_metadata::{MetadataCommand, Package, PackageId};

use crate::exit::{Error, Result};
use crate::settings::{Arenas, Settings};

pub struct Project {
    /// Paths in reports are relative to this.
    pub root: PathBuf,
    /// Cargo's target folder. `None` outside a workspace.
    pub target: Option<PathBuf>,
    /// The folders that Cargo builds in: `target`, and any that a build has reported.
    pub build_folders: Vec<PathBuf>,
    /// Notes for the user about loading the workspace, such as that a manifest was ignored.
    pub notes: Vec<String>,
    workspace: Settings,
    packages: Vec<(Package, Settings)>,
}

impl Project {
    /// Loads the workspace with `cargo metadata`. If there is none, fails with Cargo's own message and status.
    pub fn load(manifest: Option<&OsStr>) -> Result<Self> {
        Self::load_trusting(manifest, |_| true)
    }

    fn load_trusting(manifest: Option<&OsStr>, is_trusted: impl Fn(&Path) -> bool) -> Result<Self> {
        let mut command = MetadataCommand::new();
        manifest.into_iter().for_each(|manifest| _ = command.manifest_path(manifest));
        let metadata = command.no_deps().exec().map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => Error {
                message: stderr.trim().trim_start_matches("error: ").into(),
                status: crate::exit::TESTS_FAILED,
            },
            other => Error::unchecked(format!("can't run `cargo metadata`: {other}")),
        })?;
        let (root, target) = (PathBuf::from(metadata.workspace_root), metadata.target_directory);
        let mut notes = Vec::new();
        let mut settings = |table: &serde_json::Value, owner: &str, manifest: &Path| {
            if is_trusted(manifest) {
                return read(table, owner, manifest);
            }
            notes.extend(table.get("grind").map(|_| ignored(manifest)));
            Ok(Settings::default())
        };
        let workspace =
            settings(&metadata.workspace_metadata, "workspace", &root.join("Cargo.toml"))?;
        let packages = metadata.packages.into_iter().map(|package| {
            let settings = settings(&package.metadata, "package", package.manifest_path.as_ref())?;
            Ok((package, settings))
        });
        let packages = packages.collect::<Result<_>>()?;
        let build_folders = vec![target.clone().into()];
        Ok(Self { root, target: Some(target.into()), build_folders, notes, workspace, packages })
    }

    /// Loads the workspace that contains the current folder, or returns an empty project if there is none.
    ///
    /// Anyone can put a Cargo.toml in /tmp, and its `valgrind` setting names a program to run. So we ignore a
    /// manifest that another user owns, unless Cargo started us for that package, whose code then runs anyway.
    pub fn around_here() -> Result<Self> {
        let root = current_folder();
        let nearest = root.ancestors().map(|it| it.join("Cargo.toml")).find(|it| it.is_file());
        let cargos = env::var_os("CARGO_MANIFEST_DIR").map(|it| Path::new(&it).join("Cargo.toml"));
        match nearest {
            Some(_) if nearest == cargos => Self::load(None),
            Some(manifest) if is_owned_by_user(&manifest) => {
                Self::load_trusting(None, is_owned_by_user)
            }
            _ => Ok(Self {
                root,
                target: None,
                build_folders: Vec::new(),
                notes: Vec::from_iter(nearest.as_deref().map(ignored)),
                workspace: Settings::default(),
                packages: Vec::new(),
            }),
        }
    }

    pub fn package(&self, id: &PackageId) -> Option<&Package> {
        self.packages.iter().map(|(package, _)| package).find(|package| package.id == *id)
    }

    /// Returns the settings for the package that contains `folder`, overridden by the command line's (`given`).
    pub fn settings(&self, folder: &Path, given: &Settings) -> Settings {
        let around = self
            .packages
            .iter()
            .filter(|(it, _)| it.manifest_path.parent().is_some_and(|it| folder.starts_with(it)));
        let own = around.max_by_key(|(package, _)| package.manifest_path.as_str().len());
        let settings =
            own.map_or_else(|| self.workspace.clone(), |(_, own)| self.workspace.with(own));
        settings.with(&given.clone().relative_to(&current_folder()))
    }

    /// Returns the `--arenas` mode. All packages share one build, so by default the strongest request wins.
    pub fn arenas(&self, given: &Settings) -> Option<Arenas> {
        let of_packages =
            self.packages.iter().filter_map(|(_, it)| it.arenas.or(self.workspace.arenas));
        given.arenas.or(of_packages.max())
    }

    /// Returns every suppression set that any `metadata.grind` table in the workspace names.
    pub fn suppressions(&self) -> Vec<PathBuf> {
        let tables = self.packages.iter().map(|(_, settings)| settings).chain([&self.workspace]);
        let sets: std::collections::BTreeSet<_> =
            tables.flat_map(|it| it.suppressions.clone()).collect();
        sets.into_iter().collect()
    }

    pub fn last_report(&self) -> Option<PathBuf> {
        Some(self.target.as_ref()?.join("grind/last.json"))
    }
}

pub fn current_folder() -> PathBuf {
    env::current_dir().unwrap_or_default()
}

/// Returns whether the current user owns the file. For a symlink, they must own both link and target.
fn is_owned_by_user(path: &Path) -> bool {
    let is_users = |it: fs::Metadata| it.uid() == rustix::process::geteuid().as_raw();
    fs::metadata(path).is_ok_and(is_users) && fs::symlink_metadata(path).is_ok_and(is_users)
}

fn ignored(manifest: &Path) -> String {
    format!("{} was ignored, as another user owns it", manifest.display())
}

fn read(metadata: &serde_json::Value, owner: &str, manifest: &Path) -> Result<Settings> {
    let Some(table) = metadata.get("grind") else { return Ok(Settings::default()) };
    let settings: Settings = serde_json::from_value(table.clone()).map_err(|error| {
        let is_bad = |(key, value): &(&String, &serde_json::Value)| {
            serde_json::from_value::<Settings>(serde_json::json!({ *key: value })).is_err()
        };
        let key = table.as_object().and_then(|table| table.iter().find(is_bad));
        let key = key.map_or(String::new(), |(key, _)| format!(" `{key}`"));
        Error::usage(format!(
            "bad setting{key} in [{owner}.metadata.grind] of {}: {error}",
            manifest.display()
        ))
    })?;
    Ok(settings.relative_to(manifest.parent().unwrap_or(manifest)))
}
