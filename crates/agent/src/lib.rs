//! Runs one coding agent process and reports its result. This crate does not know about plans.
//!
//! 1. A [`Harness`] turns a [`LaunchRequest`] into a command line and an [`OutputParser`].
//! 2. [`Attempt::run`] starts the command. The parser converts its output to [`AgentEvent`]s.
//! 3. The monitor decides from those events when to terminate the process, and what the result is.
//!
//! `harnesses/mod.rs` explains how to add support for another agent CLI.

mod account;
mod agent;
mod allowance;
mod arguments;
mod attempt;
pub mod edit_hook;
mod error_classifier;
mod event;
mod file_tailer;
#[cfg(test)]
mod fuzz_tests;
mod harness;
mod harnesses;
mod json;
mod monitor;
mod options;
mod ordered_json;
mod output_pump;
mod phrase;
mod pipes;
mod prices;
mod probe;
#[cfg(test)]
mod replay;
mod request;
mod reset_time;
mod response;
mod session_file;
mod slot_paths;
mod usage_tracker;

pub use self::agent::Agent;
pub use self::allowance::Allowance;
pub use self::attempt::Attempt;
pub use self::event::AgentEvent;
pub use self::harness::{Harness, LaunchSpec, OutputParser, UsageReporting};
pub use self::harnesses::{CustomHarnessConfig, HarnessRegistry, MessageQueue, scripted};
pub use self::monitor::{AttemptLimits, AttemptStats};
pub use self::options::{AgentOptions, Permissions};
pub use self::phrase::is_phrase_declared;
pub use self::prices::ModelPrice;
pub use self::probe::Probe;
pub use self::request::{LaunchRequest, ParentSession, SessionState};
pub use self::reset_time::find_next_clock_time;
pub use self::response::{ReviewVerdict, parse_review_verdict};
