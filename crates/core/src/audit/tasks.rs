//! Converts findings to tasks, except those that an earlier audit has already added.

use tickoff_util::text::split_words;

use super::finding::{Citation, Finding};
use crate::plan::{Field, NewTask, Plan};

const REQUIREMENT_LABEL: &str = "Requirement";

/// Returns a task for each of `findings` that no open task of `plan` covers.
///
/// An agent words a finding differently each time, so a task also covers a finding that cites the
/// same requirement. It covers only one, because a line can state several requirements. A done task
/// covers none: the finding shows that its work was not sufficient.
pub fn select_new_tasks(plan: &Plan, findings: &[Finding]) -> Vec<NewTask> {
    let mut open_tasks: Vec<_> = plan
        .iter_open_tasks()
        .map(|task| OpenTask {
            title: normalize_text(&task.title),
            lines: plan.get_text(task).lines().map(normalize_text).collect(),
        })
        .collect();
    let mut findings: Vec<_> = findings.iter().collect();
    findings.retain(|finding| {
        let title = normalize_text(&format!("{} {}", finding.kind.get_label(), finding.task));
        !remove_first_match(&mut open_tasks, |task| task.title == title)
    });
    findings.retain(|finding| {
        !remove_first_match(&mut open_tasks, create_requirement_matcher(&finding.requirement))
    });
    findings.into_iter().map(convert_finding).collect()
}

/// The normalized text of an open task.
struct OpenTask {
    title: String,
    lines: Vec<String>,
}

fn remove_first_match(tasks: &mut Vec<OpenTask>, matches: impl Fn(&OpenTask) -> bool) -> bool {
    tasks.iter().position(matches).map(|index| tasks.remove(index)).is_some()
}

/// The matcher ignores the line number, which changes when lines are inserted above the requirement.
fn create_requirement_matcher(requirement: &Citation) -> impl Fn(&OpenTask) -> bool {
    let prefix = normalize_text(&format!("{REQUIREMENT_LABEL} {}", requirement.file));
    let expected_text = normalize_text(&requirement.text);
    move |task| {
        let fields = task.lines.iter().filter_map(|line| line.strip_prefix(&prefix));
        fields.filter_map(|field| field.split_once(' ')).any(|(_, text)| text == expected_text)
    }
}

/// Returns the lowercase words of `text`, each followed by a space. This removes the punctuation
/// with which a task source formats and escapes a field.
fn normalize_text(text: &str) -> String {
    split_words(text).map(|word| word.to_lowercase() + " ").collect()
}

fn convert_finding(finding: &Finding) -> NewTask {
    let details = [
        ("Details", finding.details.clone()),
        (REQUIREMENT_LABEL, finding.requirement.to_string()),
        ("Code", finding.code.as_ref().map(Citation::to_string).unwrap_or_default()),
    ];
    let details = details.into_iter().filter(|(_, text)| !text.is_empty());
    NewTask {
        title: Field { label: finding.kind.get_label(), text: finding.task.clone() },
        details: details.map(|(label, text)| Field { label, text }).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::FindingKind;
    use crate::markdown::parse_plan;

    /// Each of `findings` is a title and the text of its requirement.
    fn select_titles(checkbox: &str, findings: &[(&str, &str)]) -> Vec<String> {
        let text = format!(
            "- {checkbox} Missing: `Retry after errors`\n  - Requirement: spec.md:2: Retry, and log.\n"
        );
        let create_finding = |&(task, text): &(&str, &str)| Finding {
            kind: FindingKind::Missing,
            task: task.into(),
            details: String::new(),
            requirement: Citation { file: "spec.md".into(), line: 7, text: text.into() },
            code: None,
        };
        let findings: Vec<_> = findings.iter().map(create_finding).collect();
        let tasks = select_new_tasks(&parse_plan(text.as_bytes()).unwrap(), &findings);
        tasks.into_iter().map(|task| task.title.text).collect()
    }

    #[test]
    fn an_open_task_covers_a_finding_with_its_title_or_its_requirement() {
        let findings = [("retry after errors.", "Other"), ("Export", "Export CSV.")];
        assert_eq!(select_titles("[ ]", &findings), ["Export"]);
        let findings = [("Log", "And log."), ("Add retries", "Retry, and log.")];
        assert_eq!(select_titles("[ ]", &findings), ["Log"]);
    }

    #[test]
    fn an_open_task_covers_only_one_finding_of_its_requirement() {
        let findings = [("Log", "Retry, and log."), ("Retry after errors", "Retry, and log.")];
        assert_eq!(select_titles("[ ]", &findings), ["Log"]);
    }

    #[test]
    fn a_done_task_covers_no_finding() {
        let findings = [("Retry after errors", "Retry, and log.")];
        assert_eq!(select_titles("[x]", &findings), ["Retry after errors"]);
    }
}
