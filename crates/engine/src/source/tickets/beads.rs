//! Reads and writes Beads issues with `bd`. `issues.jsonl` is only an export, so it is never used.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use async_trait::async_trait;
use jiff::Timestamp;
use tickoff_core::plan::TaskKey;
use tickoff_core::tickets::beads::{Issue, IssueComment, build_tickets, parse_export};
use tickoff_core::tickets::{LandingHistory, Ticket, TicketWrite};
use tickoff_sys::fs::FileLock;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::compute_digest;

use super::client::{ReadScope, TicketClient};
use crate::service::{capture_output, format_error};

/// How often the files are tested for a change.
const STAT_INTERVAL: Duration = Duration::from_millis(250);
/// A database on another server changes no file, so it is also read at intervals in this range.
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_mins(1);
/// The files that `bd` writes after most changes.
const ACTIVITY_FILES: [&str; 3] = ["last-touched", "interactions.jsonl", "issues.jsonl"];
/// The directories of the Dolt databases, in server mode and in embedded mode.
const DATABASE_DIRECTORIES: [&str; 2] = ["dolt", "embeddeddolt"];

pub struct BeadsClient {
    directory: PathBuf,
    /// The comments that `bd export` has omitted, by the id of their issue.
    comments: RefCell<HashMap<String, Vec<IssueComment>>>,
    last_read: RefCell<LastRead>,
}

struct LastRead {
    time: Instant,
    /// The result of [`read_modification_time`].
    files_modified_at: Option<SystemTime>,
    export_digest: String,
    /// When `export_digest` was first seen.
    changed_at: Instant,
}

impl BeadsClient {
    pub fn new(directory: PathBuf) -> Result<Self> {
        if which::which("bd").is_err() {
            return Err(error_with_hint("it requires `bd`, which is not on PATH", "install Beads"));
        }
        let now = Instant::now();
        let last_read = LastRead {
            time: now,
            files_modified_at: None,
            export_digest: String::new(),
            changed_at: now,
        };
        Ok(Self { directory, comments: RefCell::default(), last_read: RefCell::new(last_read) })
    }

    /// Returns the standard output of `bd` with `arguments`.
    async fn run_bd(&self, arguments: &[&str], lock: Option<&FileLock>) -> Result<String> {
        let mut command = Command::new("bd");
        command.args(arguments).current_dir(self.directory.parent().unwrap_or(&self.directory));
        command.env("BEADS_DIR", &self.directory).env("BD_JSON_ENVELOPE", "0");
        let output = capture_output(command, lock).await?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let message = format!("`bd {}` failed: {}", arguments[0], format_error(&output));
        let hint = if message.contains("no beads database")
            && self.directory.join("issues.jsonl").exists()
        {
            "issues.jsonl is only an export; create its database with `bd init --from-jsonl`"
        } else {
            "run `bd doctor`"
        };
        Err(error_with_hint(message, hint))
    }

    /// Adds the comments of `issue`. An older `bd` needs a process for each issue, so they are cached.
    async fn load_comments(&self, issue: &mut Issue, is_required: bool) -> Result<()> {
        issue.comments = self.comments.borrow().get(&issue.id).cloned().unwrap_or_default();
        if is_required && issue.comments.len() != issue.comment_count {
            let output = self.run_bd(&["comments", "--json", "--", &issue.id], None).await?;
            issue.comments = serde_json::from_str(&output)
                .context("cannot parse the output of `bd comments`")?;
            issue.comment_count = issue.comments.len();
            self.comments.borrow_mut().insert(issue.id.clone(), issue.comments.clone());
        }
        Ok(())
    }

    /// A failed import leaves an empty database, which would look like a finished plan.
    fn ensure_no_unimported_issues(&self) -> Result<()> {
        let export = fs_err::read(self.directory.join("issues.jsonl")).unwrap_or_default();
        if export.trim_ascii().is_empty() {
            return Ok(());
        }
        Err(error_with_hint(
            "the database has no issue, but issues.jsonl is not empty",
            "load that file with `bd import`, or delete it if it is outdated",
        ))
    }

