//! The table of a report that splits its total cost by purpose. Pure.

use tickoff_engine::status::{CostBreakdown, StatusReport, UsageSummary};

use crate::labels::format_known_token_count;

pub const COST_COLUMN_NAMES: [&str; 5] = ["spent on", "attempts", "tokens", "cached", "cost"];

pub type CostRow = [String; COST_COLUMN_NAMES.len()];

/// Returns a row for each purpose for which an agent has run, and then one for the total. Returns
/// no row if no agent has run.
pub fn list_cost_rows(report: &StatusReport) -> Vec<CostRow> {
    let CostBreakdown { landed_tasks, other_tasks, reviewers, planner, primer } = &report.costs;
    let parts = [
        ("landed tasks", landed_tasks),
        ("other tasks", other_tasks),
        ("reviewers", reviewers),
        ("planner", planner),
        ("primer", primer),
    ];
    let mut rounder = CentRounder::default();
    let mut rows = Vec::new();
    for (name, summary) in parts.into_iter().filter(|(_, summary)| summary.attempt_count > 0) {
        let cost_usd = summary.usage.cost_usd.map(|cost_usd| rounder.round_cost(cost_usd));
        rows.push(format_row(name, summary, cost_usd));
    }
    if !rows.is_empty() {
        let total = &report.usage_summary;
        rows.push(format_row("total", total, total.usage.cost_usd));
    }
    rows
}

fn format_cost_cell(summary: &UsageSummary) -> String {
    summary.format_cost().replace("cost unknown", "unknown")
}

/// Shows `cost_usd` instead of the cost of `summary`.
fn format_row(name: &str, summary: &UsageSummary, cost_usd: Option<f64>) -> CostRow {
    let mut summary = *summary;
    summary.usage.cost_usd = cost_usd;
    [
        name.into(),
        summary.attempt_count.to_string(),
        format_known_token_count(summary.usage.count_tokens()),
        summary.cached_share.map(|share| format!("{:.0}%", share * 100.0)).unwrap_or_default(),
        format_cost_cell(&summary),
    ]
}

/// Rounds a series of costs to cents, so that the results add up to the rounded sum.
#[derive(Default)]
struct CentRounder {
    sum_usd: f64,
}

impl CentRounder {
    fn round_cost(&mut self, cost_usd: f64) -> f64 {
        let previous_cents = self.count_cents();
        self.sum_usd += cost_usd;
        (self.count_cents() - previous_cents) / 100.0
    }

    /// A tie is rounded as `format!` rounds the total.
    fn count_cents(&self) -> f64 {
        (self.sum_usd * 100.0).round_ties_even()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounded_costs_add_up_to_the_rounded_sum() {
        let mut rounder = CentRounder::default();
        assert_eq!([0.014, 0.014, 0.014].map(|cost| rounder.round_cost(cost)), [0.01, 0.02, 0.01]);
    }
}
