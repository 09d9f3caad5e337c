//! Reads the lines that another process appends to a file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tickoff_sys::process::LineSplitter;

use crate::pipes::MAX_LINE_BYTES;

/// The file need not exist yet.
pub struct FileTailer {
    pub path: PathBuf,
    file: Option<File>,
    line_splitter: LineSplitter,
}

impl FileTailer {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), file: None, line_splitter: LineSplitter::new(MAX_LINE_BYTES) }
    }

    /// Calls `on_line` for each complete line since the last call.
    pub fn poll(&mut self, on_line: &mut dyn FnMut(&[u8])) {
        // Opening a named pipe would block.
        if self.file.is_none() && self.path.is_file() {
            self.file = File::open(&self.path).ok();
        }
        let mut chunk = [0; 16 << 10];
        while let Some(Ok(length @ 1..)) = self.file.as_mut().map(|file| file.read(&mut chunk)) {
            self.line_splitter.push_chunk(&chunk[..length], &mut *on_line);
        }
    }
}
