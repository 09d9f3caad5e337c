//! The first message of a task's session. No harness can cache it, so it has only what applies.

use std::borrow::Cow;
use std::fmt::Write;

use tickoff_util::text::{format_count, truncate_line, truncate_middle};

use super::follow_up::{OUTCOME_REMINDER, RED_OUTCOME_NOTICE, format_user_messages};
use crate::outcome::{AgentQuestion, Decision};
use crate::plan::{Plan, StatusUpdate, Task, summarize_title};
use crate::testing::{TestId, format_known_failures_notice};

const NOTES_HEADING: &str = "\n\nNotes from finished tasks:";
const RUNNING_CHECK_NOTICE: &str = "\n\nAn earlier task's check may be running in another directory. \
    If a port or a database is in use, wait and try again. Do not stop that process, and do not \
    report it as a blocker.";
const MAX_NOTES_BYTES: usize = 16_000;
const MAX_EARLIER_TASKS: usize = 8;
/// Enough to show where a task's scope ends. The plan file has the rest.
const MAX_LATER_TASKS: usize = 3;
const MAX_TITLE_CHARS: usize = 80;
/// Ends a `problem` in work that 0.1.0 saved.
const LEGACY_OUTCOME_REMINDER: &str = "Then end your message with an OUTCOME line, as before.";

/// The state of a task that a new session cannot read from the plan.
#[derive(Default)]
pub struct TaskPromptContext<'a> {
    /// The user's answers from `tickoff clarify`.
    pub decisions: &'a [Decision],
    /// The directory has files from an earlier session.
    pub has_work: bool,
    /// The [repair prompt](super::format_repair_prompt) for the last rejection of that work.
    pub repair_prompt: Option<&'a str>,
    /// The [handoff](super::format_handoff) from a session whose context was full.
    pub handoff: Option<&'a str>,
    /// The final messages of earlier sessions, oldest first.
    pub replies: &'a [String],
    /// Commits and stashes of earlier sessions that are not in the files.
    pub saved_commits: &'a [String],
    /// Earlier tasks in the plan that ended without landing.
    pub unlanded_tasks: Vec<&'a Task>,
    /// Earlier tasks in the plan that are running or have not started.
    pub pending_tasks: Vec<&'a Task>,
    /// Red tasks whose work is in the directory, each with its reason.
    pub stacked_tasks: Vec<(&'a Task, &'a str)>,
    /// The updates of the finished tasks whose work is in the directory, although it has not landed.
    pub queued_updates: Vec<&'a StatusUpdate>,
    /// The tests that fail on the branch, if the base check has finished.
    pub known_failures: Vec<TestId>,
}

/// Returns the first prompt for `task`. It starts with fixed text, because a harness would read a
/// leading `/` or `-` as a command.
pub fn format_task_prompt(plan: &Plan, task: &Task, context: &TaskPromptContext) -> String {
    let mut text = match task.line {
        0 => format!("Your task ({}):\n\n", task.id),
        line => format!("Your task ({}, line {line} of the plan):\n\n", task.id),
    };
    text += &format_task(plan, task);
    text += &format_decisions(context.decisions);
    text += &format_notes(plan, &context.queued_updates);
    text += &format_task_list(
        "These earlier tasks are not done, so do not count on their work:",
        context.unlanded_tasks.iter().rev().copied(),
        MAX_EARLIER_TASKS,
    );
    text += &format_task_list(
        "These earlier tasks are not done yet. If yours needs one, end with `needs`, not `blocked`:",
        context.pending_tasks.iter().rev().copied(),
        MAX_EARLIER_TASKS,
    );
    let is_queued =
        |other: &Task| context.queued_updates.iter().any(|update| update.task == other.key);
    let later_tasks = plan
        .iter_open_tasks()
        .filter(|other| other.index > task.index && other.exclusion.is_none() && !is_queued(other));
    text += &format_task_list(
        "Next in the plan, and not yours:",
        later_tasks.take(MAX_LATER_TASKS),
        MAX_LATER_TASKS,
    );
    if !context.queued_updates.is_empty() {
        text += RUNNING_CHECK_NOTICE;
    }
    if !context.known_failures.is_empty() {
        _ = write!(text, "\n\n{}", format_known_failures_notice(&context.known_failures));
    }
    text + &format_earlier_work(context) + "\n"
}

