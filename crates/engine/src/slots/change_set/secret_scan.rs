//! Searches the names and the whole content of changed files for secrets that are new.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::changed_file::{ChangedFile, MAX_LOADED_BYTES};
use tickoff_core::guard::{self, Disposition, Violation};
use tickoff_util::secrets::{self, MAX_SECRET_LENGTH, SecretMatch};

const GIT_CRYPT_PREFIX: &[u8] = b"\0GITCRYPT\0";
const WINDOW_BYTES: usize = 4 << 20;
/// A shorter fragment of a private key would match any commit by chance.
const MIN_SEARCH_LENGTH: usize = 8;

/// Returns the most severe violation of each file that adds a secret which the commit `base`
/// lacks. Searches only the paths that satisfy `is_selected`.
pub async fn find_violations(
    files: &[ChangedFile<'_>],
    base: &str,
    is_selected: impl Fn(&str) -> bool,
) -> Result<Vec<Violation>> {
    let mut violations = Vec::new();
    let mut is_in_base = HashMap::new();
    let deletions =
        files.iter().map(|file| file.tree_change).filter(|change| change.new.is_absent());
    let deleted_names: HashSet<_> = deletions.map(|change| change.path.file_name()).collect();
    for file in files {
        let ChangedFile { objects, tree_change: change, file_change } = *file;
        if change.new.is_absent() || !is_selected(&file_change.path) {
            continue;
        }
        let Some(matches) = scan_file(file).await? else { continue };
        // A tracked file that is moved, even with an edit, is not a new credentials file.
        let was_tracked = file_change.is_moved || deleted_names.contains(&change.path.file_name());
        let mut violation =
            if was_tracked { None } else { guard::find_credentials_file(file_change) };
        for (line, secret) in matches {
            let is_more_severe = |candidate: &Violation| {
                violation
                    .as_ref()
                    .is_none_or(|current| !is_rejected(current) && is_rejected(candidate))
            };
            let candidate = guard::find_secret_violation(&file_change.path, line, &secret.kind);
            let Some(candidate) = candidate.filter(is_more_severe) else { continue };
            if !is_in_base.contains_key(&secret.identity) {
                let is_contained = (secret.is_value()
                    || secret.identity.len() >= MIN_SEARCH_LENGTH)
                    && objects.git().contains_text(base, &secret.identity).await?;
                is_in_base.insert(secret.identity.clone(), is_contained);
            }
            if !is_in_base[&secret.identity] {
                violation = Some(candidate);
            }
        }
        violations.extend(violation);
    }
    Ok(violations)
}

/// Returns the secrets that the file's old version lacks, or `None` if git-crypt encrypts it.
async fn scan_file(file: &ChangedFile<'_>) -> Result<Option<Vec<(usize, SecretMatch)>>> {
    let ChangedFile { objects, tree_change: change, file_change } = *file;
    let git = objects.git();
    let mut scanner = StreamScanner::default();
    let has_new_content = !file_change.is_moved && change.old.oid != change.new.oid;
    if file_change.new_size <= MAX_LOADED_BYTES {
        let content = file.load_new_content().await?;
        if content.starts_with(GIT_CRYPT_PREFIX) {
            return Ok(None);
        }
        if has_new_content {
            scanner.matches = secrets::find_in_file(&content);
            git.stream_lfs_object(&content, |chunk| scanner.push_chunk(chunk)).await?;
        }
    } else if has_new_content {
        git.stream_blob(&change.new.oid, |chunk| scanner.push_chunk(chunk)).await?;
    }
    let mut matches = scanner.finish();
    if file_change.old.is_none() {
        matches.extend(secrets::find_in_file(file_change.path.as_bytes()));
    } else if !matches.is_empty() && file_change.old_size <= MAX_LOADED_BYTES {
        let old = file.load_old_content().await?;
        let old_matches = secrets::find_in_file(&old).into_iter();
        let old_identities: HashSet<_> = old_matches.map(|(_, secret)| secret.identity).collect();
        matches.retain(|(_, secret)| !old_identities.contains(&secret.identity));
    }
    Ok(Some(matches))
}

pub fn is_rejected(violation: &Violation) -> bool {
    violation.disposition == Disposition::Refused
}

/// Searches a stream in windows that overlap by the length of the longest secret.
#[derive(Default)]
struct StreamScanner {
    window: Vec<u8>,
    lines_before_window: usize,
    matches: Vec<(usize, SecretMatch)>,
}

impl StreamScanner {
    fn push_chunk(&mut self, chunk: &[u8]) {
        self.window.extend_from_slice(chunk);
        if self.window.len() >= WINDOW_BYTES {
            self.scan_window();
            let dropped_length = self.window.len() - MAX_SECRET_LENGTH;
            let dropped = self.window.drain(..dropped_length);
            self.lines_before_window +=
                dropped.as_slice().iter().filter(|&&byte| byte == b'\n').count();
        }
    }

    fn scan_window(&mut self) {
        let matches = secrets::find_in_file(&self.window).into_iter();
        self.matches
            .extend(matches.map(|(line, secret)| (self.lines_before_window + line, secret)));
    }

    fn finish(mut self) -> Vec<(usize, SecretMatch)> {
        self.scan_window();
        self.matches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_across_two_windows_is_found_with_its_line() {
        let mut scanner = StreamScanner::default();
        scanner.push_chunk(&[&b"\n".repeat(WINDOW_BYTES)[..], b"ghp", b"_a1B2c3D4e5"].concat());
        scanner.push_chunk(b"F6g7H8i9J0k1L2m3N4o5P6q7R8\n");
        let lines: Vec<_> = scanner.finish().into_iter().map(|(line, _)| line).collect();
        assert_eq!(lines, [WINDOW_BYTES + 1]);
    }
}
