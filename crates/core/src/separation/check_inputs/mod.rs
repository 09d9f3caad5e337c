//! Finds the scripts, package scripts, make rules and tools that the check reaches in the base.

mod inputs;
mod makefile;
mod shell;
mod traversal;

pub use self::inputs::{CheckCommands, CheckInputs};
pub use self::traversal::find_check_inputs;
