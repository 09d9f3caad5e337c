//! Plans whose tasks are records with an id, a status and dependencies, as in an issue tracker.
//!
//! A format converts its records to [`TrackerItem`] values, and [`TrackerContent::into_plan`] does
//! the rest. `docs/trackers.md` describes the rules.

mod backlog;
mod content;
mod editing;
mod item;
mod json;
mod relations;
#[cfg(test)]
mod test_support;
#[cfg(test)]
mod tests;

pub use self::backlog::BacklogFormat;
pub use self::content::TrackerContent;
pub use self::item::{ItemStatus, TrackerItem};
pub use self::json::JsonFormat;
