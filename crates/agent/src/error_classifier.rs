//! Classifies the errors of model APIs. The input is always a harness's error report, never text
//! from the model.

use jiff::Timestamp;
use tickoff_core::outcome::AgentError;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::truncate_line;

use crate::event::AgentEvent;
use crate::reset_time::parse_reset_time;

const NO_CREDIT_PHRASES: [&str; 6] = [
    "insufficient_quota",
    "quota exceeded. check your plan",
    "out of credits",
    "credit balance",
    "hit your spend cap",
    "to use codex with your chatgpt plan",
];
/// The API sends these with status 429, but waiting does not resolve them.
pub const PAYMENT_REQUIRED_PHRASES: [&str; 5] = [
    "credits required",
    "credits are required",
    "extra usage is required",
    "insufficient credit",
    "insufficient balance",
];
const RATE_LIMIT_PHRASES: [&str; 7] = [
    "rate limit",
    "usage limit",
    "too many requests",
    "daily quota",
    "resource_exhausted",
    "exhausted your capacity",
    "retry after",
];
const AUTHENTICATION_PHRASES: [&str; 11] = [
    "no authentication information",
    "401 unauthorized",
    "unauthenticated",
    "authentication required",
    "api key",
    "api_key",
    "key is not valid",
    "missing environment variable",
    "auth method",
    "not logged in",
    "sign in again",
];
const UNKNOWN_MODEL_PHRASES: [&str; 5] =
    ["not found", "notfound", "not exist", "not supported", "model unavailable:"];
const INVALID_ARGUMENT_PHRASES: [&str; 4] =
    ["unknown argument", "unexpected argument", "unknown option", "unrecognized flag"];
/// The error of Gemini CLI for a personal Google account.
const INELIGIBLE_ACCOUNT_PHRASE: &str = "ineligibletiererror";
const OFFLINE_PHRASE: &str = "waiting for network";
const OUTAGE_PHRASES: [&str; 10] = [
    OFFLINE_PHRASE,
    "is at capacity",
    "capacity is unavailable",
    "high demand",
    "overloaded",
    "stream disconnected",
    "fetch failed",
    "cannot connect",
    "error sending request",
    "unexpected status 5",
];

/// Classifies errors. `label` and `login_hint` adapt the messages to one harness.
#[derive(Clone, Copy)]
pub struct ErrorClassifier<'a> {
    pub label: &'a str,
    pub login_hint: &'a str,
}

impl ErrorClassifier<'_> {
    /// Returns `None` if the error is of no known kind. `status` is the HTTP status, if it is reported.
    pub fn classify(
        self,
        status: Option<u64>,
        message: &str,
        now: Timestamp,
    ) -> Option<AgentError> {
        let text = message.to_lowercase();
        let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let reports_unknown_model = |line: &str| {
            line.contains("model")
                && UNKNOWN_MODEL_PHRASES.iter().any(|phrase| line.contains(phrase))
        };
        let (cause, hint) = match status {
            _ if status == Some(402)
                || contains_any(&NO_CREDIT_PHRASES)
                || contains_any(&PAYMENT_REQUIRED_PHRASES) =>
            {
                ("has no credit", "add credit to the account")
            }
            _ if text.contains(INELIGIBLE_ACCOUNT_PHRASE) => {
                ("does not serve this account", "use an API key, or an account with a license")
            }
            Some(500..600) => return Some(AgentError::Outage(truncate_line(message, 500))),
            _ if status == Some(429) || contains_any(&RATE_LIMIT_PHRASES) => {
                return Some(AgentError::UsageLimit { resets_at: parse_reset_time(message, now) });
            }
            _ if status == Some(401) || contains_any(&AUTHENTICATION_PHRASES) => {
                ("cannot log in", self.login_hint)
            }
            _ if text.lines().any(reports_unknown_model) => {
                ("does not know the model", "choose another with -m")
            }
            _ if contains_any(&INVALID_ARGUMENT_PHRASES) => (
                "rejected its arguments",
                "correct the arguments after `--`, or update the harness",
            ),
            _ => {
                return contains_any(&OUTAGE_PHRASES)
                    .then(|| AgentError::Outage(truncate_line(message, 500)));
            }
        };
        Some(build_fatal_error(self.label, cause, message, hint))
    }

    /// Returns an event if the harness would retry the error indefinitely. Other errors have a retry limit.
    pub fn classify_retry(self, status: Option<u64>, message: &str) -> Option<AgentEvent> {
        let failure = self.classify_or_crash(status, message);
        let is_unbounded =
            matches!(failure, AgentError::UsageLimit { .. }) || message.contains(OFFLINE_PHRASE);
        is_unbounded.then(|| AgentEvent::Retrying { failure, message: message.into() })
    }

    /// Like [`Self::classify`], but returns `AgentError::Crash`, which is retried, for an unknown error.
    pub fn classify_or_crash(self, status: Option<u64>, message: &str) -> AgentError {
        self.classify(status, message, Timestamp::now())
            .unwrap_or_else(|| AgentError::Crash(truncate_line(message, 500)))
    }
}

/// Returns the HTTP status with which `message` starts, as in "429: Too many requests".
pub fn parse_leading_status(message: &str) -> Option<u64> {
    message.split([':', ' ']).next()?.parse().ok()
}

/// Returns the events of a failed turn. A usage limit error has no text, so `message` precedes it.
pub fn build_failure_events(failure: AgentError, message: &str) -> Vec<AgentEvent> {
    vec![AgentEvent::ErrorMessage(message.into()), AgentEvent::TurnEnded(Err(failure))]
}

/// Returns an error that no retry can resolve, worded as "{label} {cause}: {message}".
pub fn build_fatal_error(label: &str, cause: &str, message: &str, hint: &str) -> AgentError {
    let message = format!("{label} {cause}: {}", truncate_line(message, 400));
    AgentError::Fatal(format_with_hint(message, hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_429_is_a_rate_limit_even_if_the_message_mentions_billing() {
        let message =
            "You exceeded your current quota, please check your plan and billing details.";
        let failure = ErrorClassifier { label: "", login_hint: "" }.classify(
            Some(429),
            message,
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!(failure, Some(AgentError::UsageLimit { resets_at: None }));
    }
}
