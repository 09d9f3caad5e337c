//! The operating system and git. This crate does not know about tasks.

pub mod fs;
pub mod git;
pub mod process;
pub mod sandbox;
