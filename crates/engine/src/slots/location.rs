//! Selects and creates slot directories, and records which slot owns each directory.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::state_paths;
use tickoff_sys::fs;
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::error_with_hint;

/// The directory in the checkout in which version 0.1.0 created its slots.
pub(super) const LEGACY_SLOT_PARENT: &str = ".tickoff";

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SlotKind {
    /// A slot in which agents run.
    Agent,
    /// A slot in which commit hooks and checks run. No agent ever runs in it.
    Check,
}

/// Stored for each slot that has a directory. tickoff never deletes a directory without a record.
#[derive(Deserialize, Serialize)]
pub(super) struct LocationRecord {
    format: u32,
    pub kind: SlotKind,
    #[serde(with = "stored_path")]
    directory: PathBuf,
    /// The slot's git directory, which differs once the repository has been moved or copied.
    #[serde(with = "stored_path")]
    git_dir: PathBuf,
    /// For a slot that was a linked worktree, the git directory that registers it.
    pub worktree_git_dir: Option<OsString>,
}

impl LocationRecord {
    pub fn new(kind: SlotKind, directory: &Path, git_dir: &Path) -> Self {
        Self {
            format: fs::FORMAT_VERSION,
            kind,
            directory: directory.into(),
            git_dir: git_dir.into(),
            worktree_git_dir: None,
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the record with its paths adjusted to the checkout at `root` and the slot's current
    /// `git_dir`. Returns `None` if the directory now belongs to another repository.
    pub fn relocate(self, root: &Path, git_dir: &Path) -> Option<Self> {
        if self.git_dir == git_dir {
            let has_git_entry = self.directory().join(".git").exists();
            let is_foreign =
                has_git_entry && read_git_file(self.directory()).as_deref() != Some(git_dir);
            return (!is_foreign || self.worktree_git_dir.is_some()).then_some(self);
        }
        // The repository has been moved or copied, perhaps together with its slots.
        let is_copy = self.git_dir.exists();
        let sibling = root.with_file_name(self.directory().file_name()?);
        let belongs_to_slot = |directory: &PathBuf| {
            let is_empty = directory.read_dir().is_ok_and(|mut entries| entries.next().is_none());
            let belongs_to_original = is_copy && directory == self.directory();
            !belongs_to_original
                && (is_empty
                    || read_git_file(directory)
                        .is_some_and(|named_git_dir| named_git_dir == self.git_dir))
        };
        let directory = [sibling, self.directory().to_owned()].into_iter().find(belongs_to_slot)?;
        Some(Self::new(self.kind, &directory, git_dir))
    }
}

pub(super) fn get_legacy_directory(repo: &Repo, number: usize) -> PathBuf {
    repo.root.join(LEGACY_SLOT_PARENT).join(format!("slot-{number}"))
}

/// Returns the git directory that the `.git` file in `work_tree` names.
pub(super) fn read_git_file(work_tree: &Path) -> Option<PathBuf> {
    let content = std::fs::read(work_tree.join(".git")).ok()?;
    Some(OsStr::from_bytes(content.strip_prefix(b"gitdir: ")?.trim_ascii_end()).into())
}

/// Returns the directory that holds the slots: `configured`, else the checkout's parent directory,
/// else the state directory if that parent is not writable.
pub(super) fn select_parent_directory(repo: &Repo, configured: Option<&Path>) -> Result<PathBuf> {
    let checkout = find_outermost_checkout(repo);
    if let Some(configured) = configured {
        return validate_parent(configured, checkout);
    }
    let is_writable =
        |parent: &&Path| rustix::fs::access(*parent, rustix::fs::Access::WRITE_OK).is_ok();
    if let Some(parent) = checkout.parent().filter(is_writable) {
        return Ok(parent.to_owned());
    }
    let parent = state_paths::get_in_place_state_directory(&repo.root)?.join("slots");
    fs::create_private_dir(&parent)?;
    Ok(fs_err::canonicalize(parent)?)
}

/// Returns the main checkout if `repo` is a linked worktree inside it, and otherwise `repo.root`.
/// Neither may contain slots.
fn find_outermost_checkout(repo: &Repo) -> &Path {
    let has_main_checkout =
        repo.common_dir.ends_with(".git") && repo.common_dir.join("index").exists();
    match repo.common_dir.parent() {
        Some(main) if has_main_checkout && repo.root.starts_with(main) => main,
        _ => &repo.root,
    }
}

fn validate_parent(configured: &Path, checkout: &Path) -> Result<PathBuf> {
    const HINT: &str =
        "set --slot-dir to a writable directory outside the checkout, or omit the option";
    let reject = |reason: String| {
        error_with_hint(format!("--slot-dir {} {reason}", configured.display()), HINT)
    };
    let is_inside = |path: &Path| path.starts_with(checkout);
    // Validated before creation too, so that a rejected path leaves nothing in the checkout.
    let existing = configured.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    if !existing.as_deref().is_some_and(is_inside) {
        let created = std::fs::create_dir_all(configured).and_then(|()| configured.canonicalize());
        let parent = created.map_err(|error| reject(format!("cannot be created: {error}")))?;
        if !is_inside(&parent) {
            return Ok(parent);
        }
    }
    Err(reject(format!("is inside the checkout {}", checkout.display())))
}

/// Creates an empty directory in `parent` for slot `number` of the checkout at `root`.
pub(super) fn create_directory(parent: &Path, root: &Path, number: usize) -> Result<PathBuf> {
    let checkout_name = root.file_name().unwrap_or_default().to_string_lossy();
    // Some tools reject any path that contains a hidden directory.
    let name = format!("{:.50}-tickoff-{number}", checkout_name.trim_start_matches('.'));
    let mut directory = parent.join(&name);
    for suffix in 2.. {
        match std::fs::create_dir(&directory) {
            Ok(()) => break,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                directory = parent.join(format!("{name}-{suffix}"));
            }
            Err(error) => {
                let message = format!("cannot create the slot {}: {error}", directory.display());
                return Err(error_with_hint(message, "set --slot-dir to a writable directory"));
            }
        }
    }
    // A slot is a copy of the checkout, so it gets the same permissions.
    let mode = std::os::unix::fs::MetadataExt::mode(&fs_err::metadata(root)?) & 0o777 | 0o700;
    fs_err::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    Ok(directory)
}

/// Stores a path as text, or as bytes if it is not UTF-8.
mod stored_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum StoredPath {
        Text(PathBuf),
        Bytes(OsString),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match StoredPath::deserialize(deserializer)? {
            StoredPath::Text(path) => path,
            StoredPath::Bytes(bytes) => bytes.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_a_path_that_is_not_utf_8() {
        let directory = Path::new(OsStr::from_bytes(b"/caf\xe9"));
        let record = LocationRecord::new(SlotKind::Agent, directory, Path::new("/git"));
        let json = serde_json::to_string(&record).unwrap();
        assert!(json.contains(r#""git_dir":"/git""#), "{json}");
        assert_eq!(serde_json::from_str::<LocationRecord>(&json).unwrap().directory(), directory);
    }
}
