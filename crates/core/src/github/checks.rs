//! The check runs and commit statuses of a commit.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tickoff_util::text::truncate_line;

use super::graphql::{Connection, format_repository_query};
use super::trust::{remove_tag_characters, sanitize_text};

const ACTIONS_APP: &str = "github-actions";
const MAX_LINE_CHARACTERS: usize = 300;
const MAX_SUMMARY_BYTES: usize = 4_000;

pub(super) const CHECKS_FRAGMENT: &str = "
fragment checks on StatusCheckRollupContextConnection {
  pageInfo { hasNextPage endCursor }
  nodes {
    __typename
    ... on CheckRun {
      id databaseId name conclusion detailsUrl title summary
      checkSuite { app { slug } workflowRun { event workflow { name } } }
    }
    ... on StatusContext { id context state createdAt description targetUrl }
  }
}";

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Each run of a check has another id.
    pub id: String,
    pub name: String,
    pub state: CheckState,
    pub url: Option<String>,
    pub summary: String,
    /// The id of the GitHub Actions job, which has a log.
    pub job_id: Option<u64>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
    /// It ended without a result for the code, for example because it was cancelled.
    Inconclusive,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Commit {
    pub oid: String,
    /// `None` if the commit has no check.
    status_check_rollup: Option<Rollup>,
}

#[derive(Deserialize)]
struct Rollup {
    contexts: Connection<CheckNode>,
}

#[derive(Deserialize)]
#[serde(tag = "__typename")]
enum CheckNode {
    CheckRun(CheckRun),
    StatusContext(CommitStatus),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckRun {
    id: String,
    database_id: Option<u64>,
    name: String,
    conclusion: Option<String>,
    details_url: Option<String>,
    title: Option<String>,
    summary: Option<String>,
    check_suite: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitStatus {
    id: String,
    context: String,
    state: String,
    created_at: String,
    description: Option<String>,
    target_url: Option<String>,
}

/// Returns the query for the next page of the checks of `commit`, if there is one.
pub(super) fn format_checks_query(commit: &Commit) -> Option<String> {
    let cursor = json!(commit.status_check_rollup.as_ref()?.contexts.get_next_cursor()?);
    let rollup =
        format!("statusCheckRollup {{ contexts(first: 100, after: {cursor}) {{ ...checks }} }}");
    let field =
        format!("object(oid: {}) {{ oid ... on Commit {{ {rollup} }} }}", json!(commit.oid));
    Some(format_repository_query("", &field) + CHECKS_FRAGMENT)
}

impl Commit {
    pub fn append_checks(&mut self, page: Option<Self>) {
        let page = page.and_then(|commit| commit.status_check_rollup);
        if let Some(rollup) = &mut self.status_check_rollup {
            rollup.contexts.append_page(page.map(|page| page.contexts).unwrap_or_default());
        }
    }

    /// Omits the runs that a later run of the same check has superseded.
    pub fn list_checks(&self) -> Vec<Check> {
        let mut latest_runs = BTreeMap::new();
        let mut statuses = Vec::new();
        for node in self.status_check_rollup.iter().flat_map(|rollup| rollup.contexts.iter()) {
            match node {
                CheckNode::StatusContext(status) => statuses.push(status.to_check()),
                CheckNode::CheckRun(run) => {
                    // The suite's fields are the app, the workflow and its event.
                    let key = (&run.name, run.check_suite.to_string());
                    let latest = latest_runs.entry(key).or_insert(run);
                    if run.database_id > latest.database_id {
                        *latest = run;
                    }
                }
            }
        }
        latest_runs.into_values().map(CheckRun::to_check).chain(statuses).collect()
    }
}

impl CheckRun {
    fn to_check(&self) -> Check {
        let paragraphs = [&self.title, &self.summary].into_iter().flatten();
        Check {
            id: self.id.clone(),
            name: sanitize_line(&self.name),
            state: match self.conclusion.as_deref() {
                None => CheckState::Pending,
                Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => CheckState::Passed,
                Some("FAILURE" | "TIMED_OUT") => CheckState::Failed,
                Some(_) => CheckState::Inconclusive,
            },
            url: self.details_url.as_deref().map(sanitize_line),
            summary: sanitize_text(
                Vec::from_iter(paragraphs.cloned()).join("\n\n").trim(),
                MAX_SUMMARY_BYTES,
            ),
            job_id: self.database_id.filter(|_| self.check_suite["app"]["slug"] == ACTIONS_APP),
        }
    }
}

impl CommitStatus {
    fn to_check(&self) -> Check {
        Check {
            id: format!("{}@{}", self.id, self.created_at),
            name: sanitize_line(&self.context),
            state: match self.state.as_str() {
                "SUCCESS" => CheckState::Passed,
                "FAILURE" | "ERROR" => CheckState::Failed,
                _ => CheckState::Pending,
            },
            url: self.target_url.as_deref().map(sanitize_line),
            summary: sanitize_text(
                self.description.as_deref().unwrap_or_default().trim(),
                MAX_SUMMARY_BYTES,
            ),
            job_id: None,
        }
    }
}

fn sanitize_line(text: &str) -> String {
    truncate_line(&remove_tag_characters(text), MAX_LINE_CHARACTERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_run(id: u64, app: &str, conclusion: Option<&str>) -> Value {
        json!({
            "__typename": "CheckRun", "id": id.to_string(), "databaseId": id, "name": "test",
            "conclusion": conclusion, "checkSuite": {"app": {"slug": app}},
        })
    }

    fn list_checks(nodes: &[Value]) -> Vec<Check> {
        let commit = json!({"oid": "a", "statusCheckRollup": {"contexts": {"nodes": nodes}}});
        Commit::deserialize(commit).unwrap().list_checks()
    }

    #[test]
    fn only_the_latest_run_of_each_app_counts_and_only_an_actions_job_has_a_log() {
        let checks = list_checks(&[
            build_run(3, ACTIONS_APP, None),
            build_run(1, ACTIONS_APP, Some("FAILURE")),
            build_run(2, "other", Some("FAILURE")),
            Value::Null,
        ]);
        let actual = Vec::from_iter(checks.iter().map(|check| (check.state, check.job_id)));
        assert_eq!(actual, [(CheckState::Pending, Some(3)), (CheckState::Failed, None)]);
    }

    #[test]
    fn a_run_without_a_result_for_the_code_has_not_failed() {
        for conclusion in ["CANCELLED", "STALE", "ACTION_REQUIRED", "STARTUP_FAILURE"] {
            let checks = list_checks(&[build_run(1, ACTIONS_APP, Some(conclusion))]);
            assert_eq!(checks[0].state, CheckState::Inconclusive, "{conclusion}");
        }
    }
}
