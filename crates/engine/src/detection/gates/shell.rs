//! Finds the tools that a shell script runs. It reads words, and does not interpret the script.

use tickoff_util::text::contains_word;

/// The tools that count as the same regardless of their arguments. The first name of each entry
/// identifies the tool. The others are its subcommand, and the ids of its pre-commit hooks.
const KNOWN_TOOLS: [&str; 21] = [
    "black",
    "biome biome-check biome-ci biome-lint",
    "biome-format",
    "clippy cargo-clippy",
    "eslint",
    "flake8",
    "golangci-lint golangci-lint-full",
    "isort",
    "mix-format",
    "mypy",
    "oxlint",
    "pre-commit",
    "prettier",
    "pytest",
    "rubocop",
    "ruff ruff-check",
    "ruff-format",
    "rustfmt cargo-fmt",
    "stylelint",
    "tsc",
    "xo",
];

/// Returns the words of each simple command in `script`, without quotes and comments.
pub fn split_commands(script: &str) -> Vec<Vec<&str>> {
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    let commands = lines.flat_map(|line| line.split([';', '&', '|', '(', ')']));
    commands.map(split_words).filter(|words| !words.is_empty()).collect()
}

fn split_words(command: &str) -> Vec<&str> {
    let words =
        command.split(|character: char| character.is_whitespace() || "\"'`".contains(character));
    words.filter(|word| !word.is_empty()).collect()
}

/// Returns the known tools that the command `words` runs, or else the whole command.
pub fn list_tools(words: &[&str]) -> Vec<String> {
    let tools = list_known_tools(words);
    if tools.is_empty() { vec![words.join(" ")] } else { tools }
}

pub fn list_known_tools(words: &[&str]) -> Vec<String> {
    // These commands name a tool without running it.
    if words.iter().any(|word| contains_word("add echo install", word)) {
        return Vec::new();
    }
    let find_tool_at = |index: usize| {
        // make's `@` only hides the command.
        let program = words[index].rsplit(['/', '@']).next()?;
        let subcommand = words.get(index + 1).map(|next| format!("{program}-{next}"));
        subcommand.and_then(|name| find_tool(&name)).or_else(|| find_tool(program))
    };
    (0..words.len()).filter_map(find_tool_at).collect()
}

/// Returns the known tools that any command of `script` runs.
pub fn find_known_tools(script: &str) -> Vec<String> {
    split_commands(script).iter().flat_map(|words| list_known_tools(words)).collect()
}

fn find_tool(name: &str) -> Option<String> {
    let names = KNOWN_TOOLS.iter().find(|names| contains_word(names, name))?;
    names.split(' ').next().map(str::to_owned)
}
