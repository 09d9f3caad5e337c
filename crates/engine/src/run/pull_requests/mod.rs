//! `--pr-per-task`: performs the steps that `tickoff_core::pull_requests` decides on.

mod actions;
mod branch_builder;
mod completion;
mod pass;
mod pending_work;
mod publication;
mod questions;
mod store;
mod synchronizer;
mod ticks;

pub use self::completion::complete_manual_task;
pub(super) use self::synchronizer::PullRequestSynchronizer;
