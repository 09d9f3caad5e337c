//! Formats `tickoff report` as text or Markdown. `web` renders the HTML format.

mod markdown;
mod text;

pub use self::markdown::format_markdown_report;
pub(super) use self::text::format_task_entry;
pub use self::text::format_text_report;
