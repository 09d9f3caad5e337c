//! Selects the primary agent or one of its fallbacks for the next attempt.

use crate::scheduler::BudgetDecision;

#[derive(Clone, Debug, PartialEq)]
pub struct AgentCandidate {
    /// Whether the budget and the pauses of the agent's account let it start.
    pub decision: BudgetDecision,
    /// The agent had a fatal error in this run. This is ignored for the primary agent.
    pub is_disabled: bool,
}

/// The availability, at one point in time, of a primary agent and its fallbacks.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentSelector {
    /// Never empty. Index 0 is the primary agent.
    candidates: Vec<AgentCandidate>,
}

impl AgentSelector {
    pub fn new(
        primary: AgentCandidate,
        fallbacks: impl IntoIterator<Item = AgentCandidate>,
    ) -> Self {
        Self { candidates: std::iter::once(primary).chain(fallbacks).collect() }
    }

    /// Returns the index and the decision of the agent that can start soonest. Among equals,
    /// `preferred_index` comes first, and then the lowest index.
    pub fn select_agent(&self, preferred_index: Option<usize>) -> (usize, BudgetDecision) {
        let decisions = preferred_index
            .into_iter()
            .chain(0..self.candidates.len())
            .filter(|&index| index == 0 || !self.candidates[index].is_disabled)
            .map(|index| (index, self.candidates[index].decision.clone()));
        BudgetDecision::select_best(decisions)
            .unwrap_or_else(|| (0, self.candidates[0].decision.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::test_support::{ALLOW, make_selector, make_wait};
    use crate::scheduler::PauseReason::{Outage, UsageLimit};

    #[test]
    fn the_agent_that_can_start_soonest_is_selected() {
        let exhausted = BudgetDecision::RunLimitReached(String::new());
        for (decisions, preferred_index, expected_index) in [
            ([ALLOW, ALLOW], None, 0),
            ([ALLOW, ALLOW], Some(1), 1),
            ([make_wait(UsageLimit, 9), ALLOW], Some(0), 1),
            ([make_wait(Outage, 9), ALLOW], None, 0),
            ([make_wait(UsageLimit, 9), make_wait(UsageLimit, 5)], None, 1),
            ([exhausted, make_wait(UsageLimit, 5)], None, 1),
        ] {
            let (index, _) = make_selector(&decisions).select_agent(preferred_index);
            assert_eq!(index, expected_index, "{decisions:?}, preferring {preferred_index:?}");
        }
    }

    #[test]
    fn a_disabled_fallback_is_never_selected() {
        let primary = AgentCandidate { decision: make_wait(UsageLimit, 9), is_disabled: true };
        let fallback = AgentCandidate { decision: ALLOW, is_disabled: true };
        let selection = AgentSelector::new(primary, [fallback]).select_agent(Some(1));
        assert_eq!(selection, (0, make_wait(UsageLimit, 9)));
    }
}
