//! Shows a task's diff on the whole screen. Pure.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};
use tickoff_engine::status::diff::{DiffKind, TaskDiff};

use crate::terminal::diff::{LineKind, classify_lines};

pub struct DiffView {
    lines: Vec<Line<'static>>,
    first_line_index: usize,
    /// The commit that an approval applies to, because it is the one that the user has read.
    pub pending_commit: Option<String>,
}

impl DiffView {
    pub fn new(task_name: String, diff: &TaskDiff) -> Self {
        let mut lines = vec![Line::styled(task_name, Style::new().bold())];
        for (kind, text) in classify_lines(diff) {
            lines.push(Line::styled(text.replace('\t', "    "), get_line_style(kind)));
        }
        if diff.parts.is_empty() {
            lines.push(Line::from("No change is available yet."));
        }
        let pending_part = diff.parts.last().filter(|_| diff.kind == DiffKind::Pending);
        let pending_commit = pending_part.and_then(|part| part.commit.clone());
        Self { lines, first_line_index: 0, pending_commit }
    }

    pub fn scroll_down(&mut self, line_count: isize) {
        let index = self.first_line_index.saturating_add_signed(line_count);
        self.first_line_index = index.min(self.lines.len() - 1);
    }

    pub fn draw_lines(&self, frame: &mut Frame, area: Rect) {
        let lines = self.lines[self.first_line_index..].iter().take(usize::from(area.height));
        let paragraph = Paragraph::new(lines.cloned().collect::<Vec<_>>());
        frame.render_widget(paragraph.wrap(Wrap { trim: false }), area);
    }
}

fn get_line_style(kind: LineKind) -> Style {
    match kind {
        LineKind::Title => Style::new().yellow().bold(),
        LineKind::FileHeader => Style::new().bold(),
        LineKind::HunkHeader => Style::new().cyan(),
        LineKind::Added => Style::new().green(),
        LineKind::Deleted => Style::new().red(),
        LineKind::Context => Style::new(),
    }
}
