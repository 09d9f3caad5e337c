//! Reads the landings of tickets: all of them once, and afterwards only the new ones.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_core::plan::trailers::CHANGE_TRAILER;
use tickoff_core::tickets::{LOG_FORMAT, LandingHistory, REVERT_PREFIX, format_log_record};
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, Repo};

use crate::source::task_source::generate_change_id;

pub struct HistoryReader {
    storage: Storage,
    history: Rc<LandingHistory>,
}

enum Storage {
    Branch {
        repo: Box<Repo>,
        branch_ref: String,
        /// The commit up to which the history has been read.
        tip: Option<Oid>,
    },
    /// A run in place has no commits, so it appends their equivalent to this file.
    Log(PathBuf),
}

impl HistoryReader {
    pub fn for_branch(repo: Repo, branch_ref: String) -> Self {
        let storage = Storage::Branch { repo: Box::new(repo), branch_ref, tip: None };
        Self { storage, history: Rc::default() }
    }

    pub fn for_log(path: PathBuf) -> Result<Self> {
        let mut history = LandingHistory::default();
        history
            .append_log(&fs::ignore_not_found(fs_err::read_to_string(&path))?.unwrap_or_default());
        Ok(Self { storage: Storage::Log(path), history: Rc::new(history) })
    }

    pub fn get_history(&self) -> Rc<LandingHistory> {
        self.history.clone()
    }

    /// Reads the commits that the branch has gained. Returns whether it has moved.
    pub async fn refresh(&mut self) -> Result<bool> {
        let Storage::Branch { repo, branch_ref, tip } = &mut self.storage else { return Ok(false) };
        // A run creates a missing branch at HEAD.
        let new_tip = match repo.objects.resolve_revision(branch_ref).await {
            Ok(new_tip) => new_tip,
            Err(_) if tip.is_none() => repo.objects.resolve_revision("HEAD").await?,
            Err(_) => return Ok(false),
        };
        if tip.as_ref() == Some(&new_tip) {
            return Ok(false);
        }
        if let Some(old_tip) = tip
            && repo.git.is_ancestor(old_tip, &new_tip).await.unwrap_or(false)
        {
            let log = read_log(repo, &format!("{old_tip}..{new_tip}")).await?;
            Rc::make_mut(&mut self.history).append_log(&log);
        } else {
            let mut history = LandingHistory::default();
            history.append_log(&read_log(repo, &new_tip).await?);
            self.history = Rc::new(history);
        }
        *tip = Some(new_tip);
        Ok(true)
    }

    /// Records that the task `key` is done, unless its commit does that.
    pub fn record_completion(&mut self, key: &TaskKey, notes: &[String]) -> Result<()> {
        let Storage::Log(path) = &self.storage else { return Ok(()) };
        let record = format_log_record(key, notes, &generate_change_id());
        fs::create_private_dir(path.parent().unwrap_or(Path::new("")))?;
        fs_err::File::options()
            .create(true)
            .append(true)
            .open(path)?
            .write_all(record.as_bytes())?;
        Rc::make_mut(&mut self.history).append_log(&record);
        Ok(())
    }
}

async fn read_log(repo: &Repo, range: &str) -> Result<String> {
    let filter = format!("--grep={CHANGE_TRAILER}: ");
    let revert_filter = format!("--grep=^{REVERT_PREFIX}");
    let format = format!("--format={LOG_FORMAT}");
    let options =
        ["--topo-order", "--reverse", "--no-commit-header", &filter, &revert_filter, &format];
    repo.git.command(["rev-list"].into_iter().chain(options).chain([range, "--"])).read_text().await
}
