//! Sums the usage of the requests of one process. Pure.

use tickoff_core::outcome::Usage;

use crate::event::AgentEvent;

#[derive(Default)]
pub struct UsageTracker {
    total: Usage,
    /// The model of the latest request.
    model: Option<String>,
}

impl UsageTracker {
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Adds a request that is not part of the main conversation, such as a subagent's.
    pub fn add_side_request(&mut self, model: Option<&str>, usage: Usage) -> AgentEvent {
        self.total += usage;
        self.model = model.map(str::to_owned).or(self.model.take());
        AgentEvent::Usage(self.total)
    }

    /// Adds a request of the main conversation, whose tokens are the size of the context.
    pub fn add_request(&mut self, model: Option<&str>, usage: Usage) -> Vec<AgentEvent> {
        // A request that failed has no tokens, and has not emptied the context.
        if usage.count_tokens() == 0 {
            return Vec::new();
        }
        vec![self.add_side_request(model, usage), AgentEvent::ContextSize(usage.count_tokens())]
    }

    /// Applies the harness's own `total` if it is larger, because either source can omit requests.
    pub fn apply_total(&mut self, total: Usage) -> AgentEvent {
        if total.count_tokens() > self.total.count_tokens() {
            self.total = total;
        }
        AgentEvent::Usage(self.total)
    }
}

/// Converts the counts of an API whose `input` includes `cache_write` and `cache_read`.
pub fn split_cached_input([input, output, cache_write, cache_read]: [u64; 4]) -> Usage {
    let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
    Usage { input, output, cache_write, cache_read, ..Usage::default() }
}
