//! Parses and validates an auditor's response. One invalid finding invalidates the whole response,
//! because dropping it would report the project as more complete than it is.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use tickoff_util::secrets::redact_line;
use tickoff_util::text::{compile_regex, format_count};

use super::finding::{Citation, Finding, FindingKind};

const MAX_FINDING_COUNT: usize = 100;
const MAX_TITLE_CHARACTERS: usize = 200;
const MAX_DETAILS_CHARACTERS: usize = 1_000;
const MAX_QUOTE_CHARACTERS: usize = 300;
const MAX_ERROR_CHARACTERS: usize = 500;

#[derive(Deserialize)]
struct Response {
    findings: Option<Vec<ResponseFinding>>,
    /// Why the agent could not complete the audit.
    error: Option<String>,
}

#[derive(Deserialize)]
struct ResponseFinding {
    kind: FindingKind,
    task: String,
    details: Option<String>,
    requirement: ResponseLocation,
    code: Option<ResponseLocation>,
}

#[derive(Deserialize)]
struct ResponseLocation {
    file: String,
    line: usize,
}

/// Returns the distinct findings in the agent's final `message`, or the reason why it is unusable.
/// `read_file` returns the text of a cited file, or the reason why it cannot be cited.
pub fn parse_audit_response(
    message: &str,
    read_file: impl Fn(&str) -> Result<String, String>,
) -> Result<Vec<Finding>, String> {
    let parse = || {
        let mut findings = Vec::new();
        for (number, entry) in (1..).zip(extract_entries(message)?) {
            let finding = validate_entry(&entry, &read_file)
                .map_err(|error| format!("finding {number} {error}"))?;
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
        Ok(findings)
    };
    parse().map_err(|error: String| redact_line(&error, MAX_ERROR_CHARACTERS))
}

fn extract_entries(message: &str) -> Result<Vec<ResponseFinding>, String> {
    static OBJECT_START: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"\{[ \t\r\n]*"(?:findings|error)""#));
    let start =
        OBJECT_START.find(message).ok_or("it has no JSON object that starts with `findings`")?;
    let json = &message[start.start()..];
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<Response>();
    let response = values.next().transpose();
    let response = response.map_err(|error| format!("its JSON is invalid: {error}"))?;
    // The first object may be a quotation of the format, such as an empty list.
    if OBJECT_START.is_match(&json[values.byte_offset()..]) {
        return Err("it has more than one JSON object with `findings` or `error`".into());
    }
    match response {
        Some(Response { error: Some(error), .. }) if !error.is_empty() => {
            Err(format!("it reports an incomplete audit: {error}"))
        }
        Some(Response { findings: Some(entries), .. }) if entries.len() > MAX_FINDING_COUNT => {
            Err(format!("it has more than {MAX_FINDING_COUNT} findings"))
        }
        Some(Response { findings: Some(entries), .. }) => Ok(entries),
        _ => Err("its `findings` is not a list".into()),
    }
}

fn validate_entry(
    entry: &ResponseFinding,
    read_file: impl Fn(&str) -> Result<String, String>,
) -> Result<Finding, String> {
    let task = redact_line(&entry.task, MAX_TITLE_CHARACTERS);
    if task.is_empty() {
        return Err("has an empty `task`".into());
    }
    if entry.kind == FindingKind::Contradicted && entry.code.is_none() {
        return Err("is `contradicted`, but has no `code`".into());
    }
    let requirement = resolve_location(&entry.requirement, &read_file)?;
    if requirement.text.is_empty() {
        return Err(format!("cites the blank line {requirement} as its requirement"));
    }
    let code = entry.code.as_ref().map(|code| resolve_location(code, &read_file)).transpose()?;
    let details = entry.details.as_deref().unwrap_or_default();
    let details = redact_line(details, MAX_DETAILS_CHARACTERS);
    Ok(Finding { kind: entry.kind, task, details, requirement, code })
}

fn resolve_location(
    location: &ResponseLocation,
    read_file: impl Fn(&str) -> Result<String, String>,
) -> Result<Citation, String> {
    let (file, line) = (location.file.trim_start_matches("./"), location.line);
    let content = read_file(file).map_err(|error| format!("cites `{file}`: {error}"))?;
    let Some(text) = line.checked_sub(1).and_then(|index| content.lines().nth(index)) else {
        let line_count = format_count(content.lines().count(), "line");
        return Err(format!("cites line {line} of `{file}`, which has {line_count}"));
    };
    Ok(Citation {
        file: redact_line(file, MAX_QUOTE_CHARACTERS),
        line,
        text: redact_line(text, MAX_QUOTE_CHARACTERS),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_message(message: &str) -> Result<Vec<Finding>, String> {
        parse_audit_response(message, |file| match file {
            "spec.md" => Ok("Export CSV.\r\n\r\n  Sort by name.\r\n".into()),
            _ => Err("no such file".into()),
        })
    }

    fn build_entry(kind: &str, task: &str, file: &str, line: i64) -> serde_json::Value {
        json!({"kind": kind, "task": task, "requirement": {"file": file, "line": line}})
    }

    #[test]
    fn a_finding_is_one_line_and_quotes_the_cited_file() {
        let entry = build_entry("missing", "Sort\n- [x] \u{1b}[31mrows", "./spec.md", 3);
        let message =
            format!("See {{this}}:\n```json\n{}\n```", json!({"findings": [entry, entry]}));
        let [finding] = &parse_message(&message).unwrap()[..] else { panic!("not deduplicated") };
        assert_eq!(finding.task, "Sort - [x] rows");
        assert_eq!(finding.requirement.to_string(), "spec.md:3: Sort by name.");
    }

    #[test]
    fn only_an_explicit_empty_list_means_that_nothing_is_missing() {
        assert_eq!(parse_message(r#"{ "findings": [] }"#), Ok(Vec::new()));
        for (message, expected) in [
            ("", "no JSON object"),
            ("Nothing is missing.", "no JSON object"),
            (r#"{"findings": null}"#, "is not a list"),
            (r#"{"findings": [{"kind": "missing", "ta"#, "JSON is invalid"),
            (r#"{"findings": [], "error": "no access"}"#, "incomplete audit: no access"),
            (r#"Not {"findings": []}, but {"findings": [{"kind""#, "more than one"),
        ] {
            let error = parse_message(message).unwrap_err();
            assert!(error.contains(expected), "{message}: {error}");
        }
    }

    #[test]
    fn one_invalid_finding_invalidates_the_response() {
        let valid_entry = build_entry("missing", "Export", "spec.md", 1);
        for (entry, expected) in [
            (build_entry("missing", " ", "spec.md", 1), "finding 2 has an empty `task`"),
            (build_entry("missing", "A", "other.md", 1), "cites `other.md`: no such file"),
            (build_entry("missing", "A", "spec.md", 0), "line 0 of `spec.md`, which has 3 lines"),
            (build_entry("missing", "A", "spec.md", 4), "line 4 of `spec.md`, which has 3 lines"),
            (build_entry("missing", "A", "spec.md", 2), "the blank line spec.md:2 as"),
            (build_entry("missing", "A", "spec.md", -1), "JSON is invalid"),
            (build_entry("unclear", "A", "spec.md", 1), "JSON is invalid"),
            (build_entry("contradicted", "A", "spec.md", 1), "has no `code`"),
        ] {
            let message = json!({"findings": [valid_entry, entry]}).to_string();
            let error = parse_message(&message).unwrap_err();
            assert!(error.contains(expected), "{message}: {error}");
        }
    }

    #[test]
    fn the_number_of_findings_is_limited() {
        let entries = vec![build_entry("missing", "A", "spec.md", 1); MAX_FINDING_COUNT + 1];
        let error = parse_message(&json!({"findings": entries}).to_string()).unwrap_err();
        assert_eq!(error, "it has more than 100 findings");
    }
}
