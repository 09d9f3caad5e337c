//! A difference between a plan's requirements and the project. Each text is one line without secrets.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// The work that would resolve the finding, as a task's title.
    pub task: String,
    /// The agent's explanation, which can be empty.
    pub details: String,
    /// The line of the plan or of a specification that states the requirement.
    pub requirement: Citation,
    /// The line that contradicts the requirement, or near which the missing work belongs.
    pub code: Option<Citation>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Missing,
    Contradicted,
}

impl FindingKind {
    pub fn get_label(self) -> &'static str {
        match self {
            Self::Missing => "Missing",
            Self::Contradicted => "Contradicted",
        }
    }
}

/// A line that exists in a file of the project.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Citation {
    /// The path relative to the project root.
    pub file: String,
    /// The one-based line number.
    pub line: usize,
    /// The content of the line, which is read from the file and not from the agent's response.
    pub text: String,
}

impl fmt::Display for Citation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, text } = self;
        formatter.write_str(format!("{file}:{line}: {text}").trim_end_matches([':', ' ']))
    }
}
