//! Reads a journal incrementally, as records are appended to it.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;

use super::event::JournalRecord;
use super::writer::ACTIVITY_FILE_NAME;

/// Only this many bytes at the end of the activity file are read, as it describes only the current state.
const RECENT_ACTIVITY_BYTES: u64 = 512 << 10;

/// Reads a run's journal and its activity file as one sequence of records.
pub struct JournalReader {
    journal: FileCursor,
    activity: FileCursor,
    /// The timestamp of the last record read from the journal.
    last_timestamp: Timestamp,
}

struct FileCursor {
    path: PathBuf,
    /// The offset after the last complete line that was read.
    offset: u64,
    /// The inode number and the creation time of the file to which `offset` applies.
    identity: Option<(u64, Option<SystemTime>)>,
}

impl JournalReader {
    pub fn new(journal: &Path) -> Self {
        Self {
            journal: FileCursor::new(journal.to_owned()),
            activity: FileCursor::new(journal.with_file_name(ACTIVITY_FILE_NAME)),
            last_timestamp: Timestamp::MIN,
        }
    }

    /// Returns the first record of the file `journal`, or `None` if it has none that can be read.
    pub fn read_first_record(journal: &Path) -> Option<JournalRecord> {
        let reader = BufReader::with_capacity(1024, File::open(journal).ok()?);
        let first_line = reader.split(b'\n').next()?.ok()?;
        parse_record(&first_line)
    }

    /// Passes the new records to `on_record` in chronological order. Returns whether there were any.
    /// A journal that has been replaced is read again from its first record.
    /// A file that cannot be read has no new records, because logs may be deleted at any time.
    pub fn read_new_records(&mut self, mut on_record: impl FnMut(JournalRecord)) -> bool {
        let mut activity_records = Vec::new();
        _ = self
            .activity
            .read_records(RECENT_ACTIVITY_BYTES, |record| activity_records.push(record));
        activity_records.retain(|record| record.at >= self.last_timestamp);
        let mut has_new_records = !activity_records.is_empty();
        let mut activity_records = activity_records.into_iter().peekable();
        _ = self.journal.read_records(u64::MAX, |record| {
            while let Some(activity_record) = activity_records.next_if(|other| other.at < record.at)
            {
                on_record(activity_record);
            }
            self.last_timestamp = record.at;
            has_new_records = true;
            on_record(record);
        });
        activity_records.for_each(on_record);
        has_new_records
    }
}

impl FileCursor {
    fn new(path: PathBuf) -> Self {
        Self { path, offset: 0, identity: None }
    }

    /// Reads at most the last `max_bytes`. Skips lines that are incomplete or from a later version.
    fn read_records(
        &mut self,
        max_bytes: u64,
        mut on_record: impl FnMut(JournalRecord),
    ) -> std::io::Result<()> {
        let file = File::open(&self.path)?;
        let metadata = file.metadata()?;
        let length = metadata.len();
        let identity = Some((metadata.ino(), metadata.created().ok()));
        // The file has reached its size limit, and old records have been removed.
        if length < self.offset || identity != self.identity {
            self.offset = 0;
            self.identity = identity;
        }
        if length == self.offset {
            return Ok(());
        }
        let mut file = BufReader::with_capacity(64 << 10, file);
        self.offset =
            file.seek(SeekFrom::Start(self.offset.max(length.saturating_sub(max_bytes))))?;
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.offset += line.len() as u64;
            if let Some(record) = parse_record(&line) {
                on_record(record);
            }
            line.clear();
        }
        Ok(())
    }
}

/// Parses one journal line. It relies on `format` and `at` being the first fields, which is faster
/// than serde's handling of flattened fields.
fn parse_record(line: &[u8]) -> Option<JournalRecord> {
    let line = str::from_utf8(line).ok()?;
    let (at, _) = line.strip_prefix(r#"{"format":1,"at":""#)?.split_once('"')?;
    Some(JournalRecord { format: 1, at: at.parse().ok()?, event: serde_json::from_str(line).ok()? })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn format_line(second: i64) -> String {
        let at = Timestamp::from_second(second).unwrap();
        format!("{{\"format\":1,\"at\":\"{at}\",\"event\":\"waiting_for_peers\"}}\n")
    }

    fn read_seconds(reader: &mut JournalReader) -> Vec<i64> {
        let mut seconds = Vec::new();
        reader.read_new_records(|record| seconds.push(record.at.as_second()));
        seconds
    }

    #[test]
    fn records_are_merged_by_time_and_a_partial_line_is_read_once_complete() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("journal.jsonl");
        std::fs::write(path.with_file_name(ACTIVITY_FILE_NAME), format_line(2)).unwrap();
        let unknown_event = format_line(1).replace("waiting_for_peers", "from_a_later_version");
        let last_line = format_line(4);
        let (start, end) = last_line.split_at(20);
        let mut file = File::create(&path).unwrap();
        write!(file, "{}{unknown_event}{}{start}", format_line(1), format_line(3)).unwrap();

        let mut reader = JournalReader::new(&path);
        assert_eq!(read_seconds(&mut reader), [1, 2, 3]);
        write!(file, "{end}").unwrap();
        assert_eq!(read_seconds(&mut reader), [4]);
        assert!(read_seconds(&mut reader).is_empty());
    }

    #[test]
    fn a_replaced_journal_is_read_from_its_start() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("journal.jsonl");
        std::fs::write(&path, format_line(1)).unwrap();
        let mut reader = JournalReader::new(&path);
        assert_eq!(read_seconds(&mut reader), [1]);
        tickoff_sys::fs::write_atomically(&path, [2, 3].map(format_line).concat().as_bytes())
            .unwrap();
        assert_eq!(read_seconds(&mut reader), [2, 3]);
    }
}
