//! Renders a task's diff as an HTML fragment, within the limits that `docs/dashboard.md` states.

mod patch;
mod rows;
mod syntax;
mod words;

use std::path::Path;

use anyhow::Result;
use askama::Template;
use serde::Deserialize;
use tickoff_engine::status::diff::TaskDiff;
use tickoff_util::text::compute_digest;

use self::patch::{FilePatch, FileStatus, parse_patch};
use self::rows::{Row, build_rows};
use super::diffstat::Diffstat;

const MAX_FILES: usize = 1_000;
/// A file is collapsed if it has more lines, or if it would take the whole diff over its limits.
const MAX_EXPANDED_FILE_LINES: usize = 1_000;
const MAX_EXPANDED_LINES: usize = 4_000;
const MAX_EXPANDED_BYTES: usize = 500_000;
/// The limit for a collapsed file that the user loads.
const MAX_FILE_LINES: usize = 20_000;
const GENERATED_SUFFIXES: [&str; 7] =
    [".lock", "-lock.json", "-lock.yaml", "go.sum", ".min.js", ".min.css", ".map"];

#[derive(Default, Deserialize)]
pub struct DiffQuery {
    /// The index of the only file to render, counted through all parts of the diff.
    pub file: Option<usize>,
}

#[derive(Template)]
#[template(path = "diff.html")]
struct DiffView<'a> {
    parts: Vec<PartView<'a>>,
    is_incomplete: bool,
}

struct PartView<'a> {
    title: &'a str,
    files: Vec<FileView<'a>>,
}

struct FileView<'a> {
    patch: FilePatch<'a>,
    index: usize,
    anchor: String,
    /// Identifies the content, so that the script keeps the nodes of a file that has not changed.
    digest: String,
    /// Why `rows` is empty until the user loads the file.
    collapse_reason: Option<String>,
    rows: Vec<Row<'a>>,
    omitted_line_count: usize,
}

/// The size of the files that are expanded so far.
#[derive(Default)]
struct ExpandedSize {
    line_count: usize,
    byte_count: usize,
}

pub fn render_diff(diff: &TaskDiff, query: &DiffQuery) -> Result<String> {
    let mut expanded_size = ExpandedSize::default();
    let mut file_count = 0;
    let mut parts = Vec::new();
    for (part_index, part) in diff.parts.iter().enumerate() {
        let mut files = Vec::new();
        for patch in parse_patch(&part.patch) {
            let index = file_count;
            file_count += 1;
            let collapse_reason = match query.file {
                Some(requested_index) if requested_index == index => None,
                None if index < MAX_FILES => expanded_size.try_add(&patch).err(),
                _ => continue,
            };
            let row_limit = if collapse_reason.is_some() { 0 } else { MAX_FILE_LINES };
            let rows = build_rows(&patch.path, patch.iter_lines().take(row_limit).collect());
            let anchor = format_file_anchor(&patch.path, part_index);
            files.push(FileView {
                digest: compute_digest(&format!("{anchor}{}", patch.body)),
                omitted_line_count: patch.count_lines() - rows.len(),
                patch,
                index,
                anchor,
                collapse_reason,
                rows,
            });
        }
        if !files.is_empty() {
            parts.push(PartView { title: &part.title, files });
        }
    }
    Ok(DiffView { parts, is_incomplete: diff.is_truncated || file_count > MAX_FILES }.render()?)
}

/// Returns the id of the element that shows `path` in the part of a diff at `part_index`.
pub fn format_file_anchor(path: &str, part_index: usize) -> String {
    format!("file-{}-{part_index}", compute_digest(path))
}

impl ExpandedSize {
    /// Adds `patch`, or returns the reason for which it is collapsed.
    fn try_add(&mut self, patch: &FilePatch) -> Result<(), String> {
        let file_line_count = patch.count_lines();
        let line_count = self.line_count + file_line_count;
        let byte_count = self.byte_count + patch.body.len();
        let is_generated = GENERATED_SUFFIXES.iter().any(|suffix| patch.path.ends_with(suffix));
        if is_generated && file_line_count > 0 {
            Err("This file is generated.".into())
        } else if file_line_count > MAX_EXPANDED_FILE_LINES {
            Err(format!("This file’s diff has {file_line_count} lines."))
        } else if line_count > MAX_EXPANDED_LINES || byte_count > MAX_EXPANDED_BYTES {
            Err("The diff is too large to show all files at once.".into())
        } else {
            *self = Self { line_count, byte_count };
            Ok(())
        }
    }
}

impl FileView<'_> {
    fn get_css_class(&self) -> &'static str {
        match self.patch.status {
            FileStatus::Added => "success",
            FileStatus::Deleted => "error",
            FileStatus::Renamed | FileStatus::Modified => "warning",
        }
    }

    fn get_file_name(&self) -> &str {
        tickoff_core::paths::get_file_name(&self.patch.path)
    }

    fn get_directory(&self) -> &str {
        Path::new(&self.patch.path).parent().and_then(Path::to_str).unwrap_or_default()
    }

    fn get_diffstat(&self) -> Diffstat {
        Diffstat { added_count: self.patch.added_count, removed_count: self.patch.removed_count }
    }

    /// Describes the changes that the file's lines do not show.
    fn list_labels(&self) -> Vec<String> {
        let status = match self.patch.status {
            FileStatus::Added => Some("new".to_owned()),
            FileStatus::Deleted => Some("deleted".to_owned()),
            FileStatus::Renamed | FileStatus::Modified => None,
        };
        let mode = match (self.patch.old_mode, self.patch.new_mode) {
            (Some(old_mode), Some(new_mode)) => Some(format!("mode {old_mode} → {new_mode}")),
            (_, Some("100755")) => Some("executable".to_owned()),
            (_, Some("120000")) => Some("symbolic link".to_owned()),
            _ => None,
        };
        status.into_iter().chain(mode).collect()
    }
}
