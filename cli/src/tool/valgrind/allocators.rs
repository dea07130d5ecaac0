//! Collects the evidence that each described allocator was served in full.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::hook::routing::{Version, cached, file_name};
use super::hook::wrappers;
use super::trace::Trace;
use crate::findings::account::{Account, Evidence, Subject};
use crate::instrument::allocators::coverage::Coverage;
use crate::instrument::allocators::{Action, Description};
use crate::process::elf;

pub struct Allocators {
    descriptions: Vec<Description>,
    /// False on an architecture where the hook has no wrappers.
    can_serve: bool,
    files: Mutex<HashMap<Version, Arc<Coverage>>>,
}

impl Allocators {
    pub fn new(descriptions: Vec<Description>, can_serve: bool) -> Self {
        Self { descriptions, can_serve, files: Mutex::default() }
    }

    pub fn is_described(&self, allocator: &str) -> bool {
        self.descriptions.iter().any(|it| it.name == allocator)
    }

    /// Whether `program` has functions of this allocator that the hook wraps.
    pub fn is_served_in(&self, allocator: &str, program: &Path) -> bool {
        self.can_serve && self.coverage(program).present.iter().any(|it| it.0 == allocator)
    }

    /// Adds to `account` what one log shows. `program` is the log's executable, and `folder` its working folder.
    pub fn account_for(&self, program: &Path, folder: &Path, trace: &Trace, account: &mut Account) {
        let mut reasons = Vec::new();
        let libraries = trace.allocator_files.iter().map(|it| folder.join(it));
        for file in [program.into()].into_iter().chain(libraries) {
            let coverage = self.coverage(&file);
            reasons.extend(coverage.partial.clone());
            for (_, description, function) in
                wrappers::in_order(&self.descriptions).filter(|it| !it.1.is_shipped)
            {
                let is_present =
                    coverage.present.contains(&(description.name.clone(), function.name.clone()));
                account.expect_function(&description.name, &function.name, is_present);
            }
            reasons.extend(coverage.present.iter().filter(|_| !self.can_serve).map(|(name, _)| {
                format!("the allocator {name} can't be checked, as cargo grind was built with no valgrind.h. Install that header, and then cargo grind again.")
            }));
        }
        for (_, description, function) in
            trace.unserved.iter().filter_map(|&it| wrappers::in_order(&self.descriptions).nth(it))
        {
            let why = match function.does {
                Action::Unsupported | Action::Mallctl => {
                    "was called in a way that cargo grind can't follow. `--allocator none` runs the real allocator, unchecked."
                }
                _ => {
                    "was given a block that no described function had allocated. Describe the function that did, and keep it from being inlined."
                }
            };
            reasons.push(format!(
                "only part of the allocator {} was checked: {} {why}",
                description.name, function.symbol
            ));
        }
        reasons
            .into_iter()
            .for_each(|it| account.add(Subject::Whole(file_name(program)), Evidence::Lacking(it)));
    }

    fn coverage(&self, path: &Path) -> Arc<Coverage> {
        let path = &path.canonicalize().unwrap_or(path.into());
        cached(&self.files, path, || {
            let bytes = elf::map(path);
            let file = bytes.as_deref().and_then(|it| object::File::parse(it).ok());
            Arc::new(
                file.map(|it| Coverage::read(&it, &file_name(path), &self.descriptions))
                    .unwrap_or_default(),
            )
        })
    }
}
