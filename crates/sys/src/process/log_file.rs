//! An append-only log that keeps its start and its end within a size limit.
//!
//! All state is in the file, so it is complete after a SIGKILL and can be opened again.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use fs_err::os::unix::fs::OpenOptionsExt;

use super::excerpt::find_failure_lines;

/// `docs/running.md` states these three sizes.
const MAX_LOG_BYTES: u64 = 4 << 20;
const HEAD_BYTES: u64 = 1 << 20;
const TAIL_BYTES: u64 = 1 << 20;
/// The size of one write or read, and the maximum distance that is searched for the end of a line.
const BLOCK_BYTES: u64 = 64 << 10;
/// The total size of the failure lines that are kept from the removed range.
const MAX_FAILURE_BYTES: usize = 64 << 10;

const MARKER_PREFIX: &str = "[… ";
const MARKER_SUFFIX: &str = " bytes omitted …]\n";

pub struct LogFile {
    file: File,
    keeps_failure_lines: bool,
}

impl LogFile {
    /// Opens the log at `path` for appending. A new file is readable only by the user.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = fs_err::File::options();
        let file = options.read(true).append(true).create(true).mode(0o600).open(path)?;
        Ok(Self::from_file(file.into()))
    }

    /// Like [`Self::open`], but discards any previous content.
    pub fn create(path: &Path) -> io::Result<Self> {
        let log = Self::open(path)?;
        // ext4 flushes a file on close if it has been truncated, even an empty one.
        if log.file.metadata()?.len() > 0 {
            log.file.set_len(0)?;
        }
        Ok(log)
    }

    /// `file` must come from [`Self::into_file`].
    pub(super) fn from_file(file: File) -> Self {
        Self { file, keeps_failure_lines: false }
    }

    pub(super) fn into_file(self) -> File {
        self.file
    }

    /// Keeps the first failure lines of the removed range, after the marker.
    pub fn with_failure_lines(self) -> Self {
        Self { keeps_failure_lines: true, ..self }
    }

    /// Removes the middle of the file if `additional_bytes` more would exceed the limit.
    pub fn enforce_size_limit(&mut self, additional_bytes: u64) -> io::Result<()> {
        let length = self.file.seek(SeekFrom::End(0))?;
        if length + additional_bytes > MAX_LOG_BYTES { self.remove_middle(length) } else { Ok(()) }
    }

    /// Leaves the head, a marker with the total of removed bytes, any failure lines and the tail.
    fn remove_middle(&mut self, length: u64) -> io::Result<()> {
        let head_end = self.find_line_start(HEAD_BYTES)?;
        let tail_start = self.find_line_start(length - TAIL_BYTES)?;
        // A marker always starts a line. After a cut inside a line, the line feed that is added here
        // is at `HEAD_BYTES`, where the next search finds it.
        let separator = if self.read_range(head_end - 1, 1)? == b"\n" { "" } else { "\n" };
        let (marker_length, previously_omitted) =
            parse_marker(&self.read_range(head_end, 64)?).unwrap_or_default();
        let middle_start = head_end + marker_length;
        let failure_lines = if self.keeps_failure_lines {
            self.read_failure_lines(middle_start, tail_start)?
        } else {
            Vec::new()
        };
        let omitted = previously_omitted + (tail_start - middle_start) - failure_lines.len() as u64;
        let marker = format!("{separator}{MARKER_PREFIX}{omitted}{MARKER_SUFFIX}");
        let tail = self.read_range(tail_start, length - tail_start)?;

        self.file.set_len(head_end)?;
        [marker.into_bytes(), failure_lines, tail]
            .iter()
            .try_for_each(|part| self.file.write_all(part))
    }

    /// Returns the offset after the first line feed from `offset`, or `offset` if none is near.
    fn find_line_start(&self, offset: u64) -> io::Result<u64> {
        let block = self.read_range(offset, BLOCK_BYTES)?;
        let index = block.iter().position(|&byte| byte == b'\n');
        Ok(index.map_or(offset, |index| offset + index as u64 + 1))
    }

    fn read_range(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// Returns whole lines only, because a secret that is cut in two cannot be redacted later.
    fn read_failure_lines(&mut self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        self.file.seek(SeekFrom::Start(start))?;
        let mut range = BufReader::new((&self.file).take(end - start));
        let mut failure_lines = Vec::new();
        let mut block = Vec::new();
        while range.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
            range.by_ref().take(BLOCK_BYTES).read_until(b'\n', &mut block)?;
            let is_whole = |line: &&[u8]| line.ends_with(b"\n") && line.len() < MAX_FAILURE_BYTES;
            for line in find_failure_lines(&block).filter(is_whole) {
                if failure_lines.len() + line.len() > MAX_FAILURE_BYTES {
                    return Ok(failure_lines);
                }
                failure_lines.extend(line);
            }
            block.clear();
        }
        Ok(failure_lines)
    }
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK_BYTES as usize)];
        self.enforce_size_limit(block.len() as u64)?;
        self.file.write(block)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Returns the length of the marker that `bytes` starts with, and the byte count in it.
fn parse_marker(bytes: &[u8]) -> Option<(u64, u64)> {
    let line = str::from_utf8(bytes.split_inclusive(|&byte| byte == b'\n').next()?).ok()?;
    let omitted = line.strip_prefix(MARKER_PREFIX)?.strip_suffix(MARKER_SUFFIX)?.parse().ok()?;
    Some((line.len() as u64, omitted))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Opens the log again for each part, as a transcript does, and returns its final content.
    fn write_parts(parts: &[&str]) -> String {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        for part in parts {
            LogFile::open(&path).unwrap().with_failure_lines().write_all(part.as_bytes()).unwrap();
            assert!(path.metadata().unwrap().len() <= MAX_LOG_BYTES);
        }
        std::fs::read_to_string(path).unwrap()
    }

    /// Returns the size that `log` accounts for: its content without the marker, plus the omitted bytes.
    fn compute_original_size(log: &str) -> usize {
        assert_eq!(log.matches(MARKER_SUFFIX).count(), 1);
        let marker = &log[log.find(MARKER_PREFIX).unwrap()..];
        let (marker_length, omitted) = parse_marker(marker.as_bytes()).unwrap();
        log.len() + omitted as usize - marker_length as usize
    }

    #[test]
    fn a_log_at_the_limit_is_unchanged() {
        let text = "abc\n".repeat(1 << 20);
        assert!(write_parts(&[&text]) == text);
    }

    #[test]
    fn a_long_log_keeps_whole_lines_of_its_start_its_failures_and_its_end() {
        let noise = "one more test has passed\n".repeat(200_000);
        let parts = ["first\n", &noise, "FAIL: one\n", &noise, "FAIL: two\n", &noise, "last\n"];
        let log = write_parts(&parts);
        let other_lines = log.lines().filter(|line| !noise.starts_with(&format!("{line}\n")));
        let other_lines: Vec<_> = other_lines.filter(|line| !line.contains("omitted")).collect();
        assert_eq!(other_lines, ["first", "FAIL: one", "FAIL: two", "last"]);
        assert_eq!(compute_original_size(&log), parts.concat().len());
    }

    #[test]
    fn a_single_long_line_is_truncated() {
        let parts = ["first", &"x".repeat(12 << 20), "last"];
        let log = write_parts(&parts);
        assert!(log.starts_with("firstx") && log.ends_with("xlast"));
        assert_eq!(compute_original_size(&log), parts.concat().len() + "\n".len());
    }
}
