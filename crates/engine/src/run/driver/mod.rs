//! The main loop of a plan run.
//!
//! [`dispatcher`] makes every decision, synchronously and without side effects. [`event_loop`] turns
//! task results, control requests and file changes into its events, and performs its actions.

mod background_jobs;
mod background_push;
mod change_detector;
mod dispatcher;
#[cfg(test)]
mod dispatcher_tests;
mod event_loop;
mod events;
mod index_writer;
mod inference;
mod journal_compaction;
mod maintenance;
mod plan_tracker;
mod primer;
mod shutdown;
mod wait_reason;

pub use self::background_push::PublishScope;
pub use self::event_loop::run_plan;
