//! Reads what many commits change, with a constant number of git processes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::client::Git;
use super::patch::{GLOBAL_OPTIONS, exclude_paths};
use super::tree::Oid;

/// The difference between a commit and its first parent.
#[derive(Clone, Debug, Default)]
pub struct CommitStat {
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug)]
pub struct ChangedFile {
    /// The new path of a renamed file.
    pub path: PathBuf,
    /// All zeros for an added file, as `new_oid` is for a deleted one.
    pub old_oid: Oid,
    pub new_oid: Oid,
    /// The number of added lines. `None` for a binary file, or one over 2 MiB.
    pub added: Option<usize>,
    pub deleted: Option<usize>,
}

impl Git {
    /// Returns the commit that each of `revisions` names, or `None` if it is missing.
    pub async fn resolve_commits(&self, revisions: &[impl AsRef<str>]) -> Result<Vec<Option<Oid>>> {
        if revisions.is_empty() {
            return Ok(Vec::new());
        }
        let input: String = revisions
            .iter()
            .map(|revision| format!("{}^{{commit}}\n", revision.as_ref()))
            .collect();
        let command = self.command(["cat-file", "--batch-check=%(objectname)"]);
        let output = command.input(input).read_text().await?;
        // A failed lookup prints its input, a space and the reason.
        Ok(output.lines().map(|line| (!line.contains(' ')).then(|| line.to_owned())).collect())
    }

    /// Returns the changes of each of `commits`, or `None` if it is missing or has no parent. git
    /// does not read the files at or below `excluded_paths`, so their size costs no time.
    pub async fn read_commit_stats(
        &self,
        commits: &[&str],
        excluded_paths: &[PathBuf],
    ) -> Result<Vec<Option<CommitStat>>> {
        let revisions: Vec<_> =
            commits.iter().flat_map(|&commit| [commit.to_owned(), format!("{commit}^")]).collect();
        let resolved = self.resolve_commits(&revisions).await?;
        let pairs = resolved.as_chunks().0.iter();
        let pairs: Vec<_> =
            pairs.map(|[commit, parent]| commit.as_ref().zip(parent.as_ref())).collect();
        // A second id on a line replaces the commit's parents.
        let input: String =
            pairs.iter().flatten().map(|(commit, parent)| format!("{commit} {parent}\n")).collect();
        let command = ["diff-tree", "--stdin", "--always"];
        let options = ["-r", "-M", "-z", "--raw", "--numstat", "--ignore-submodules=none"];
        let command = self.command([&GLOBAL_OPTIONS[..], &command, &options].concat());
        let output = exclude_paths(command, excluded_paths).input(input).read_bytes();
        let stats = parse_stats(&output.await?).context("cannot parse git diff-tree's output")?;
        Ok(pairs.iter().map(|pair| stats.get(pair.as_ref()?.0).cloned()).collect())
    }

    /// Returns the content of each of `oids` that exists.
    pub async fn read_blobs(&self, oids: &[&str]) -> Result<HashMap<Oid, Vec<u8>>> {
        if oids.is_empty() {
            return Ok(HashMap::new());
        }
        let command = self.command(["cat-file", "--batch=%(objectname) %(objectsize)"]);
        let output = command.input(oids.join("\n") + "\n").read_bytes().await?;
        parse_blobs(&output).context("cannot parse git cat-file's output")
    }
}

/// Parses each commit's id, its `--raw` records, and its `--numstat` records in the same order.
fn parse_stats(output: &[u8]) -> Option<HashMap<Oid, CommitStat>> {
    let mut fields = output.split(|&byte| byte == 0).filter(|field| !field.is_empty());
    let mut stats: Vec<(Oid, CommitStat)> = Vec::new();
    let mut counted_file_count = 0;
    while let Some(field) = fields.next() {
        let text = String::from_utf8_lossy(field);
        if let Some(header) = text.strip_prefix(':') {
            let [_, _, old_oid, new_oid, status] = header.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            // A rename has its old path first.
            let path = fields.nth(usize::from(status.starts_with('R')))?;
            stats.last_mut()?.1.files.push(ChangedFile {
                path: OsStr::from_bytes(path).into(),
                old_oid: old_oid.into(),
                new_oid: new_oid.into(),
                added: None,
                deleted: None,
            });
        } else if let [added, deleted, path] = text.splitn(3, '\t').collect::<Vec<_>>()[..] {
            // A rename has both paths in separate fields.
            if path.is_empty() {
                fields.nth(1)?;
            }
            let file = stats.last_mut()?.1.files.get_mut(counted_file_count)?;
            file.added = added.parse().ok();
            file.deleted = deleted.parse().ok();
            counted_file_count += 1;
        } else {
            stats.push((text.trim().to_owned(), CommitStat::default()));
            counted_file_count = 0;
        }
    }
    Some(stats.into_iter().collect())
}

/// Parses records of the form `oid SP size LF content LF` or `oid SP missing LF`.
fn parse_blobs(mut output: &[u8]) -> Option<HashMap<Oid, Vec<u8>>> {
    let mut blobs = HashMap::new();
    while let Some(header_length) = output.iter().position(|&byte| byte == b'\n') {
        let (oid, size) = str::from_utf8(&output[..header_length]).ok()?.split_once(' ')?;
        output = &output[header_length + 1..];
        if let Ok(size) = size.parse::<usize>() {
            blobs.insert(oid.to_owned(), output.get(..size)?.to_vec());
            output = output.get(size + 1..)?;
        }
    }
    Some(blobs)
}
