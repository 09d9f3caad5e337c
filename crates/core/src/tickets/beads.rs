//! Converts the output of `bd export` to tickets.

use std::collections::HashMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::comment::Comment;
use super::ticket::Ticket;
use crate::tracker::{ItemStatus, TrackerItem};

/// The types of issues that only group others.
const EPIC_TYPES: [&str; 3] = ["epic", "milestone", "molecule"];
/// The other types that `bd ready` never lists.
const NON_WORK_TYPES: [&str; 6] = ["agent", "gate", "merge-request", "message", "rig", "role"];
/// The statuses of deleted issues and of permanent notes. Neither blocks another issue.
const OMITTED_STATUSES: [&str; 2] = ["tombstone", "pinned"];

/// `bd` omits every empty field.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Issue {
    /// Absent in a record of another kind, such as a memory.
    pub id: String,
    title: String,
    description: String,
    design: String,
    acceptance_criteria: String,
    notes: String,
    status: String,
    pinned: bool,
    priority: u32,
    issue_type: String,
    created_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    defer_until: Option<Timestamp>,
    dependencies: Vec<Dependency>,
    pub comment_count: usize,
    /// Empty in the export of older versions of `bd`, even if `comment_count` is positive.
    pub comments: Vec<IssueComment>,
}

#[derive(Deserialize)]
struct Dependency {
    depends_on_id: String,
    #[serde(rename = "type")]
    kind: String,
    /// A JSON object in a string.
    #[serde(default)]
    metadata: String,
}

#[derive(Clone, Deserialize)]
pub struct IssueComment {
    /// A number in older versions of `bd`, and a string in newer ones.
    id: Value,
    author: String,
    text: String,
}

pub fn parse_export(export: &[u8]) -> Result<Vec<Issue>> {
    let records = serde_json::Deserializer::from_slice(export).into_iter();
    let mut issues: Vec<Issue> =
        records.collect::<Result<_, _>>().context("cannot parse the output of `bd export`")?;
    issues.retain(|issue| !issue.id.is_empty() && !OMITTED_STATUSES.contains(&&*issue.status));
    Ok(issues)
}

/// Returns the tickets of `issues`. `now` decides which of them are still deferred.
pub fn build_tickets(issues: &[Issue], now: Timestamp) -> Vec<Ticket> {
    let mut index = IssueIndex {
        by_id: issues.iter().map(|issue| (&*issue.id, issue)).collect(),
        children: HashMap::new(),
    };
    for issue in issues {
        if let Some(parent) = issue.get_parent() {
            index.children.entry(parent).or_default().push(issue);
        }
    }
    let mut issues: Vec<_> = issues.iter().collect();
    issues.sort_by_key(|issue| (issue.created_at, issue.id.len(), &issue.id));
    issues.into_iter().map(|issue| issue.build_ticket(&index, now)).collect()
}

struct IssueIndex<'a> {
    by_id: HashMap<&'a str, &'a Issue>,
    children: HashMap<&'a str, Vec<&'a Issue>>,
}

impl<'a> IssueIndex<'a> {
    /// Returns the issues for which `bd ready` waits because of `dependency`.
    fn list_blockers(&self, dependency: &Dependency) -> Vec<&'a Issue> {
        let id = &*dependency.depends_on_id;
        let target = self.by_id.get(id).copied();
        match &*dependency.kind {
            "blocks" | "conditional-blocks" => Vec::from_iter(target),
            "waits-for" => {
                let metadata: Value = dependency.metadata.parse().unwrap_or_default();
                let mut blockers = self.children.get(id).cloned().unwrap_or_default();
                if metadata["gate"] == "any-children"
                    && blockers.iter().any(|child| child.is_closed())
                {
                    blockers.clear();
                }
                blockers.extend(target.filter(|_| metadata["also_blocks"] == true));
                blockers
            }
            _ => Vec::new(),
        }
    }
}

impl Issue {
    pub fn is_closed(&self) -> bool {
        self.status == "closed"
    }

    pub fn is_epic(&self) -> bool {
        EPIC_TYPES.contains(&&*self.issue_type)
    }

    pub fn has_all_comments(&self) -> bool {
        self.comments.len() >= self.comment_count
    }

    fn get_parent(&self) -> Option<&str> {
        let dependency = self.dependencies.iter().find(|edge| edge.kind == "parent-child")?;
        Some(&dependency.depends_on_id)
    }

