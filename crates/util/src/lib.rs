//! Diagnostics, text handling and secret redaction. Every other crate uses this one.

pub mod command_output;
pub mod diagnostic;
pub mod program;
pub mod secrets;
pub mod shell_command;
pub mod text;
