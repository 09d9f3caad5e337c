//! Splits the output of `git diff` into files, hunks and numbered lines. Pure.
//!
//! A patch can be truncated at any line, so incomplete input is never an error.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum FileStatus {
    Added,
    Deleted,
    Renamed,
    #[default]
    Modified,
}

#[derive(Default)]
pub struct FilePatch<'a> {
    /// The new path, or the old path of a deleted file.
    pub path: String,
    /// The old path of a renamed file.
    pub old_path: Option<String>,
    pub status: FileStatus,
    pub old_mode: Option<&'a str>,
    pub new_mode: Option<&'a str>,
    pub is_binary: bool,
    pub added_count: usize,
    pub removed_count: usize,
    /// The text from the first hunk header to the end of the file's patch.
    pub body: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    HunkHeader,
    Context,
    Added,
    Removed,
    /// git's note that the previous line has no line feed.
    Note,
}

#[derive(Debug, PartialEq)]
pub struct PatchLine<'a> {
    pub kind: LineKind,
    pub old_number: Option<usize>,
    pub new_number: Option<usize>,
    pub text: &'a str,
}

const FILE_HEADER: &str = "diff --git ";

pub fn parse_patch(patch: &str) -> Vec<FilePatch<'_>> {
    // Each line of a hunk has a prefix, so only a header can start with `FILE_HEADER`.
    let mut starts: Vec<_> = patch
        .match_indices(FILE_HEADER)
        .map(|(index, _)| index)
        .filter(|&index| index == 0 || patch[..index].ends_with('\n'))
        .collect();
    starts.push(patch.len());
    starts.windows(2).map(|range| parse_file(&patch[range[0]..range[1]])).collect()
}

fn parse_file(text: &str) -> FilePatch<'_> {
    let (header, body) = text.split_at(text.find("\n@@ ").map_or(text.len(), |index| index + 1));
    let count_lines = |prefix: char| body.lines().filter(|line| line.starts_with(prefix)).count();
    let mut file = FilePatch {
        added_count: count_lines('+'),
        removed_count: count_lines('-'),
        body,
        ..FilePatch::default()
    };
    for line in header.lines() {
        if let Some(paths) = line.strip_prefix(FILE_HEADER) {
            file.path = parse_repeated_path(paths);
        } else if let Some(path) = line.strip_prefix("rename from ") {
            file.status = FileStatus::Renamed;
            file.old_path = Some(unquote_path(path));
        } else if let Some(path) = line.strip_prefix("rename to ") {
            file.path = unquote_path(path);
        } else if let Some(mode) = line.strip_prefix("new file mode ") {
            file.status = FileStatus::Added;
            file.new_mode = Some(mode);
        } else if line.starts_with("deleted file mode ") {
            file.status = FileStatus::Deleted;
        } else if let Some(mode) = line.strip_prefix("old mode ") {
            file.old_mode = Some(mode);
        } else if let Some(mode) = line.strip_prefix("new mode ") {
            file.new_mode = Some(mode);
        } else if line.starts_with("Binary files ") {
            file.is_binary = true;
        }
    }
    file
}

/// Returns PATH from `a/PATH b/PATH`. It can contain spaces, so `paths` is split in the middle.
fn parse_repeated_path(paths: &str) -> String {
    let path = unquote_path(paths.get(paths.len() / 2 + 1..).unwrap_or(paths));
    path.strip_prefix("b/").unwrap_or(&path).to_owned()
}

