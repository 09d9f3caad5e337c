//! The persistent state of a plan that is not in its text. All runners share it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::journal::TaskIndex;
use crate::state_paths;
use tickoff_core::lifecycle::StoredSession;
use tickoff_core::outcome::{AgentQuestion, Answer, Decision};
use tickoff_core::pending::PendingState;
use tickoff_core::plan::{DependencyOverlay, Graph, InferredGraph, Plan, TaskKey};
use tickoff_sys::fs::{self, FileLock};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::secrets::redact;

const INFERRED_GRAPH_FILE: &str = "hints.json";
const LEARNED_DEPENDENCIES_FILE: &str = "needs.json";
const ORDERED_TASKS_FILE: &str = "early.json";
const USER_OVERRIDES_FILE: &str = "steering.json";
const PENDING_FILE: &str = "pending.json";
const SESSIONS_DIRECTORY: &str = "sessions";
const HISTORY_ID_FILE: &str = "effort.json";
const LAST_HISTORY_ID_FILE: &str = "last-effort.json";

/// The state files of one scope, which is one plan on one branch. Each file has its own lock.
///
/// Readers treat an unreadable file as empty. Writers rename it first, so its content is never lost.
pub struct PlanStateStore {
    directory: PathBuf,
}

/// The user's instructions for individual tasks.
#[derive(Default, Deserialize, PartialEq, Serialize)]
pub struct UserOverrides {
    /// The tasks that must not start until the user retries them.
    #[serde(rename = "skipped")]
    pub skipped_tasks: HashSet<TaskKey>,
    /// The user's messages to each task, oldest first.
    pub messages: BTreeMap<TaskKey, Vec<String>>,
    /// What agents asked, oldest first. Stored here because a task with no changes has no saved work.
    #[serde(default)]
    pub questions: BTreeMap<TaskKey, Vec<AgentQuestion>>,
    /// The time at which the user last answered or retried each task.
    #[serde(default)]
    #[serde(rename = "released")]
    pub release_times: BTreeMap<TaskKey, jiff::Timestamp>,
    /// The ids of the replies on tickets that have been added to `messages`.
    #[serde(default, skip_serializing_if = "HashSet::is_empty")]
    pub delivered_reply_ids: HashSet<String>,
    /// The answers from `tickoff clarify` that apply to each task.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub decisions: BTreeMap<TaskKey, Vec<Decision>>,
}

impl UserOverrides {
    /// Returns what the user has told `task`, oldest first, with secrets redacted.
    pub fn list_answers(&self, task: &TaskKey) -> Vec<Answer> {
        let questions = self.questions.get(task).map(Vec::as_slice).unwrap_or_default();
        let messages = self.messages.get(task).map(Vec::as_slice).unwrap_or_default();
        let redact_answer = |answer: Answer| Answer {
            question: answer.question.map(|question| redact(&question).into_owned()),
            text: redact(&answer.text).into_owned(),
        };
        let decisions = self.decisions.get(task).into_iter().flatten().map(|decision| Answer {
            question: Some(decision.question.clone()),
            text: decision.answer.clone(),
        });
        decisions.chain(Answer::from_dialogue(questions, messages)).map(redact_answer).collect()
    }
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    content: T,
}

