//! Styles and indents text for a terminal. Each function removes control characters from its input,
//! which may come from a plan or an agent.

use anstyle::{AnsiColor, Style};
use tickoff_util::text::strip_control_characters;

pub const SUCCESS: Style = AnsiColor::Green.on_default().bold();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const ACTIVE: Style = AnsiColor::Cyan.on_default().bold();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn apply_style(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", strip_control_characters(text))
}

/// Returns `text` with every line except the first indented by `columns`.
pub fn indent_continuation(text: &str, columns: usize) -> String {
    strip_control_characters(text).trim_end().replace('\n', &format!("\n{:columns$}", ""))
}

/// Returns a line with the styled `label` and `text`, whose later lines are indented by `columns`.
pub fn format_labeled_line(style: Style, label: &str, text: &str, columns: usize) -> String {
    format!("{} {}\n", apply_style(style, label), indent_continuation(text, columns))
}
