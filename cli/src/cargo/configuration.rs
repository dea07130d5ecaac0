//! Reads Cargo's configured targets, rustdoc and rustc wrappers, which we need in order to replace those tools.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cargo_config2::{Config, TargetTriple, de};

use super::options::Options;
use crate::exit::{Doing, Result};

pub struct Configuration {
    /// The targets that Cargo may build for. It does no harm if some are not built.
    pub targets: Vec<String>,
    pub rustdoc: OsString,
    /// The user's two wrappers of rustc. Each is empty if it is not configured.
    pub rustc_wrapper: OsString,
    pub workspace_wrapper: OsString,
    /// The `[env]` table of the configuration files.
    pub environment: BTreeMap<String, OsString>,
}

impl Configuration {
    /// Reads Cargo's configuration files and environment variables. `--config` overrides both, except that
    /// `RUSTDOC`, `RUSTC_WRAPPER` and `RUSTC_WORKSPACE_WRAPPER` override `--config`.
    pub fn load(options: &Options) -> Result<Self> {
        let Config { build, env, .. } = Config::load().doing("read Cargo's configuration")?;
        let mut targets =
            Vec::from_iter(options.values("--target").map(|it| it.to_string_lossy().into()));
        targets.extend(build.target.iter().flatten().map(|it| it.triple().into()));
        targets.push(env!("GRIND_HOST").into());

        let mut tools = [build.rustdoc, build.rustc_wrapper, build.rustc_workspace_wrapper];
        for (given, base) in options.values("--config").filter_map(|it| read_given(it.as_ref())) {
            targets.extend(match &given.target {
                Some(de::StringOrArray::String(one)) => vec![one.val.clone()],
                Some(de::StringOrArray::Array(many)) => {
                    many.iter().map(|it| it.val.clone()).collect()
                }
                None => Vec::new(),
            });
            let values = [given.rustdoc, given.rustc_wrapper, given.rustc_workspace_wrapper];
            let variables = ["RUSTDOC", "RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER"];
            for ((tool, value), variable) in tools.iter_mut().zip(values).zip(variables) {
                let Some(value) = value.filter(|_| std::env::var_os(variable).is_none()) else {
                    continue;
                };
                // A value with a slash is a path relative to `base`. A bare name is looked up on PATH.
                *tool = Some(if value.val.contains('/') {
                    base.join(value.val)
                } else {
                    value.val.into()
                });
            }
        }
        let [rustdoc, rustc_wrapper, workspace_wrapper] =
            tools.map(|it| it.map(PathBuf::into_os_string));
        Ok(Self {
            // A target may be given as the path of a JSON specification, so convert each to its triple.
            targets: targets
                .iter()
                .map(|it| TargetTriple::from(it.clone()).triple().into())
                .collect(),
            rustdoc: rustdoc.unwrap_or("rustdoc".into()),
            rustc_wrapper: rustc_wrapper.unwrap_or_default(),
            workspace_wrapper: workspace_wrapper.unwrap_or_default(),
            environment: env.into_iter().map(|(name, it)| (name, it.value)).collect(),
        })
    }
}

/// Parses one `--config` value, which is a file name or a line of TOML. Returns its `[build]` table and the
/// base folder for its relative paths. Returns `None` if the value is invalid, which Cargo will report.
fn read_given(value: &Path) -> Option<(de::BuildConfig, PathBuf)> {
    if !value.is_file() {
        let given: de::Config = toml::from_str(value.to_str()?).ok()?;
        return Some((given.build, std::env::current_dir().ok()?));
    }
    let base = std::path::absolute(value).ok()?.ancestors().nth(2)?.into();
    Some((de::Config::load_file(value).ok()?.build, base))
}
