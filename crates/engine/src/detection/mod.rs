//! Detects a project's checks, gates and setup command from its files.
//!
//! To add a test runner:
//!
//! 1. For a new language or build tool, add an entry to `ECOSYSTEMS` in `ecosystems.rs`, with a
//!    function that returns its check command. For another runner of a supported language, extend
//!    that language's function instead, such as `python/runner.rs` or `node.rs`.
//! 2. Add the files that the function reads to the lists in `inputs.rs`, so that detection runs
//!    again when a task changes them.
//! 3. If it has an install command that reads only manifests, add that to `installs.rs`.
//! 4. Add a case to `tests.rs`.

mod directories;
mod ecosystems;
mod gates;
mod inputs;
mod installs;
mod node;
mod project_commands;
mod project_files;
mod python;
mod repository;
mod retained_checks;
mod test_target;
#[cfg(test)]
mod tests;

pub use self::directories::normalize_path;
pub use self::gates::{GateLocation, detect_project_gates, find_gate_changes, find_removed_gates};
pub use self::inputs::{
    has_extension, is_detection_input, is_gate_input, is_lock_file, is_manifest, is_python_manifest,
};
pub use self::installs::is_dependency_install;
pub use self::project_commands::{detect_project_checks, detect_project_setup};
pub use self::project_files::ProjectFiles;
pub use self::repository::{
    detect_checks, detect_checks_in_place, detect_checks_in_slot, detect_setup,
};
pub use self::retained_checks::update_checks;
