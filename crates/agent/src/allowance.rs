//! The share of the cost and token caps that one attempt may use.

use serde::{Deserialize, Serialize};

/// Claude Code's `--max-budget-usd` is passed with four decimal places.
const COST_TOLERANCE_USD: f64 = 1e-4;

/// A field that is `None` is unlimited.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Allowance {
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
}

impl Allowance {
    pub fn is_exhausted(self, cost_usd: f64, tokens: u64) -> bool {
        let exceeds_cost = |limit| cost_usd > 0.0 && cost_usd >= limit - COST_TOLERANCE_USD;
        self.cost_usd.is_some_and(exceeds_cost) || self.tokens.is_some_and(|limit| tokens >= limit)
    }
}