/// Returns the agents' `questions` and the user's `user_messages` in the order they were written.
pub fn format_dialogue(questions: &[AgentQuestion], user_messages: &[String]) -> String {
    let mut text = String::new();
    let mut start = 0;
    for question in questions {
        let end = question.message_count.clamp(start, user_messages.len());
        text += &format_user_messages(&user_messages[start..end]);
        _ = writeln!(text, "\nAn earlier session stopped here: {}", question.text);
        start = end;
    }
    text + &format_user_messages(&user_messages[start..])
}

/// Returns a paragraph for each of `decisions`, to follow the text of their task.
pub(super) fn format_decisions(decisions: &[Decision]) -> String {
    let format_decision = |Decision { question, answer }: &Decision| {
        format!("\n\nThe user was asked: {question}\nThe user has decided: {answer}")
    };
    decisions.iter().map(format_decision).collect()
}

/// Returns `task` as written, with the headings and parent items above it.
pub(crate) fn format_task(plan: &Plan, task: &Task) -> String {
    let mut text = plan.get_text(task);
    let surroundings = plan.list_ancestors(task).join("\n");
    if !surroundings.is_empty() {
        _ = write!(text, "\n\nIt stands under:\n{surroundings}");
    }
    text
}

/// Returns the last `MAX_NOTES_BYTES` of the notes under finished tasks, and then in `queued_updates`.
pub(super) fn format_notes(plan: &Plan, queued_updates: &[&StatusUpdate]) -> String {
    let mut queued_notes = Vec::new();
    for update in queued_updates {
        if let Some(task) = plan.get_task(&update.task).filter(|task| !task.is_done) {
            queued_notes.extend(update.notes.iter().map(|note| (task, note.as_str())));
        }
    }
    let mut byte_count = 0;
    let all_notes = plan.iter_notes().chain(queued_notes);
    let newest_first = all_notes.rev().map(|(task, note)| format!("\n- {}: {note}", task.id));
    let notes: Vec<_> = newest_first
        .take_while(|note| {
            byte_count += note.len();
            byte_count <= MAX_NOTES_BYTES
        })
        .collect();
    if notes.is_empty() {
        return String::new();
    }
    format!("{NOTES_HEADING}{}", String::from_iter(notes.into_iter().rev()))
}

/// Returns `prompt` with the notes of finished tasks replaced by their count. The plan has them, and
/// a copy in each transcript would make the logs grow quadratically.
pub fn omit_notes(prompt: &str) -> Cow<'_, str> {
    let Some((before, rest)) = prompt.split_once(NOTES_HEADING) else { return prompt.into() };
    let (notes, after) = rest.split_at(rest.find("\n\n").unwrap_or(rest.len()));
    let note_count = notes.matches("\n- ").count();
    format!("{before}{NOTES_HEADING} [{} from the plan]{after}", format_count(note_count, "note"))
        .into()
}

/// Returns `heading` and the first `limit` of `tasks`, or nothing if `tasks` is empty.
fn format_task_list<'a>(
    heading: &str,
    mut tasks: impl Iterator<Item = &'a Task>,
    limit: usize,
) -> String {
    let mut list = String::new();
    for task in tasks.by_ref().take(limit) {
        let title = truncate_line(&summarize_title(&task.id, &task.title), MAX_TITLE_CHARS);
        _ = match task.line {
            0 => write!(list, "\n- {}: {title}", task.id),
            line => write!(list, "\n- {} (line {line}): {title}", task.id),
        };
    }
    let omitted_count = tasks.count();
    if omitted_count > 0 {
        _ = write!(list, "\n- and {omitted_count} more");
    }
    if list.is_empty() { list } else { format!("\n\n{heading}{list}") }
}

