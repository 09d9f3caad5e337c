//! The record that one invocation of a runner writes: a file with one JSON [`Entry`] on each line.
//!
//! The first entry is written before any test runs, so a runner that crashes leaves a record
//! without a last entry. `_tickoff_record.py` and `record.cjs` write the same format.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::error::ReportError;
use crate::limits::ReadBudget;
use tickoff_core::testing::{TestCase, TestReport};
use tickoff_sys::fs;
use tickoff_util::text::truncate_line;

/// Names the recorder's directory. A runner removes this variable from the environment of its
/// tests, so a runner that a test starts is not recorded.
pub const DIRECTORY_VARIABLE: &str = "TICKOFF_RECORD_DIRECTORY";
pub const RECORDS_DIRECTORY: &str = "records";
const MAX_CAUSE_CHARACTERS: usize = 200;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Start {
        runner: String,
    },
    Case(TestCase),
    /// A reason why the cases are incomplete.
    Error(String),
    End {
        explains_exit_code: bool,
    },
}

pub struct RecordWriter {
    path: PathBuf,
    file: BufWriter<std::fs::File>,
}

impl RecordWriter {
    /// Creates a record in the recorder's `directory`. It is incomplete until [`Self::finish`].
    pub fn start(directory: &Path, runner: &str) -> Result<Self> {
        let records_directory = directory.join(RECORDS_DIRECTORY);
        let (file, path) =
            tempfile::Builder::new().suffix(".jsonl").tempfile_in(records_directory)?.keep()?;
        let mut writer = Self { path, file: BufWriter::new(file) };
        writer.write_entries([Entry::Start { runner: runner.to_owned() }])?;
        Ok(writer)
    }

    /// Completes the record. The cases can be in any order, and can have equal ids.
    pub fn finish(mut self, report: TestReport) -> Result<()> {
        let cases = report.cases.into_iter().map(Entry::Case);
        let errors = report.errors.into_iter().map(Entry::Error);
        let end = Entry::End { explains_exit_code: report.explains_exit_code };
        self.write_entries(cases.chain(errors).chain([end]))
    }

    /// Deletes the record, for an invocation that has no per-test results.
    pub fn discard(self) -> Result<()> {
        fs::remove_path(&self.path)
    }

    fn write_entries(&mut self, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
        for entry in entries {
            serde_json::to_writer(&mut self.file, &entry)?;
            self.file.write_all(b"\n")?;
        }
        Ok(self.file.flush()?)
    }
}

/// Reads every record in the recorder's `directory`.
pub fn read_records(
    directory: &Path,
    budget: &mut ReadBudget,
) -> Result<Vec<TestReport>, ReportError> {
    fs::list_files_with_extension(&directory.join(RECORDS_DIRECTORY), "jsonl")
        .map(|path| {
            parse_record(&budget.read_file(&path)?).map_err(|cause| ReportError::new(path, cause))
        })
        .collect()
}

fn parse_record(content: &[u8]) -> Result<TestReport, String> {
    let mut report = TestReport::default();
    let mut runner_name = "a test runner".to_owned();
    let mut is_finished = false;
    // A runner that is killed during a write leaves a partial last line.
    let lines = content.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    for (line_number, line) in (1..).zip(lines) {
        let entry = serde_json::from_slice(line).map_err(|error| {
            let cause = truncate_line(&error.to_string(), MAX_CAUSE_CHARACTERS);
            format!("entry {line_number} is malformed: {cause}")
        })?;
        is_finished = matches!(entry, Entry::End { .. });
        match entry {
            Entry::Start { runner } => runner_name = runner,
            Entry::Case(case) => report.cases.push(case),
            Entry::Error(error) => report.errors.push(error),
            Entry::End { explains_exit_code } => report.explains_exit_code = explains_exit_code,
        }
    }
    if !is_finished {
        report.errors.push(format!("{runner_name} did not finish"));
    }
    Ok(report)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const RECORD: &str = r#"{"start":{"runner":"pytest"}}
{"case":{"id":{"suite":"a.py","name":"test_é"},"status":"failed","message":"1 != 2"}}
{"error":"b.py cannot be imported"}
{"end":{"explains_exit_code":true}}
"#;

    #[test]
    fn written_records_are_read_back() {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        fs_err::create_dir(directory.join(RECORDS_DIRECTORY)).unwrap();
        let read = || read_records(directory, &mut ReadBudget::default()).unwrap();
        let report = parse_record(RECORD.as_bytes()).unwrap();
        assert_eq!((report.cases.len(), report.errors.len()), (1, 1));

        let writer = RecordWriter::start(directory, "go test").unwrap();
        assert_eq!(read()[0].errors, ["go test did not finish"]);
        writer.finish(report.clone()).unwrap();
        RecordWriter::start(directory, "cargo test").unwrap().discard().unwrap();
        assert_eq!(read(), [report]);
    }

    #[test]
    fn every_truncated_record_is_incomplete() {
        for length in 0..RECORD.len() {
            let report = parse_record(&RECORD.as_bytes()[..length]).unwrap();
            assert!(report.errors.last().unwrap().ends_with("did not finish"), "{length}");
            assert!(!report.explains_exit_code);
        }
    }

    #[test]
    fn a_malformed_entry_is_named() {
        let cause = parse_record(RECORD.replace("failed", "broken").as_bytes()).unwrap_err();
        assert!(cause.starts_with("entry 2 is malformed: unknown variant `broken`"), "{cause}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn corruption_never_turns_a_failure_into_a_clean_report(
            index in 0..RECORD.len(),
            bytes in prop::collection::vec(any::<u8>(), 0..8),
        ) {
            let mut content = RECORD.as_bytes().to_vec();
            content.splice(index..=index, bytes);
            if let Ok(report) = parse_record(&content) {
                prop_assert!(!report.errors.is_empty());
            }
        }
    }
}