    fn record_read(&self, export: &str) {
        let last_read = &mut *self.last_read.borrow_mut();
        last_read.time = Instant::now();
        last_read.files_modified_at = read_modification_time(&self.directory);
        let digest = compute_digest(export);
        if digest != last_read.export_digest {
            last_read.export_digest = digest;
            last_read.changed_at = last_read.time;
        }
    }

    /// The interval grows with the time for which nothing has changed.
    fn is_poll_due(&self) -> bool {
        let last_read = self.last_read.borrow();
        let interval = ((last_read.time - last_read.changed_at) / 2)
            .clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        last_read.time.elapsed() >= interval
            || read_modification_time(&self.directory) != last_read.files_modified_at
    }
}

#[async_trait(?Send)]
impl TicketClient for BeadsClient {
    async fn read_tickets(
        &self,
        _scope: ReadScope<'_>,
        history: &LandingHistory,
    ) -> Result<Vec<Ticket>> {
        let export = self.run_bd(&["export"], None).await?;
        let mut issues = parse_export(export.as_bytes())?;
        let get_change =
            |issue: &Issue| history.get_latest_change(&TaskKey::from_id("", &issue.id, 0));
        let is_first_read = self.last_read.borrow().export_digest.is_empty();
        if is_first_read && export.trim().is_empty() {
            self.ensure_no_unimported_issues()?;
        }
        // A kill can have prevented the comment that follows the last close.
        let landed = issues.iter().filter(|issue| is_first_read && get_change(issue).is_some());
        let last_close_time = landed.filter_map(|issue| issue.closed_at).max();
        for issue in issues.iter_mut().filter(|issue| !issue.has_all_comments()) {
            let change = get_change(issue);
            let may_be_reverted = change.is_some_and(|change| change.is_undo)
                || issue.is_epic() && history.count_reverts() > 0;
            let was_closed_last = last_close_time.is_some() && issue.closed_at == last_close_time;
            let is_required = !issue.is_closed() || may_be_reverted || was_closed_last;
            self.load_comments(issue, is_required).await?;
        }
        self.record_read(&export);
        Ok(build_tickets(&issues, Timestamp::now()))
    }

    async fn wait_for_poll(&self) {
        while !self.is_poll_due() {
            tokio::time::sleep(STAT_INTERVAL).await;
        }
    }

    async fn write_ticket(&self, id: &str, write: &TicketWrite, lock: &FileLock) -> Result<()> {
        let arguments: &[&str] = match write {
            // The work has landed, even if a blocker was added meanwhile.
            TicketWrite::Close => &["close", "--force", "--reason=Done by tickoff", "--", id],
            TicketWrite::Reopen => &["reopen", "--", id],
            TicketWrite::Comment(text) => &["comments", "add", "--author=tickoff", "--", id, text],
        };
        self.run_bd(arguments, Some(lock)).await.map(drop)
    }

    async fn create_ticket(&self, title: &str, body: &str) -> Result<String> {
        let [title, description] = [format!("--title={title}"), format!("--description={body}")];
        Ok(self.run_bd(&["create", "--silent", &title, &description], None).await?.trim().into())
    }

    fn list_agent_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("BD_READONLY", "true")]
    }
}

/// Returns the latest modification time of the files in `directory` that a write can change.
fn read_modification_time(directory: &Path) -> Option<SystemTime> {
    let list_entries = |path: PathBuf| path.read_dir().into_iter().flatten().flatten();
    let databases = DATABASE_DIRECTORIES.iter().flat_map(|name| list_entries(directory.join(name)));
    let database_files =
        databases.flat_map(|database| list_entries(database.path().join(".dolt/noms")));
    let activity_files = ACTIVITY_FILES.iter().map(|name| directory.join(name));
    let files = activity_files.chain(database_files.map(|entry| entry.path()));
    files.filter_map(|path| path.metadata().ok()?.modified().ok()).max()
}
