//! The task source for a plan that is stored in a file or a directory, in any format.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rustix::fs::Access;
use tickoff_core::markdown::MarkdownFormat;
use tickoff_core::plan::{
    Field, FileEdit, Graph, NewTask, Plan, PlanDocument, PlanEdit, PlanFiles, PlanFormat,
    SINGLE_FILE, StatusChange, StatusUpdate, Task, TaskKey, TaskSelector,
};
use tickoff_sys::git::{Oid, Repo};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::Document;
use tracing::debug;

use super::file_layout::FileLayout;
use super::task_source::{SourceFuture, TaskSource, VersionedSource};

/// An editor that saves a file can leave it missing, empty or incomplete briefly, so a read is retried.
const MAX_READ_RETRIES: usize = 20;
const READ_RETRY_DELAY: Duration = Duration::from_millis(25);

/// The time of an update that git has applied is never taken, so the oldest times are evicted.
const MAX_UPDATE_TIMES: usize = 1024;

pub struct FileSource {
    name: String,
    layout: FileLayout,
    cache: RefCell<Rc<CachedVersion>>,
    /// The time in the commit of each pending status update. The user's index and files get the
    /// same time, so that they do not differ from that commit.
    update_times: RefCell<HashMap<TaskKey, Timestamp>>,
}

struct CachedVersion {
    files: PlanFiles,
    document: Rc<dyn PlanDocument>,
}

impl FileSource {
    pub fn open(name: String, layout: FileLayout) -> Result<Self> {
        let files = layout.store.read_files()?;
        let document = layout.format.parse(&files, None)?;
        Ok(Self::from_version(name, layout, CachedVersion { files, document }))
    }

    /// Creates a source with no cached tasks.
    pub fn from_missing_files(layout: FileLayout) -> Result<Self> {
        let files = PlanFiles::new();
        let document = MarkdownFormat.parse(&files, None)?;
        let name = layout.path.display().to_string();
        Ok(Self::from_version(name, layout, CachedVersion { files, document }))
    }

    fn from_version(name: String, layout: FileLayout, version: CachedVersion) -> Self {
        let cache = RefCell::new(Rc::new(version));
        Self { name, layout, cache, update_times: RefCell::default() }
    }

    fn get_cached_version(&self) -> Rc<CachedVersion> {
        self.cache.borrow().clone()
    }

    /// Loads and caches the version on the disk.
    async fn load_version(&self) -> Result<Rc<CachedVersion>> {
        for _ in 0..MAX_READ_RETRIES {
            match self.try_load_complete_version() {
                Ok(version) => return Ok(version),
                Err(error) => debug!(plan = self.name, %error, "cannot read the plan; retrying"),
            }
            tokio::time::sleep(READ_RETRY_DELAY).await;
        }
        let load_files = || {
            fs_err::metadata(&self.layout.path)?;
            self.cache_files(self.layout.store.read_files()?)
        };
        load_files().with_context(|| format!("cannot read the plan {}", self.name))
    }

    fn try_load_complete_version(&self) -> Result<Rc<CachedVersion>> {
        let files = self.layout.store.read_files()?;
        let cached = self.get_cached_version();
        let has_content =
            |files: &PlanFiles, name: &str| files.get(name).is_some_and(|file| !file.is_empty());
        let is_lost =
            |name: &String| !has_content(&files, name) && has_content(&cached.files, name);
        if files.is_empty() && !self.layout.path.is_dir() || cached.files.keys().any(is_lost) {
            bail!("a file is missing or empty");
        }
        self.cache_files(files)
    }

    fn cache_files(&self, files: PlanFiles) -> Result<Rc<CachedVersion>> {
        let cached = self.get_cached_version();
        if files == cached.files {
            return Ok(cached);
        }
        let document = match cached.document.derive_version(&files) {
            Some(document) => document,
            None => self.layout.format.parse(&files, Some(cached.document.plan()))?,
        };
        debug!(
            plan = self.name,
            task_count = document.plan().tasks.len(),
            open_count = document.plan().iter_open_tasks().count(),
            "loaded a new version of the plan"
        );
        self.cache.replace(Rc::new(CachedVersion { files, document }));
        Ok(self.get_cached_version())
    }

