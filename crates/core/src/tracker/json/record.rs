//! What the reader of a JSON format produces, and what its editor has to know.

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use crate::tracker::editing::NewItem;
use crate::tracker::item::TrackerItem;

/// The byte range of a JSON value.
pub type Span = std::ops::Range<usize>;

pub struct RecordList {
    pub records: Vec<Record>,
    pub context: String,
    /// The array to which new tasks are appended.
    pub array_span: Span,
    pub schema: Schema,
}

pub struct Record {
    pub item: Rc<TrackerItem>,
    pub span: Span,
    /// The start of the parent's `span`.
    pub parent_offset: Option<usize>,
}

/// The members of a format's objects that tickoff writes.
pub struct Schema {
    pub status_member: &'static str,
    pub done_status: Cow<'static, str>,
    pub open_status: Cow<'static, str>,
    /// Converts a [`TrackerItem::status_name`] to the value of `status_member`.
    pub encode_status: fn(&str) -> Value,
    /// The string member to which notes are appended.
    pub notes_member: &'static str,
    /// The id that precedes the first one.
    pub default_id: &'static str,
    pub create_members: fn(&Self, &NewRecord) -> Members,
}

pub type Members = Vec<(&'static str, Value)>;

pub struct NewRecord<'a> {
    /// A number if the other ids are numbers.
    pub id: Value,
    pub item: &'a NewItem,
    /// A priority that follows those of all existing records.
    pub last_priority: u32,
}