    fn build_ticket(&self, index: &IssueIndex, now: Timestamp) -> Ticket {
        let blockers = self.dependencies.iter().flat_map(|edge| index.list_blockers(edge));
        let item = TrackerItem {
            id: self.id.clone(),
            title: self.title.clone(),
            body: self.format_body(),
            status: self.find_exclusion(now).map_or(ItemStatus::Open, ItemStatus::Excluded),
            priority: self.priority,
            dependencies: blockers.map(|blocker| blocker.id.clone()).collect(),
            lists_all_dependencies: true,
            parent: self.get_parent().filter(|id| index.by_id.contains_key(id)).map(Into::into),
            completes_with_children: self.is_epic(),
            location: self.id.clone(),
            ..TrackerItem::default()
        };
        let convert_comment = |comment: &IssueComment| Comment {
            id: comment.id.to_string(),
            author: comment.author.clone(),
            text: comment.text.clone(),
        };
        let comments =
            self.has_all_comments().then(|| self.comments.iter().map(convert_comment).collect());
        Ticket { is_closed: self.is_closed(), comments, ..Ticket::new(item) }
    }

    fn find_exclusion(&self, now: Timestamp) -> Option<String> {
        // The children of an epic that is in progress are ready.
        let is_active_epic = self.is_epic() && self.status == "in_progress";
        if NON_WORK_TYPES.contains(&&*self.issue_type) {
            Some(format!("its type is {:?}", self.issue_type))
        } else if self.pinned {
            Some("it is pinned".into())
        } else if !matches!(&*self.status, "" | "open" | "closed") && !is_active_epic {
            Some(format!("its status is {:?}", self.status))
        } else {
            let time = self.defer_until.filter(|&time| time > now)?;
            Some(format!("it is deferred until {time}"))
        }
    }

    fn format_body(&self) -> String {
        let sections = [
            ("", &self.description),
            ("Design:\n", &self.design),
            ("Acceptance criteria:\n", &self.acceptance_criteria),
            ("Notes:\n", &self.notes),
        ];
        let sections = sections.iter().filter(|(_, text)| !text.trim().is_empty());
        Vec::from_iter(sections.map(|(heading, text)| format!("{heading}{}", text.trim())))
            .join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn convert_records(records: &[Value]) -> Vec<Ticket> {
        let export: String = records.iter().map(|record| format!("{record}\n")).collect();
        build_tickets(&parse_export(export.as_bytes()).unwrap(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn only_blocking_dependencies_on_existing_issues_count() {
        for (kind, target, expected) in [
            ("blocks", "a", vec!["a"]),
            ("conditional-blocks", "a", vec!["a"]),
            ("waits-for", "a", vec!["b"]),
            ("related", "a", vec![]),
            ("discovered-from", "a", vec![]),
            ("blocks", "deleted", vec![]),
        ] {
            let tickets = convert_records(&[
                json!({"id": "a"}),
                json!({"id": "b", "dependencies": [{"depends_on_id": "a", "type": "parent-child"}]}),
                json!({"id": "c", "dependencies": [{"depends_on_id": target, "type": kind}]}),
            ]);
            assert_eq!(tickets[2].item.dependencies, expected, "{kind} {target}");
        }
    }

    #[test]
    fn the_metadata_of_waits_for_selects_its_blockers() {
        for (metadata, expected) in [
            (r#"{"gate":"all-children"}"#, vec!["b"]),
            (r#"{"gate":"any-children"}"#, vec![]),
            (r#"{"gate":"any-children","also_blocks":true}"#, vec!["a"]),
        ] {
            let tickets = convert_records(&[
                json!({"id": "a"}),
                json!({"id": "b", "status": "closed", "dependencies": [{"depends_on_id": "a", "type": "parent-child"}]}),
                json!({"id": "c", "dependencies": [{"depends_on_id": "a", "type": "waits-for", "metadata": metadata}]}),
            ]);
            assert_eq!(tickets[2].item.dependencies, expected, "{metadata}");
        }
    }

    #[test]
    fn a_milestone_is_not_work() {
        let tickets = convert_records(&[json!({"id": "a", "issue_type": "milestone"})]);
        assert!(tickets[0].item.completes_with_children);
    }

    #[test]
    fn issues_that_are_not_ready_are_excluded_or_omitted() {
        let tickets = convert_records(&[
            json!({"id": "a", "status": "in_progress"}),
            json!({"id": "b", "issue_type": "gate"}),
            json!({"id": "c", "defer_until": "2030-01-01T00:00:00Z"}),
            json!({"id": "d", "status": "in_progress", "issue_type": "epic"}),
            json!({"id": "e", "status": "tombstone"}),
            json!({"id": "f", "pinned": true}),
            json!({"_type": "memory", "key": "k", "value": "v"}),
        ]);
        let exclude = |reason: &str| ItemStatus::Excluded(reason.into());
        assert_eq!(
            Vec::from_iter(tickets.into_iter().map(|ticket| ticket.item.status)),
            [
                exclude(r#"its status is "in_progress""#),
                exclude(r#"its type is "gate""#),
                exclude("it is deferred until 2030-01-01T00:00:00Z"),
                ItemStatus::Open,
                exclude("it is pinned"),
            ]
        );
    }
}