impl PlanStateStore {
    pub fn new(state_directory: &Path, scope: &str) -> Self {
        Self { directory: state_paths::get_plans_directory(state_directory).join(scope) }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Reads the stored dependencies. An unreadable file counts as empty, which affects only scheduling.
    pub fn read_dependency_overlay(&self, includes_inferred_graph: bool) -> DependencyOverlay {
        DependencyOverlay {
            inferred_graph: includes_inferred_graph.then(|| self.read_inferred_graph()),
            learned_dependencies: self.read_file(LEARNED_DEPENDENCIES_FILE).unwrap_or_default(),
            started_too_early: self.read_file(ORDERED_TASKS_FILE).unwrap_or_default(),
        }
    }

    pub fn read_inferred_graph(&self) -> InferredGraph {
        self.read_file(INFERRED_GRAPH_FILE).unwrap_or_default()
    }

    /// Acquires the lock that is held while a planner runs, so that only one runner starts a planner.
    pub async fn acquire_planner_lock(&self) -> Result<FileLock> {
        self.lock_file(INFERRED_GRAPH_FILE).await
    }

    pub fn save_inferred_graph(&self, inferred_graph: &InferredGraph) -> Result<()> {
        self.write_file(INFERRED_GRAPH_FILE, inferred_graph)
    }

    /// Records that `task` depends on `dependency`. Returns false, and changes nothing, if that is
    /// already recorded or would create a cycle.
    pub async fn add_dependency(
        &self,
        plan: &Plan,
        task: &TaskKey,
        dependency: &TaskKey,
    ) -> Result<bool> {
        let _lock = self.lock_file(LEARNED_DEPENDENCIES_FILE).await?;
        let mut learned: BTreeMap<TaskKey, Vec<TaskKey>> =
            self.read_file_for_update(LEARNED_DEPENDENCIES_FILE)?;
        let dependencies = learned.entry(task.clone()).or_default();
        let is_new = dependency != task && !dependencies.contains(dependency);
        dependencies.push(dependency.clone());
        let is_accepted = is_new && Graph::can_add_dependencies(plan, &learned);
        if is_accepted {
            self.write_file(LEARNED_DEPENDENCIES_FILE, &learned)?;
        }
        Ok(is_accepted)
    }

    /// Prevents the inferred graph from starting `task` before the tasks that precede it in the file.
    pub async fn require_file_order(&self, task: &TaskKey) -> Result<()> {
        self.update_file(ORDERED_TASKS_FILE, |tasks: &mut HashSet<TaskKey>| {
            _ = tasks.insert(task.clone())
        })
        .await
    }

    pub fn read_overrides(&self) -> UserOverrides {
        self.read_file(USER_OVERRIDES_FILE).unwrap_or_default()
    }

    /// Fails if the stored overrides cannot be read, in which case [`Self::read_overrides`] returns none.
    pub fn validate_overrides(&self) -> Result<()> {
        fs::read_record::<Versioned<UserOverrides>>(&self.directory.join(USER_OVERRIDES_FILE))
            .map(drop)
    }

    pub fn read_messages(&self, task: &TaskKey) -> Vec<String> {
        self.read_overrides().messages.remove(task).unwrap_or_default()
    }

    /// Applies `change` to the stored overrides, under their lock.
    pub async fn update_overrides(&self, change: impl FnOnce(&mut UserOverrides)) -> Result<()> {
        self.update_file(USER_OVERRIDES_FILE, change).await
    }

    pub fn read_pending(&self) -> PendingState {
        self.read_file(PENDING_FILE).unwrap_or_default()
    }

    /// Applies `change` to the records of pending work, under their lock, and returns its result.
    pub async fn update_pending<T>(
        &self,
        change: impl FnOnce(&mut PendingState) -> T,
    ) -> Result<T> {
        let _lock = self.lock_file(PENDING_FILE).await?;
        let mut state: PendingState = self.read_file_for_update(PENDING_FILE)?;
        let previous_state = state.clone();
        let output = change(&mut state);
        if state != previous_state {
            self.write_file(PENDING_FILE, &state)?;
        }
        Ok(output)
    }

    /// Stores `text` for the agent of `task`. If the task is pending, its work goes back to the agent
    /// and needs approval again.
    pub async fn request_revision(&self, task: &TaskKey, text: String) -> Result<()> {
        // After a crash between the two updates, the message alone keeps the work from landing.
        self.update_overrides(|overrides| {
            overrides.messages.entry(task.clone()).or_default().push(text);
        })
        .await?;
        self.update_pending(|state| {
            if let Some(work) = state.work.get_mut(task) {
                work.is_approved = false;
            }
        })
        .await
    }

    /// Removes the records of `task`, which has landed as `commit` with `delivered_count` messages. The
    /// messages are counted under the lock of the records, so a concurrent `tickoff revise` is either
    /// seen here, or finds no record.
    pub async fn record_landing(
        &self,
        task: &TaskKey,
        commit: &str,
        delivered_count: usize,
    ) -> Result<()> {
        self.update_pending(|state| {
            let message_count = self.read_messages(task).len();
            state.record_landing(task, commit, [delivered_count, message_count]);
        })
        .await
    }

    pub fn read_session(&self, task: &TaskKey) -> Option<StoredSession> {
        fs::read_record(&self.get_session_path(task)).ok()?
    }

    /// Stores or deletes the session of `task`. It is not synced to disk, as a new session can replace it.
    pub fn write_session(&self, task: &TaskKey, session: Option<&StoredSession>) -> Result<()> {
        let path = self.get_session_path(task);
        let Some(session) = session else { return fs::remove_path(&path) };
        fs::create_private_dir(&self.directory.join(SESSIONS_DIRECTORY))?;
        Ok(fs_err::write(path, serde_json::to_vec(session)?)?)
    }

    fn get_session_path(&self, task: &TaskKey) -> PathBuf {
        self.directory.join(SESSIONS_DIRECTORY).join(format!("{task}.json"))
    }

    /// Returns the id that groups the plan's runs. If there is none, `new_id` is stored first.
    pub async fn ensure_history_id(&self, new_id: Option<String>) -> Result<Option<String>> {
        if let Some(new_id) = new_id {
            self.update_file(HISTORY_ID_FILE, |history_id: &mut Option<String>| {
                _ = history_id.get_or_insert(new_id)
            })
            .await?;
        }
        Ok(self.read_file(HISTORY_ID_FILE))
    }

    /// Returns the id of the history that last finished the plan.
    pub fn read_last_history_id(&self) -> Option<String> {
        self.read_file(LAST_HISTORY_ID_FILE)
    }

    /// Moves overrides to the tasks that were reworded since `previous_index`. Returns the ids of
    /// removed tasks, whose overrides are dropped.
    pub async fn migrate_overrides(
        &self,
        previous_index: &TaskIndex,
        plan: &Plan,
    ) -> Result<Vec<String>> {
        let mut removed_ids = Vec::new();
        let migrate = |UserOverrides { skipped_tasks: skipped, messages, questions, .. }: &mut UserOverrides| {
            for (old, new) in previous_index.find_reworded_tasks(plan) {
                let new = &plan.tasks[new].key;
                if skipped.remove(old) {
                    skipped.insert(new.clone());
                }
                if let Some(texts) = messages.remove(old) {
                    messages.insert(new.clone(), texts);
                }
                if let Some(task_questions) = questions.remove(old) {
                    questions.insert(new.clone(), task_questions);
                }
            }
            for task in previous_index.tasks.iter().filter(|task| !task.is_done) {
                let has_overrides = skipped.contains(&task.key) || messages.contains_key(&task.key);
                if has_overrides && plan.get_task(&task.key).is_none() {
                    skipped.remove(&task.key);
                    messages.remove(&task.key);
                    removed_ids.push(task.id.clone());
                }
            }
        };
        self.update_overrides(migrate).await?;
        Ok(removed_ids)
    }

    /// Ends the current history and removes its state. Call this when the plan has no open task.
    pub fn finish_history(&self) -> Result<()> {
        fs::ignore_not_found(fs_err::rename(
            self.directory.join(HISTORY_ID_FILE),
            self.directory.join(LAST_HISTORY_ID_FILE),
        ))?;
        [LEARNED_DEPENDENCIES_FILE, ORDERED_TASKS_FILE, USER_OVERRIDES_FILE]
            .iter()
            .try_for_each(|file_name| fs::remove_path(&self.directory.join(file_name)))
    }

    async fn update_file<T: Default + DeserializeOwned + Serialize>(
        &self,
        name: &str,
        change: impl FnOnce(&mut T),
    ) -> Result<()> {
        let _lock = self.lock_file(name).await?;
        let mut content = self.read_file_for_update(name)?;
        change(&mut content);
        self.write_file(name, &content)
    }

    /// Reads the file `name` before it is overwritten. Fails if a later version of tickoff wrote it.
    fn read_file_for_update<T: Default + DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.directory.join(name);
        if let Ok(Some(Versioned::<IgnoredAny> { format, .. })) = fs::read_record(&path)
            && format > fs::FORMAT_VERSION
        {
            let message = format!(
                "{} has format {format}, but this version of tickoff supports only {}",
                path.display(),
                fs::FORMAT_VERSION
            );
            return Err(error_with_hint(message, "upgrade tickoff, or delete the file"));
        }
        let record = fs::read_record_or_quarantine::<Versioned<T>>(&path)?;
        Ok(record.map(|record| record.content).unwrap_or_default())
    }

