//! The stored questions about a plan, and the version of each task that an agent has examined.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use tickoff_util::secrets::redact_line;
use tickoff_util::text::compute_digest;

use super::question::{Question, QuestionStatus};
use crate::outcome::Decision;
use crate::plan::{Plan, Task, TaskKey, are_titles_similar, summarize_title};

const MAX_TITLE_CHARACTERS: usize = 200;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Clarification {
    pub questions: Vec<Question>,
    examined_tasks: BTreeMap<TaskKey, ExaminedTask>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct ExaminedTask {
    id: String,
    title: String,
    /// A hash of the task's text and of the plan's prose.
    hash: String,
}

impl Clarification {
    /// Moves the questions of each reworded task to its key in `plan`. The id alone does not identify
    /// such a task, because the user may have replaced the whole plan.
    pub fn follow_reworded_tasks(&mut self, plan: &Plan) {
        let new_tasks =
            plan.tasks.iter().filter(|task| !self.examined_tasks.contains_key(&task.key));
        let mut new_tasks_by_id: HashMap<_, _> = new_tasks.map(|task| (&task.id, task)).collect();
        let mut new_keys = HashMap::new();
        for (key, examined) in &self.examined_tasks {
            if plan.get_task(key).is_none()
                && let Some(task) = new_tasks_by_id.remove(&examined.id)
                && is_rewording(examined, task)
            {
                new_keys.insert(key.clone(), task.key.clone());
            }
        }
        for key in self.questions.iter_mut().flat_map(|question| &mut question.tasks) {
            if let Some(new_key) = new_keys.get(key) {
                key.clone_from(new_key);
            }
        }
        for (old_key, new_key) in new_keys {
            if let Some(examined) = self.examined_tasks.remove(&old_key) {
                self.examined_tasks.insert(new_key, examined);
            }
        }
    }

    /// Returns the tasks that an agent will do, and whose current text no agent has examined.
    pub fn list_unexamined_tasks<'a>(&self, plan: &'a Plan) -> Vec<&'a Task> {
        let context_hash = compute_digest(&plan.get_context());
        let is_examined = |task: &Task| {
            let examined = self.examined_tasks.get(&task.key);
            examined
                .is_some_and(|examined| examined.hash == compute_hash(plan, task, &context_hash))
        };
        let tasks =
            plan.iter_open_tasks().filter(|task| !task.is_manual && task.exclusion.is_none());
        tasks.filter(|task| !is_examined(task)).collect()
    }

    /// Records that an agent has examined `tasks`. Its `questions` replace their open ones.
    pub fn add_examination(&mut self, plan: &Plan, tasks: &[&Task], questions: Vec<Question>) {
        let keys: HashSet<_> = tasks.iter().map(|task| &task.key).collect();
        for question in &mut self.questions {
            if question.status == QuestionStatus::Open {
                question.tasks.retain(|key| !keys.contains(key));
            }
        }
        for mut question in questions {
            for earlier in self.questions.iter().filter(|earlier| earlier.text == question.text) {
                let asked_keys: HashSet<_> = earlier.tasks.iter().collect();
                question.tasks.retain(|key| !asked_keys.contains(key));
                question.default = earlier.get_suggested_answer().into();
            }
            self.questions.push(question);
        }
        self.questions.retain(|question| !question.tasks.is_empty());

        let context_hash = compute_digest(&plan.get_context());
        for task in tasks {
            let hash = compute_hash(plan, task, &context_hash);
            let examined = ExaminedTask { id: task.id.clone(), title: shorten_title(task), hash };
            self.examined_tasks.insert(task.key.clone(), examined);
        }
    }

    /// Returns the answers that apply to each task.
    pub fn list_decisions(&self) -> BTreeMap<TaskKey, Vec<Decision>> {
        let mut decisions = BTreeMap::<_, Vec<_>>::new();
        for Question { text, tasks, status, .. } in &self.questions {
            let QuestionStatus::Answered(answer) = status else { continue };
            for key in tasks {
                let decision = Decision { question: text.clone(), answer: answer.clone() };
                decisions.entry(key.clone()).or_default().push(decision);
            }
        }
        decisions
    }
}

fn compute_hash(plan: &Plan, task: &Task, context_hash: &str) -> String {
    compute_digest(&format!("{context_hash} {}", plan.compute_content_hash(task)))
}

fn shorten_title(task: &Task) -> String {
    redact_line(&task.title, MAX_TITLE_CHARACTERS)
}

fn is_rewording(examined: &ExaminedTask, task: &Task) -> bool {
    let [old, new] =
        [&examined.title, &shorten_title(task)].map(|title| summarize_title(&task.id, title));
    are_titles_similar(&old, &new)
}
