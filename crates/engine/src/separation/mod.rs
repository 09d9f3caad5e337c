//! Reads a task's work from git, separates its tests from its source, and writes the trees that
//! combine one side's tests with the other side's source.
//!
//! All objects pass through the object store's running processes, so no process is started.

mod comparison;
mod file_diff;
mod separated_work;

pub use self::separated_work::{SeparatedWork, separate_work};
