//! The record that names the task whose work is in a slot, for recovery after a kill.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tickoff_sys::fs::FORMAT_VERSION;

use super::saved_work::SavedWork;

/// The SHA-1 of each uncommitted document when it was copied into a slot, by relative path.
pub type DocumentDigests = BTreeMap<PathBuf, String>;

/// This record exists on disk while a slot may contain work that no ref holds. Such a slot is never
/// reset.
#[derive(Deserialize, Serialize)]
pub struct WorkRecord {
    format: u32,
    /// The work as it was last saved or checked out.
    pub work: SavedWork,
    /// The plan's path in the repository, if it is tracked there.
    pub plan: Option<PathBuf>,
    #[serde(default)]
    pub documents: DocumentDigests,
}

impl WorkRecord {
    pub fn new(work: &SavedWork, plan: Option<&Path>, documents: &DocumentDigests) -> Self {
        Self {
            format: FORMAT_VERSION,
            work: work.clone(),
            plan: plan.map(Path::to_owned),
            documents: documents.clone(),
        }
    }
}
