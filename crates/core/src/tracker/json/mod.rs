//! The trackers that keep all tasks in one JSON file: Task Master and ralph.
//!
//! Each has a reader that produces a [`record::RecordList`]. `document` applies the edits of both.

mod document;
mod ralph;
mod reader;
mod record;
mod story_lists;
mod task_master;
#[cfg(test)]
mod tests;
mod writer;

pub use self::document::JsonFormat;
