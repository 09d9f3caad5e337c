//! Reads what an agent has done with git in its slot: where HEAD is, and which commits it made.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use tickoff_sys::git::{ObjectStore, Oid, format_tree_revision};

use super::reflog::Reflog;
use super::repository::SlotRepository;
use crate::slots::side_commits::AgentCommit;

const MAX_FORK_POINT_COUNT: usize = 20;

pub struct AgentHistory {
    /// The newest ancestor of HEAD that the agent did not make.
    pub fork_point: Oid,
    /// The other fork points: of the base, and of each commit that HEAD was reset from. The files
    /// may derive from any of them, because `git reset` can move HEAD without the files.
    pub previous_fork_points: Vec<Oid>,
    /// The agent's commits that none of its other commits descends from.
    pub tips: Vec<Oid>,
    /// The tips that are not HEAD and that no amended commit has replaced.
    pub side_commits: Vec<AgentCommit>,
    pub has_pulled: bool,
}

impl AgentHistory {
    /// Reads the history of an agent that started from the commit `base`.
    pub async fn read(repository: &SlotRepository, base: &Oid) -> Result<Self> {
        if repository.clone.is_head_unchanged(base) {
            return Ok(Self {
                fork_point: base.clone(),
                previous_fork_points: Vec::new(),
                tips: Vec::new(),
                side_commits: Vec::new(),
                has_pulled: false,
            });
        }
        repository.export_objects()?;
        let graph = CommitGraph {
            base,
            commits: list_agent_commits(repository, base).await?,
            reflog: read_reflog(repository),
        };
        // This fails if HEAD is an unborn branch.
        let head_command = repository.git.command(["rev-parse", "--verify", "HEAD^{commit}"]);
        let head = head_command.read_text().await.ok();
        let fork_point = graph.find_fork_point(head.as_ref().unwrap_or(base));

        let tips = graph.list_tips();
        let amended_commits: HashSet<_> = graph.reflog.predecessors.values().collect();
        let mut side_commits = Vec::new();
        for id in &tips {
            if Some(id) != head.as_ref() && !amended_commits.contains(id) {
                side_commits.push(graph.load_commit(&repository.user_repo().objects, id).await?);
            }
        }
        Ok(Self {
            previous_fork_points: graph.list_other_fork_points(&fork_point),
            fork_point,
            tips,
            side_commits,
            has_pulled: graph.reflog.has_pulled,
        })
    }
}

struct CommitHeader {
    parents: Vec<Oid>,
    subject: String,
}

/// The commits that an agent made after starting from `base`.
struct CommitGraph<'a> {
    base: &'a Oid,
    commits: HashMap<Oid, CommitHeader>,
    reflog: Reflog,
}

impl CommitGraph<'_> {
    fn find_fork_point(&self, tip: &Oid) -> Oid {
        let mut id = tip;
        // The loop is bounded, because resets can make the predecessors circular.
        for _ in 0..=self.commits.len() + self.reflog.predecessors.len() {
            id = match (self.reflog.predecessors.get(id), self.commits.get(id)) {
                _ if id == self.base => break,
                (Some(predecessor), _) => predecessor,
                // An orphan branch starts with the files of `base`.
                (None, Some(commit)) => commit.parents.first().unwrap_or(self.base),
                (None, None) => break,
            };
        }
        id.clone()
    }

    /// Returns the fork points of the base and of the reset commits, except `head_fork_point`.
    fn list_other_fork_points(&self, head_fork_point: &Oid) -> Vec<Oid> {
        let mut fork_points = Vec::new();
        for commit in [self.base].into_iter().chain(&self.reflog.reset_commits) {
            let fork_point = self.find_fork_point(commit);
            let is_new = fork_point != *head_fork_point && !fork_points.contains(&fork_point);
            if is_new && fork_points.len() < MAX_FORK_POINT_COUNT {
                fork_points.push(fork_point);
            }
        }
        fork_points
    }

    fn list_tips(&self) -> Vec<Oid> {
        let parents: HashSet<_> =
            self.commits.values().flat_map(|commit| &commit.parents).collect();
        let mut tips: Vec<_> =
            self.commits.keys().filter(|id| !parents.contains(id)).cloned().collect();
        tips.sort();
        tips
    }

    async fn load_commit(&self, objects: &ObjectStore, id: &Oid) -> Result<AgentCommit> {
        Ok(AgentCommit {
            id: id.clone(),
            subject: self.commits[id].subject.clone(),
            fork_point: self.find_fork_point(id),
            was_reset: self.reflog.reset_commits.contains(id),
            tree: self.read_full_tree(objects, id).await?,
        })
    }

    /// Returns the tree of the commit `id`. For a stash, it includes the untracked files, which git
    /// stores in a third parent that is a root commit.
    async fn read_full_tree(&self, objects: &ObjectStore, id: &Oid) -> Result<Oid> {
        let is_root =
            |id: &&Oid| self.commits.get(*id).is_some_and(|commit| commit.parents.is_empty());
        let Some(untracked_commit) = self.commits[id].parents.get(2).filter(is_root) else {
            return Ok(format_tree_revision(id));
        };
        let empty_tree = objects.write_empty_tree()?;
        let untracked_files = objects.diff_trees(&empty_tree, untracked_commit).await?;
        objects.apply_changes(id, &untracked_files).await
    }
}

/// Returns the commits in any ref or reflog of the slot that came from neither the user's
/// repository nor a remote.
async fn list_agent_commits(
    repository: &SlotRepository,
    base: &Oid,
) -> Result<HashMap<Oid, CommitHeader>> {
    let user_refs = repository.inventory.read_refs().await?;
    let user_tips = user_refs.list_object_ids().chain([base.as_str()]);
    let exclusions: String = user_tips.map(|id| format!("^{id}\n")).collect();
    let format = ["rev-list", "--no-commit-header", "--format=%H %P%x00%s", "--ignore-missing"];
    // Tags are excluded, because a fetch adds some that no remote-tracking branch reaches.
    let range = ["--exclude=refs/tags/*", "--all", "--reflog", "--stdin", "--not", "--remotes"];
    let command = repository.git.command(format.into_iter().chain(range));
    let listing = command.input(exclusions).read_text().await?;
    let parse_line = |line: &str| {
        let (ids, subject) = line.split_once('\0')?;
        let mut ids = ids.split_whitespace().map(str::to_owned);
        Some((ids.next()?, CommitHeader { parents: ids.collect(), subject: subject.into() }))
    };
    Ok(listing.lines().filter_map(parse_line).collect())
}

fn read_reflog(repository: &SlotRepository) -> Reflog {
    let bytes = std::fs::read(repository.git_dir().join("logs/HEAD")).unwrap_or_default();
    Reflog::parse(&String::from_utf8_lossy(&bytes))
}