/// Decodes the octal escapes with which git quotes a path that is not ASCII. The escapes of control
/// characters are kept, so that the path is printable.
fn unquote_path(path: &str) -> String {
    let Some(quoted) = path.strip_prefix('"').and_then(|path| path.strip_suffix('"')) else {
        return path.to_owned();
    };
    let mut bytes = Vec::new();
    let mut remaining = quoted.as_bytes();
    loop {
        let (byte, length) = match *remaining {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', high @ b'2'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', byte @ (b'\\' | b'"'), ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        remaining = &remaining[length..];
    }
}

impl<'a> FilePatch<'a> {
    pub fn count_lines(&self) -> usize {
        self.body.lines().count()
    }

    pub fn iter_lines(&self) -> impl Iterator<Item = PatchLine<'a>> + use<'a> {
        let (mut old_number, mut new_number) = (0, 0);
        self.body.lines().map(move |line| {
            let (kind, text) = match line.split_at_checked(1) {
                Some(("@", _)) => (LineKind::HunkHeader, line),
                Some(("+", text)) => (LineKind::Added, text),
                Some(("-", text)) => (LineKind::Removed, text),
                Some((" ", text)) => (LineKind::Context, text),
                Some(_) => (LineKind::Note, line.trim_start_matches("\\ ")),
                None => (LineKind::Context, line),
            };
            if kind == LineKind::HunkHeader {
                (old_number, new_number) = (parse_start(line, '-'), parse_start(line, '+'));
            }
            let take_number = |number: &mut usize, side: LineKind| {
                (kind == side || kind == LineKind::Context)
                    .then(|| std::mem::replace(number, number.saturating_add(1)))
            };
            PatchLine {
                kind,
                old_number: take_number(&mut old_number, LineKind::Removed),
                new_number: take_number(&mut new_number, LineKind::Added),
                text,
            }
        })
    }
}

/// Returns the number after `sign` in a hunk header such as `@@ -3,7 +4,8 @@`.
fn parse_start(header: &str, sign: char) -> usize {
    let range = header.split(' ').find_map(|word| word.strip_prefix(sign));
    range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str = r#"diff --git a/my b/file.sql b/my b/file.sql
index 1111111..2222222 100644
--- a/my b/file.sql
+++ b/my b/file.sql
@@ -3,2 +7,2 @@ heading
 diff --git a/x b/x
--- comment
+++ counter
\ No newline at end of file
diff --git "a/caf\303\251 \"1\".png" "b/caf\303\251 \"1\".png"
new file mode 100644
Binary files /dev/null and "b/caf\303\251 \"1\".png" differ
diff --git a/old.sh b/bin/néw.sh
old mode 100644
new mode 100755
rename from old.sh
rename to bin/néw.sh
"#;

    #[test]
    fn headers_give_each_file_its_path_and_status() {
        let files = parse_patch(PATCH);
        let headers: Vec<_> =
            files.iter().map(|file| (file.path.as_str(), file.status, file.is_binary)).collect();
        assert_eq!(
            headers,
            [
                ("my b/file.sql", FileStatus::Modified, false),
                ("café \"1\".png", FileStatus::Added, true),
                ("bin/néw.sh", FileStatus::Renamed, false),
            ]
        );
        assert_eq!(files[2].old_path.as_deref(), Some("old.sh"));
        assert_eq!((files[2].old_mode, files[2].new_mode), (Some("100644"), Some("100755")));
    }

    #[test]
    fn lines_that_resemble_headers_are_numbered_as_content() {
        let file = &parse_patch(PATCH)[0];
        let lines: Vec<_> =
            file.iter_lines().map(|line| (line.old_number, line.new_number, line.text)).collect();
        assert_eq!(
            lines[1..],
            [
                (Some(3), Some(7), "diff --git a/x b/x"),
                (Some(4), None, "-- comment"),
                (None, Some(8), "++ counter"),
                (None, None, "No newline at end of file"),
            ]
        );
        assert_eq!((file.added_count, file.removed_count), (1, 1));
    }

    #[test]
    fn truncated_patch_keeps_its_complete_files() {
        let second_file_start = PATCH.find("diff --git \"").unwrap();
        for (end, _) in PATCH.char_indices().filter(|&(end, _)| end > second_file_start + 11) {
            assert_eq!(parse_patch(&PATCH[..end])[0].iter_lines().count(), 5);
        }
    }
}