    /// Applies `edits` in order. Stops and returns false at a file that differs from `version`.
    fn apply_edits(&self, version: &CachedVersion, edits: &[FileEdit]) -> Result<bool> {
        self.ensure_writable()?;
        for edit in edits {
            let expected = version.files.get(&edit.name).map(|content| content.as_slice());
            let result = self.layout.store.compare_and_swap(edit, expected);
            if !result.with_context(|| format!("cannot write the plan {}", self.name))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn build_appending_edits(&self, section: &str, tasks: &[NewTask]) -> Result<Vec<FileEdit>> {
        let edits =
            self.get_cached_version().document.append_tasks(section, tasks, Timestamp::now());
        edits.with_context(|| format!("cannot append tasks to {}", self.name))
    }

    /// Returns the files of the plan in `commit`, or `None` if it does not contain the plan.
    async fn read_committed_files(&self, repo: &Repo, commit: &Oid) -> Result<Option<PlanFiles>> {
        let Ok(path) = self.layout.path.strip_prefix(&repo.root) else { return Ok(None) };
        if repo.objects.find_entry(commit, path).await?.is_none() {
            return Ok(None);
        }
        self.layout.store.read_committed_files(repo, commit).await.map(Some)
    }
}

impl TaskSource for FileSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn path(&self) -> &Path {
        &self.layout.path
    }

    fn as_versioned(&self) -> Option<&dyn VersionedSource> {
        Some(self)
    }

    fn load_tasks(&self) -> SourceFuture<'_, Rc<Plan>> {
        Box::pin(async { Ok(self.load_version().await?.document.plan().clone()) })
    }

    fn get_cached_plan(&self) -> Rc<Plan> {
        self.get_cached_version().document.plan().clone()
    }

    fn get_cached_text(&self) -> String {
        let version = self.get_cached_version();
        match version.files.get(SINGLE_FILE).map(|content| Document::decode(content)) {
            Some(Ok(document)) => document.text,
            _ => version.document.plan().format_checklist(),
        }
    }

    fn is_unchanged(&self) -> bool {
        self.layout.store.read_files().is_ok_and(|files| files == self.get_cached_version().files)
    }

    fn get_modified_time(&self) -> Option<SystemTime> {
        self.layout.store.read_modification_time()
    }

    fn ensure_writable(&self) -> Result<()> {
        let path = self.path();
        for path in [path, path.parent().unwrap_or(path)] {
            rustix::fs::access(path, Access::WRITE_OK).map_err(|error| {
                error_with_hint(
                    format!("ticks cannot be written to {}: {error}", path.display()),
                    "make the plan and its directory writable",
                )
            })?;
        }
        Ok(())
    }

    fn update_status<'a>(
        &'a self,
        selector: TaskSelector<'a>,
        change: StatusChange<'a>,
    ) -> SourceFuture<'a, ()> {
        Box::pin(async move {
            loop {
                let version = self.load_version().await?;
                let document = &version.document;
                let Some(task) = selector.find_task(document.plan()) else {
                    debug!(?selector, "the task to update is not in the plan");
                    return Ok(());
                };
                let time = self.update_times.borrow_mut().remove(&task.key);
                let time = time.unwrap_or_else(Timestamp::now);
                let Some(content) = document.edit_status(task, change, time) else { return Ok(()) };
                let edit = FileEdit { name: document.get_file_name(task).into(), content };
                if self.apply_edits(&version, &[edit])? {
                    debug!(task = %task.key, was_done = task.is_done, "updated the status in the plan");
                    return Ok(());
                }
            }
        })
    }

    fn write_dependencies<'a>(&'a self, plan: &'a Plan, graph: &'a Graph) -> SourceFuture<'a, ()> {
        Box::pin(async move {
            let version = self.load_version().await?;
            if std::ptr::eq(plan, &**version.document.plan())
                && self.apply_edits(&version, &version.document.insert_dependencies(graph)?)?
            {
                return self.load_version().await.map(drop);
            }
            Err(error_with_hint(
                "the dependencies were not written, because the plan was edited during the command",
                "run the command again",
            ))
        })
    }

    fn add_task<'a>(&'a self, text: &'a str) -> SourceFuture<'a, String> {
        Box::pin(async move {
            loop {
                let version = self.load_version().await?;
                let (id, edits) = version.document.add_task(text, Timestamp::now())?;
                if self.apply_edits(&version, &edits)? {
                    return Ok(id);
                }
            }
        })
    }

    fn ensure_appendable(&self) -> Result<()> {
        self.ensure_writable()?;
        let title = Field { label: "Sample", text: "task".into() };
        self.build_appending_edits("Sample", &[NewTask { title, details: Vec::new() }]).map(drop)
    }

    fn append_tasks<'a>(
        &'a self,
        section: &'a str,
        select_tasks: &'a dyn Fn(&Plan) -> Vec<NewTask>,
    ) -> SourceFuture<'a, usize> {
        Box::pin(async move {
            loop {
                let version = self.load_version().await?;
                let tasks = select_tasks(version.document.plan());
                if tasks.is_empty()
                    || self.apply_edits(&version, &self.build_appending_edits(section, &tasks)?)?
                {
                    return Ok(tasks.len());
                }
            }
        })
    }
}

