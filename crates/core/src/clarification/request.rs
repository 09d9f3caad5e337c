//! The prompt that asks an agent for a plan's open decisions, and the validation of its response.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use tickoff_util::secrets::redact_line;
use tickoff_util::text::{compile_regex, truncate_middle};

use super::question::{Question, QuestionStatus};
use super::record::Clarification;
use crate::plan::{Plan, Task};
use crate::prompt::{MAX_CONTEXT_BYTES, format_task};

const MAX_QUESTION_COUNT: usize = 30;
const MAX_TEXT_CHARACTERS: usize = 1_000;
const MAX_PROSE_BYTES: usize = MAX_CONTEXT_BYTES / 4;
const MAX_EARLIER_QUESTIONS_BYTES: usize = MAX_CONTEXT_BYTES / 4;
const MAX_TASKS_BYTES: usize = MAX_CONTEXT_BYTES / 2;
const MAX_TASK_BYTES: usize = 20_000;

/// The tasks that one session examines.
pub struct ClarificationRequest<'a> {
    pub tasks: Vec<&'a Task>,
    /// The number of unexamined tasks that do not fit in the prompt.
    pub remaining_count: usize,
    pub prompt: String,
    /// The tasks by their `id` attribute, which is unique even if the plan repeats an id.
    tasks_by_label: HashMap<String, &'a Task>,
}

#[derive(Deserialize)]
struct Response {
    questions: Vec<ResponseQuestion>,
}

#[derive(Deserialize)]
struct ResponseQuestion {
    question: String,
    default: String,
    tasks: Vec<serde_json::Value>,
}

impl<'a> ClarificationRequest<'a> {
    /// The system prompt. [`Self::parse_response`] enforces its format and its limit.
    pub const INSTRUCTIONS: &'static str = r#"Agents will do a plan's tasks unattended, and the user is about to leave. Find the decisions that the plan leaves open, so that the user can make them now. Read the project as far as that takes, and change nothing.

Ask only where reasonable engineers would build different things, and the user would care which: behaviour, interfaces, data formats, dependencies and scope. Do not ask what the plan, the project's files or its conventions already settle, or what an agent can find out. Do not repeat an <earlier> question for the tasks that it names. Most tasks need no question.

Answer with one JSON object alone, with at most 30 questions, the most important first:

{"questions": [{"question": "Should the export include archived items?", "default": "No, only active items.", "tasks": ["T2", "T5"]}]}

- `question`: one decision, which the user can understand without reading the code.
- `default`: the answer that you recommend, written as an instruction that is complete by itself.
- `tasks`: the `id` attribute of each <task> whose work depends on the answer. Only those get it.

The list is empty if nothing is open.
"#;

    /// Returns `None` if `clarification` covers every open task of `plan` as it reads now.
    pub fn new(plan: &'a Plan, clarification: &Clarification) -> Option<Self> {
        let unexamined_tasks = clarification.list_unexamined_tasks(plan);
        let mut tasks_text = String::new();
        let mut tasks = Vec::new();
        let mut tasks_by_label = HashMap::new();
        for &task in &unexamined_tasks {
            if tasks_text.len() >= MAX_TASKS_BYTES {
                break;
            }
            let mut label = task.id.clone();
            if tasks_by_label.contains_key(&label) {
                label = format!("{label}@{}", task.index + 1);
            }
            let text = format_task(plan, task);
            let text = truncate_middle(&text, MAX_TASK_BYTES);
            _ = writeln!(tasks_text, "<task id=\"{label}\">\n{text}\n</task>");
            tasks_by_label.insert(label, task);
            tasks.push(task);
        }
        let prompt = format!(
            "The plan, without its tasks:\n\n{}\n\n{}The tasks to examine:\n\n{tasks_text}",
            truncate_middle(&plan.get_context(), MAX_PROSE_BYTES),
            truncate_middle(
                &format_earlier_questions(plan, clarification),
                MAX_EARLIER_QUESTIONS_BYTES
            ),
        );
        let remaining_count = unexamined_tasks.len() - tasks.len();
        (!tasks.is_empty()).then_some(Self { tasks, remaining_count, prompt, tasks_by_label })
    }

    /// Returns the questions in the agent's final `message`, or the reason why it is unusable.
    pub fn parse_response(&self, message: &str) -> Result<Vec<Question>, String> {
        static OBJECT_START: LazyLock<Regex> =
            LazyLock::new(|| compile_regex(r#"\{\s*"questions""#));
        // An earlier object may be a quotation of the format.
        let start = OBJECT_START.find_iter(message).last();
        let start = start.ok_or("it has no JSON object that starts with `questions`")?.start();
        let response =
            Response::deserialize(&mut serde_json::Deserializer::from_str(&message[start..]))
                .map_err(|error| {
                    redact_line(&format!("its JSON is invalid: {error}"), MAX_TEXT_CHARACTERS)
                })?;
        if response.questions.len() > MAX_QUESTION_COUNT {
            return Err(format!("it has more than {MAX_QUESTION_COUNT} questions"));
        }
        let validate = |(number, entry)| {
            self.validate_question(entry).map_err(|error| format!("question {number} {error}"))
        };
        (1..).zip(&response.questions).map(validate).collect()
    }

    fn validate_question(&self, entry: &ResponseQuestion) -> Result<Question, String> {
        let (text, default) = (
            redact_line(&entry.question, MAX_TEXT_CHARACTERS),
            redact_line(&entry.default, MAX_TEXT_CHARACTERS),
        );
        if text.is_empty() || default.is_empty() || entry.tasks.is_empty() {
            return Err("has an empty `question`, `default` or `tasks`".into());
        }
        let mut tasks = Vec::new();
        let mut task_indices = HashSet::new();
        for value in &entry.tasks {
            // An agent may write a numeric id as a number.
            let label = value.as_str().map_or_else(|| value.to_string(), String::from);
            let task = self.tasks_by_label.get(&label).ok_or_else(|| {
                format!(
                    "names `{}`, which is not the id of a <task>",
                    redact_line(&label, MAX_TEXT_CHARACTERS)
                )
            })?;
            if task_indices.insert(task.index) {
                tasks.push(task.key.clone());
            }
        }
        Ok(Question { text, default, tasks, status: QuestionStatus::Open })
    }
}

fn format_earlier_questions(plan: &Plan, clarification: &Clarification) -> String {
    let mut text = String::new();
    for question in &clarification.questions {
        let answer = match &question.status {
            QuestionStatus::Open => continue,
            QuestionStatus::Skipped => "The user leaves this to the agents.",
            QuestionStatus::Answered(answer) => answer,
        };
        let tasks = question.tasks.iter().filter_map(|key| plan.get_task(key));
        let ids = Vec::from_iter(tasks.map(|task| task.id.as_str())).join(" ");
        if !ids.is_empty() {
            _ = write!(
                text,
                "<earlier tasks=\"{ids}\">\n{}\n{answer}\n</earlier>\n\n",
                question.text
            );
        }
    }
    text
}
