//! The setting that selects which dependencies the graph contains.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskOrder {
    /// Declared dependencies apply. An inferred graph replaces file order, parallel markers and
    /// phases, which apply to the tasks that it does not cover.
    Auto,
    /// Like `Auto`, but a task always waits for all earlier phases.
    Phases,
    /// Each task waits for all earlier tasks.
    File,
    /// Only declared dependencies apply.
    Free,
}

impl TaskOrder {
    /// Returns whether an inferred graph, parallel markers and shared paths affect this order.
    pub fn allows_inference(self) -> bool {
        matches!(self, Self::Auto | Self::Phases)
    }

    /// Returns the value of `--order` that selects this variant.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Phases => "phases",
            Self::File => "file",
            Self::Free => "free",
        }
    }
}

impl fmt::Display for TaskOrder {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
