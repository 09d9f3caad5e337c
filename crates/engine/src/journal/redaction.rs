//! Redacts secrets in the text of any event, so that a new event or field needs no code for it.

use std::borrow::Cow;

use serde_json::Value;

use super::Event;
use tickoff_util::secrets;

/// Fields that are never redacted, because readers compare them with each other, with enum
/// variants, or with ref and file names.
const IDENTIFIER_FIELDS: [&str; 14] = [
    "event", "fate", "cause", "mode", "stage", "role", "action", "task", "scope", "effort",
    "commit", "work", "log", "logs",
];

pub fn redact_event(event: Event) -> Event {
    let Ok(mut json) = serde_json::to_value(&event) else { return event };
    if !redact_json(&mut json) {
        return event;
    }
    serde_json::from_value(json).unwrap_or_else(|_| Event::Warned {
        task: None,
        text: "an event was omitted, because a field that cannot be redacted holds a secret".into(),
    })
}

/// Returns whether `json` has changed.
fn redact_json(json: &mut Value) -> bool {
    let children: Vec<_> = match json {
        Value::String(text) => {
            let Cow::Owned(redacted) = secrets::redact(text) else { return false };
            *text = redacted;
            return true;
        }
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(name, value)| !(value.is_string() && IDENTIFIER_FIELDS.contains(&&name[..])))
            .map(|(_, value)| value)
            .collect(),
        _ => return false,
    };
    let changed_count = children.into_iter().map(redact_json).filter(|&changed| changed).count();
    changed_count > 0
}
