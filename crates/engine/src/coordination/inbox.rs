//! Control requests to a runner from other terminals. They are files, so no process signals one that
//! it did not start, and they also reach a runner in a container.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::journal::ControlRequest;
use tickoff_sys::fs;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(5);

/// A directory with one file for each request. The file names sort chronologically.
pub struct Inbox {
    directory: PathBuf,
}

impl Inbox {
    /// Returns the inbox of the runner that holds `lock_file`.
    pub fn from_lock_file(lock_file: &Path) -> Self {
        Self { directory: lock_file.with_extension("inbox") }
    }

    pub fn send_request(&self, request: &ControlRequest) -> Result<()> {
        fs::create_private_dir(&self.directory)?;
        let name =
            format!("{:020}-{}.json", jiff::Timestamp::now().as_nanosecond(), std::process::id());
        fs::write_record(&self.directory.join(name), request)
    }

    /// Returns whether the runner took all requests, or exited, within [`RECEIPT_TIMEOUT`].
    pub async fn wait_for_receipt(&self, has_exited: impl Fn() -> bool) -> bool {
        let wait_until_empty = async {
            while fs::list_files_with_extension(&self.directory, "json").next().is_some()
                && !has_exited()
            {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        tokio::time::timeout(RECEIPT_TIMEOUT, wait_until_empty).await.is_ok()
    }

    /// Removes and returns the oldest request. A request from a later version of tickoff is dropped.
    pub fn take_request(&self) -> Option<ControlRequest> {
        loop {
            let file = fs::list_files_with_extension(&self.directory, "json").min()?;
            let request = fs::read_record(&file);
            fs::remove_path(&file).ok()?;
            match request {
                Ok(Some(request)) => return Some(request),
                Ok(None) => {}
                Err(error) => tracing::debug!(%error, "dropped a control request"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tickoff_core::plan::TaskKey;

    use super::*;

    #[test]
    fn request_is_written_in_the_stored_format_and_taken_after_an_unknown_one() {
        let directory = tempfile::tempdir().unwrap();
        let inbox = Inbox::from_lock_file(&directory.path().join("r1.lock"));
        inbox
            .send_request(&ControlRequest::Skip { task: TaskKey::from_name("a"), id: "A".into() })
            .unwrap();
        let inbox_directory = directory.path().join("r1.inbox");
        let file = fs::list_files_with_extension(&inbox_directory, "json").next().unwrap();
        assert_eq!(
            std::fs::read_to_string(file).unwrap(),
            r#"{"order":"skip","task":"a","id":"A"}"#
        );

        std::fs::write(inbox_directory.join("0.json"), r#"{"order":"unknown"}"#).unwrap();
        assert!(matches!(inbox.take_request(), Some(ControlRequest::Skip { .. })));
        assert!(inbox.take_request().is_none());
    }
}
