//! Lenient access to a harness's JSON events: a missing or mistyped field is empty or 0.

use serde_json::Value;

pub fn parse_or_null(line: &[u8]) -> Value {
    serde_json::from_slice(line).unwrap_or_default()
}

pub fn get_str(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn get_u64(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Returns `value` if it is a plausible cost. A negative cost would raise a cap, and a sum of huge
/// costs would be infinite, which the journal cannot store.
pub fn get_usd(value: &Value) -> Option<f64> {
    value.as_f64().filter(|amount| (0.0..1e9).contains(amount))
}

pub fn iter_array(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Returns the main argument of a tool call, such as its command or file path.
pub fn describe_tool_input(arguments: &Value) -> String {
    let fields =
        ["command", "file_path", "filePath", "pattern", "path", "url", "query", "description"];
    fields.into_iter().find_map(|field| arguments[field].as_str()).unwrap_or_default().into()
}
