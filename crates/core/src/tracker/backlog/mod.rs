//! A Backlog.md directory: a configuration, and one Markdown file with YAML front matter per task.

mod config;
mod document;
mod notes;
mod task_file;
#[cfg(test)]
mod tests;
mod yaml;

pub use self::document::BacklogFormat;
