//! Makes folders and files that only their owner can open. A run's files hold the whole environment
//! and all that the tests printed, so they may hold secrets.

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::{env, io};

use rustix::fs::XattrFlags;
use tempfile::TempDir;

use crate::exit::{Doing, Result};

const OWNER_ONLY: u32 = 0o700;
/// The ACL `user::rwx,group::---,other::---` in Linux's format (`posix_acl_xattr.h`): a version number, and
/// then a tag, permissions and an unused id for each entry.
const OWNER_ONLY_ACL: [[u8; 4]; 7] =
    [[2, 0, 0, 0], [1, 0, 7, 0], [0; 4], [4, 0, 0, 0], [0; 4], [32, 0, 0, 0], [0; 4]];

/// A temporary folder in `TMPDIR`.
pub fn scratch_folder() -> Result<TempDir> {
    let within = std::path::absolute(env::temp_dir()).unwrap_or_default();
    scratch_folder_in(&within)
        .doing(format_args!("make a folder in {} (TMPDIR picks another place)", within.display()))
}

pub fn scratch_folder_in(within: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("cargo-grind-").permissions(Permissions::from_mode(OWNER_ONLY));
    let folder = builder.tempdir_in(within)?;
    // Valgrind and rustdoc choose the modes of the files that they create, but a default ACL restricts those
    // modes. If the file system has no ACLs, the folder's own mode still keeps other users out.
    let (name, list) = ("system.posix_acl_default", OWNER_ONLY_ACL.as_flattened());
    let _ = rustix::fs::setxattr(folder.path(), name, list, XattrFlags::empty());
    Ok(folder)
}

/// Creates `folder` and any missing parent folders, accessible only to their owner.
pub fn create_folders(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(folder)
}
