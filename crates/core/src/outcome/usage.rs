//! The token usage and cost of agent attempts.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Absorbs the rounding error of a sum of costs.
pub(crate) const COST_TOLERANCE_USD: f64 = 1e-9;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_write: u64,
    pub cache_read: u64,
    /// `None` if the harness reported no cost.
    pub cost_usd: Option<f64>,
    /// Whether the values exclude subagents, because the harness does not report their usage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

impl Usage {
    pub fn count_tokens(&self) -> u64 {
        [self.output, self.cache_write, self.cache_read]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    /// Returns the fraction of the input tokens that came from the prompt cache, if there are any.
    pub fn compute_cached_share(&self) -> Option<f64> {
        let input_count = Self { output: 0, ..*self }.count_tokens();
        (input_count > 0).then(|| self.cache_read as f64 / input_count as f64)
    }

    /// Returns the usage that this cumulative session total adds to `baseline`. A value that is
    /// smaller than its baseline cannot include it, and is returned unchanged.
    pub fn subtract_baseline(self, baseline: Self) -> Self {
        let subtract = |total: u64, baseline: u64| total.checked_sub(baseline).unwrap_or(total);
        // The baseline is a sum of differences, so rounding can put it above an unchanged total.
        let subtract_cost = |total: f64| match baseline.cost_usd {
            Some(cost) if cost <= total + COST_TOLERANCE_USD => (total - cost).max(0.0),
            _ => total,
        };
        Self {
            input: subtract(self.input, baseline.input),
            output: subtract(self.output, baseline.output),
            cache_write: subtract(self.cache_write, baseline.cache_write),
            cache_read: subtract(self.cache_read, baseline.cache_read),
            cost_usd: self.cost_usd.map(subtract_cost),
            ..self
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cost_usd =
            self.cost_usd.into_iter().chain(other.cost_usd).reduce(|sum, cost| sum + cost);
        self.is_partial = self.is_partial || other.is_partial;
    }
}

/// The total usage of several attempts.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct UsageTotals {
    pub usage: Usage,
    #[serde(rename = "attempts")]
    pub attempt_count: usize,
    /// The number of attempts that reported no cost.
    #[serde(rename = "unpriced")]
    pub unpriced_attempt_count: usize,
    /// An upper estimate of the cost of those attempts. It counts against budgets, but
    /// [`Self::format_cost`] excludes it.
    #[serde(rename = "guess")]
    pub estimated_cost_usd: f64,
    /// Whether an attempt responded without a cost, which shows that the harness reports none.
    #[serde(rename = "answered_unpriced")]
    pub has_response_without_cost: bool,
    /// Whether an attempt responded without a token count.
    #[serde(rename = "answered_uncounted")]
    pub has_response_without_tokens: bool,
}

impl UsageTotals {
    pub fn from_attempt(usage: Usage, has_response: bool) -> Self {
        const ESTIMATED_USD_PER_TOKEN: f64 = 10e-6;
        const CACHE_READ_DISCOUNT: f64 = 0.9;
        let is_unpriced = usage.cost_usd.is_none();
        let weighted_token_count =
            usage.count_tokens() as f64 - CACHE_READ_DISCOUNT * usage.cache_read as f64;
        let estimated_cost_usd =
            if is_unpriced { weighted_token_count * ESTIMATED_USD_PER_TOKEN } else { 0.0 };
        Self {
            usage,
            attempt_count: 1,
            unpriced_attempt_count: is_unpriced.into(),
            estimated_cost_usd,
            has_response_without_cost: has_response && is_unpriced,
            has_response_without_tokens: has_response && usage.count_tokens() == 0,
        }
    }

    /// Returns the cost in USD that counts against a budget: reported plus estimated.
    pub fn get_charged_cost(&self) -> f64 {
        self.usage.cost_usd.unwrap_or(0.0) + self.estimated_cost_usd
    }

    /// Formats the cost for the user. An unknown cost is never shown as zero.
    pub fn format_cost(&self) -> String {
        match (self.usage.cost_usd, self.unpriced_attempt_count) {
            (None, 0) => "no agent".into(),
            (None, _) => "cost unknown".into(),
            (Some(cost), 0) if !self.usage.is_partial => format!("${cost:.2}"),
            (Some(cost), _) => format!("at least ${cost:.2}"),
        }
    }
}

impl AddAssign<&Self> for UsageTotals {
    fn add_assign(&mut self, other: &Self) {
        self.usage += other.usage;
        self.attempt_count += other.attempt_count;
        self.unpriced_attempt_count += other.unpriced_attempt_count;
        self.estimated_cost_usd += other.estimated_cost_usd;
        self.has_response_without_cost |= other.has_response_without_cost;
        self.has_response_without_tokens |= other.has_response_without_tokens;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unchanged_total_costs_nothing_despite_rounding() {
        let make_usage = |cost| Usage { cost_usd: Some(cost), ..Usage::default() };
        let (parent, total) = (make_usage(0.3), make_usage(0.9));
        let mut baseline = total.subtract_baseline(parent);
        baseline += parent;
        assert!(baseline.cost_usd > total.cost_usd);
        assert_eq!(total.subtract_baseline(baseline).cost_usd, Some(0.0));
    }
}
