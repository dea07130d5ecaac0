//! Gets line numbers into a build whose profile has none, with no change to the user's files.

use std::{env, fs};

use toml::{Table, Value};

use super::options::Options;
use crate::project::Project;

/// The arguments for Cargo that do it. A profile that has them is left alone, and so not rebuilt.
pub fn line_numbers(subcommand: &str, project: &Project, options: &Options) -> Vec<String> {
    let name = match options.values("--profile").last() {
        Some(name) => name.to_string_lossy().into_owned(),
        None if options.has("--release") || options.has("-r") => "release".into(),
        None => if subcommand == "test" { "test" } else { "dev" }.into(),
    };
    let manifest = fs::read(project.root.join("Cargo.toml")).unwrap_or_default();
    let manifest: Table = grindmark_report::decode(&manifest).parse().unwrap_or_default();

    let is_off = |value: &str| ["false", "0", "none", "line-directives-only"].contains(&value);
    let mut overrides = Vec::new();
    if setting(&manifest, &name, "debug").is_none_or(|value| is_off(&value)) {
        overrides.push("debug=1");
    }
    if setting(&manifest, &name, "strip").is_some_and(|value| !is_off(&value)) {
        overrides.push("strip=false");
    }
    if setting(&manifest, &name, "split-debuginfo").is_some_and(|value| value != "off") {
        overrides.push("split-debuginfo='off'");
    }
    overrides.iter().map(|it| format!("--config=profile.{name}.{it}")).collect()
}

/// A profile's value for `key`, through those that it inherits from.
fn setting<'a>(manifest: &'a Table, mut name: &'a str, key: &str) -> Option<String> {
    for _ in 0..16 {
        let variable = format!("CARGO_PROFILE_{name}_{key}").to_uppercase().replace('-', "_");
        let profile = manifest.get("profile").and_then(|profiles| profiles.get(name));
        let own = profile
            .and_then(|it| it.get(key))
            .map(|it| it.as_str().map_or(it.to_string(), Into::into));
        if let Some(value) = env::var(variable).ok().or(own) {
            return Some(value);
        }
        name = match name {
            "dev" => return (key == "debug").then(|| "true".into()),
            "test" => "dev",
            "bench" => "release",
            _ => profile?.get("inherits").and_then(Value::as_str)?,
        };
    }
    None
}
