//! Parses the closing lines of an agent's final message. The same text elsewhere is a quotation.

use tickoff_core::outcome::{AgentResponse, ReportedOutcome};
use tickoff_util::secrets::redact;
use tickoff_util::text::{split_words, truncate_line};

/// Replaces the final message of a turn that the model refused. A retry would be refused too.
pub const REFUSAL_RESPONSE: &str = "OUTCOME: blocked: the model has refused the task";
const MAX_NOTES: usize = 20;
const MAX_VALUE_CHARS: usize = 1000;
const EMPHASIS_MARKERS: [char; 3] = ['*', '`', '_'];

/// Parses the `OUTCOME`, `SUMMARY`, `NOTE` and `COMMIT` lines at the end of `message`.
pub fn parse_response(message: &str) -> AgentResponse {
    let message = &*redact(message);
    let lines: Vec<_> = strip_closing_fence(message).collect();
    let (prose_lines, closing_lines) = lines.split_at(find_closing_start(&lines));
    let fields = parse_fields(closing_lines);
    let list_values = |name: FieldName| {
        fields.iter().filter(move |field| field.0 == name).map(|(_, value)| value.as_str())
    };

    let mut outcomes: Vec<_> = list_values(FieldName::Outcome).map(parse_outcome).collect();
    outcomes.dedup();
    // Contradictory lines give no outcome.
    let outcome = if outcomes.len() == 1 { outcomes.remove(0) } else { None };
    let outcome = outcome.or_else(|| parse_multiline_blocked_outcome(&lines));

    let summaries: Vec<_> =
        list_values(FieldName::Summary).filter(|summary| !is_placeholder(summary)).collect();
    let notes = list_values(FieldName::Note)
        .map(|note| truncate_line(note, MAX_VALUE_CHARS))
        .filter(|note| !note.is_empty());
    let prose = match outcome {
        Some(_) => prose_lines.join("\n").trim_end().to_owned(),
        None => message.to_owned(),
    };
    AgentResponse {
        message: message.to_owned(),
        outcome,
        prose,
        summary: (!summaries.is_empty())
            .then(|| truncate_line(&summaries.join(" "), MAX_VALUE_CHARS)),
        notes: notes.take(MAX_NOTES).collect(),
        subject: list_values(FieldName::Commit).next_back().and_then(parse_commit_subject),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReviewVerdict {
    Approved,
    /// The reviewer requests changes. Holds the whole message as the findings.
    ChangesRequested(String),
}

/// Parses a reviewer's final message. An approval must be the last line, and unqualified.
///
/// The error is a clause for the prompt that asks the reviewer again.
pub fn parse_review_verdict(message: &str) -> Result<ReviewVerdict, String> {
    let lines = strip_closing_fence(message).filter(|line| !is_separator(line));
    let verdicts: Vec<_> = lines.map(parse_verdict_line).collect();
    if verdicts.iter().flatten().any(|verdict| verdict.starts_with("change")) {
        return Ok(ReviewVerdict::ChangesRequested(redact(message.trim()).into_owned()));
    }
    match verdicts.last().and_then(Option::as_deref) {
        Some("approve" | "approved") => Ok(ReviewVerdict::Approved),
        _ => Err("its last line is neither `VERDICT: approve` nor `VERDICT: changes`".into()),
    }
}

/// Returns the lowercase words after "VERDICT", unless `line` is a quotation or a question.
fn parse_verdict_line(line: &str) -> Option<String> {
    let words: Vec<_> = split_words(line).map(str::to_lowercase).collect();
    let is_verdict = words.first()? == "verdict" && !line.starts_with('>') && !line.contains('?');
    is_verdict.then(|| words[1..].join(" "))
}

/// Returns the fields in `closing_lines`. A line that is not a field continues the previous field.
fn parse_fields(closing_lines: &[&str]) -> Vec<(FieldName, String)> {
    let mut fields: Vec<(FieldName, String)> = Vec::new();
    for line in closing_lines.iter().filter(|line| !is_separator(line)) {
        if let Some((name, value)) = parse_field(line) {
            fields.push((name, value.to_owned()));
        } else if let Some((_, value)) = fields.last_mut() {
            value.extend([" ", line]);
        }
    }
    fields
}

/// Returns whether `value` only says that an optional field has no content.
fn is_placeholder(value: &str) -> bool {
    let value = value.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    matches!(value.as_str(), "" | "none" | "n/a" | "nothing")
}

/// Returns the index of the first closing line. Closing lines are fields and separators; a note or
/// a summary may span lines if another field follows it.
fn find_closing_start(lines: &[&str]) -> usize {
    let mut start = lines.len();
    loop {
        start = lines[..start]
            .iter()
            .rposition(|line| parse_field(line).is_none() && !is_separator(line))
            .map_or(0, |index| index + 1);
        let is_above_a_field = lines[start..].iter().any(|line| parse_field(line).is_some());
        let field_index = lines[..start].iter().rposition(|line| parse_field(line).is_some());
        match field_index
            .filter(|&index| is_above_a_field && is_multiline_field(&lines[index..start]))
        {
            Some(index) => start = index,
            None => return start,
        }
    }
}

/// Returns whether `lines` are one note or summary. After a blank line, its value continues only
/// with a list, or if it is still empty.
fn is_multiline_field(lines: &[&str]) -> bool {
    let Some((FieldName::Note | FieldName::Summary, value)) =
        lines.first().and_then(|line| parse_field(line))
    else {
        return false;
    };
    let paragraphs =
        lines.split(|line| is_separator(line)).filter_map(|paragraph| paragraph.first());
    let is_bare_label = value.is_empty() && lines.get(1).is_some_and(|line| is_separator(line));
    // An unmatched fence closes a quotation of the field.
    let fence_count = lines.iter().filter(|line| line.trim_start().starts_with("```")).count();
    fence_count % 2 == 0
        && paragraphs.skip(1 + usize::from(is_bare_label)).all(|line| is_list_item(line))
}

fn is_list_item(line: &str) -> bool {
    let marker = line.split_whitespace().next().unwrap_or_default();
    matches!(marker, "-" | "*" | "+" | "•")
        || marker.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok())
}

fn is_separator(line: &str) -> bool {
    line.trim().chars().all(|c| c == '-')
}

/// Returns the last outcome if it is `blocked`, with all following lines as its reason. Unlike
/// `done`, that outcome is safe to accept when it is not on the last line.
fn parse_multiline_blocked_outcome(lines: &[&str]) -> Option<ReportedOutcome> {
    let index = lines
        .iter()
        .rposition(|line| matches!(parse_field(line), Some((FieldName::Outcome, _))))?;
    let value_lines =
        [parse_field(lines[index])?.1].into_iter().chain(lines[index + 1..].iter().copied());
    parse_outcome(&value_lines.collect::<Vec<_>>().join(" "))
        .filter(|outcome| matches!(outcome, ReportedOutcome::Blocked(_)))
}

/// Returns `None` for a single word, or for a value that starts with a commit id, as in "Commit: 3f2a9c1".
fn parse_commit_subject(value: &str) -> Option<String> {
    let value = value
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'))
        .filter(|inside| !inside.contains('`'))
        .unwrap_or(value);
    let first_word = value.split(' ').next()?.trim_matches('`');
    let is_commit_id =
        first_word.len() >= 7 && first_word.bytes().all(|byte| byte.is_ascii_hexdigit());
    (!is_commit_id && value.contains(' ')).then(|| truncate_line(value, 100))
}

#[derive(Clone, Copy, PartialEq)]
enum FieldName {
    Outcome,
    Summary,
    Note,
    Commit,
}

/// Returns the lines of `message` without a final code fence, unless a colon introduces it as a quotation.
fn strip_closing_fence(message: &str) -> impl Iterator<Item = &str> {
    let fenced = message.trim_end().strip_suffix("\n```").and_then(|rest| rest.rsplit_once("```"));
    let (before, inside) = match fenced {
        Some((before, inside)) if !before.trim_end().ends_with(':') => (before, inside),
        _ => (message, ""),
    };
    before.lines().chain(inside.lines().skip(1))
}

/// Parses `Name: value`, which may have emphasis and may be a bullet or a heading.
fn parse_field(line: &str) -> Option<(FieldName, &str)> {
    let (name, value) = line.trim().trim_start_matches(['-', '#', ' ']).split_once(':')?;
    let bare_name = name.trim_start_matches(EMPHASIS_MARKERS);
    let opening = &name[..name.len() - bare_name.len()];
    let closing: String = opening.chars().rev().collect();
    let value = match bare_name.strip_suffix(&closing) {
        Some(_) => value,
        None => value.strip_prefix(&closing).or(value.strip_suffix(&closing)).unwrap_or(value),
    };
    let name = match bare_name.trim_end_matches(EMPHASIS_MARKERS).to_lowercase().as_str() {
        "outcome" => FieldName::Outcome,
        "summary" => FieldName::Summary,
        "note" => FieldName::Note,
        "commit" => FieldName::Commit,
        _ => return None,
    };
    Some((name, value.trim()))
}

fn parse_outcome(value: &str) -> Option<ReportedOutcome> {
    let value = value.trim_start_matches(EMPHASIS_MARKERS).trim_start();
    let (word, rest) =
        value.split_at(value.find(|c: char| !c.is_alphabetic()).unwrap_or(value.len()));
    let rest = rest.trim_start_matches(EMPHASIS_MARKERS).trim();
    let reason = truncate_line(
        rest.trim_start_matches([':', '-', '–', '—', '.', '*']).trim_end_matches('*'),
        MAX_VALUE_CHARS,
    );
    match word.to_lowercase().as_str() {
        "done" if is_unqualified_suffix(rest) => Some(ReportedOutcome::Done),
        "unchanged" if !rest.starts_with('?') => Some(ReportedOutcome::Unchanged(reason)),
        "needs" if !reason.is_empty() => Some(ReportedOutcome::Needs(reason)),
        "red" if rest.is_empty() || !rest.starts_with(char::is_alphabetic) => {
            Some(ReportedOutcome::Red(reason))
        }
        "blocked" => Some(ReportedOutcome::Blocked(reason)),
        _ => None,
    }
}

/// Returns whether `rest`, the text after "done", leaves it unqualified. "- all tests pass" does;
/// ", except…" and "is what I would say" do not.
fn is_unqualified_suffix(rest: &str) -> bool {
    const QUALIFIERS: [&str; 14] = [
        "but",
        "except",
        "however",
        "not",
        "no",
        "unless",
        "if",
        "would",
        "partial",
        "partially",
        "mostly",
        "fail",
        "fails",
        "failing",
    ];
    let rest = rest.to_lowercase();
    let is_qualified = rest.contains(['?', '❌'])
        || rest.contains("n't")
        || rest.split(|c: char| !c.is_alphabetic()).any(|word| QUALIFIERS.contains(&word));
    !is_qualified
        && (!rest.contains(char::is_alphanumeric)
            || rest.starts_with([':', '-', '–', '—', '(', '.']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_emphasis_do_not_matter() {
        for line in [
            "OUTCOME: done",
            "outcome: Done.",
            "OUTCOME: done - all 12 tests pass",
            "## OUTCOME: done\n---",
            "**OUTCOME: done**",
            "**Outcome:** done",
            "`OUTCOME: done`",
            "**OUTCOME**: `done`",
            "**`OUTCOME: done`**",
            "  OUTCOME:done\r\n\n",
            "```text\nOUTCOME: done\n```",
        ] {
            assert_eq!(
                parse_response(&format!("All set.\n{line}")).outcome,
                Some(ReportedOutcome::Done),
                "{line}"
            );
        }
    }

    #[test]
    fn a_quoted_or_qualified_outcome_is_ignored() {
        for message in [
            "OUTCOME: done\nis what I would write, but the tests fail.",
            "I cannot say OUTCOME: done",
            "> OUTCOME: done",
            "OUTCOME: done (but the tests fail)",
            "OUTCOME: unchanged?",
            "Once it works I will print:\n```\nOUTCOME: done\n```",
            "OUTCOME: done, except for the tests",
            "OUTCOME: blocked: no key\nOUTCOME: done",
        ] {
            assert_eq!(parse_response(message).outcome, None, "{message}");
        }
    }

    #[test]
    fn a_reason_may_span_lines_and_a_commit_id_is_not_a_subject() {
        assert_eq!(
            parse_response("OUTCOME: blocked: I need:\n- a key").outcome,
            Some(ReportedOutcome::Blocked("I need: - a key".into()))
        );
        assert_eq!(parse_response("Commit: 3f2a9c1 on main\nOUTCOME: done").subject, None);
    }

    #[test]
    fn only_an_unqualified_verdict_on_the_last_line_approves() {
        assert_eq!(
            parse_review_verdict("Fine.\n\n**Verdict:** Approve."),
            Ok(ReviewVerdict::Approved)
        );
        assert!(matches!(
            parse_review_verdict("a.rs:3 leaks.\nVERDICT: changes\nVERDICT: approve"),
            Ok(ReviewVerdict::ChangesRequested(_))
        ));
        for message in [
            "LGTM",
            "VERDICT: approve\nBut it leaks.",
            "VERDICT: approve if fixed",
            "> VERDICT: approve",
            "",
        ] {
            assert!(parse_review_verdict(message).is_err(), "{message}");
        }
    }

    #[test]
    fn a_summary_may_wrap_and_repeat() {
        let response = parse_response(
            "Prose.\nNOTE: a\n**Summary:** It breaks\nv1 clients.\nSUMMARY: Review it.\nOUTCOME: done",
        );
        assert_eq!(response.summary.as_deref(), Some("It breaks v1 clients. Review it."));
        assert_eq!(
            (response.notes, response.outcome),
            (vec!["a".to_owned()], Some(ReportedOutcome::Done))
        );
    }

    #[test]
    fn a_multiline_summary_may_have_blank_lines_around_it() {
        for (text, expected) in [
            ("SUMMARY:\n- first\n- second\n", "- first - second"),
            ("SUMMARY: It breaks\nusers.\n\nNOTE: use v2", "It breaks users."),
            ("**SUMMARY:**\n\nIt breaks:\n\n1. users\n", "It breaks: 1. users"),
        ] {
            let response = parse_response(&format!("{text}\nOUTCOME: done"));
            assert_eq!(response.summary.as_deref(), Some(expected), "{text}");
            assert_eq!(response.outcome, Some(ReportedOutcome::Done), "{text}");
        }
        assert_eq!(parse_response("```\nSUMMARY: quoted\n```\n\nOUTCOME: done").summary, None);
    }

    #[test]
    fn an_empty_or_quoted_summary_is_none() {
        for text in ["SUMMARY:", "SUMMARY: None.", "SUMMARY: (n/a)", "SUMMARY: a\n\nMore prose.\n"]
        {
            assert_eq!(parse_response(&format!("{text}\nOUTCOME: done")).summary, None, "{text}");
        }
    }

    #[test]
    fn closing_lines_carry_notes_a_subject_and_a_reason() {
        let response = parse_response(
            "NOTE: early\n\nProse.\n\n**NOTE:** use\n`a`\n`NOTE: b`\nCOMMIT: `Add a`\nOUTCOME: blocked: no `key`",
        );
        let expected = AgentResponse {
            outcome: Some(ReportedOutcome::Blocked("no `key`".into())),
            notes: vec!["use `a`".into(), "b".into()],
            subject: Some("Add a".into()),
            prose: "NOTE: early\n\nProse.".into(),
            ..response.clone()
        };
        assert_eq!(response, expected);
    }
}
