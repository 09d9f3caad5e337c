//! Classifies Claude Code's error reports. The input is never text from the model.

use jiff::Timestamp;
use tickoff_core::outcome::AgentError;
use tickoff_util::text::contains_word;

use crate::error_classifier::{PAYMENT_REQUIRED_PHRASES, build_fatal_error};
use crate::reset_time::parse_reset_time;

pub const LABEL: &str = "Claude Code";
const ACCOUNT_ERROR_CODES: &str =
    "oauth_org_not_allowed account_on_hold verification_required cloud_credential_error";

/// Returns `None` if the error is of no known kind. `code` is an event's `error` field, or empty.
pub fn classify_error(code: &str, message: &str, now: Timestamp) -> Option<AgentError> {
    let text = message.to_lowercase();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let is_unknown_model =
        text.lines().filter(|line| !line.starts_with("[claude-code:")).any(|line| {
            let markers =
                ["unknown", "not found", "not_found", "invalid", "not exist", "unrecognized"];
            line.contains("model")
                && markers.iter().any(|marker| line.contains(marker))
                && !line.contains("invalid_request")
        });
    let (cause, hint) = if code == "authentication_failed"
        || contains_any(&["/login", "authentication_error", "invalid api key", "token has expired"])
    {
        ("cannot log in", "run `claude` and log in again, or correct ANTHROPIC_API_KEY")
    } else if contains_word(ACCOUNT_ERROR_CODES, code) {
        ("cannot use the account", "run `claude`, and do what it asks")
    } else if code == "billing_error" || contains_any(&["credit balance"]) {
        ("has no credit", "add credit to the account")
    } else if contains_any(&PAYMENT_REQUIRED_PHRASES) {
        ("needs usage credits", "enable them for the account, or choose another model with -m")
    } else if code == "rate_limit"
        || contains_any(&["hit your limit", "limit reached", "usage limit"])
    {
        return Some(AgentError::UsageLimit { resets_at: parse_reset_time(message, now) });
    } else if code == "model_not_found" || is_unknown_model {
        ("does not know the model", "choose another with -m")
    } else if contains_any(&["error: unknown option", "root/sudo"]) {
        ("rejected its arguments", "correct -P or the arguments after `--`, or update Claude Code")
    } else {
        return None;
    };
    Some(build_fatal_error(LABEL, cause, message, hint))
}
