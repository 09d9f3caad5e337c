//! Types and decisions. This crate uses no async runtime, file, clock or argument parser.

pub mod audit;
pub mod clarification;
pub mod dependencies;
pub mod file_change;
pub mod github;
pub mod guard;
pub mod lifecycle;
pub mod markdown;
pub mod merge;
pub mod outcome;
pub mod paths;
pub mod pending;
pub mod plan;
pub mod prompt;
pub mod pull_requests;
pub mod scheduler;
pub mod separation;
#[cfg(test)]
mod simulation;
mod strong_components;
pub mod test_review;
pub mod testing;
pub mod tickets;
pub mod tracker;
