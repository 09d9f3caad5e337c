//! Ensures that an action is executed once, however often the browser submits it.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use tokio::sync::watch;

use super::action::{Action, ActionResult};

/// A browser repeats a submission within seconds, so older ones can be removed.
const MAX_SUBMISSION_COUNT: usize = 1_000;

/// Contains `None` until the action has ended.
pub type ResultSender = watch::Sender<Option<ActionResult>>;

/// The most recent submissions, oldest first.
#[derive(Default)]
pub struct SubmissionLog {
    submissions: VecDeque<Submission>,
}

struct Submission {
    idempotency_key: String,
    action: Action,
    result: ResultSender,
}

pub struct Registration {
    pub result: ResultSender,
    /// Whether the caller must execute the action. Otherwise an earlier submission provides `result`.
    pub is_new: bool,
}

impl SubmissionLog {
    /// Records a submission. It shares the result of one that has the same `idempotency_key`, or
    /// of an equal `action` that is still running, as after a second click or in a second tab.
    pub fn register(&mut self, idempotency_key: &str, action: &Action) -> Result<Registration> {
        let has_same_key = |other: &&Submission| other.idempotency_key == idempotency_key;
        if let Some(original) = self.submissions.iter().find(has_same_key) {
            ensure!(
                original.action == *action,
                "an earlier version of this request has been received; check its effect before you send this one again"
            );
            return Ok(Registration { result: original.result.clone(), is_new: false });
        }
        let running = self
            .submissions
            .iter()
            .find(|other| other.action == *action && other.result.borrow().is_none());
        let registration = Registration {
            result: running.map(|other| other.result.clone()).unwrap_or_default(),
            is_new: running.is_none(),
        };
        if self.submissions.len() == MAX_SUBMISSION_COUNT {
            self.submissions.pop_front();
        }
        self.submissions.push_back(Submission {
            idempotency_key: idempotency_key.into(),
            action: action.clone(),
            result: registration.result.clone(),
        });
        Ok(registration)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_action(text: &str) -> Action {
        Action::AddTask { text: text.into() }
    }

    #[test]
    fn a_repeated_key_returns_the_first_result() {
        let mut log = SubmissionLog::default();
        let first = log.register("1", &create_action("a")).unwrap();
        let result = ActionResult { message: "added".into(), ..ActionResult::default() };
        first.result.send_replace(Some(result.clone()));
        let second = log.register("1", &create_action("a")).unwrap();
        assert!(first.is_new && !second.is_new);
        assert_eq!(*second.result.borrow(), Some(result));
        assert!(log.register("1", &create_action("b")).is_err());
    }

    #[test]
    fn an_equal_action_with_another_key_is_new_only_after_the_first_has_ended() {
        let mut log = SubmissionLog::default();
        let first = log.register("1", &create_action("a")).unwrap();
        assert!(!log.register("2", &create_action("a")).unwrap().is_new);
        assert!(log.register("3", &create_action("b")).unwrap().is_new);
        first
            .result
            .send_replace(Some(ActionResult { has_failed: true, ..ActionResult::default() }));
        assert!(!log.register("2", &create_action("a")).unwrap().is_new);
        assert!(log.register("4", &create_action("a")).unwrap().is_new);
    }

    #[test]
    fn the_number_of_submissions_is_limited() {
        let mut log = SubmissionLog::default();
        for number in 0..=MAX_SUBMISSION_COUNT {
            log.register(&number.to_string(), &create_action("a")).unwrap();
        }
        assert_eq!(log.submissions.len(), MAX_SUBMISSION_COUNT);
    }
}
