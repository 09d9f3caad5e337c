//! Selects the uncommitted files of the checkout that agents need and checks must not see: the
//! specifications that go with the plan, and the user's instructions for agents.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::artifacts::is_in_tool_state;
use crate::source::is_plan_file;
use tickoff_sys::git::{Repo, has_checked_out};
use tickoff_util::text::contains_word;

/// The files and directories from which agent CLIs read instructions and settings.
const AGENT_CONFIGURATION: &str = "CLAUDE.md CLAUDE.local.md AGENTS.md AGENTS.override.md GEMINI.md QWEN.md \
    .claude .mcp.json opencode.json opencode.jsonc";
/// Spec Kit, Kiro, OpenSpec and Task Master keep the documents that all their plans share in these.
const SPECIFICATION_DIRECTORIES: &str = ".specify .kiro openspec .taskmaster";
const SPECIFICATION_NAMES: &str = "spec specs specification requirements design proposal prd plan tasks research model quickstart";
const DOCUMENT_EXTENSIONS: &str =
    "md mdx txt rst adoc yaml yml json graphql feature png jpg svg pdf";
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
const MAX_DOCUMENT_COUNT: usize = 1_000;

/// Returns the documents to copy to agent slots, relative to the repository root. `plan` is the
/// plan's path, if it is inside the repository, and `plan_text` its content.
pub async fn find_documents(
    repo: &Repo,
    plan: Option<&Path>,
    plan_text: &str,
) -> Result<Vec<PathBuf>> {
    let mut candidates = list_candidates(&repo.root, plan, plan_text);
    candidates.retain(|path| !is_plan_file(path, plan) && repo.root.join(path).exists());
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let options = ["--porcelain", "-z", "--no-renames", "-uall", "--ignored", "--"];
    let arguments = std::iter::once("status").chain(options).map(Path::new);
    let status = repo
        .git
        .command(arguments.chain(candidates.iter().map(PathBuf::as_path)))
        .read_paths()
        .await?;

    // A modified tracked file is copied only if the checkout is on the target branch. An agent's edit
    // to the copy includes the user's uncommitted edit, and only a landing that updates this checkout
    // waits until the user has committed that.
    let includes_modified = has_checked_out(&repo.root, repo.branch_name());
    let mut documents = Vec::new();
    for line in &status {
        let Some((code, path)) = line.as_os_str().as_bytes().split_at_checked(3) else { continue };
        let path = Path::new(OsStr::from_bytes(path));
        let is_new = matches!(code[0], b'?' | b'!' | b'A');
        // Paths are stored as JSON strings, so they must be UTF-8.
        let is_eligible = !is_plan_file(path, plan) && path.to_str().is_some();
        if (is_new
            || includes_modified && is_specification(path, plan) && !is_agent_configuration(path))
            && is_eligible
            && is_document(&repo.root, path)
        {
            documents.push(path.to_owned());
        }
    }
    documents.truncate(MAX_DOCUMENT_COUNT);
    // Agents get copies of these, and settings such as `.mcp.json` often hold credentials.
    let configuration = documents.iter().filter(|path| is_agent_configuration(path));
    tickoff_util::secrets::register_files(configuration.map(|path| repo.root.join(path)));
    Ok(documents)
}

/// Returns whether `path` holds instructions or settings for agents. If untracked, such a file is
/// never committed.
pub fn is_agent_configuration(path: &Path) -> bool {
    contains_word(AGENT_CONFIGURATION, &path.iter().next().unwrap_or_default().to_string_lossy())
}

/// Returns whether the name or the directory of `path` marks it as a specification for `plan`.
fn is_specification(path: &Path, plan: Option<&Path>) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let first_name = path.iter().next().unwrap_or_default().to_string_lossy();
    let plan_directory = plan.and_then(Path::parent).filter(|directory| *directory != "");
    stem.split(['-', '_', '.', ' ']).any(|word| contains_word(SPECIFICATION_NAMES, word))
        || contains_word(SPECIFICATION_DIRECTORIES, &first_name)
        || plan_directory.is_some_and(|directory| path.starts_with(directory))
}

fn list_candidates(root: &Path, plan: Option<&Path>, plan_text: &str) -> Vec<PathBuf> {
    let fixed_names =
        AGENT_CONFIGURATION.split_whitespace().chain(SPECIFICATION_DIRECTORIES.split_whitespace());
    let mut candidates: Vec<_> = fixed_names.map(PathBuf::from).collect();
    match plan.and_then(Path::parent) {
        Some(directory) if directory != "" => candidates.push(directory.to_owned()),
        Some(_) => {
            let names =
                root.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
            candidates.extend(
                names
                    .map(PathBuf::from)
                    .filter(|name| is_markdown(name) && is_specification(name, plan)),
            );
        }
        None => {}
    }
    candidates.extend(list_mentioned_documents(plan_text).take(MAX_DOCUMENT_COUNT));
    candidates.sort();
    candidates.dedup();
    candidates
}

/// Returns the relative paths of Markdown files that `text` names.
fn list_mentioned_documents(text: &str) -> impl Iterator<Item = PathBuf> {
    let words =
        text.split(|character: char| !character.is_alphanumeric() && !"./-_".contains(character));
    let paths = words.map(|word| word.trim_end_matches('.').trim_start_matches("./"));
    let is_inside = |path: &&str| !path.starts_with('/') && !path.contains("..");
    paths.filter(is_inside).map(Path::new).filter(|path| is_markdown(path)).map(Path::to_owned)
}

pub fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn is_document(root: &Path, path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let absolute = root.join(path);
    (is_agent_configuration(path) || contains_word(DOCUMENT_EXTENSIONS, &extension))
        && absolute
            .metadata()
            .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_DOCUMENT_BYTES)
        && !is_in_tool_state(root, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentioned_markdown_paths_inside_the_repository_are_found() {
        let text =
            "See [it](./docs/spec.md), `a_b.md` and NOTES.md. Not ../x.md, /etc/y.md or z.rs";
        let paths: Vec<_> = list_mentioned_documents(text).collect();
        assert_eq!(paths, ["docs/spec.md", "a_b.md", "NOTES.md"].map(PathBuf::from));
    }
}
