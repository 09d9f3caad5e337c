//! Loads the old and new content of one changed file.

use std::borrow::Cow;

use anyhow::Result;
use tickoff_core::file_change::FileChange;
use tickoff_sys::git::{ObjectStore, TreeChange, TreeEntry};

/// Larger blobs are only streamed.
pub const MAX_LOADED_BYTES: usize = 32 << 20;

/// One change, both as git describes it and as the guard does.
pub struct ChangedFile<'a> {
    pub objects: &'a ObjectStore,
    pub tree_change: &'a TreeChange,
    pub file_change: &'a FileChange,
}

impl<'a> ChangedFile<'a> {
    pub async fn load_old_content(&self) -> Result<Cow<'a, [u8]>> {
        let FileChange { old, old_size, .. } = self.file_change;
        self.load_content(&self.tree_change.old, old.as_deref(), *old_size).await
    }

    pub async fn load_new_content(&self) -> Result<Cow<'a, [u8]>> {
        let FileChange { new, new_size, .. } = self.file_change;
        self.load_content(&self.tree_change.new, new.as_deref(), *new_size).await
    }

    /// Returns the content of `entry`. `cached_text` is empty for a binary or large file.
    async fn load_content(
        &self,
        entry: &TreeEntry,
        cached_text: Option<&'a str>,
        size: usize,
    ) -> Result<Cow<'a, [u8]>> {
        Ok(match cached_text.unwrap_or_default() {
            "" if size > 0 => self.objects.read_object(&entry.oid).await?.into(),
            text => text.as_bytes().into(),
        })
    }
}
