//! The real binary, real git and real processes, with a shell script for an agent.

mod bad_input;
mod clean;
mod demo;
mod git_traps;
mod hangs;
mod harness;
mod in_place;
mod kills;
mod landing;
mod outcomes;
mod output;
mod plans;
mod project;
mod real_claude;
mod scheduling;
mod sealed;
mod settings;
mod slots;
mod spending;
mod stopping;
mod terminals;
