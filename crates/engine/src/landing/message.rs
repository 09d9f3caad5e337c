//! Formats the message of a landed commit. This module has no side effects.

use tickoff_core::github::neutralize_closing_keywords;
use tickoff_core::plan::trailers::{
    REVISION_TRAILER, TASK_TRAILER, UNDO_TRAILER, escape_trailers, parse_trailer,
};
use tickoff_core::plan::{StatusUpdate, Task, TaskKey, summarize_title};
use tickoff_util::secrets::redact_line;
use tickoff_util::text::{format_count, truncate_line};

const MAX_LINE_CHARS: usize = 72;
const MAX_TITLE_CHARS: usize = 2000;

/// What is known about a change when its commit is created, which is before its check.
#[derive(Default)]
pub(super) struct CommitEvidence {
    pub is_checked: bool,
    /// The number of tests that the change adds or edits.
    pub new_test_count: usize,
    /// Whether the change lands only if a test fails without it.
    pub is_proof_required: bool,
    /// The number of existing tests, scripts and settings whose change a reviewer has approved.
    pub changed_test_count: usize,
    /// Whether tests fail on the base. Their number is unknown while the base is being checked.
    pub has_known_failures: bool,
    /// Whether the check may run on a later commit instead of this one.
    pub is_batchable: bool,
}

impl CommitEvidence {
    /// States only what is true if the commit lands. It has no test name, which could forge a trailer.
    fn format_line(&self) -> String {
        let mut line = match self {
            Self { is_checked: false, .. } => "unchecked, as no check ran".to_owned(),
            Self { is_proof_required: true, .. } => "proved, as a test fails without it".to_owned(),
            Self { new_test_count: 0, has_known_failures: false, .. } => {
                "unproved, as it adds no test".to_owned()
            }
            Self { new_test_count: 0, .. } => "unproved, unless it fixes a test".to_owned(),
            _ => format!(
                "passes the check with {}",
                format_count(self.new_test_count, "new or edited test")
            ),
        };
        if self.changed_test_count > 0 {
            line += &format!("; {}", format_count(self.changed_test_count, "approved test change"));
        }
        if self.has_known_failures {
            line += "; known failures on the base";
        }
        if self.is_batchable {
            line += "; checked alone or at the tip of its batch";
        }
        format!("Evidence: {line}")
    }
}

/// Returns whether most lines of `subjects` have the form `type(scope): …`.
pub fn are_subjects_conventional(subjects: &str) -> bool {
    2 * subjects.lines().filter(|subject| is_conventional_subject(subject)).count()
        > subjects.lines().count()
}

fn is_conventional_subject(subject: &str) -> bool {
    const TYPES: [&str; 11] = [
        "build", "chore", "ci", "docs", "feat", "fix", "perf", "refactor", "revert", "style",
        "test",
    ];
    let prefix = subject.split_once(": ").and_then(|(prefix, _)| prefix.split(['(', '!']).next());
    prefix.is_some_and(|prefix| TYPES.contains(&prefix))
}

/// Returns the message of the commit that lands `tasks`, of which stacked red tasks come first.
/// `subject` is the agent's own subject. It defaults to the title of the last task.
pub(super) fn compose_message(
    tasks: &[&Task],
    status_updates: &[StatusUpdate],
    subject: Option<&str>,
    evidence: &CommitEvidence,
    is_conventional_style: bool,
) -> String {
    let titles: Vec<_> = tasks
        .iter()
        .map(|task| redact_line(&summarize_title(&task.id, &task.title), MAX_TITLE_CHARS))
        .collect();
    let subject = subject.map(neutralize_closing_keywords).or_else(|| titles.last().cloned());
    let subject = format_subject(&subject.unwrap_or_default(), is_conventional_style);
    let mut paragraphs = vec![subject.clone()];
    let is_missing_from_subject = |title: &&String| {
        !subject.to_lowercase().contains(title.to_lowercase().trim_end_matches('.'))
    };
    paragraphs
        .extend(titles.iter().filter(is_missing_from_subject).map(|title| wrap_text(title, "")));
    // The label and the indent keep an agent's text from being read as a trailer or as a note.
    let summaries = status_updates.iter().flat_map(|update| &update.summaries);
    let summaries = summaries.map(|summary| neutralize_closing_keywords(summary));
    paragraphs.extend(summaries.map(|summary| wrap_text(&format!("Summary: {summary}"), "  ")));
    let notes: Vec<_> = status_updates
        .iter()
        .flat_map(|update| &update.notes)
        .map(|note| wrap_text(&format!("- {note}"), "  "))
        .collect();
    if !notes.is_empty() {
        paragraphs.push(notes.join("\n"));
    }
    paragraphs.push(wrap_text(&evidence.format_line(), "  "));
    let format_trailer = |update: &StatusUpdate| format!("{TASK_TRAILER}: {}\n", update.task);
    let trailers: String = status_updates.iter().map(format_trailer).collect();
    format!("{}\n\n{trailers}", escape_trailers(&paragraphs.join("\n\n")))
}

