//! The Cargo workspace around the command: its folders, its packages and their settings.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cargo_metadata::{MetadataCommand, Package, PackageId};

use crate::exit::{Error, Result};
use crate::settings::{Arenas, Settings};

pub struct Project {
    /// Paths in reports are relative to this.
    pub root: PathBuf,
    /// `None` outside a workspace.
    pub target: Option<PathBuf>,
    workspace: Settings,
    packages: Vec<(Package, Settings)>,
}

impl Project {
    /// Fails as Cargo does if there is no workspace.
    pub fn load(manifest: Option<&OsStr>) -> Result<Self> {
        let mut command = MetadataCommand::new();
        manifest.into_iter().for_each(|manifest| _ = command.manifest_path(manifest));
        let metadata = command.no_deps().exec().map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => Error {
                message: stderr.trim().trim_start_matches("error: ").into(),
                status: crate::exit::TESTS_FAILED,
            },
            other => Error::unchecked(format!("can't run `cargo metadata`: {other}")),
        })?;
        let root = PathBuf::from(metadata.workspace_root);
        let workspace = read(&metadata.workspace_metadata, "workspace", &root.join("Cargo.toml"))?;
        let packages = metadata.packages.into_iter().map(|package| {
            let settings = read(&package.metadata, "package", package.manifest_path.as_ref())?;
            Ok((package, settings))
        });
        Ok(Self {
            root,
            target: Some(metadata.target_directory.into()),
            workspace,
            packages: packages.collect::<Result<_>>()?,
        })
    }

    /// The workspace around the current folder, or a stand-in if there is none.
    pub fn around_here() -> Result<Self> {
        let root = current_folder();
        match root.ancestors().any(|folder| folder.join("Cargo.toml").is_file()) {
            true => Self::load(None),
            false => Ok(Self {
                root,
                target: None,
                workspace: Settings::default(),
                packages: Vec::new(),
            }),
        }
    }

    pub fn package(&self, id: &PackageId) -> Option<&Package> {
        self.packages.iter().map(|(package, _)| package).find(|package| package.id == *id)
    }

    /// The settings for the package that `folder` is in, with the command line's over them.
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

    /// One build serves all packages, so the most that any asks for counts.
    pub fn arenas(&self, given: &Settings) -> Arenas {
        let of_packages =
            self.packages.iter().filter_map(|(_, it)| it.arenas.or(self.workspace.arenas));
        given.arenas.or(of_packages.max()).unwrap_or(Arenas::Off)
    }

    /// Every suppression set that a table names.
    pub fn suppressions(&self) -> Vec<PathBuf> {
        let tables = self.packages.iter().map(|(_, settings)| settings).chain([&self.workspace]);
        let sets: std::collections::BTreeSet<_> =
            tables.flat_map(|it| it.suppressions.clone()).collect();
        sets.into_iter().collect()
    }

    /// The folders that its programs are in. A root that holds the user's home is no project.
    pub fn own_folders(&self) -> Vec<PathBuf> {
        let holds_home = self.root.parent().is_none()
            || env::home_dir().is_some_and(|it| it.starts_with(&self.root));
        let folders = self.target.iter().chain((!holds_home).then_some(&self.root));
        folders
            .flat_map(|it| [it.clone(), it.canonicalize().unwrap_or_else(|_| it.clone())])
            .collect()
    }

    /// Where the last run's report is kept.
    pub fn last_report(&self) -> Option<PathBuf> {
        Some(self.target.as_ref()?.join("grind/last.json"))
    }
}

pub fn current_folder() -> PathBuf {
    env::current_dir().unwrap_or_default()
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
