//! The latest landing or revert of each ticket, according to the trailers on the branch.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use tickoff_util::text::compile_regex;

use crate::plan::TaskKey;
use crate::plan::trailers::{
    CHANGE_TRAILER, TASK_TRAILER, UNDO_TRAILER, parse_notes, parse_trailer,
};

/// The git log format that [`LandingHistory::append_log`] parses.
pub const LOG_FORMAT: &str = "%x00%H %at%n%B";
/// The text before the reverted commit's hash in a message of `git revert`.
pub const REVERT_PREFIX: &str = "This reverts commit ";

/// The line before each message that `git merge --squash` quotes.
static SQUASHED_COMMIT_HEADER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex("(?m)^commit [0-9a-f]{40}"));
const SQUASHED_MESSAGE_INDENT: &str = "    ";

/// A landing or a revert.
#[derive(Debug, Default, PartialEq)]
pub struct Change {
    /// The value of the `Tickoff-Change` trailer.
    pub id: String,
    pub is_undo: bool,
    /// `None` for work that was done in place.
    pub commit: Option<String>,
    pub authored_at: Option<Timestamp>,
    pub notes: Vec<String>,
    /// The number of earlier changes in the history.
    pub index: usize,
}

#[derive(Clone, Default)]
pub struct LandingHistory {
    latest_changes: HashMap<TaskKey, Rc<Change>>,
    change_count: usize,
    revert_count: usize,
}

impl LandingHistory {
    /// Adds the commits in `log`, which has [`LOG_FORMAT`] and starts with the oldest.
    pub fn append_log(&mut self, log: &str) {
        for (header, message) in log.split('\0').filter_map(|record| record.split_once('\n')) {
            let (commit, seconds) = header.split_once(' ').unzip();
            let authored_at =
                seconds.and_then(|text| Timestamp::from_second(text.parse().ok()?).ok());
            if !message.contains(CHANGE_TRAILER) {
                self.remove_reverted_changes(message);
            }
            // `git merge --squash` lists the newest commit first.
            for message in Vec::from_iter(SQUASHED_COMMIT_HEADER.split(message)).into_iter().rev() {
                self.append_message(message, commit, authored_at);
            }
        }
    }

    /// After the user's own `git revert`, a task follows its ticket, as if it had never landed.
    fn remove_reverted_changes(&mut self, message: &str) {
        for text in message.lines().filter_map(|line| line.strip_prefix(REVERT_PREFIX)) {
            self.latest_changes.retain(|_, change| {
                change.commit.as_ref().is_none_or(|commit| !text.starts_with(commit))
            });
        }
    }

    /// Reads trailers in every paragraph, because a squashed commit has the messages of several.
    fn append_message(
        &mut self,
        message: &str,
        commit: Option<&str>,
        authored_at: Option<Timestamp>,
    ) {
        let lines: Vec<_> = message
            .lines()
            .map(|line| line.strip_prefix(SQUASHED_MESSAGE_INDENT).unwrap_or(line))
            .collect();
        let ends_change = |line: &&str| parse_trailer(line, CHANGE_TRAILER).is_some();
        for lines in lines.split_inclusive(ends_change) {
            let Some((last_line, lines)) = lines.split_last() else { continue };
            let Some(id) = parse_trailer(last_line, CHANGE_TRAILER) else { continue };
            let is_undo = lines.last().is_some_and(|line| line.starts_with(UNDO_TRAILER));
            let change = Rc::new(Change {
                id: id.trim().to_owned(),
                is_undo,
                commit: commit.map(Into::into),
                authored_at,
                notes: parse_notes(&lines.join("\n")),
                index: self.change_count,
            });
            self.change_count += 1;
            self.revert_count += usize::from(is_undo);
            // Only the adjacent lines count, so a title that resembles a trailer has no effect.
            let trailer = if is_undo { UNDO_TRAILER } else { TASK_TRAILER };
            for key in lines.iter().rev().map_while(|line| parse_trailer(line, trailer)) {
                self.latest_changes.insert(TaskKey::from_name(key), change.clone());
            }
        }
    }

