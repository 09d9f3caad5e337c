//! Reads a task's text, and its transcripts and logs in bounded memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{StatusReport, TaskView};
use crate::journal::TaskLogger;
use crate::source::open_source;
use tickoff_util::secrets::redact;
use tickoff_util::text::strip_control_characters;

/// This exceeds the size to which tickoff limits a log while it is written.
const MAX_LOG_BYTES: u64 = 8 << 20;

/// Selects a part of a text by a byte offset.
#[derive(Clone, Copy, Debug)]
pub enum RangeSelector {
    Tail,
    Before(u64),
    After(u64),
}

/// A part of a task's concatenated transcripts, and its byte offsets in them.
#[derive(Debug, PartialEq, Serialize)]
pub struct TranscriptRange {
    pub text: String,
    pub start: u64,
    pub end: u64,
}

/// The output of a command that ran for a task, such as its check.
pub struct TaskLog {
    /// The run's number and the file's name, such as `1-002.check.log`.
    pub name: String,
    pub path: PathBuf,
}

/// Returns the last complete lines of the concatenated `files`, at most `max_bytes` in total.
pub fn read_tail(files: &[PathBuf], max_bytes: u64) -> String {
    read_range(files, RangeSelector::Tail, max_bytes).text
}

/// Returns at most `max_bytes` of the concatenated `files`. Only a longer line is split.
///
/// A file shrinks when it reaches its size limit, so an offset beyond the end selects the tail.
pub fn read_range(files: &[PathBuf], selector: RangeSelector, max_bytes: u64) -> TranscriptRange {
    let files: Vec<_> =
        files.iter().map(|path| (path, path.metadata().map_or(0, |data| data.len()))).collect();
    let total_length = files.iter().map(|(_, length)| length).sum();
    let is_line_feed = |byte: &u8| *byte == b'\n';
    let (start, bytes) = match selector {
        RangeSelector::After(start) if start <= total_length => {
            let mut bytes = read_concatenated(&files, start..start + max_bytes);
            if let Some(index) = bytes.iter().rposition(is_line_feed) {
                bytes.truncate(index + 1);
            }
            (start, bytes)
        }
        _ => {
            let end = match selector {
                RangeSelector::Before(end) => end.min(total_length),
                _ => total_length,
            };
            let start = end.saturating_sub(max_bytes);
            let mut bytes = read_concatenated(&files, start..end);
            let partial_line_length = match bytes.iter().position(is_line_feed) {
                Some(index) if start > 0 && index + 1 < bytes.len() => index + 1,
                _ => 0,
            };
            (start + partial_line_length as u64, bytes.split_off(partial_line_length))
        }
    };
    let text = strip_control_characters(&String::from_utf8_lossy(&bytes));
    TranscriptRange { text, start, end: start + bytes.len() as u64 }
}

/// Returns `range` of the concatenated `files`, each of which has the length that it is paired with.
fn read_concatenated(files: &[(&PathBuf, u64)], range: Range<u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut file_start = 0;
    for &(path, length) in files {
        let start = range.start.saturating_sub(file_start);
        let end = range.end.saturating_sub(file_start).min(length);
        if start < end
            && let Err(error) = append_file_range(path, start..end, &mut bytes)
        {
            tracing::debug!(%error, ?path, "cannot read a transcript");
        }
        file_start += length;
    }
    bytes
}

fn append_file_range(path: &Path, range: Range<u64>, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(bytes)
}

/// Returns the logs of `task` other than its transcripts, by run and then by name.
pub fn list_logs(report: &StatusReport, task: &TaskView) -> Vec<TaskLog> {
    let mut logs = Vec::new();
    for span in &task.spans {
        let directory = Path::new(&report.runners[span.runner_index].log_directory);
        let transcript_path = TaskLogger::transcript_path(directory, &span.log_prefix);
        let prefix = format!("{}.", span.log_prefix);
        let mut file_names: Vec<_> = (directory.read_dir().into_iter().flatten().flatten())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| name.starts_with(&prefix) && name.ends_with(".log"))
            .collect();
        file_names.sort();
        let span_logs = file_names.iter().map(|file_name| TaskLog {
            name: format!("{}-{file_name}", span.runner_index + 1),
            path: directory.join(file_name),
        });
        logs.extend(span_logs.filter(|log| log.path != transcript_path));
    }
    logs
}

/// Returns the whole log at `path` as printable text. Unlike the file, it is redacted.
pub fn read_log(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    append_file_range(path, 0..MAX_LOG_BYTES, &mut bytes).with_context(|| {
        format!("cannot read {}, which may be pruned or on a worker", path.display())
    })?;
    Ok(sanitize_text(&String::from_utf8_lossy(&bytes)))
}

/// Returns the redacted text of `task` as the plan on disk has it. This reads the whole plan.
pub fn read_task_text(report: &StatusReport, task: &TaskView) -> Option<String> {
    let plan = open_source(report.plan_location.as_ref()?).ok()?.get_cached_plan();
    Some(sanitize_text(&plan.get_text(plan.get_task(&task.key)?)))
}

fn sanitize_text(text: &str) -> String {
    // Colour codes are removed first, because one may be inside a secret.
    redact(&strip_control_characters(text)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the paths of one file for each of `contents`, preceded by one that is missing.
    fn write_files(directory: &Path, contents: &[&str]) -> Vec<PathBuf> {
        let mut paths = vec![directory.join("missing")];
        for (index, content) in contents.iter().enumerate() {
            paths.push(directory.join(index.to_string()));
            std::fs::write(&paths[index + 1], content).unwrap();
        }
        paths
    }

    #[test]
    fn consecutive_ranges_cover_the_text_in_both_directions() {
        let directory = tempfile::tempdir().unwrap();
        let contents = ["one\ntwo\n", "", "a line that exceeds small limits\n\nthree\n"];
        let files = write_files(directory.path(), &contents);
        for max_bytes in 1..60 {
            let mut range = read_range(&files, RangeSelector::Tail, max_bytes);
            let (total_length, mut backward_text) = (range.end, range.text.clone());
            while range.start > 0 {
                range = read_range(&files, RangeSelector::Before(range.start), max_bytes);
                backward_text.insert_str(0, &range.text);
            }
            let mut forward_text = range.text.clone();
            while range.end < total_length {
                range = read_range(&files, RangeSelector::After(range.end), max_bytes);
                forward_text += &range.text;
            }
            assert_eq!([backward_text, forward_text], [contents.concat(), contents.concat()]);
        }
    }

    #[test]
    fn a_range_has_whole_lines_and_an_offset_beyond_the_end_selects_the_tail() {
        let directory = tempfile::tempdir().unwrap();
        let files = write_files(directory.path(), &["one\ntwo\n", "three\n"]);
        for (selector, text, start, end) in [
            (RangeSelector::Tail, "three\n", 8, 14),
            (RangeSelector::Before(8), "one\ntwo\n", 0, 8),
            (RangeSelector::After(4), "two\n", 4, 8),
            (RangeSelector::After(14), "", 14, 14),
            (RangeSelector::After(u64::MAX), "three\n", 8, 14),
            (RangeSelector::Before(u64::MAX), "three\n", 8, 14),
        ] {
            let expected = TranscriptRange { text: text.into(), start, end };
            assert_eq!(read_range(&files, selector, 9), expected, "{selector:?}");
        }
    }
}
