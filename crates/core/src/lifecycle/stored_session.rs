//! The harness session that has done a task, which a revision of its work continues.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::outcome::Usage;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct StoredSession {
    pub harness: String,
    pub id: String,
    /// The slot in which the session has run.
    pub directory: PathBuf,
    pub slot_number: usize,
    /// The total of all its attempts, and of any session that it has forked.
    pub usage: Usage,
    /// The hash of the task's text as the session knows it.
    pub content_hash: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SessionReuse {
    Resume,
    /// A session is resumed only in its own directory, but a fork can start in any.
    Fork,
}

/// The attempt that could continue a stored session.
pub struct SessionTarget<'a> {
    pub harness: &'a str,
    pub directory: &'a Path,
    pub can_fork: bool,
    pub content_hash: &'a str,
}

impl StoredSession {
    /// Returns `None` if `target` needs a new session.
    pub fn select_reuse(&self, target: &SessionTarget<'_>) -> Option<SessionReuse> {
        if self.harness != target.harness || self.content_hash != target.content_hash {
            None
        } else if self.directory == target.directory {
            Some(SessionReuse::Resume)
        } else {
            target.can_fork.then_some(SessionReuse::Fork)
        }
    }
}