impl VersionedSource for FileSource {
    fn load_commit<'a>(
        &'a self,
        repo: &'a Repo,
        commit: &'a Oid,
    ) -> SourceFuture<'a, Option<Rc<Plan>>> {
        Box::pin(async move {
            let Some(files) = self.read_committed_files(repo, commit).await? else {
                return Ok(None);
            };
            let version = self.cache_files(files);
            let version = version.with_context(|| format!("cannot read the plan {}", self.name))?;
            Ok(Some(version.document.plan().clone()))
        })
    }

    fn parse_commit<'a>(
        &'a self,
        repo: &'a Repo,
        commit: &'a Oid,
    ) -> SourceFuture<'a, Option<Rc<Plan>>> {
        Box::pin(async move {
            let Some(files) = self.read_committed_files(repo, commit).await? else {
                return Ok(None);
            };
            let document = self.layout.format.parse(&files, Some(&self.get_cached_plan()));
            Ok(document.ok().map(|document| document.plan().clone()))
        })
    }

    fn get_task_path(&self, task: &Task) -> PathBuf {
        self.layout.store.get_path(self.get_cached_version().document.get_file_name(task))
    }

    fn set_update_time(&self, updates: &[StatusUpdate], time: Timestamp) {
        let entries = updates.iter().map(|update| (update.task.clone(), time));
        let mut update_times = self.update_times.borrow_mut();
        update_times.extend(entries);
        while update_times.len() > MAX_UPDATE_TIMES
            && let Some(oldest) = update_times.values().min().copied()
            && oldest < time
        {
            update_times.retain(|_, time| *time != oldest);
        }
    }

    fn apply_updates_to_content(
        &self,
        content: &[u8],
        plan: &Plan,
        updates: &[StatusUpdate],
    ) -> Option<Vec<u8>> {
        let time = self.update_times.borrow().get(&updates.first()?.task).copied();
        let time = time.unwrap_or_else(Timestamp::now);
        self.get_cached_version().document.edit_statuses_in(content, plan, updates, time)
    }

    fn classify_edit(
        &self,
        path: &Path,
        old: Option<&[u8]>,
        new: &[u8],
        key: &TaskKey,
    ) -> PlanEdit {
        let name = self.layout.store.get_name(path).unwrap_or_default();
        let edit = FileEdit { name: name.into(), content: new.to_vec() };
        self.get_cached_version().document.classify_file_edit(old, &edit, key)
    }

    fn restore_if_missing(&self) -> Result<bool> {
        if self.path().exists() {
            return Ok(false);
        }
        debug!(plan = self.name, "restoring the missing plan");
        for (name, content) in &self.get_cached_version().files {
            let edit = FileEdit { name: name.clone(), content: content.to_vec() };
            self.layout.store.compare_and_swap(&edit, None)?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::open_source;

    const COMPLETE: StatusChange = StatusChange::Complete { notes: &[] };

    fn create_source(content: &str) -> (tempfile::TempDir, Rc<dyn TaskSource>) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("PLAN.md");
        std::fs::write(&path, content).unwrap();
        (directory, open_source(&path).unwrap())
    }

    #[tokio::test]
    async fn a_status_update_preserves_an_edit_made_after_loading() {
        let (_directory, source) = create_source("- [ ] Add the flag\n");
        let key = source.get_cached_plan().tasks[0].key.clone();
        std::fs::write(source.path(), "- [ ] Other\n- [ ] Add the JSON flag\n").unwrap();
        source.update_status(TaskSelector::Key(&key), COMPLETE).await.unwrap();
        let content = std::fs::read_to_string(source.path()).unwrap();
        assert_eq!(content, "- [ ] Other\n- [x] Add the JSON flag\n");
    }

    #[tokio::test]
    async fn dependencies_are_not_written_to_an_edited_plan() {
        let (_directory, source) = create_source("- [ ] a\n");
        let plan = source.get_cached_plan();
        let graph = Graph::new(&plan, tickoff_core::plan::TaskOrder::Auto);
        std::fs::write(source.path(), "- [ ] b\n").unwrap();
        assert!(source.write_dependencies(&plan, &graph).await.is_err());
        assert_eq!(std::fs::read_to_string(source.path()).unwrap(), "- [ ] b\n");
    }
}
