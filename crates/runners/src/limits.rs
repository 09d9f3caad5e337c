//! Bounds the memory that the results of one run can use.

use std::io::Read;
use std::path::Path;

use crate::error::ReportError;

const MEBIBYTE: u64 = 1024 * 1024;
const MAX_FILE_BYTES: u64 = 64 * MEBIBYTE;
const MAX_TOTAL_BYTES: u64 = 256 * MEBIBYTE;
pub const MAX_CASE_COUNT: usize = 500_000;

/// Counts the bytes that have been read from the result files of one run.
#[derive(Default)]
pub struct ReadBudget {
    total_bytes: u64,
}

impl ReadBudget {
    pub fn read_file(&mut self, path: &Path) -> Result<Vec<u8>, ReportError> {
        let to_error = |error| ReportError::new(path, error);
        // Opening a named pipe would block.
        if !path.metadata().map_err(to_error)?.is_file() {
            return Err(ReportError::new(path, "it is not a regular file"));
        }
        let mut content = Vec::new();
        let file = std::fs::File::open(path).map_err(to_error)?;
        let file_bytes =
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).map_err(to_error)? as u64;
        self.total_bytes += file_bytes;

        let cause = if file_bytes > MAX_FILE_BYTES {
            format!("the file exceeds the limit of {} MiB", MAX_FILE_BYTES / MEBIBYTE)
        } else if self.total_bytes > MAX_TOTAL_BYTES {
            format!("the result files exceed the total limit of {} MiB", MAX_TOTAL_BYTES / MEBIBYTE)
        } else {
            return Ok(content);
        };
        Err(ReportError::new(path, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_limited_in_type_size_and_total_size() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let get_cause = |total_bytes, path| {
            ReadBudget { total_bytes }.read_file(path).map(drop).map_err(|error| error.cause)
        };
        file.as_file().set_len(2).unwrap();
        assert_eq!(get_cause(MAX_TOTAL_BYTES - 2, file.path()), Ok(()));
        assert_eq!(
            get_cause(MAX_TOTAL_BYTES - 1, file.path()).unwrap_err(),
            "the result files exceed the total limit of 256 MiB"
        );
        file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
        assert_eq!(get_cause(0, file.path()).unwrap_err(), "the file exceeds the limit of 64 MiB");
        let directory = file.path().parent().unwrap();
        assert_eq!(get_cause(0, directory).unwrap_err(), "it is not a regular file");
    }
}
