//! The agents that can work in one role.

use tickoff_agent::Agent;
use tickoff_core::lifecycle::RetryLimits;

use super::config::RunConfig;
use crate::journal::AgentRole;

pub struct AgentChain {
    pub role: AgentRole,
    pub primary: Agent,
    /// Each of these is used while all agents before it have reached a usage limit.
    pub fallbacks: Vec<Agent>,
    /// The agent of `--escalate`. Only the chain of a task has one.
    pub escalation: Option<Agent>,
    pub limits: RetryLimits,
}

impl AgentChain {
    /// The agents of a reviewer, a planner or a primer are read-only and headless.
    pub fn new(config: &RunConfig, role: AgentRole) -> Self {
        Self::with_default_agent(config, role, &config.agent)
    }

    /// Returns the reviewers of this chain's work: `--reviewer`, or else its own primary agent.
    pub fn derive_reviewers(&self, config: &RunConfig) -> Self {
        Self::with_default_agent(config, AgentRole::Reviewer, &self.primary)
    }

    fn with_default_agent(config: &RunConfig, role: AgentRole, default_agent: &Agent) -> Self {
        let primary = match (role, &config.reviewer) {
            (AgentRole::Reviewer, Some(reviewer)) => reviewer,
            _ => default_agent,
        };
        let adapt_to_role = |agent: &Agent| {
            let mut agent = agent.clone();
            if role != AgentRole::Implementer {
                agent.options.is_read_only = true;
                agent.options.is_interactive = false;
            }
            agent
        };
        Self {
            role,
            primary: adapt_to_role(primary),
            fallbacks: config.fallbacks.iter().map(adapt_to_role).collect(),
            escalation: None,
            limits: config.retry_limits,
        }
    }

    /// Makes `escalation` the only agent. The fallbacks stand in for the first agent, so a task
    /// waits for a usage limit of this one.
    pub fn escalate(&mut self) {
        if let Some(agent) = self.escalation.take() {
            self.primary = agent;
            self.fallbacks.clear();
        }
    }

    /// Index 0 is the primary agent, and each higher index is a fallback.
    pub fn get_agent(&self, index: usize) -> &Agent {
        match index {
            0 => &self.primary,
            _ => &self.fallbacks[index - 1],
        }
    }
}
