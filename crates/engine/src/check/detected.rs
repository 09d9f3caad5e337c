//! Keeps detected checks current as tasks change the project, so that tests which a task adds run.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tickoff_util::shell_command::ShellCommand;

use crate::detection::{
    ProjectFiles, detect_checks_in_place, detect_checks_in_slot, find_removed_gates, update_checks,
};
use crate::slots::TaskContext;

pub struct DetectedChecks {
    /// The subdirectory in which detection starts.
    subdirectory: PathBuf,
    /// The checks of the last work that has landed.
    landed_checks: RefCell<Vec<ShellCommand>>,
    /// The warnings that have been printed, so that a repair does not repeat them.
    warnings: RefCell<HashSet<String>>,
}

/// The result of detection on one version of the project.
pub struct Detection {
    /// The checks that the files suggest.
    pub detected: Vec<ShellCommand>,
    /// The checks to run: `detected`, and the previous checks that still apply.
    pub checks: Vec<ShellCommand>,
}

impl DetectedChecks {
    /// `checks` are those that were detected at the start of the run.
    pub fn new(subdirectory: PathBuf, checks: Vec<ShellCommand>) -> Self {
        Self { subdirectory, landed_checks: RefCell::new(checks), warnings: RefCell::default() }
    }

    pub fn get_landed_checks(&self) -> Vec<ShellCommand> {
        self.landed_checks.borrow().clone()
    }

    pub fn set_landed_checks(&self, checks: Vec<ShellCommand>) {
        self.landed_checks.replace(checks);
    }

    /// Returns the checks for the tracked and untracked files in `root`. A gate stays even if its
    /// configuration is deleted, because no reviewer can approve that in place.
    pub fn detect_in_place(&self, root: &Path, context: &TaskContext<'_>) -> Vec<ShellCommand> {
        let detected = detect_checks_in_place(root, &self.subdirectory);
        let previous = self.get_landed_checks();
        let mut checks =
            update_checks(&ProjectFiles::with_untracked_files(root), &previous, detected);
        let removed_gates = find_removed_gates(&previous, &checks).into_iter();
        checks.extend(removed_gates.cloned());
        self.report_changes(&previous, &checks, context);
        checks
    }

    /// Detects the checks for the tracked files in `root`, whose base commit has the checks `previous`.
    pub fn detect_in_slot(
        &self,
        root: &Path,
        checkout_root: &Path,
        previous: &[ShellCommand],
        context: &TaskContext<'_>,
    ) -> Detection {
        let detected = detect_checks_in_slot(root, &self.subdirectory, checkout_root);
        let checks =
            update_checks(&ProjectFiles::with_tracked_files(root), previous, detected.clone());
        self.report_changes(previous, &checks, context);
        Detection { detected, checks }
    }

    /// Warns if `checks` differ from `previous`, once for each distinct difference.
    pub fn report_changes(
        &self,
        previous: &[ShellCommand],
        checks: &[ShellCommand],
        context: &TaskContext<'_>,
    ) {
        if let Some(warning) = ShellCommand::describe_changes(previous, checks)
            && self.warnings.borrow_mut().insert(warning.clone())
        {
            context.logger.warn(warning);
        }
    }
}
