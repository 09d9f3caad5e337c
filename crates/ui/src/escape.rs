//! Escapes text from plans and agents for the formats in which it is embedded.

use tickoff_util::text::truncate_line;

/// An invisible character that keeps `@name` and `#1` from becoming links.
const WORD_JOINER: char = '\u{2060}';

/// Escapes `text` so that Markdown shows it literally, with no user mention or issue reference.
pub fn escape_markdown(text: &str) -> String {
    let escape = |c: char| match c {
        '@' | '#' => format!("{c}{WORD_JOINER}"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '!' => format!("\\{c}"),
        c => c.to_string(),
    };
    truncate_line(text, usize::MAX).chars().map(escape).collect()
}

/// Escapes each character of `text` that Mermaid could read as markup.
pub fn escape_mermaid(text: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " .,-/".contains(c) {
            c.to_string()
        } else {
            format!("#{};", u32::from(c))
        }
    };
    text.chars().map(escape).collect()
}

/// Escapes `text` for a quoted string in Graphviz's DOT language.
pub fn escape_dot(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"")
}

/// Escapes `text` for Slack and for desktop notifications, which both interpret HTML-like tags.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