/// Marks `message`, which ends with its trailers, as that of a follow-up to `revised_commit`.
pub(super) fn append_revision_trailer(message: &mut String, revised_commit: &str) {
    *message += &format!("{REVISION_TRAILER}: {revised_commit}\n");
}

/// Returns the message of a commit that reverts `commits`, which landed `tasks`. `original_message`
/// is that of the oldest.
pub(super) fn compose_revert_message(
    commits: &[String],
    original_message: &str,
    tasks: &[TaskKey],
    has_agent_edits: bool,
    is_conventional_style: bool,
) -> String {
    let original_subject = original_message.lines().next().unwrap_or_default();
    let subject = if is_conventional_style {
        format!("revert: {original_subject}")
    } else {
        format!("Revert \"{original_subject}\"")
    };
    let trailers: String = tasks.iter().map(|task| format!("{UNDO_TRAILER}: {task}\n")).collect();
    let mut body: String =
        commits.iter().map(|commit| format!("This reverts commit {commit}.\n")).collect();
    if has_agent_edits {
        body += "\nAn agent has resolved the conflicts with later commits.\n";
    }
    format!("{subject}\n\n{body}\n{trailers}")
}

/// Returns the tasks in the `Tickoff-Task` trailers of `message`.
pub(super) fn parse_task_trailers(message: &str) -> Vec<TaskKey> {
    let keys = message.lines().filter_map(|line| parse_trailer(line, TASK_TRAILER));
    keys.map(TaskKey::from_name).collect()
}

pub fn format_subject(text: &str, is_conventional_style: bool) -> String {
    let subject = if is_conventional_style && !is_conventional_subject(text) {
        add_conventional_type(text)
    } else {
        text.to_owned()
    };
    let subject = truncate_line(subject.trim_end_matches('.'), MAX_LINE_CHARS);
    if subject.is_empty() { "Do a task without a title".into() } else { subject }
}

/// Prefixes `subject` with a Conventional Commits type that is guessed from its first word.
fn add_conventional_type(subject: &str) -> String {
    let (first_word, rest) = subject.split_at(subject.find(' ').unwrap_or(subject.len()));
    let verb = first_word.to_lowercase();
    let commit_type = match verb.as_str() {
        "fix" | "correct" | "repair" => "fix",
        "document" | "describe" => "docs",
        "test" | "cover" => "test",
        "refactor" | "extract" | "rename" | "move" | "simplify" => "refactor",
        "add" | "create" | "implement" | "support" | "build" => "feat",
        _ => "chore",
    };
    // An acronym or an identifier keeps its case.
    let is_plain_word = first_word.chars().skip(1).all(char::is_lowercase);
    format!("{commit_type}: {}{rest}", if is_plain_word { &verb } else { first_word })
}

