//! Converts the issues with a label to tickets.

use std::collections::BTreeMap;

use super::issue::{EventKind, Issue, Reference, State};
use super::trust::TrustPolicy;
use crate::github::trust::remove_tag_characters;
use crate::plan::TaskKey;
use crate::tickets::ticket::Ticket;
use crate::tracker::{ItemStatus, TrackerItem};

/// Replaces the title of an issue that is not trusted, because other tasks' agents see titles.
const WITHHELD_TITLE: &str = "Unverified issue";

/// The issues of one repository that have one label.
pub struct IssueSelection {
    /// Part of each task key. It survives a rename, and differs in a fork, which has the same trailers.
    pub repository_id: u64,
    pub label: String,
}

impl IssueSelection {
    /// Returns the number of the issue whose task is `key`, if it is in this repository.
    pub fn find_issue_number(&self, key: &TaskKey) -> Option<u32> {
        let namespace = self.repository_id.to_string();
        let text = key.to_string();
        let mut numbers = text.split('-').filter_map(|word| word.parse().ok());
        numbers.find(|&number| TaskKey::from_id(&namespace, &format_id(number), 0) == *key)
    }

    /// Returns the tickets of those `issues` that have the label, in the order of their numbers.
    pub fn build_tickets<'a>(
        &self,
        issues: impl Iterator<Item = &'a Issue>,
        is_collaborator: &dyn Fn(&str) -> bool,
    ) -> Vec<Ticket> {
        let issues = issues.filter(|issue| issue.has_label(&self.label));
        let converter = Converter {
            selection: self,
            policy: TrustPolicy { label: &self.label, is_collaborator },
            issues: issues.map(|issue| (issue.number, issue)).collect(),
        };
        converter.issues.values().map(|issue| converter.build_ticket(issue)).collect()
    }
}

struct Converter<'a> {
    selection: &'a IssueSelection,
    policy: TrustPolicy<'a>,
    issues: BTreeMap<u32, &'a Issue>,
}

impl Converter<'_> {
    /// A parent only depends on its sub-issues. It is not their `TrackerItem::parent`, because GitHub
    /// does not apply its blockers to them.
    fn build_ticket(&self, issue: &Issue) -> Ticket {
        let mut item = TrackerItem {
            id: format_id(issue.number),
            namespace: self.selection.repository_id.to_string(),
            lists_all_dependencies: true,
            location: issue.url.clone(),
            ..TrackerItem::default()
        };
        let mut exclusion = self.policy.find_violation(issue);
        if exclusion.is_some() {
            item.title = WITHHELD_TITLE.into();
        } else {
            item.title = remove_tag_characters(&issue.title);
            item.body = self.format_body(issue);
        }
        for (relation, references) in
            [("blocker", &issue.blocked_by), ("sub-issue", &issue.sub_issues)]
        {
            for reference in &references.nodes {
                match reference.as_ref().and_then(|reference| self.find_issue(reference)) {
                    Some(dependency) => item.dependencies.push(format_id(dependency.number)),
                    None => {
                        exclusion =
                            exclusion.or(self.describe_external_dependency(relation, reference))
                    }
                }
            }
        }
        item.status = exclusion.map_or(ItemStatus::Open, ItemStatus::Excluded);

        let comments =
            issue.comments.iter().filter_map(|comment| self.policy.accept_comment(comment));
        let reopening =
            issue.timeline_items.iter().rfind(|event| event.kind == EventKind::Reopened);
        Ticket {
            is_closed: !issue.is_open(),
            comments: Some(comments.collect()),
            reopened_at: reopening.map(|event| event.created_at),
            ..Ticket::new(item)
        }
    }

    fn find_issue(&self, reference: &Reference) -> Option<&Issue> {
        let is_local = reference.repository.database_id == self.selection.repository_id;
        self.issues.get(&reference.number).copied().filter(|_| is_local)
    }

    /// Returns why an issue waits for `reference`, which is not a task, unless that is closed.
    fn describe_external_dependency(
        &self,
        relation: &str,
        reference: &Option<Reference>,
    ) -> Option<String> {
        let Some(Reference { number, state, repository }) = reference else {
            return Some(format!("it has a {relation} that cannot be read"));
        };
        if *state == State::Closed {
            None
        } else if repository.database_id == self.selection.repository_id {
            Some(format!("its {relation} #{number} is open and does not have the label"))
        } else {
            Some(format!("its {relation} {}#{number} is open", repository.name_with_owner))
        }
    }

    /// Returns the body of `issue`, followed by the text of its parent if that is a trusted task.
    fn format_body(&self, issue: &Issue) -> String {
        let body = self.policy.get_body(issue);
        let parent = issue.parent.as_ref().and_then(|parent| self.find_issue(parent));
        match parent.filter(|parent| self.policy.find_violation(parent).is_none()) {
            Some(parent) => format!(
                "{body}\n\nFor context, this is one sub-issue of #{}: {}\n{}",
                parent.number,
                remove_tag_characters(&parent.title),
                self.policy.get_body(parent)
            ),
            None => body,
        }
    }
}

fn format_id(number: u32) -> String {
    format!("#{number}")
}
