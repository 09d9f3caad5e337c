//! Decides when the response of an interactive session is final. It performs no I/O.
//!
//! A message that the user types during a turn is queued. It reaches the model with a later tool
//! result, or else starts another turn, and no hook reports which. Between those two turns, the
//! session's status is `idle` for about 70 ms.

use crate::event::AgentEvent;

#[derive(Default)]
pub struct TurnTracker {
    state: TurnState,
    session_id: String,
    /// Whether the user has typed a message during any turn, so that the queue may not be empty.
    has_queued_message: bool,
    /// Whether the latest status is `idle`.
    is_idle: bool,
}

#[derive(Default)]
enum TurnState {
    #[default]
    Idle,
    Running,
    /// Holds the events of a response until the session is idle.
    Buffered(Vec<AgentEvent>),
    /// The response has been emitted, but a queued message may still start another turn.
    Provisional,
}

impl TurnTracker {
    /// Returns the events to emit for the hook or status `name`, whose own events are `events`.
    pub fn handle_signal(&mut self, name: &str, mut events: Vec<AgentEvent>) -> Vec<AgentEvent> {
        if let Some(AgentEvent::TurnStarted(session_id)) = events.last() {
            self.session_id = session_id.clone();
        }
        if matches!(name, "idle" | "busy" | "waiting") {
            self.is_idle = name == "idle";
        }
        self.state = match (name, std::mem::take(&mut self.state)) {
            ("UserPromptSubmit", state) => {
                self.has_queued_message |= matches!(state, TurnState::Running);
                TurnState::Running
            }
            ("PreToolUse" | "PostToolUse" | "PostToolUseFailure", _) => TurnState::Running,
            ("Stop", _) if self.has_queued_message && self.is_idle => {
                events.push(AgentEvent::InputPending);
                TurnState::Provisional
            }
            ("Stop", _) if self.has_queued_message => {
                TurnState::Buffered(std::mem::take(&mut events))
            }
            ("idle" | "Notification", TurnState::Buffered(response)) => {
                events = response;
                events.push(AgentEvent::InputPending);
                TurnState::Provisional
            }
            ("busy", TurnState::Provisional) => {
                events.push(AgentEvent::TurnStarted(self.session_id.clone()));
                TurnState::Running
            }
            ("Stop" | "StopFailure", _) | ("idle", TurnState::Running) => TurnState::Idle,
            (_, state) => state,
        };
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns one letter for each event that the space-separated `signals` cause.
    fn trace_signals(signals: &str) -> String {
        let mut tracker = TurnTracker::default();
        let events = signals.split(' ').flat_map(|name| {
            let events = match name {
                "UserPromptSubmit" => vec![AgentEvent::TurnStarted("id".into())],
                "Stop" => vec![AgentEvent::TurnEnded(Ok("OUTCOME: done".into()))],
                _ => Vec::new(),
            };
            tracker.handle_signal(name, events)
        });
        let abbreviate_event = |event| match event {
            AgentEvent::TurnStarted(id) if id == "id" => 'S',
            AgentEvent::TurnEnded(_) => 'E',
            AgentEvent::InputPending => 'P',
            _ => '?',
        };
        events.map(abbreviate_event).collect()
    }

    #[test]
    fn response_is_final_at_once_if_no_message_was_typed_during_a_turn() {
        assert_eq!(trace_signals("busy UserPromptSubmit PostToolUse Stop"), "SE");
        assert_eq!(trace_signals("UserPromptSubmit Stop idle busy UserPromptSubmit Stop"), "SESE");
    }

    #[test]
    fn response_is_retracted_if_the_session_is_idle_only_between_two_turns() {
        assert_eq!(trace_signals("UserPromptSubmit UserPromptSubmit Stop idle busy"), "SSEPS");
        assert_eq!(trace_signals("UserPromptSubmit UserPromptSubmit idle Stop busy"), "SSEPS");
    }

    #[test]
    fn tool_result_does_not_prove_that_a_queued_message_was_delivered() {
        assert_eq!(trace_signals("UserPromptSubmit UserPromptSubmit PostToolUse Stop"), "SS");
    }

    #[test]
    fn only_the_last_response_is_emitted_if_the_idle_status_is_missed() {
        assert_eq!(trace_signals("UserPromptSubmit UserPromptSubmit Stop Stop idle"), "SSEP");
    }

    #[test]
    fn notification_releases_the_response_if_there_is_no_status_file() {
        assert_eq!(trace_signals("UserPromptSubmit UserPromptSubmit Stop Notification"), "SSEP");
    }
}