    pub fn count_reverts(&self) -> usize {
        self.revert_count
    }

    pub fn get_latest_change(&self, key: &TaskKey) -> Option<&Change> {
        self.latest_changes.get(key).map(|change| &**change)
    }

    /// Returns the latest change of each task, in no particular order.
    pub fn iter_changes(&self) -> impl Iterator<Item = (&TaskKey, &Change)> {
        self.latest_changes.iter().map(|(key, change)| (key, &**change))
    }
}

/// Returns the record with which a log lists the task `key` as done in place, without a commit.
pub fn format_log_record(key: &TaskKey, notes: &[String], change_id: &str) -> String {
    let notes: String = notes.iter().map(|note| format!("\n- {note}")).collect();
    format!("\0\nDone{notes}\n\n{TASK_TRAILER}: {key}\n{CHANGE_TRAILER}: {change_id}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_changes(log: &str) -> Vec<String> {
        let mut history = LandingHistory::default();
        history.append_log(log);
        let describe = |(key, change): (_, &Change)| {
            let Change { id, is_undo, commit, notes, .. } = change;
            format!("{key} {id} {is_undo} {commit:?} {notes:?}")
        };
        let mut changes: Vec<_> = history.iter_changes().map(describe).collect();
        changes.sort();
        changes
    }

    #[test]
    fn the_latest_change_of_each_task_counts() {
        let log = "\0c1 1\nAdd\n\n- n\n\nTickoff-Task: a\nTickoff-Task: b\nTickoff-Change: x\n\
                   \0c2 2\nRevert\n\nTickoff-Undo: a\nTickoff-Change: y\nSigned-off-by: z\n";
        assert_eq!(
            describe_changes(log),
            [r#"a y true Some("c2") []"#, r#"b x false Some("c1") ["n"]"#]
        );
    }

    #[test]
    fn a_squashed_commit_keeps_the_ids_of_its_changes() {
        let log = "\0c 1\nAll\r\n\r\nTickoff-Task: a\r\nTickoff-Change: x\r\n\r\n* Next\r\n\r\n\
                   Tickoff-Task: b\r\nTickoff-Change: y\r\n";
        assert_eq!(
            describe_changes(log),
            [r#"a x false Some("c") []"#, r#"b y false Some("c") []"#]
        );
    }

    #[test]
    fn the_default_message_of_a_squash_merge_is_read_from_its_oldest_commit() {
        let header = format!("commit {}\nAuthor: Ann\n", "0".repeat(40));
        let log = format!(
            "\0c 1\nSquashed commit of the following:\n\n\
             {header}\n    Revert\n\n    Tickoff-Undo: a\n    Tickoff-Change: y\n\n\
             {header}\n    Add\n\n    Tickoff-Task: a\n    Tickoff-Task: b\n    Tickoff-Change: x\n"
        );
        assert_eq!(
            describe_changes(&log),
            [r#"a y true Some("c") []"#, r#"b x false Some("c") []"#]
        );
    }

    #[test]
    fn only_the_users_revert_removes_a_landing() {
        let log = "\0c1 1\nAdd\n\nTickoff-Task: a\nTickoff-Change: x\n\
                   \0c2 2\nThis reverts commit c1\n\nTickoff-Task: b\nTickoff-Change: y\n\
                   \0c3 3\nRevert\n\nThis reverts commit c2.\n";
        assert_eq!(describe_changes(log), [r#"a x false Some("c1") []"#]);
    }

    #[test]
    fn a_subject_that_resembles_a_trailer_is_ignored() {
        let log = "\0c 1\nTickoff-Task: b\n\nTickoff-Task: a\nTickoff-Change: x\n";
        assert_eq!(describe_changes(log), [r#"a x false Some("c") []"#]);
    }

    #[test]
    fn a_record_of_work_in_place_has_no_commit() {
        let log = format_log_record(&TaskKey::from_name("a"), &["n".into()], "x");
        assert_eq!(describe_changes(&log), [r#"a x false None ["n"]"#]);
    }
}
