//! The identifier by which refs, trailers and state files refer to a task.

use std::fmt;

use serde::{Deserialize, Serialize};
use tickoff_util::text::compute_digest;

const MAX_WORD_COUNT: usize = 4;
const MAX_WORD_LENGTH: usize = 12;

/// A stable identifier that is derived from a task's title or a tracker's id. It is valid in ref
/// and file names.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct TaskKey(String);

impl TaskKey {
    /// Creates the key of work that the journal records like a task, such as a loop iteration.
    pub fn from_name(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// Creates the key of a tracker's task that follows `duplicate_count` tasks with the same `id`.
    pub fn from_id(namespace: &str, id: &str, duplicate_count: usize) -> Self {
        Self::from_title(&format!("{id} {namespace}"), duplicate_count)
    }

    /// Creates the key of a task that follows `duplicate_count` tasks with the same `title`.
    pub(super) fn from_title(title: &str, duplicate_count: usize) -> Self {
        let words = title
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !matches!(*word, "" | "P"));
        let mut key = String::new();
        for word in words.take(MAX_WORD_COUNT) {
            key.push_str(&word[..word.len().min(MAX_WORD_LENGTH)]);
            key.push('-');
        }
        key.make_ascii_lowercase();
        Self(key + &compute_digest(&format!("{duplicate_count} {title}")))
    }
}

impl fmt::Display for TaskKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
