//! The record of a run: its events, its task index and its task logs. No saved work depends on it.

mod control_request;
mod event;
#[cfg(test)]
mod format_tests;
mod launch_settings;
mod reader;
mod redaction;
mod task_index;
mod task_logger;
mod writer;

pub use self::control_request::ControlRequest;
pub use self::event::{
    AgentRole, Event, FollowUpKind, JournalRecord, PullRequestChange, RunEnded, RunMode,
    RunStarted, RunnerSummary, SkippedTask, Stage, WorkerSummary,
};
pub use self::launch_settings::{LaunchSettings, NOTIFY_SETTING_ID, SettingValues};
pub use self::reader::JournalReader;
pub use self::task_index::{LandingConfig, TaskIndex};
pub use self::task_logger::{TaskLogEntry, TaskLogger};
pub use self::writer::{EventSink, Journal};
