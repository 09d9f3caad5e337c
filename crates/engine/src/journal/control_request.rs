//! The requests that the user can send to a runner from another terminal.

use serde::{Deserialize, Serialize};

use tickoff_core::plan::TaskKey;

/// A request to a runner. It is stored in the inbox and in the journal.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum ControlRequest {
    /// Has the same effect as Ctrl-C.
    Stop,
    /// Lets the running tasks land, and starts no other.
    Drain,
    /// Lets the running agents finish, and starts no other until `Resume`. It replaces a `Drain`.
    Pause,
    Resume,
    /// The sender has already saved the persistent effect of this and the following requests in the
    /// plan state.
    Approve {
        task: TaskKey,
        id: String,
    },
    Say {
        task: TaskKey,
        id: String,
        text: String,
    },
    Skip {
        task: TaskKey,
        id: String,
    },
    Retry {
        task: Option<TaskKey>,
        /// Whether it also ends the pauses for usage limits and retry delays.
        ends_waits: bool,
    },
    /// `commit` has reverted `task`, which the runner may have landed.
    Undone {
        task: TaskKey,
        commit: String,
    },
}
