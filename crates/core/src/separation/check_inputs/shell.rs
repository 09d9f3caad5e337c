//! Splits shell text into simple commands.
//!
//! Quotes are dropped and do not group words, so the commands in `sh -c 'a && b'` are found too.

use tickoff_util::text::{contains_word, split_words};

#[derive(Default)]
pub struct SimpleCommand {
    /// The program and its arguments, without leading keywords and variable assignments.
    pub words: Vec<String>,
    /// Whether the output goes to a substitution, a pipe or a file.
    pub is_captured: bool,
}

pub fn parse_commands(text: &str) -> Vec<SimpleCommand> {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let text = lines.join("\n").replace("\\\n", " ").replace("2>&1", "").replace(['"', '\''], "");
    let mut commands = Vec::new();
    // For each open parenthesis or backtick, whether it is in a command substitution.
    let mut substitutions = Vec::new();
    let mut is_in_backticks = false;
    for segment in text.replace("||", ";").split_inclusive([';', '&', '|', '(', ')', '`', '\n']) {
        let content = segment.trim_end_matches([';', '&', '|', '(', ')', '`']);
        let is_substituted = is_in_backticks || substitutions.last() == Some(&true);
        let is_redirected = content.contains('>') && !content.contains("/dev/null");
        let words = content.split_whitespace().map(|word| word.trim_start_matches('@'));
        let words: Vec<_> = words.skip_while(|word| is_prefix(word)).map(String::from).collect();
        if !words.is_empty() {
            let is_captured = is_substituted || is_redirected || segment.ends_with('|');
            commands.push(SimpleCommand { words, is_captured });
        }
        match segment.chars().next_back() {
            Some('(') => substitutions.push(is_substituted || content.ends_with(['$', '<'])),
            Some(')') => _ = substitutions.pop(),
            Some('`') => is_in_backticks = !is_in_backticks,
            _ => {}
        }
    }
    commands
}

fn is_prefix(word: &str) -> bool {
    contains_word("if then else elif do while until ! { exec time env command", word)
        || word.contains('=') && !word.starts_with('-')
}

/// Returns whether the script `text` compares values or output.
pub fn has_assertions(text: &str) -> bool {
    let is_assertion = |command: &SimpleCommand| {
        let has_argument =
            |options: &str| command.words.iter().any(|word| contains_word(options, word));
        match command.words[0].as_str() {
            "diff" | "cmp" => true,
            "grep" => command.words.iter().any(|word| word.starts_with("-q")),
            "test" => true,
            // The operator is in a later command if the left operand is a substitution.
            "[" | "[[" => has_argument("= == != -eq -ne $") && !has_argument("$# $CI"),
            program => split_words(program).any(|word| word.starts_with("assert")),
        }
    };
    parse_commands(text).iter().any(is_assertion)
}
