//! Work that has not landed. It is stored as one commit under `refs/tickoff/`, whose message holds
//! the task's progress as JSON.

mod integrity;
mod message;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::integrity::{ALL_REFS, SavedRef, has_all_objects, list_refs};
pub use self::message::InvalidProgress;
use tickoff_core::lifecycle::TaskProgress;
use tickoff_sys::fs::FORMAT_VERSION;
use tickoff_sys::git::{Git, Oid, Repo, format_tree_revision};

/// Outside [`ALL_REFS`], where every commit counts as work.
const BASE_REFS: &str = "refs/tickoff-bases/";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SavedWork {
    /// The full name of the ref that holds the work.
    pub reference: String,
    /// The commit that the work is based on, which is the first parent of `commit`.
    pub base: Oid,
    pub tree: Oid,
    /// The commit of the last save, or `None` if the work has not been saved.
    pub commit: Option<Oid>,
    pub progress: TaskProgress,
    /// The agent's last commit or a pending commit, which the next save keeps reachable as its last parent.
    #[serde(skip)]
    pub agent_head: Option<Oid>,
    /// Set if the stored progress cannot be parsed. `progress` then has its default value, and
    /// [`Self::write_commit`] fails, so that the stored progress is never overwritten.
    #[serde(skip)]
    pub progress_error: Option<InvalidProgress>,
}

impl SavedWork {
    /// Returns work that has no changes to `base`.
    pub fn empty(reference: String, base: Oid) -> Self {
        let tree = format_tree_revision(&base);
        Self {
            reference,
            base,
            tree,
            commit: None,
            progress: TaskProgress::default(),
            agent_head: None,
            progress_error: None,
        }
    }

    /// Returns all work whose ref starts with `prefix`, except refs whose commit is missing.
    /// Includes work that has a `progress_error`.
    pub async fn list(git: &Git, prefix: &str) -> Result<Vec<Self>> {
        if let Ok(saved_work) = Self::read_refs(git, prefix).await {
            return Ok(saved_work);
        }
        // One missing commit fails the whole listing.
        let mut saved_work = Vec::new();
        for SavedRef { name, commit } in list_refs(git, prefix).await? {
            match Self::read_refs(git, &name).await {
                Err(_) if !has_all_objects(git, [&commit]).await? => {}
                result => saved_work.extend(result?),
            }
        }
        Ok(saved_work)
    }

    /// Returns the warnings of [`Self::repair_refs`], and all the work that remains.
    pub async fn repair_and_list(repo: &Repo) -> Result<(Vec<String>, Vec<Self>)> {
        // Usually there is no saved work, and one git process is enough.
        if Self::read_refs(&repo.git, ALL_REFS).await.is_ok_and(|saved_work| saved_work.is_empty())
        {
            return Ok((Vec::new(), Vec::new()));
        }
        Ok((Self::repair_refs(repo).await?, Self::list(&repo.git, ALL_REFS).await?))
    }

    /// Repairs or deletes each ref with missing objects. Returns a warning for each deleted ref.
    pub async fn repair_refs(repo: &Repo) -> Result<Vec<String>> {
        integrity::repair_refs(repo).await
    }

    /// Returns whether the objects of all `references` that exist are present.
    pub async fn are_refs_complete(git: &Git, references: &[String]) -> Result<bool> {
        integrity::are_refs_complete(git, references).await
    }

    async fn read_refs(git: &Git, prefix: &str) -> Result<Vec<Self>> {
        let format = "--format=%(refname) %(objectname) %(tree) %(parent)%00%(contents)%00";
        let listing = git.command(["for-each-ref", format, prefix]).read_text().await?;
        let fields: Vec<_> = listing.split('\0').collect();
        let mut saved_work = Vec::new();
        for [header, message] in fields.as_chunks().0 {
            let header_fields: Vec<_> = header.split_whitespace().map(str::to_owned).collect();
            // Only a commit with a parent can be work.
            let Some([reference, commit, tree, base]) = header_fields.first_chunk().cloned() else {
                continue;
            };
            let (progress, progress_error) = match message::parse_progress(&reference, message) {
                Ok(progress) => (progress, None),
                Err(error) => (TaskProgress::default(), Some(error)),
            };
            saved_work.push(Self {
                tree,
                commit: Some(commit),
                progress,
                progress_error,
                ..Self::empty(reference, base)
            });
        }
        Ok(saved_work)
    }

    /// Returns the work that is saved under `reference`, if there is any. Fails with
    /// [`InvalidProgress`] if its progress cannot be parsed.
    pub async fn find(repo: &Repo, reference: &str) -> Result<Option<Self>> {
        if !repo.may_have_ref(reference) {
            return Ok(None);
        }
        let Some(work) = Self::list(&repo.git, reference).await?.pop() else { return Ok(None) };
        work.ensure_valid_progress()?;
        Ok(Some(work))
    }

    fn ensure_valid_progress(&self) -> Result<(), InvalidProgress> {
        self.progress_error.clone().map_or(Ok(()), Err)
    }

    /// Protects an unlanded `base` from `git gc` while a slot has unsaved changes to it. Nothing else
    /// refers to that commit once its task is repaired or blocked, or the runner is killed.
    pub async fn pin_base(&self, repo: &Repo) -> Result<()> {
        let Some(base_ref) = self.get_base_ref() else { return Ok(()) };
        repo.remove_stale_ref_lock(&base_ref)?;
        repo.set_ref(&base_ref, &self.base).await
    }

    pub async fn unpin_base(&self, repo: &Repo) -> Result<()> {
        match self.get_base_ref().filter(|base_ref| repo.may_have_ref(base_ref)) {
            Some(base_ref) => repo.delete_ref(&base_ref).await,
            None => Ok(()),
        }
    }

    /// Returns `None` if `base` is a commit of the branch.
    fn get_base_ref(&self) -> Option<String> {
        let name = self.reference.strip_prefix(ALL_REFS)?;
        (self.progress.has_pending_base || !self.progress.base_tasks.is_empty())
            .then(|| format!("{BASE_REFS}{name}"))
    }

    /// Writes a commit of the work and points its ref at that commit.
    pub async fn save(&mut self, repo: &Repo) -> Result<()> {
        let commit = self.write_commit(repo).await?;
        repo.set_ref(&self.reference, &commit).await?;
        tracing::debug!(reference = self.reference, commit, tree = self.tree, "saved work");
        self.commit = Some(commit);
        Ok(())
    }

    /// Writes a commit of the work without updating its ref. The previous save becomes the second
    /// parent, so that it stays reachable: a conflict in a binary file keeps only one side.
    pub async fn write_commit(&mut self, repo: &Repo) -> Result<Oid> {
        self.ensure_valid_progress()?;
        self.progress.format_version = FORMAT_VERSION;
        let message = message::format_message(&self.progress)?;
        let agent_head = self.agent_head.take();
        let parents: Vec<_> =
            [&self.base].into_iter().chain(&self.commit).chain(&agent_head).collect();
        repo.objects.write_commit(&self.tree, &parents, &message).await
    }
}
