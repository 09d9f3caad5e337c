//! A question about a plan, and the user's answer.

use serde::{Deserialize, Serialize};

use crate::plan::TaskKey;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Question {
    pub text: String,
    /// The answer that the agent suggests.
    pub default: String,
    /// The tasks whose work depends on the answer.
    pub tasks: Vec<TaskKey>,
    pub status: QuestionStatus,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionStatus {
    Open,
    /// The user leaves the decision to the tasks' agents.
    Skipped,
    Answered(String),
}

impl Question {
    /// Returns the user's answer, or else the agent's suggestion.
    pub fn get_suggested_answer(&self) -> &str {
        match &self.status {
            QuestionStatus::Answered(answer) => answer,
            QuestionStatus::Open | QuestionStatus::Skipped => &self.default,
        }
    }
}
