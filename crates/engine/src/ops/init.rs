//! `tickoff init`: detects the commands for a new settings file.

use std::path::Path;

use crate::detection::{
    GateLocation, ProjectFiles, detect_project_checks, detect_project_gates, detect_project_setup,
};

pub struct DetectedCommands {
    /// All detected checks, as one shell command.
    pub check: Option<String>,
    pub gates: Vec<String>,
    pub setup: Option<String>,
}

/// Detects the commands of the project at `root`. Untracked files count only if the tracked files
/// suggest no check, because a new project may not be committed yet.
pub fn detect_commands(root: &Path) -> DetectedCommands {
    let mut files = ProjectFiles::with_tracked_files(root);
    let mut checks = detect_project_checks(&files);
    if checks.is_empty() {
        files = ProjectFiles::with_untracked_files(root);
        checks = detect_project_checks(&files);
    }
    DetectedCommands {
        check: (!checks.is_empty()).then(|| checks.join(" && ")),
        gates: detect_project_gates(&files, &checks, GateLocation::Slot { checkout_root: root }),
        setup: detect_project_setup(&files),
    }
}
