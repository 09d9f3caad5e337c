//! Finds the checks of each commit in the merge queue, and skips detection if its inputs are unchanged.

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::Result;
use tickoff_sys::git::{Oid, Repo};
use tickoff_util::shell_command::ShellCommand;

use super::host::LandingHost;
use crate::check::{DetectedChecks, Detection};
use crate::detection::is_detection_input;
use crate::slots::{SavedWork, Slot, TaskContext};

pub struct CheckDetector {
    detected_checks: DetectedChecks,
    /// The last tree that was examined, and the checks that its files suggest.
    last_detection: RefCell<Option<(Oid, Vec<ShellCommand>)>>,
    /// The checks of the last commit that this run has landed, and of those that it has created since.
    checks_by_commit: RefCell<Vec<(Oid, Vec<ShellCommand>)>>,
}

impl CheckDetector {
    /// `checks` were detected in the user's checkout, starting in `subdirectory`.
    pub async fn new(repo: &Repo, subdirectory: PathBuf, checks: Vec<ShellCommand>) -> Self {
        // A sparse checkout lacks files of HEAD, so `checks` may differ from those of HEAD.
        let is_sparse = repo.get_bool_setting("core.sparsecheckout") == Some(true);
        let head = if is_sparse { None } else { repo.objects.resolve_revision("HEAD").await.ok() };
        Self {
            last_detection: RefCell::new(head.map(|head| (head, checks.clone()))),
            detected_checks: DetectedChecks::new(subdirectory, checks),
            checks_by_commit: RefCell::default(),
        }
    }

    pub fn get_landed_checks(&self) -> Vec<ShellCommand> {
        self.detected_checks.get_landed_checks()
    }

    /// Returns the checks of `commit`, which is in the queue or is the tip of the branch.
    pub(super) fn get_commit_checks(&self, commit: &Oid) -> Vec<ShellCommand> {
        let entries = self.checks_by_commit.borrow();
        let entry = entries.iter().rfind(|(other, _)| other == commit);
        entry.map_or_else(|| self.get_landed_checks(), |(_, checks)| checks.clone())
    }

    /// Returns the checks that a commit of `work` has to pass.
    pub(super) async fn find_checks(
        &self,
        repo: &Repo,
        work: &SavedWork,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<Vec<ShellCommand>> {
        let inherited = self.get_commit_checks(&work.base);
        let detection = match self.reuse_last_detection(repo, &work.tree).await? {
            // Whether an undetected check is obsolete depends on files other than detection inputs.
            Some(detected) if inherited.iter().all(|check| detected.contains(check)) => {
                self.detected_checks.report_changes(&inherited, &detected, context);
                Detection { checks: detected.clone(), detected }
            }
            _ => {
                tracing::debug!(tree = %work.tree, "detecting checks");
                let detect = async |slot: &mut Slot| {
                    slot.reset_without_setup(&work.base, &work.tree, context).await?;
                    Ok(self.detected_checks.detect_in_slot(
                        slot.directory(),
                        &repo.root,
                        &inherited,
                        context,
                    ))
                };
                host.with_check_slot(detect).await?
            }
        };
        self.last_detection.replace(Some((work.tree.clone(), detection.detected)));
        Ok(detection.checks)
    }

    pub(super) fn record_commit(&self, commit: &Oid, checks: &[ShellCommand]) {
        self.checks_by_commit.borrow_mut().push((commit.clone(), checks.into()));
    }

    pub(super) fn record_landing(&self, commit: &Oid) {
        self.detected_checks.set_landed_checks(self.get_commit_checks(commit));
        // A commit that was created before `commit` has landed or is outdated.
        let mut entries = self.checks_by_commit.borrow_mut();
        let index = entries.iter().position(|(other, _)| other == commit);
        entries.drain(..index.unwrap_or(0));
    }

    /// Returns the result of the last detection, unless a detection input differs in `tree`.
    async fn reuse_last_detection(
        &self,
        repo: &Repo,
        tree: &Oid,
    ) -> Result<Option<Vec<ShellCommand>>> {
        let last_detection = self.last_detection.borrow().clone();
        let Some((last_tree, checks)) = last_detection else { return Ok(None) };
        let changes = repo.objects.diff_trees(&last_tree, tree).await?;
        let is_current = !changes.iter().any(|change| is_detection_input(&change.path));
        Ok(is_current.then_some(checks))
    }
}
