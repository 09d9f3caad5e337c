//! Decides from usage totals and pauses whether another agent may start. All runners share these.

use jiff::Timestamp;

use super::pause::{Pause, PauseReason};
use crate::outcome::{COST_TOLERANCE_USD, UsageTotals};

/// The user's limits on a run. `None` means unlimited.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub max_cost: Option<f64>,
    pub max_task_cost: Option<f64>,
    pub max_tokens: Option<u64>,
    pub until: Option<Timestamp>,
    pub allow_overage: bool,
}

/// Whether an agent may start.
#[derive(Clone, Debug, PartialEq)]
pub enum BudgetDecision {
    /// The agent may start. Holds the maximum cost of the attempt in USD, if there is one.
    Allow(Option<f64>),
    Wait(Pause),
    /// No further agent may start in this run. Holds the reason.
    RunLimitReached(String),
    /// No further agent may start on this task. Holds the reason.
    TaskLimitReached(String),
}

impl BudgetDecision {
    /// Returns the entry of `decisions` that can start soonest, or the first of equals. An outage is
    /// short, so it ranks as `Allow` and causes no switch to a fallback.
    pub fn select_best<T>(decisions: impl IntoIterator<Item = (T, Self)>) -> Option<(T, Self)> {
        decisions.into_iter().min_by_key(|(_, decision)| match decision {
            Self::Allow(_) | Self::Wait(Pause { reason: PauseReason::Outage, .. }) => {
                Timestamp::MIN
            }
            Self::Wait(pause) => pause.until,
            Self::RunLimitReached(_) | Self::TaskLimitReached(_) => Timestamp::MAX,
        })
    }
}

impl Budget {
    /// Decides whether an agent may start at `now`. `run_usage` is the total of all runners on the
    /// plan, and `task_usage` is the part of one task.
    pub fn evaluate(
        &self,
        run_usage: &UsageTotals,
        task_usage: &UsageTotals,
        pauses: &[Pause],
        now: Timestamp,
    ) -> BudgetDecision {
        let is_active = |pause: &&Pause| {
            pause.until > now && !(self.allow_overage && pause.reason == PauseReason::Overage)
        };
        let pause = pauses.iter().filter(is_active).max_by_key(|pause| pause.until).copied();
        if let Some(reason) =
            self.find_usage_limit(run_usage).or_else(|| self.find_missed_deadline(pause, now))
        {
            return BudgetDecision::RunLimitReached(reason);
        }
        let task_cost = task_usage.get_charged_cost();
        if let Some(max_cost) = self.max_task_cost
            && task_cost >= max_cost - COST_TOLERANCE_USD
        {
            let spent = format_charged_cost(task_usage);
            let reason = format!("--max-task-cost ${max_cost:.2} is reached: {spent} spent");
            return BudgetDecision::TaskLimitReached(reason);
        }
        if let Some(pause) = pause {
            return BudgetDecision::Wait(pause);
        }
        let run_remainder = self.max_cost.map(|max_cost| max_cost - run_usage.get_charged_cost());
        let task_remainder = self.max_task_cost.map(|max_cost| max_cost - task_cost);
        BudgetDecision::Allow(run_remainder.into_iter().chain(task_remainder).reduce(f64::min))
    }

    /// Returns the reason if `run_usage` has reached a limit, or is too incomplete to enforce one.
    fn find_usage_limit(&self, run_usage: &UsageTotals) -> Option<String> {
        let cost = run_usage.get_charged_cost();
        if let Some(max_cost) = self.max_cost
            && cost >= max_cost - COST_TOLERANCE_USD
        {
            let spent = format_charged_cost(run_usage);
            let excess = (cost - max_cost).max(0.0);
            return Some(format!(
                "--max-cost ${max_cost:.2} is reached: {spent} spent, ${excess:.2} over"
            ));
        }
        let token_count = run_usage.usage.count_tokens();
        let has_cost_limit = self.max_cost.is_some() || self.max_task_cost.is_some();
        match self.max_tokens {
            Some(max_tokens) if token_count >= max_tokens => {
                let excess = token_count - max_tokens;
                Some(format!(
                    "--max-tokens {max_tokens} is reached: {token_count} used, {excess} over"
                ))
            }
            Some(_) if run_usage.has_response_without_tokens => Some(
                "an agent reported no token count, so --max-tokens cannot be enforced; \
                 limit the run with --until or -n"
                    .into(),
            ),
            None if has_cost_limit && run_usage.has_response_without_cost => Some(
                "the agent's cost is unknown, so --max-cost and --max-task-cost cannot be \
                 enforced; use --max-tokens or --prices"
                    .into(),
            ),
            _ => None,
        }
    }

    /// Returns the reason if no agent can start before `--until`, given the active `pause`.
    fn find_missed_deadline(&self, pause: Option<Pause>, now: Timestamp) -> Option<String> {
        let deadline = self.until?;
        if now >= deadline {
            return Some("the --until deadline has passed".into());
        }
        (pause?.until >= deadline).then(|| "a pause ends after the --until deadline".into())
    }
}

fn format_charged_cost(usage: &UsageTotals) -> String {
    let qualifier = if usage.estimated_cost_usd > 0.0 { "an estimated " } else { "" };
    format!("{qualifier}${:.2}", usage.get_charged_cost())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Usage;

    #[test]
    fn a_pause_past_the_deadline_ends_the_run_and_overage_can_be_allowed() {
        let [now, deadline, reset] =
            [0, 10, 20].map(|second| Timestamp::from_second(second).unwrap());
        let pause = Pause { until: reset, reason: PauseReason::Overage, estimate_count: 0 };
        let no_usage = UsageTotals::default();
        let evaluate = |budget: Budget| budget.evaluate(&no_usage, &no_usage, &[pause], now);
        assert_eq!(evaluate(Budget::default()), BudgetDecision::Wait(pause));
        assert_eq!(
            evaluate(Budget { allow_overage: true, ..Budget::default() }),
            BudgetDecision::Allow(None)
        );
        assert!(matches!(
            evaluate(Budget { until: Some(deadline), ..Budget::default() }),
            BudgetDecision::RunLimitReached(_)
        ));
    }

    #[test]
    fn an_attempt_may_cost_the_smaller_remainder_of_the_two_limits() {
        let make_usage = |cost| {
            UsageTotals::from_attempt(Usage { cost_usd: Some(cost), ..Usage::default() }, true)
        };
        let budget = Budget { max_cost: Some(10.0), max_task_cost: Some(3.0), ..Budget::default() };
        let run_limit = "--max-cost $10.00 is reached: $10.50 spent, $0.50 over";
        let task_limit = "--max-task-cost $3.00 is reached: $3.00 spent";
        for (run_cost, task_cost, expected) in [
            (1.0, 1.0, BudgetDecision::Allow(Some(2.0))),
            (9.0, 1.0, BudgetDecision::Allow(Some(1.0))),
            (9.0, 3.0, BudgetDecision::TaskLimitReached(task_limit.into())),
            (10.5, 3.0, BudgetDecision::RunLimitReached(run_limit.into())),
        ] {
            let now = Timestamp::UNIX_EPOCH;
            let decision = budget.evaluate(&make_usage(run_cost), &make_usage(task_cost), &[], now);
            assert_eq!(decision, expected);
        }
    }
}
