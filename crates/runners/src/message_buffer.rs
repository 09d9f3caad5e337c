//! Collects a failure message in bounded memory.

/// This limit exceeds the one in `merge.rs`, which removes the middle of a long message.
const MAX_MESSAGE_BYTES: usize = 8 * 1024;

#[derive(Debug, Default)]
pub struct MessageBuffer(String);

impl MessageBuffer {
    /// Appends as much of `text` as the limit allows.
    pub fn push_text(&mut self, text: &str) {
        let free_capacity = MAX_MESSAGE_BYTES - self.0.len();
        self.0.push_str(&text[..text.floor_char_boundary(free_capacity)]);
    }

    pub fn as_str(&self) -> &str {
        self.0.trim()
    }
}
