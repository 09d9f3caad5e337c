//! The files of the base commit that have been read so far.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

/// Lets a pure function follow references between files. A lookup of an unread path records a
/// request. The caller reads the requested files and calls the function again, until none is left.
#[derive(Default)]
pub struct BaseFiles {
    /// The text at each path that has been read, or `None` if the base has no text file there.
    texts: HashMap<String, Option<String>>,
    requested_paths: RefCell<BTreeSet<String>>,
}

impl BaseFiles {
    pub fn insert(&mut self, path: String, text: Option<String>) {
        self.texts.insert(path, text);
    }

    pub fn take_requested_paths(&mut self) -> BTreeSet<String> {
        self.requested_paths.take()
    }

    pub(super) fn get_text(&self, path: &str) -> Option<&str> {
        let text = self.texts.get(path);
        if text.is_none() {
            self.requested_paths.borrow_mut().insert(path.to_owned());
        }
        text?.as_deref()
    }
}
