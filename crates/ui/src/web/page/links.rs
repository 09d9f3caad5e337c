//! The context in which a page is rendered, and the URLs that it links to.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tickoff_engine::status::{StatusReport, TaskView};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, Copy)]
pub struct PageContext<'a> {
    pub report: &'a StatusReport,
    /// The URL of the task list, with a trailing slash. `None` in the self-contained report.
    pub base_url: Option<&'a str>,
}

pub struct Link {
    pub text: String,
    pub url: String,
}

impl PageContext<'_> {
    /// Returns whether the page has a server, and therefore controls and further pages.
    pub fn is_live(self) -> bool {
        self.base_url.is_some()
    }

    pub fn format_task_url(self, task: &TaskView) -> String {
        let key = encode_path_segment(&task.key.to_string());
        match self.base_url {
            Some(base_url) => format!("{base_url}tasks/{key}"),
            None => format!("#task-{key}"),
        }
    }

    /// Returns the URL at which the user can decide about `task`: its diff, if it awaits approval.
    pub fn format_review_url(self, task: &TaskView) -> String {
        let query = if self.is_live() && task.pending.is_some() { "?tab=files" } else { "" };
        self.format_task_url(task) + query
    }
}

pub fn encode_path_segment(text: &str) -> String {
    utf8_percent_encode(text, PATH_SEGMENT).to_string()
}
