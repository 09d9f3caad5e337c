//! What the attempts of one harness session have done, as far as a fork of it depends on that.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tickoff_agent::AttemptStats;
use tickoff_core::outcome::{AgentResponse, AttemptResult, ReportedOutcome, Usage};

#[derive(Default)]
pub struct SessionSummary {
    /// `None` if the harness has reported no session.
    pub id: Option<String>,
    pub usage: Usage,
    pub context_tokens: u64,
    pub is_context_full: bool,
    /// Whether a response was a refusal, or had the outcome `blocked`.
    pub is_blocked: bool,
    /// See [`AttemptStats::read_paths`].
    pub read_paths: BTreeSet<PathBuf>,
}

impl SessionSummary {
    pub(super) fn add_attempt(&mut self, result: &AttemptResult, stats: &AttemptStats) {
        self.is_blocked |= matches!(
            result,
            AttemptResult::Responded(AgentResponse {
                outcome: Some(ReportedOutcome::Blocked(_)),
                ..
            })
        );
        self.id = stats.session_id.clone().or(self.id.take());
        self.usage += stats.usage;
        self.context_tokens = stats.context_tokens;
        self.is_context_full = stats.is_context_full;
        self.read_paths.extend(stats.read_paths.iter().cloned());
    }
}
