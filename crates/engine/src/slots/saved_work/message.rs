//! The commit message of saved work: a subject for people, and the task's progress as JSON.

use std::fmt;

use anyhow::Result;
use tickoff_core::lifecycle::TaskProgress;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::truncate_line;

const SUBJECT_PREFIX: &str = "Kept by tickoff:";
const MAX_TITLE_LENGTH: usize = 200;

/// The error for saved work whose progress cannot be parsed. It blocks only that work's task.
#[derive(Clone, Debug)]
pub struct InvalidProgress(String);

impl fmt::Display for InvalidProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for InvalidProgress {}

pub fn format_message(progress: &TaskProgress) -> Result<String> {
    let title = truncate_line(&progress.title, MAX_TITLE_LENGTH);
    Ok(format!("{SUBJECT_PREFIX} {title}\n\n{}\n", serde_json::to_string(progress)?))
}

/// Returns the progress in `message`, which belongs to the commit at `reference`. Fails if tickoff
/// wrote the message and its JSON is invalid, because the next save would overwrite the progress.
pub fn parse_progress(reference: &str, message: &str) -> Result<TaskProgress, InvalidProgress> {
    let (subject, body) = message.split_once("\n\n").unwrap_or((message, ""));
    // If the user amends the commit, a hook can append trailers after the JSON.
    let mut deserializer = serde_json::Deserializer::from_str(body);
    match serde::Deserialize::deserialize(&mut deserializer) {
        Ok(progress) => Ok(progress),
        // A commit that the user created has no progress, and counts as unfinished work.
        Err(_) if !subject.starts_with(SUBJECT_PREFIX) => Ok(TaskProgress::default()),
        Err(error) => Err(InvalidProgress(format_with_hint(
            format!("cannot parse the task progress in the commit message of {reference}: {error}"),
            format!(
                "if a newer tickoff saved it, upgrade; to restart the task, run `tickoff clean --discard {reference}`"
            ),
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFERENCE: &str = "refs/tickoff/a";

    #[test]
    fn progress_is_read_back_even_with_appended_trailers() {
        let progress = TaskProgress { title: "A".into(), is_finished: true, ..Default::default() };
        let message = format_message(&progress).unwrap();
        assert!(message.starts_with("Kept by tickoff: A\n\n{"), "{message}");
        for message in [format!("{message}\nChange-Id: I1\n"), message] {
            assert!(parse_progress(REFERENCE, &message).unwrap().is_finished);
        }
    }

    #[test]
    fn a_commit_by_the_user_is_unfinished_work() {
        for message in ["Fix by hand\n", "Fix by hand\n\nDetails.\n"] {
            assert!(!parse_progress(REFERENCE, message).unwrap().is_finished);
        }
    }

    #[test]
    fn invalid_progress_is_an_error_that_names_the_ref() {
        for body in ["", r#"{"notes":["#, r#"{"notes":"text"}"#] {
            let message = format!("Kept by tickoff: A\n\n{body}\n");
            let error = parse_progress(REFERENCE, &message).unwrap_err();
            assert!(error.to_string().contains(REFERENCE), "{error}");
        }
    }
}
