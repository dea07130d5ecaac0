//! Adds line numbers to a build that lacks them, without changing the user's files.
//!
//! Cargo's messages say whether the profile has debug information, and the executable shows whether the linker
//! or `RUSTFLAGS` removed it. A build that already has line numbers is left alone, to avoid a rebuild.

use std::path::Path;
use std::process::Command;

use cargo_metadata::{Artifact, ArtifactDebuginfo};

use super::configuration::Configuration;
use super::options::Options;
use super::stand_in::Spool;
use crate::exit::Result;
use crate::project::Project;
use crate::tool::{Binary, GlobalAllocator};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// Turns on debug information in the Cargo profile, which affects all crates.
    Profile,
    /// Appends debug flags to the rustc command line, for the workspace's own crates only.
    Flags,
    /// The same flags, for another reason: they also keep a custom global allocator from being inlined.
    NoInlining,
}

pub struct Overrides<'a> {
    project: &'a Project,
    /// The rustc flags that the checker needs in order to show line numbers.
    flags: &'a [&'a str],
    profile: String,
    in_use: Vec<Remedy>,
}

impl<'a> Overrides<'a> {
    pub fn new(
        subcommand: &str,
        project: &'a Project,
        options: &Options,
        flags: &'a [&'a str],
    ) -> Self {
        let profile = match options.values("--profile").last() {
            Some(name) => name.to_string_lossy().into_owned(),
            None if options.has("--release") || options.has("-r") => "release".into(),
            None => if subcommand == "test" { "test" } else { "dev" }.into(),
        };
        Self { project, flags, profile, in_use: Vec::new() }
    }

    /// Returns a remedy that has not been tried yet, if `artifact` shows that the build lacks line numbers.
    pub fn remedy_for(&self, artifact: &Artifact) -> Option<Remedy> {
        // Build scripts and their dependencies normally lack debug information, but they are also unoptimised.
        // So an optimised library without it shows that the profile needs changing, and we can stop early.
        let is_optimised =
            artifact.profile.opt_level != "0" && !["dev", "test"].contains(&&*self.profile);
        let remedies = [
            (Remedy::Profile, is_off(artifact) && (is_optimised || artifact.executable.is_some())),
            (Remedy::Flags, self.lacks_lines(artifact)),
            (Remedy::NoInlining, self.may_inline_allocator(artifact)),
        ];
        remedies.into_iter().find(|(it, helps)| *helps && !self.in_use.contains(it)).map(|it| it.0)
    }

    /// Like `remedy_for`, but for a finished build. It covers builds with no executable, such as for doctests.
    pub fn remedy_for_all(&self, artifacts: &[Artifact]) -> Option<Remedy> {
        let is_library =
            |it: &&Artifact| !it.target.is_proc_macro() && !it.target.is_custom_build();
        let own: Vec<_> =
            artifacts.iter().filter(|it| self.is_own(it)).filter(is_library).collect();
        let are_all_off = !own.is_empty() && own.into_iter().all(is_off);
        (are_all_off && !self.in_use.contains(&Remedy::Profile)).then_some(Remedy::Profile)
    }

    /// Applies `remedy` to later builds. Returns a note that explains it to the user.
    pub fn add(&mut self, remedy: Remedy) -> &'static str {
        self.in_use.push(remedy);
        match remedy {
            Remedy::Profile => "the profile has no line numbers, so this is built with `debug = 1`",
            Remedy::NoInlining => {
                "the global allocator is built out of line, so that each of its blocks can be checked"
            }
            Remedy::Flags => {
                "line numbers were stripped, split off, turned off or compressed with zstd by a flag, so \
                 the workspace's crates are built with them"
            }
        }
    }

    pub fn apply(
        &self,
        cargo: &mut Command,
        spool: &mut Spool,
        configuration: &Configuration,
    ) -> Result<()> {
        if self.in_use.contains(&Remedy::Profile) {
            let settings = ["debug=1", "strip=false", "split-debuginfo='off'"];
            cargo.args(settings.map(|it| format!("--config=profile.{}.{it}", self.profile)));
        }
        match self.in_use.iter().any(|it| *it != Remedy::Profile) {
            true => spool.stand_in_for_rustc(cargo, self.flags, configuration),
            false => Ok(()),
        }
    }

    /// Returns a note for the user if `artifact` still lacks line numbers after `Remedy::Flags`.
    pub fn note_for(&self, artifact: &Artifact) -> Option<String> {
        (self.in_use.contains(&Remedy::Flags) && self.lacks_lines(artifact)).then(|| {
            format!("{} has no line numbers. Does a linker flag strip them?", artifact.target.name)
        })
    }

    fn is_own(&self, artifact: &Artifact) -> bool {
        self.project.package(&artifact.package_id).is_some()
    }

    fn may_inline_allocator(&self, artifact: &Artifact) -> bool {
        let is_custom = |path: &Path| {
            Binary::inspect(path).global_allocator.is_some_and(GlobalAllocator::may_be_inlined)
        };
        artifact.profile.opt_level != "0"
            && self.is_own(artifact)
            && artifact.executable.as_ref().is_some_and(|it| is_custom(it.as_ref()))
    }

    fn lacks_lines(&self, artifact: &Artifact) -> bool {
        let source = artifact.target.src_path.as_ref();
        self.is_own(artifact)
            && artifact
                .executable
                .as_ref()
                .is_some_and(|it| !Binary::has_lines_for(it.as_ref(), source))
    }
}

fn is_off(artifact: &Artifact) -> bool {
    matches!(
        artifact.profile.debuginfo,
        ArtifactDebuginfo::None | ArtifactDebuginfo::LineDirectivesOnly
    )
}
