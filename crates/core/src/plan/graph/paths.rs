//! Finds the file paths that a task's text names.

const KNOWN_EXTENSIONS: &str = "c cc cfg conf cpp cs csproj css csv dart env ex exs go gradle h hpp \
    html ini java js json jsx kt lock lua md mjs mod php prisma proto ps1 py rb rs rst scala \
    scss sh sln sql svelte swift tf toml ts tsx txt vue xml yaml yml zig";
const FRAMEWORK_NAMES: [&str; 5] = ["Node.js", "Next.js", "Vue.js", "Express.js", "Chart.js"];

/// Returns the words of `text` that have a known extension, or a directory and any extension.
pub fn find_paths(text: &str) -> impl Iterator<Item = String> {
    let is_separator = |c: char| !c.is_alphanumeric() && !"_-./\\".contains(c);
    text.split(is_separator).filter_map(parse_path)
}

fn parse_path(word: &str) -> Option<String> {
    let (stem, suffix) = word.trim_end_matches('.').rsplit_once('.')?;
    // Some languages put no space between a path and the next word.
    let extension = suffix.split(|c: char| !c.is_ascii_alphanumeric() && c != '/').next()?;
    let has_directory = stem.contains(['/', '\\']) && !stem.starts_with("//");
    let is_path =
        has_directory && extension.starts_with(char::is_alphabetic) && !extension.contains('/')
            || KNOWN_EXTENSIONS.split(' ').any(|known| known == extension);
    let path = format!("{}.{extension}", stem.replace('\\', "/").trim_start_matches("./"));
    (is_path && !FRAMEWORK_NAMES.contains(&path.as_str())).then_some(path)
}