    async fn lock_file(&self, file_name: &str) -> Result<FileLock> {
        fs::create_private_dir(&self.directory)?;
        FileLock::acquire(&self.directory.join(file_name).with_extension("lock")).await
    }

    fn read_file<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        match fs::read_record::<Versioned<T>>(&self.directory.join(name)) {
            Ok(record) => record.map(|record| record.content),
            Err(error) => {
                tracing::debug!(%error, "ignored a plan state file");
                None
            }
        }
    }

    fn write_file(&self, name: &str, content: &impl Serialize) -> Result<()> {
        fs::write_record(
            &self.directory.join(name),
            &Versioned { format: fs::FORMAT_VERSION, content },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::assert_round_trip;

    async fn skip_task(store: &PlanStateStore) -> Result<()> {
        store
            .update_overrides(|overrides| {
                _ = overrides.skipped_tasks.insert(TaskKey::from_name("a"))
            })
            .await
    }

    fn create_store_with_overrides(state_directory: &Path, content: &str) -> PlanStateStore {
        let store = PlanStateStore::new(state_directory, "scope");
        fs::create_private_dir(&store.directory).unwrap();
        std::fs::write(store.directory.join(USER_OVERRIDES_FILE), content).unwrap();
        store
    }

    #[test]
    fn overrides_are_written_in_the_stored_format() {
        assert_round_trip::<Versioned<UserOverrides>>(concat!(
            r#"{"format":1,"content":{"skipped":["a"],"messages":{"b":["Use blue."]},"#,
            r#""questions":{"b":[{"text":"Which colour?","message_count":0}]},"#,
            r#""released":{"b":"2027-01-01T00:00:00Z"}}}"#,
        ));
    }

    #[tokio::test]
    async fn files_have_their_stored_names_and_formats() {
        let state_directory = tempfile::tempdir().unwrap();
        let store = PlanStateStore::new(state_directory.path(), "scope");
        let directory = state_directory.path().join("plans/scope");
        let assert_content = |name: &str, expected: &str| {
            let actual = std::fs::read_to_string(directory.join(name)).unwrap();
            assert_eq!(actual, format!(r#"{{"format":1,"content":{expected}}}"#));
        };

        store.require_file_order(&TaskKey::from_name("a")).await.unwrap();
        assert_content("early.json", r#"["a"]"#);

        skip_task(&store).await.unwrap();
        assert_content(
            "steering.json",
            r#"{"skipped":["a"],"messages":{},"questions":{},"released":{}}"#,
        );

        let graph = concat!(
            r#"{"records":{"b":{"id":"B","text_hash":"f","gate":"stop","is_written":true,"entry":"#,
            r#"{"after":[["a","uses it"]],"after_all":true,"is_declared":true,"files":["a"],"minutes":7}},"#,
            r#""c":{"id":"C","text_hash":"e","entry":null}}}"#,
        );
        store.save_inferred_graph(&serde_json::from_str(graph).unwrap()).unwrap();
        assert_content("hints.json", graph);

        std::fs::write(directory.join("needs.json"), r#"{"format":1,"content":{"b":["a"]}}"#)
            .unwrap();
        let learned = store.read_dependency_overlay(false).learned_dependencies;
        assert_eq!(serde_json::to_string(&learned).unwrap(), r#"{"b":["a"]}"#);

        store.ensure_history_id(Some("r1".into())).await.unwrap();
        store.ensure_history_id(Some("r2".into())).await.unwrap();
        assert_content("effort.json", r#""r1""#);
        store.finish_history().unwrap();
        assert_content("last-effort.json", r#""r1""#);
    }

    #[tokio::test]
    async fn unreadable_file_is_renamed_instead_of_overwritten() {
        let state_directory = tempfile::tempdir().unwrap();
        let unreadable = r#"{"format":1,"content":{"messages":{"b":["Use blue."]}}}"#;
        let store = create_store_with_overrides(state_directory.path(), unreadable);
        skip_task(&store).await.unwrap();

        assert_eq!(store.read_overrides().skipped_tasks.len(), 1);
        let mut entries = store.directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let renamed =
            entries.find(|path| path.to_string_lossy().contains("steering.json.unreadable-"));
        assert_eq!(std::fs::read_to_string(renamed.unwrap()).unwrap(), unreadable);
    }

    #[tokio::test]
    async fn file_of_a_later_format_is_not_changed() {
        let state_directory = tempfile::tempdir().unwrap();
        let content = r#"{"format":2,"content":{"skipped":[],"messages":{},"unknown":1}}"#;
        let store = create_store_with_overrides(state_directory.path(), content);

        let error = skip_task(&store).await.unwrap_err().to_string();
        assert!(error.contains("steering.json has format 2"), "{error}");
        assert_eq!(
            std::fs::read_to_string(store.directory.join(USER_OVERRIDES_FILE)).unwrap(),
            content
        );
    }
}