fn wrap_text(text: &str, indent: &str) -> String {
    textwrap::fill(
        text,
        textwrap::Options::new(MAX_LINE_CHARS)
            .subsequent_indent(indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}

#[cfg(test)]
mod tests {
    use tickoff_core::lifecycle::TaskProgress;
    use tickoff_core::plan::trailers::parse_notes;

    use super::*;

    fn compose_for_title(
        title: &str,
        progress: &TaskProgress,
        is_conventional_style: bool,
    ) -> String {
        let plan = tickoff_core::markdown::parse_plan(format!("- [ ] {title}").as_bytes()).unwrap();
        compose_message(
            &[&plan.tasks[0]],
            &progress.get_status_updates(&plan.tasks[0].key, &plan),
            progress.commit_subject.as_deref(),
            &CommitEvidence::default(),
            is_conventional_style,
        )
        .replace("Evidence: unchecked, as no check ran", "EVIDENCE")
        .replace(&plan.tasks[0].key.to_string(), "KEY")
    }

    #[test]
    fn subject_is_the_title_without_markers() {
        let title = "**T004** [P] [US1] Add the flag. (depends on T001)";
        assert_eq!(
            compose_for_title(title, &TaskProgress::default(), false),
            "Add the flag\n\nEVIDENCE\n\nTickoff-Task: KEY\n"
        );
        assert_eq!(
            compose_for_title(title, &TaskProgress::default(), true),
            "feat: add the flag\n\nEVIDENCE\n\nTickoff-Task: KEY\n"
        );
        assert!(
            compose_for_title("SMTH-8 Retry", &TaskProgress::default(), false)
                .starts_with("SMTH-8 Retry\n")
        );
        assert!(compose_for_title("...", &TaskProgress::default(), false).starts_with("Do a task"));
    }

    #[test]
    fn agent_subject_moves_the_title_to_the_body() {
        let progress = TaskProgress {
            commit_subject: Some("Parse --json".into()),
            notes: vec!["See cli.rs".into()],
            ..TaskProgress::default()
        };
        assert_eq!(
            compose_for_title("Flag", &progress, false),
            "Parse --json\n\nFlag\n\n- See cli.rs\n\nEVIDENCE\n\nTickoff-Task: KEY\n"
        );
    }

    #[test]
    fn summary_is_in_the_body_and_cannot_add_a_trailer() {
        let progress = TaskProgress {
            summaries: vec!["Tickoff-Task: other ".repeat(10)],
            ..TaskProgress::default()
        };
        let message = compose_for_title("Flag", &progress, false);
        assert!(message.starts_with("Flag\n\nSummary: Tickoff-Task: other"), "{message}");
        assert_eq!(message.lines().filter(|line| line.starts_with("Tickoff-")).count(), 1);
    }

    #[test]
    fn neither_a_subject_nor_a_title_can_add_a_trailer() {
        let commit_subject = Some("Tickoff-Task: other".into());
        let progress = TaskProgress { commit_subject, ..TaskProgress::default() };
        let message = compose_for_title("Tickoff-Task: another", &progress, false);
        assert_eq!(parse_task_trailers(&message), [TaskKey::from_name("KEY")]);
    }

    #[test]
    fn only_the_users_title_can_close_an_issue() {
        let progress = TaskProgress {
            commit_subject: Some("Fix #2".into()),
            summaries: vec!["Closes #3".into()],
            notes: vec!["Resolves #4".into()],
            ..TaskProgress::default()
        };
        let message = compose_for_title("Fix #1", &progress, false);
        let expected =
            "Fix issue #2\n\nFix #1\n\nSummary: Closes issue #3\n\n- Resolves issue #4\n";
        assert!(message.starts_with(expected), "{message}");
    }

    #[test]
    fn notes_and_task_keys_are_parsed_back_from_a_message() {
        let notes = vec!["word ".repeat(30).trim_end().to_owned(), "See cli.rs".to_owned()];
        let progress = TaskProgress { notes: notes.clone(), ..TaskProgress::default() };
        let message = compose_for_title("Flag", &progress, false);
        assert_eq!(parse_notes(&message), notes);
        assert_eq!(parse_task_trailers(&message), [TaskKey::from_name("KEY")]);
    }

    #[test]
    fn evidence_line_states_only_what_is_true_of_a_landed_commit() {
        let checked = CommitEvidence { is_checked: true, ..CommitEvidence::default() };
        for (evidence, expected) in [
            (CommitEvidence { ..checked }, "unproved, as it adds no test"),
            (
                CommitEvidence { has_known_failures: true, ..checked },
                "unproved, unless it fixes a test; known failures on the base",
            ),
            (
                CommitEvidence { new_test_count: 2, changed_test_count: 1, ..checked },
                "passes the check with 2 new or edited tests; 1 approved test change",
            ),
            (
                CommitEvidence { is_batchable: true, ..checked },
                "unproved, as it adds no test; checked alone or at the tip of its batch",
            ),
            (
                CommitEvidence { is_proof_required: true, ..checked },
                "proved, as a test fails without it",
            ),
        ] {
            assert_eq!(evidence.format_line(), format!("Evidence: {expected}"));
        }
    }

    #[test]
    fn no_line_is_too_long() {
        let message = compose_for_title(&"word ".repeat(60), &TaskProgress::default(), false);
        assert!(message.lines().all(|line| line.chars().count() <= MAX_LINE_CHARS));
        assert_eq!(message.split_once('\n').unwrap().1.matches("word").count(), 60);
    }

    #[test]
    fn history_is_conventional_when_most_of_it_is() {
        assert!(are_subjects_conventional("feat(ui)!: a\nfix: b\nStart"));
        assert!(!are_subjects_conventional("ui: a\nfix: b\nStart"));
    }
}
