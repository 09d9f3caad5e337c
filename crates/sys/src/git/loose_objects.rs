//! Writes loose objects, as specified in `gitformat-loose(5)`.
//!
//! Each tick writes the whole plan as a blob. `git hash-object` hashes an object twice, with a
//! collision-detecting SHA-1 that is several times slower than the processor's instructions.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_encoding::HEXLOWER;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::object_format::ObjectFormat;
use super::tree::Oid;
use crate::fs;

const READ_PERMISSIONS: u32 = 0o444;
/// How often the subdirectory of one object is created before its absence is an error.
const MAX_DIRECTORY_ATTEMPTS: usize = 5;

pub(super) struct LooseObjectWriter {
    /// An existing object directory.
    pub directory: PathBuf,
    pub format: ObjectFormat,
    /// Whether an object is flushed to the disk before it gets its name.
    pub is_durable: bool,
    /// Whether `core.sharedRepository` overrides the umask. Objects then get the read permissions of
    /// `directory`.
    pub is_shared: bool,
}

impl LooseObjectWriter {
    /// `kind` is `blob`, `tree` or `commit`.
    pub fn write_object(&self, kind: &str, content: &[u8]) -> Result<Oid> {
        let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
        let id = HEXLOWER.encode(&self.format.compute_hash(&object));
        let path = self.directory.join(&id[..2]).join(&id[2..]);
        // Like git, update the time of an existing object, so that `git gc` does not prune it.
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        if utimensat(CWD, &path, &times, AtFlags::empty()).is_err() {
            self.create_file(&path, &object)
                .with_context(|| format!("cannot write the git object {}", path.display()))?;
        }
        Ok(id)
    }

    fn create_file(&self, path: &Path, object: &[u8]) -> Result<()> {
        let parent = path.parent().unwrap_or(&self.directory);
        let mut builder = tempfile::Builder::new();
        // `git prune` removes the files with this prefix that a killed process has left.
        builder.prefix("tmp_obj_").permissions(Permissions::from_mode(READ_PERMISSIONS));
        let create = || builder.tempfile_in(parent);
        let (file, temp_path) =
            create_in_subdirectory(&self.directory, parent, create)?.into_parts();
        let mut encoder = ZlibEncoder::new(&file, Compression::fast());
        encoder.write_all(object)?;
        encoder.finish()?;
        if self.is_shared {
            let mode = self.directory.metadata()?.permissions().mode() & READ_PERMISSIONS;
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        fs::close_file(file, self.is_durable)?;
        Ok(temp_path.persist(path)?)
    }
}

/// Calls `create_file`, which creates a file in `subdirectory`, and creates that whenever it is
/// missing. `git gc` and `git prune-packed` can remove an empty one at any time.
pub(super) fn create_in_subdirectory<T>(
    object_directory: &Path,
    subdirectory: &Path,
    mut create_file: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    for _ in 0..MAX_DIRECTORY_ATTEMPTS {
        match create_file() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => return result,
        }
        let permissions = fs_err::metadata(object_directory)?.permissions();
        match fs_err::create_dir(subdirectory) {
            // Under `core.sharedRepository`, the group has to be able to write to it.
            Ok(()) => _ = std::fs::set_permissions(subdirectory, permissions),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
    create_file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subdirectory_that_git_removes_concurrently_is_created_again() {
        let objects = tempfile::tempdir().unwrap();
        let subdirectory = objects.path().join("ab");
        let mut removal_count = 0;
        let create_file = || {
            if removal_count < 2 && std::fs::remove_dir(&subdirectory).is_ok() {
                removal_count += 1;
            }
            std::fs::write(subdirectory.join("object"), "")
        };
        create_in_subdirectory(objects.path(), &subdirectory, create_file).unwrap();
        assert_eq!(removal_count, 2);
    }

    #[test]
    fn subdirectory_inherits_the_permissions_of_the_object_directory() {
        let objects = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&objects, Permissions::from_mode(0o770)).unwrap();
        let subdirectory = objects.path().join("ab");
        let create_file = || std::fs::write(subdirectory.join("object"), "");
        create_in_subdirectory(objects.path(), &subdirectory, create_file).unwrap();
        assert_eq!(subdirectory.metadata().unwrap().permissions().mode() & 0o777, 0o770);
    }
}
