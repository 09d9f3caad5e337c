//! One module for each command. Each defines the command's arguments, and a `run_command` that calls
//! the engine, prints the result and returns the exit code.

pub mod add;
pub mod approve;
pub mod audit;
pub mod clarify;
pub mod clean;
pub mod completions;
pub mod continue_run;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod graph;
pub mod init;
pub mod log;
pub mod man;
pub mod overview;
pub mod pause;
pub mod plan;
pub mod prompt_loop;
pub mod report;
mod requested_run;
pub mod resume;
pub mod retry;
pub mod revise;
pub mod run;
pub mod say;
mod shared;
pub mod skip;
pub mod status;
pub mod stop;
pub mod tick;
pub mod undo;
pub mod watch;
pub mod web;
pub mod worker;
