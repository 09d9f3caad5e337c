//! The information about a landed task that is reported in addition to its commit.

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(from = "StoredDetails", into = "StoredDetails")]
pub struct LandingDetails {
    /// The agents' `SUMMARY:` lines, separated by line feeds.
    pub summary: Option<String>,
    /// The agent's reason, possibly empty, if the task was ticked with no change to any file.
    pub unchanged: Option<String>,
    pub evidence: Box<Evidence>,
    /// Whether the work lands only once a person has approved it or merged its pull request.
    pub requires_approval: bool,
}

impl LandingDetails {
    /// Returns the agent's own text: the reason for `unchanged`, then each line of `summary`.
    pub fn format_lines(&self) -> Vec<String> {
        let reason = self.unchanged.iter().map(|reason| match reason.as_str() {
            "" => "unchanged: the agent gave no reason".to_owned(),
            reason => format!("unchanged: {reason}"),
        });
        let summaries = self.summary.iter().flat_map(|summary| summary.lines());
        reason.chain(summaries.map(str::to_owned)).collect()
    }
}

/// [`LandingDetails`] in the journal and the report, where `is_unchecked` predates `evidence`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct StoredDetails {
    summary: Option<String>,
    unchanged: Option<String>,
    is_unchecked: bool,
    evidence: Box<Evidence>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    requires_approval: bool,
}

impl From<StoredDetails> for LandingDetails {
    fn from(stored: StoredDetails) -> Self {
        let StoredDetails { summary, unchanged, is_unchecked, mut evidence, requires_approval } =
            stored;
        if is_unchecked {
            *evidence = Evidence::from_check(false);
        }
        Self { summary, unchanged, evidence, requires_approval }
    }
}

impl From<LandingDetails> for StoredDetails {
    fn from(details: LandingDetails) -> Self {
        let LandingDetails { summary, unchanged, evidence, requires_approval } = details;
        Self {
            summary,
            unchanged,
            is_unchecked: evidence.is_unchecked(),
            evidence,
            requires_approval,
        }
    }
}
