//! One record of a tracker, independent of the tracker.

use tickoff_util::text::contains_word;

/// The usual names of statuses, without spaces and punctuation.
const OPEN_NAMES: &str = "todo open ready notstarted inprogress doing";
const DONE_NAMES: &str = "done complete completed finished closed";
const CANCELLED_NAMES: &str = "cancelled canceled wontfix wontdo duplicate";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrackerItem {
    /// The id that the user sees and other items refer to.
    pub id: String,
    /// Replaces `id` in the task's key, if `id` can change while the item stays the same.
    pub key_id: Option<String>,
    /// Distinguishes the keys of unrelated lists that reuse ids, such as the tags of Task Master.
    pub namespace: String,
    pub title: String,
    /// The description for the agent, without the status and tickoff's notes.
    pub body: String,
    pub status: ItemStatus,
    /// The status as the tracker spells it.
    pub status_name: String,
    /// The lowest value runs first. Items with the same value keep their order.
    pub priority: u32,
    /// The ids of the items that must be done first.
    pub dependencies: Vec<String>,
    /// Whether the item may start before the items that precede it, unless it depends on them.
    pub lists_all_dependencies: bool,
    /// The id of the parent item.
    pub parent: Option<String>,
    /// Whether the source completes this item with its last child. Otherwise it runs after them.
    pub completes_with_children: bool,
    /// The notes that tickoff has added to a done item.
    pub notes: Vec<String>,
    /// The one-based line in a plan that is one file, or else 0.
    pub line: usize,
    /// The file name or URL of an item that has no `line`.
    pub location: String,
}

/// Each reason is a clause such as `its status is "deferred"`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ItemStatus {
    #[default]
    Open,
    /// Finished, so that its dependents can start.
    Done,
    /// Open work that must not start, for the given reason.
    Excluded(String),
    /// Finished for the given reason, which does not let its dependents start.
    Cancelled(String),
}

impl ItemStatus {
    /// Classifies the status `name`, regardless of case, spaces and punctuation.
    pub fn from_name(name: &str) -> Self {
        let word = name.replace(|character: char| !character.is_alphanumeric(), "");
        if contains_word(OPEN_NAMES, &word) {
            Self::Open
        } else if contains_word(DONE_NAMES, &word) {
            Self::Done
        } else if contains_word(CANCELLED_NAMES, &word) {
            Self::Cancelled("it is cancelled".into())
        } else {
            Self::from_excluded_name(name)
        }
    }

    /// Returns the status of open work whose status `name` does not let it start.
    pub fn from_excluded_name(name: &str) -> Self {
        Self::Excluded(format!("its status is \"{name}\""))
    }

    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Done | Self::Cancelled(_))
    }
}
