//! The record that is written before a branch update, from which an interrupted one is recovered.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tickoff_core::plan::{Plan, StatusUpdate};
use tickoff_sys::fs;
use tickoff_sys::git::TreeEntry;

use super::candidate::Candidate;

#[derive(Deserialize, Serialize)]
pub struct LandingIntent {
    format: u32,
    /// The commit to land. Its status updates use canonical keys, which every process can resolve,
    /// and omit tasks that the user has just ticked or deleted.
    #[serde(flatten)]
    pub candidate: Candidate,
    #[serde(default, rename = "set_aside_files")]
    pub replaced_entries: Vec<ReplacedEntry>,
    /// Versions up to 0.3.0 store their only replaced entry in this field and the next.
    #[serde(default, rename = "set_aside", skip_serializing)]
    legacy_entry: Option<TreeEntry>,
    #[serde(default, rename = "hidden_by", skip_serializing)]
    legacy_hiding_option: Option<String>,
    /// False in records of version 0.1.0, whose `index.lock` was git's and names no owner.
    #[serde(default)]
    pub owns_index_lock: bool,
}

/// The user's index entry for a file of the plan, while the commit's entry replaces it.
#[derive(Clone, Deserialize, Serialize)]
pub struct ReplacedEntry {
    pub path: PathBuf,
    pub entry: TreeEntry,
    /// The `update-index` option with which the user hides their edits of the file.
    #[serde(rename = "hidden_by")]
    pub hiding_option: Option<String>,
}

impl LandingIntent {
    pub fn new(candidate: &Candidate, plan: &Plan) -> Self {
        let with_canonical_key = |update: &StatusUpdate| {
            let task = plan.get_task(&update.task).filter(|task| update.is_pending(task))?;
            Some(StatusUpdate { task: plan.compute_canonical_key(task), ..update.clone() })
        };
        let status_updates =
            candidate.status_updates.iter().filter_map(with_canonical_key).collect();
        Self {
            format: fs::FORMAT_VERSION,
            candidate: Candidate { status_updates, ..candidate.clone() },
            replaced_entries: Vec::new(),
            legacy_entry: None,
            legacy_hiding_option: None,
            owns_index_lock: true,
        }
    }

    /// Converts a record of an earlier version, whose plan is the file at `plan_path`.
    pub fn upgrade(&mut self, plan_path: Option<&Path>) {
        if let Some((entry, path)) = self.legacy_entry.take().zip(plan_path) {
            let hiding_option = self.legacy_hiding_option.take();
            self.replaced_entries.push(ReplacedEntry { path: path.into(), entry, hiding_option });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tickoff_core::markdown::parse_plan;
    use tickoff_core::plan::Task;

    use super::*;

    fn create_stored_record() -> Value {
        json!({
            "format": 1,
            "commit": "c2",
            "parent": "c1",
            "references": ["refs/tickoff/scope/a"],
            "ticks": [{
                "task": "a-do-a-36046b9971",
                "notes": ["a note"],
                "summaries": ["a summary"],
                "is_undone": false,
            }],
            "plan_is_tracked": true,
            "set_aside_files": [{
                "path": "plan.md",
                "entry": {"mode": "100644", "oid": "b1"},
                "hidden_by": "--skip-worktree",
            }],
            "owns_index_lock": true,
        })
    }

    #[test]
    fn record_is_written_in_the_stored_format_without_tasks_that_are_already_ticked() {
        let plan = parse_plan(b"- [ ] A: Do A\n- [x] B: Do B\n").unwrap();
        let create_update = |task: &Task| StatusUpdate {
            task: task.key.clone(),
            notes: vec!["a note".into()],
            summaries: vec!["a summary".into()],
            is_undo: false,
        };
        let candidate = Candidate {
            commit: "c2".into(),
            parent: "c1".into(),
            saved_work_refs: vec!["refs/tickoff/scope/a".into()],
            status_updates: plan.tasks.iter().map(create_update).collect(),
            plan_is_tracked: true,
        };
        let mut intent = LandingIntent::new(&candidate, &plan);
        intent.replaced_entries.push(ReplacedEntry {
            path: "plan.md".into(),
            entry: TreeEntry { mode: "100644".into(), oid: "b1".into() },
            hiding_option: Some("--skip-worktree".into()),
        });
        assert_eq!(serde_json::to_value(&intent).unwrap(), create_stored_record());
    }

    #[test]
    fn record_with_one_replaced_entry_of_an_earlier_version_is_upgraded() {
        let mut record = create_stored_record();
        record.as_object_mut().unwrap().remove("set_aside_files");
        record["set_aside"] = json!({"mode": "100644", "oid": "b1"});
        record["hidden_by"] = json!("--skip-worktree");
        let mut intent: LandingIntent = serde_json::from_value(record).unwrap();
        intent.upgrade(Some(Path::new("plan.md")));
        assert_eq!(serde_json::to_value(&intent).unwrap(), create_stored_record());
    }

    #[test]
    fn record_is_read_without_losing_a_field() {
        let intent: LandingIntent = serde_json::from_value(create_stored_record()).unwrap();
        assert_eq!(serde_json::to_value(&intent).unwrap(), create_stored_record());
    }
}
