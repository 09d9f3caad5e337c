//! Parses the id at the start of a task's title, and shortens a title for display.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::compile_regex;

pub struct LeadingId<'a> {
    pub id: &'a str,
    /// The title after the id.
    pub rest: &'a str,
    /// False for `404 page` or `S3 upload`, which are ids only if other tasks have the same prefix.
    pub is_certain: bool,
}

pub fn parse_leading_id(title: &str) -> Option<LeadingId<'_>> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"^[*_`\[]*(?:(?:Task|TASK) )?",
            r"(?:[A-Z][A-Z0-9]*(?:-[A-Z]+)*-[0-9]+[a-z]?(?:\.[0-9]+)*",
            r"|[A-Z]{0,3}[0-9]{1,6}[a-z]?(?:\.(?:[0-9]+[a-z]?|[a-z]))*|[A-Z])",
            r"[*_`\].:)：]*(?:[ \t\u{3000}]+|$)",
        ))
    });
    let title = title.strip_prefix("[P] ").unwrap_or(title);
    // This avoids capture groups, which would take as long as the rest of parsing a plan.
    let (matched, rest) = title.split_at(ID.find(title)?.end());
    let matched = matched.trim_start_matches(['*', '_', '`', '[']).trim_end();
    let matched = matched.split_once(' ').map_or(matched, |(_keyword, id)| id);
    let id_length = matched.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()).len();
    let (id, suffix) = matched.split_at(id_length);

    let is_punctuated = suffix.contains(['.', ':', ')', '：']);
    let is_id = if id.contains(|c: char| c.is_ascii_digit()) { id != "P0" } else { is_punctuated };
    let is_tag = title.starts_with("[P") || title.starts_with("[US");
    let is_certain = is_punctuated || id.contains('-');
    (is_id && !is_tag).then_some(LeadingId { id, rest, is_certain })
}

/// Returns the characters of `id` before its first digit.
pub fn get_id_prefix(id: &str) -> &str {
    id.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default()
}

/// Returns `title` without the task's `id`, tags, dependency markers and emphasis.
pub fn summarize_title(id: &str, title: &str) -> String {
    static MARKERS: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"^(?:Task|Iteration) [0-9.]+ ?[:–—-]|\[P\]|\(P\)|\[US[0-9]+\]",
            r"|\((?i-u:depends on|blocked by) [^)]*\)|\(after [^) ]*[0-9]\)|_Depends:[^_]*_",
            r"|[🆔⛔]\u{fe0f}? *[0-9A-Za-z_,-]+|\[[A-Za-z]+::[^\]]*\]",
        ))
    });
    static BOLD: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(^| )\*\*([^*]+)\*\*"));
    // A ticket id such as `ABC-12` is meaningful outside the plan, so it is kept.
    let removable_id = parse_leading_id(title).filter(|leading| {
        leading.id == id
            && !id.contains('-')
            && (leading.is_certain || id.contains('.') || get_id_prefix(id) == "T")
    });
    let summary = MARKERS.replace_all(removable_id.map_or(title, |leading| leading.rest), "");
    let summary = BOLD.replace_all(&summary, "$1$2");
    let summary = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    if summary.is_empty() { title.to_owned() } else { summary }
}
