//! Builds the commit in which unfinished work is pushed to the remote.

use std::collections::HashSet;

use anyhow::Result;
use tickoff_sys::git::{ObjectStore, Oid, format_tree_revision};
use tickoff_util::secrets::redact;

use crate::slots::load_change_set;

pub struct TransferCommit {
    /// A child of the base, because earlier saves and their messages may contain secrets.
    pub commit: Oid,
    pub tree: Oid,
    /// One description for each secret whose file was reverted to its content in the base.
    pub withheld_secrets: Vec<String>,
}

impl TransferCommit {
    /// Commits `tree` on `base`. If `is_guarded`, leaves out the changes to files that add a secret.
    pub async fn create(
        objects: &ObjectStore,
        base: &Oid,
        tree: &Oid,
        is_guarded: bool,
    ) -> Result<Self> {
        let mut tree = tree.clone();
        let mut withheld_secrets = Vec::new();
        if tree == format_tree_revision(base) {
            return Ok(Self { commit: base.clone(), tree, withheld_secrets });
        }
        if is_guarded {
            let mut changes = objects.diff_trees(base, &tree).await?;
            let change_set = load_change_set(objects, &changes).await?;
            let secrets = change_set.find_secrets(base, |_| true).await?;
            withheld_secrets.extend(secrets.iter().map(|secret| {
                format!("{}, so all changes to that file are undone", redact(&secret.description))
            }));
            if !secrets.is_empty() {
                let paths: HashSet<_> = secrets.iter().flat_map(|secret| &secret.paths).collect();
                changes
                    .retain(|change| !paths.contains(&change.path.to_string_lossy().into_owned()));
                tree = objects.apply_changes(base, &changes).await?;
            }
        }
        let commit = objects.write_commit(&tree, &[base], "Work in progress\n").await?;
        Ok(Self { commit, tree, withheld_secrets })
    }
}
