//! Lets git update a few files without processing the rest of the repository.
//!
//! `git read-tree` looks up the object of every index entry, and hashes every directory and the whole
//! index. It therefore gets an index and two trees that have only the changed paths. git still
//! makes every decision and writes every file, and the entries that it returns replace the old ones.

use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, linkat};

use super::file::IndexFile;
use super::selection::{RacyEntries, Selection};
use crate::fs;
use crate::git::client::Git;
use crate::git::command::GitCommand;
use crate::git::object_store::ObjectStore;
use crate::git::tree::{Oid, TreeChange};

/// Keeps git from converting the partial index to a format that cannot be decoded.
const FORMAT_OPTIONS: [&str; 4] = ["-c", "core.splitIndex=false", "-c", "index.sparse=false"];

/// A temporary index with the entries that git needs to update some paths. It has all entries if
/// the original's format is not supported.
pub struct PartialIndex<'a> {
    /// Runs commands with this index.
    git: Git,
    objects: &'a ObjectStore,
    directory: PathBuf,
    /// The original file and its entries that this index has, or `None` if this index is a full copy.
    original: Option<(Vec<u8>, Selection)>,
}

impl<'a> PartialIndex<'a> {
    /// Copies the entries for `paths` from `index_file` to `directory`, which is replaced, and is
    /// removed on drop. It must be on the file system of the index.
    pub fn extract(
        git: &Git,
        objects: &'a ObjectStore,
        paths: &[&Path],
        racy_entries: RacyEntries,
        index_file: &Path,
        directory: PathBuf,
    ) -> Result<Self> {
        fs::remove_path(&directory)?;
        fs::create_private_dir(&directory)?;
        let git = git.with_index(directory.join("index"));
        let mut index = Self { git, objects, directory, original: None };
        let Some((bytes, metadata)) = fs::ignore_not_found(read_with_metadata(index_file))? else {
            return Ok(index);
        };
        let format = objects.format();
        if let Some(original) = IndexFile::decode(&bytes, format)
            && let Some(selection) =
                Selection::new(&original, paths, racy_entries, metadata.mtime() as u32, format)
        {
            let selected = selection.extract_entries(&original).encode(format);
            write_index_file(&index.get_path(), &selected, metadata.modified()?, false)?;
            index.original = Some((bytes, selection));
        } else {
            copy_index_file(index_file, &index.get_path())?;
        }
        Ok(index)
    }

    /// Returns a command that uses this index. It may change only the paths that it was extracted for.
    pub fn build_command(&self, arguments: &[&str]) -> GitCommand {
        let options: &[&str] = if self.original.is_some() { &FORMAT_OPTIONS } else { &[] };
        self.git.command([options, arguments].concat())
    }

    /// Returns a `git read-tree` with the `-c` options `options`. It updates the files from `old` to
    /// `new`, which differ by `changes`, and fails before it overwrites an uncommitted file.
    pub async fn build_read_tree_command(
        &self,
        options: &[&str],
        [old, new]: [&Oid; 2],
        changes: &[TreeChange],
    ) -> Result<GitCommand> {
        let subcommand = ["read-tree", "-m", "-u", "--no-recurse-submodules"];
        let command = self.build_command(&[options, &subcommand].concat());
        // An entry of a sparse index can stand for a whole tree.
        if self.original.is_none() {
            return Ok(command.arg(old).arg(new));
        }
        let [old, new] = self.objects.write_partial_trees(changes, &self.directory).await?;
        Ok(command.with_alternate_objects(&self.directory).arg(old).arg(new))
    }

    /// Runs `git add --all` with the `-c` options `options` on those of `paths` that are not ignored.
    pub async fn add_paths(&self, options: &[&str], paths: &[&Path]) -> Result<()> {
        let subcommand = ["add", "--all", "--sparse", "--no-ignore-errors", "--"];
        let command = self.build_command(&[options, &subcommand].concat()).args(paths);
        // git exits with 1 after it has added all paths but the ignored ones, and with 128 on an error.
        command.run_with_exit_codes(&[1]).await.map(drop)
    }

    /// Replaces `index_file`, in one step, with the entries of this index and all the others.
    pub fn merge_into(self, index_file: &Path) -> Result<()> {
        let path = self.get_path();
        if let Some((original, selection)) = &self.original {
            let format = self.objects.format();
            let (updated, metadata) = read_with_metadata(&path)?;
            let (original, updated) = IndexFile::decode(original, format)
                .zip(IndexFile::decode(&updated, format))
                .context("git wrote an index file that cannot be decoded")?;
            let merged = selection
                .replace_entries(&original, updated)
                .context("git updated an index entry that it was not given")?
                .encode(format);
            // Overwriting git's file keeps the permissions that `core.sharedRepository` gave it.
            write_index_file(&path, &merged, metadata.modified()?, self.objects.is_durable())?;
        }
        Ok(fs_err::rename(path, index_file)?)
    }

    fn get_path(&self) -> PathBuf {
        self.directory.join("index")
    }
}

impl Drop for PartialIndex<'_> {
    fn drop(&mut self) {
        _ = std::fs::remove_dir_all(&self.directory);
    }
}

/// Copies the index `source`, unless it does not exist.
pub fn copy_index_file(source: &Path, destination: &Path) -> Result<()> {
    // git never modifies an index in place, so a hard link is a copy.
    if linkat(CWD, source, CWD, destination, AtFlags::SYMLINK_FOLLOW).is_err()
        && let Some((bytes, metadata)) = fs::ignore_not_found(read_with_metadata(source))?
    {
        write_index_file(destination, &bytes, metadata.modified()?, false)?;
    }
    Ok(())
}

pub(super) fn read_with_metadata(path: &Path) -> std::io::Result<(Vec<u8>, std::fs::Metadata)> {
    let mut file = fs_err::File::open(path)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((bytes, file.metadata()?))
}

/// git compares `modified_at` with the times of the entries to find those that are racy.
fn write_index_file(
    path: &Path,
    bytes: &[u8],
    modified_at: SystemTime,
    is_durable: bool,
) -> Result<()> {
    let write = || {
        let mut file = std::fs::File::create(path)?;
        file.write_all(bytes)?;
        file.set_modified(modified_at)?;
        fs::close_file(file, is_durable)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
