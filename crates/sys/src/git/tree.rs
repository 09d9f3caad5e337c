//! Encodes and decodes git tree objects. Pure.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

/// An object id, or a revision that resolves to one, such as `<id>^{tree}`.
pub type Oid = String;

const ABSENT_MODE: &str = "000000";
const DIRECTORY_MODE: &str = "040000";

/// The mode and object id that a tree or the index has for a path.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct TreeEntry {
    /// Six octal digits.
    pub mode: String,
    pub oid: Oid,
}

/// A difference at one path. A side that has no file there is [absent](TreeEntry::is_absent).
#[derive(Clone, Debug, PartialEq)]
pub struct TreeChange {
    pub path: PathBuf,
    pub old: TreeEntry,
    pub new: TreeEntry,
}

impl TreeEntry {
    pub(super) fn directory(oid: Oid) -> Self {
        Self { mode: DIRECTORY_MODE.into(), oid }
    }

    /// Returns git's representation of a missing entry, with an id of the same length as this one's.
    pub(super) fn to_absent(&self) -> Self {
        Self { mode: ABSENT_MODE.into(), oid: "0".repeat(self.oid.len()) }
    }

    pub fn is_absent(&self) -> bool {
        self.mode == ABSENT_MODE
    }

    /// Returns whether this is a regular file, and not a symbolic link, directory or submodule.
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_directory(&self) -> bool {
        self.mode == DIRECTORY_MODE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

pub(super) type Tree = BTreeMap<OsString, TreeEntry>;

/// Returns the id of `entry` if it is a directory.
pub(super) fn get_subtree_id(entry: Option<&TreeEntry>) -> Option<&Oid> {
    entry.filter(|entry| entry.is_directory()).map(|entry| &entry.oid)
}

/// Returns the revision that names the tree of `commit`.
pub fn format_tree_revision(commit: &str) -> Oid {
    format!("{commit}^{{tree}}")
}

/// Decodes a tree object. Each entry is `mode SP name NUL id`, where the id has `id_bytes` raw bytes.
pub(super) fn decode_tree(mut bytes: &[u8], id_bytes: usize) -> Result<Tree> {
    let mut parse_entry = || {
        let head = bytes.split_off(..bytes.iter().position(|&byte| byte == 0)?)?;
        let (mode, name) = head.split_at(head.iter().position(|&byte| byte == b' ')?);
        let mode = format!("{:0>6}", str::from_utf8(mode).ok()?);
        let oid = HEXLOWER.encode(&bytes.split_off(..=id_bytes)?[1..]);
        Some((OsStr::from_bytes(&name[1..]).into(), TreeEntry { mode, oid }))
    };
    let tree = std::iter::from_fn(&mut parse_entry).collect();
    bytes.is_empty().then_some(tree).context("cannot parse a git tree object")
}

pub(super) fn encode_tree(tree: &Tree) -> Result<Vec<u8>> {
    let mut entries: Vec<_> = tree.iter().collect();
    // git sorts a directory as if its name ended with a slash.
    entries.sort_by_cached_key(|(name, entry)| {
        [name.as_bytes(), if entry.is_directory() { b"/" } else { b"" }].concat()
    });
    let mut bytes = Vec::new();
    for (name, TreeEntry { mode, oid }) in entries {
        let mode = mode.trim_start_matches('0');
        let id = HEXLOWER.decode(oid.as_bytes())?;
        bytes.extend([mode.as_bytes(), b" ", name.as_bytes(), b"\0", &id].concat());
    }
    Ok(bytes)
}
