//! Reads the file in which a harness records its session. Some harnesses report the usage of each
//! request only there.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use crate::file_tailer::FileTailer;
use crate::json::{self, get_str};

/// Returns the path of the file of the session with the given id, if it can be determined yet.
type SessionFileLocator = dyn Fn(&str) -> Option<PathBuf>;

/// A JSON Lines file whose records have a `timestamp`.
pub struct SessionFile {
    locate: Box<SessionFileLocator>,
    tailer: Option<FileTailer>,
    /// Older records belong to earlier processes of the session.
    started_at: Timestamp,
}

impl SessionFile {
    pub(crate) fn new(locate: impl Fn(&str) -> Option<PathBuf> + 'static) -> Self {
        let started_at = Timestamp::now();
        Self { locate: Box::new(locate), tailer: None, started_at }
    }

    /// Calls `on_record` for each record that this process has appended since the last call.
    pub(crate) fn poll(&mut self, session_id: &str, mut on_record: impl FnMut(&Value)) {
        if self.tailer.is_none() {
            self.tailer = (self.locate)(session_id).map(|path| FileTailer::new(&path));
        }
        let Some(tailer) = &mut self.tailer else { return };
        tailer.poll(&mut |line| {
            let record = json::parse_or_null(line);
            let timestamp = get_str(&record["timestamp"]).parse::<Timestamp>();
            if timestamp.is_ok_and(|timestamp| timestamp >= self.started_at) {
                on_record(&record);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_complete_records_of_this_process_are_read() {
        let directory = tempfile::tempdir().unwrap();
        let directory_path = directory.path().to_owned();
        let mut session_file = SessionFile::new(move |id| Some(directory_path.join(id)));
        let mut years = Vec::new();
        let [old, new, last] =
            [2000, 9000, 9001].map(|year| format!(r#"{{"timestamp":"{year}-01-01T00:00:00Z"}}"#));
        for content in [format!("{old}\n{new}\n{}", &last[..9]), format!("{old}\n{new}\n{last}\n")]
        {
            fs_err::write(directory.path().join("s"), content).unwrap();
            session_file
                .poll("s", |record| years.push(get_str(&record["timestamp"])[..4].to_owned()));
        }
        assert_eq!(years, ["9000", "9001"]);
    }
}
