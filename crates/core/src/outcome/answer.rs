//! What the user has told a task's agents.

use serde::{Deserialize, Serialize};

use super::attempt::AgentQuestion;

/// One message of the user to a task.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Answer {
    /// `None` if no agent had asked for the message.
    pub question: Option<String>,
    pub text: String,
}

impl Answer {
    /// Pairs each of `messages` with the question that directly precedes it.
    pub fn from_dialogue(questions: &[AgentQuestion], messages: &[String]) -> Vec<Self> {
        let build_answer = |(index, text): (usize, &String)| {
            let question = questions.iter().rfind(|question| question.message_count == index);
            Self { question: question.map(|question| question.text.clone()), text: text.clone() }
        };
        messages.iter().enumerate().map(build_answer).collect()
    }
}
