//! The rules for a change: how it may modify tests and the check, and which content may land.

mod artifacts;
mod assertions;
mod check_command;
mod deletion;
mod finding;
mod generated;
mod instructions;
mod links;
mod markers;
mod secrets;
mod test_matching;
mod test_parser;
mod test_switches;
#[cfg(test)]
mod tests;
mod verdict;
mod violation_kind;
mod weakened_tests;
mod weakening;

pub use self::artifacts::find_artifacts;
pub use self::deletion::DeletedFiles;
pub use self::finding::Finding;
pub use self::generated::GeneratedDirectories;
pub use self::links::{find_escaping_link, resolve_external_path};
pub use self::markers::{find_added_marker, may_quote_markers};
pub use self::secrets::{find_credentials_file, find_secret_violation};
pub use self::verdict::{Disposition, Verdict, Violation};
pub use self::violation_kind::ViolationKind;
pub use self::weakening::{find_check_weakening, find_settings_change};
