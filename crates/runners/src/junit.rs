//! Reads the JUnit XML files that a check has written: those of Maven and Gradle, and those that
//! `--check-report` names.

mod collector;
mod file_snapshot;
mod jvm;
mod parser;
#[cfg(test)]
mod tests;

pub use self::collector::{JunitCollector, read_report};
pub use self::file_snapshot::FileSnapshot;
