//! Runs a plan: performs the effects that `tickoff_core` decides on.

pub mod check;
pub mod coordination;
pub mod detection;
pub mod executor;
pub mod github;
#[cfg(test)]
mod golden;
pub mod journal;
pub mod landing;
mod merge;
pub mod ops;
pub mod project;
pub mod proof;
pub mod publish;
pub mod run;
pub mod separation;
pub mod service;
pub mod slots;
pub mod source;
pub mod state_paths;
pub mod status;
pub mod transfer;
pub mod workspace;
