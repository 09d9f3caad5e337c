//! Splits a byte stream into lines in bounded memory.

pub struct LineSplitter {
    line_buffer: Vec<u8>,
    max_line_bytes: usize,
}

impl LineSplitter {
    /// Creates a splitter that truncates each line to `max_line_bytes`.
    pub fn new(max_line_bytes: usize) -> Self {
        Self { line_buffer: Vec::new(), max_line_bytes }
    }

    /// Passes each line that `chunk` completes to `on_line`, without trailing whitespace.
    pub fn push_chunk(&mut self, chunk: &[u8], mut on_line: impl FnMut(&[u8])) {
        for segment in chunk.split_inclusive(|&byte| byte == b'\n') {
            let free_capacity = self.max_line_bytes - self.line_buffer.len();
            self.line_buffer.extend(&segment[..segment.len().min(free_capacity)]);
            if segment.ends_with(b"\n") {
                self.finish(&mut on_line);
            }
        }
    }

    /// Passes the buffered line, which had no line feed, to `on_line`.
    pub fn finish(&mut self, mut on_line: impl FnMut(&[u8])) {
        if !self.line_buffer.is_empty() {
            on_line(self.line_buffer.trim_ascii_end());
            self.line_buffer.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_span_chunks_and_long_lines_are_truncated() {
        let mut actual = Vec::new();
        let mut lines = LineSplitter::new(4);
        for chunk in ["a", "b\r\nlong", "er\nend"] {
            lines.push_chunk(chunk.as_bytes(), |line| actual.push(line.to_vec()));
        }
        lines.finish(|line| actual.push(line.to_vec()));
        assert_eq!(actual, [&b"ab"[..], b"long", b"end"]);
    }
}