fn format_earlier_work(context: &TaskPromptContext) -> String {
    let mut text = String::new();
    for (red_task, reason) in &context.stacked_tasks {
        let title = truncate_line(&red_task.title, 200);
        _ = write!(
            text,
            "\n\nThe directory has the work of \"{title}\", which is red for now: {reason}"
        );
    }
    if !context.stacked_tasks.is_empty() {
        text += RED_OUTCOME_NOTICE;
    } else if context.has_work {
        text += "\n\nAn earlier session's work on this task is in the directory. Go on from it.";
    }
    if !context.saved_commits.is_empty() {
        _ = write!(
            text,
            "\n\nAn earlier session made these commits or stashes, which are not in the files. Read \
             one with `git show`, and apply it with `git cherry-pick` or `git stash apply`:\n{}",
            truncate_middle(&context.saved_commits.join("\n"), 4_000),
        );
    }
    for reply in context.replies {
        _ = write!(text, "\n\nAn earlier session said:\n<reply>\n{reply}\n</reply>");
    }
    if let Some(problem) = context.repair_prompt {
        _ = write!(text, "\n\n{}", problem.replace(LEGACY_OUTCOME_REMINDER, OUTCOME_REMINDER));
    }
    if let Some(handoff) = context.handoff {
        _ = write!(text, "\n\n{handoff}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_plan(text: &str) -> Plan {
        crate::markdown::parse_plan(text.as_bytes()).unwrap()
    }

    #[test]
    fn notes_are_bounded_and_the_newest_are_included() {
        let done: String =
            (1..=2000).map(|n| format!("- [x] a\n  - Note: lesson {n}.\n")).collect();
        let plan = parse_plan(&format!("{done}- [ ] b"));
        let prompt = format_task_prompt(&plan, &plan.tasks[2000], &TaskPromptContext::default());
        assert!(prompt.len() < MAX_NOTES_BYTES + 200);
        assert!(prompt.ends_with("- 1999: lesson 1999.\n- 2000: lesson 2000.\n"));
    }

    #[test]
    fn lists_of_other_tasks_are_bounded_and_start_with_the_nearest() {
        let plan = parse_plan(&format!("- [ ] {}\n", "word ".repeat(100)).repeat(200));
        let context = TaskPromptContext {
            pending_tasks: plan.tasks.iter().take(100).collect(),
            ..TaskPromptContext::default()
        };
        let prompt = format_task_prompt(&plan, &plan.tasks[100], &context);
        let ids = prompt.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(" (line"));
        let ids: Vec<_> = ids.map(|(id, _)| id).collect();
        assert_eq!(ids.join(" "), "100 99 98 97 96 95 94 93 102 103 104");
        assert!(prompt.contains("- and 92 more") && prompt.len() < 2000, "{prompt}");
    }

    #[test]
    fn a_problem_from_the_first_release_refers_to_no_earlier_turn() {
        let plan = parse_plan("- [ ] a");
        let problem = "It fails. Then end your message with an OUTCOME line, as before.";
        let context =
            TaskPromptContext { repair_prompt: Some(problem), ..TaskPromptContext::default() };
        let prompt = format_task_prompt(&plan, &plan.tasks[0], &context);
        assert!(prompt.ends_with("It fails. Then end your message with an OUTCOME line.\n"));
    }

    #[test]
    fn omitting_the_notes_keeps_what_follows_them() {
        let plan = parse_plan("- [x] a\n  - Note: one\n  - Note: two\n- [ ] b\n- [ ] c");
        let prompt = format_task_prompt(&plan, &plan.tasks[1], &TaskPromptContext::default());
        let expected = prompt.replace("\n- 1: one\n- 1: two", " [2 notes from the plan]");
        assert_eq!(omit_notes(&prompt), expected);
        assert_ne!(prompt, expected);
    }

    #[test]
    fn saved_commits_are_named() {
        let plan = parse_plan("- [ ] a");
        let saved_commits = &["abc1234 Add the parser".to_owned()];
        let prompt = format_task_prompt(
            &plan,
            &plan.tasks[0],
            &TaskPromptContext { saved_commits, ..TaskPromptContext::default() },
        );
        assert!(prompt.contains("git cherry-pick") && prompt.contains("\nabc1234 Add the parser"));
    }

    #[test]
    fn a_question_is_shown_even_if_its_messages_are_missing() {
        let question = AgentQuestion { text: "Which?".into(), message_count: 3 };
        assert_eq!(
            format_dialogue(&[question], &[]),
            "\nAn earlier session stopped here: Which?\n"
        );
    }
}
