//! Distinguishes the declaration of a phrase, such as ALL DONE, from a mention of it.

use tickoff_util::text::{contains_word, split_words};

const SENTENCE_TERMINATORS: [char; 9] = ['.', '!', '?', '…', '。', '！', '？', '—', '–'];
const QUOTES: [char; 7] = ['"', '\'', '`', '“', '‘', '«', '「'];
const LABEL_WORDS: &str = "status result outcome verdict final answer signal";
/// Words that make a phrase conditional if they precede it or are in the line that introduces it.
const CONDITIONAL_WORDS: &str = "not no never say output print will would if when once until";
/// Words that negate a phrase if they directly follow it.
const NEGATION_WORDS: &str = "but except apart no nope false withheld";

/// Returns whether `phrase` is a whole sentence of `message`, outside any code block or quotation.
pub fn is_phrase_declared(message: &str, phrase: &str) -> bool {
    let mut is_in_code_block = false;
    let mut lines = message.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
    let mut previous_line = "";
    while let Some(line) = lines.next() {
        if line.starts_with("```") {
            is_in_code_block = !is_in_code_block;
            continue;
        }
        let is_introduced = previous_line.ends_with(':')
            && (is_in_code_block
                || contains_any_word(CONDITIONAL_WORDS, get_last_sentence(previous_line)));
        // A code block that contains only the phrase is formatting.
        let is_code = is_in_code_block
            && (previous_line == "```"
                || lines.peek().is_some_and(|next_line| *next_line != "```"));
        let is_standalone = |(offset, _): (usize, &str)| {
            let before = &line[..offset];
            let after = &line[offset + phrase.len()..];
            let is_whole_line =
                ![before, after].iter().any(|side| side.contains(char::is_alphanumeric));
            (is_whole_line || !before.ends_with(QUOTES))
                && is_sentence_start(before)
                && is_sentence_end(after)
        };
        if !(is_introduced || is_code || line.starts_with('>'))
            && line.match_indices(phrase).any(is_standalone)
        {
            return true;
        }
        previous_line = if is_in_code_block { "```" } else { line };
    }
    false
}

fn is_sentence_start(before: &str) -> bool {
    let sentence =
        get_last_sentence(strip_trailing_tag(before.trim_end())).trim_end_matches(['*', '_', ' ']);
    match sentence.chars().last() {
        Some(']') => !sentence.ends_with("[ ]"),
        _ if split_words(sentence).next().is_none() => true,
        Some(':') => split_words(sentence).all(|word| contains_any_word(LABEL_WORDS, word)),
        Some(',' | '-') => !contains_any_word(CONDITIONAL_WORDS, sentence),
        _ => false,
    }
}

/// Removes a tag such as `<promise>`, which other loop tools use, from the end of `text`.
fn strip_trailing_tag(text: &str) -> &str {
    text.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).map_or(text, |(prefix, _)| prefix)
}

fn is_sentence_end(after: &str) -> bool {
    let after = after.trim_start_matches(['*', '_', ' ']);
    let next_words: Vec<_> = split_words(after).take(2).map(str::to_lowercase).collect();
    let is_negated = match &next_words[..] {
        // "ALL DONE. No item is left."
        [first, second]
            if first == "no" && after.to_lowercase().contains(&format!("no {second}")) =>
        {
            false
        }
        [first, second] if first == "not" => second != "a" && second != "one",
        [first, ..] => contains_any_word(NEGATION_WORDS, first),
        [] => false,
    };
    !is_negated && !after.starts_with(|c: char| c.is_alphanumeric() || c == '?' || c == '？')
}

fn get_last_sentence(text: &str) -> &str {
    text.rsplit(SENTENCE_TERMINATORS).next().unwrap_or_default()
}

fn contains_any_word(word_list: &str, text: &str) -> bool {
    split_words(text).any(|word| contains_word(word_list, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_is_recognized_in_any_formatting() {
        for message in [
            "ALL DONE",
            "All five words are collected. ALL DONE",
            "Summary\n\n**ALL DONE**\n\nSee TRACKER.md.",
            "\"ALL DONE\"",
            "`ALL DONE`",
            "## ✅ ALL DONE!",
            "Status: ALL DONE",
            "ALL DONE - 5 of 5 words",
            "Nothing is left - ALL DONE.",
            "<promise>ALL DONE</promise>",
            "Finished.\n```\nALL DONE\n```",
            "完了しました。ALL DONE",
            "ALL DONE, all five words are collected.",
            "Everything is collected, ALL DONE.",
            "ALL DONE — not a single item is left.",
            "ALL DONE. No item is left.",
        ] {
            assert!(is_phrase_declared(message, "ALL DONE"), "{message}");
        }
    }

    #[test]
    fn a_mention_is_not_a_declaration() {
        for message in [
            "Not ALL DONE yet.",
            "I will say ALL DONE when the list is empty.",
            "Three are left, so I can't output \"ALL DONE\".",
            "Two are left. \"ALL DONE\" comes later.",
            "ALL DONE is not true yet",
            "ALL DONE?",
            "ALL DONE, except for the tests",
            "ALL DONE (but the build is red)",
            "Later I output: ALL DONE",
            "> ALL DONE",
            "The prompt says:\n```\nALL DONE\n```",
            "SMALL DONE",
            "'ALL DONE' does not apply yet: 3 items remain.",
            "\"ALL DONE\" — I hold that back.",
            "ALL DONE: no",
            "**ALL DONE:** No, 3 items remain.",
            "Three remain. Once they are finished I will output:\n\nALL DONE",
            "- [ ] ALL DONE",
            "- parser: ALL DONE\n- lexer: not started",
            "Item 2: ALL DONE. Items 3 to 9 remain.",
            "all done",
        ] {
            assert!(!is_phrase_declared(message, "ALL DONE"), "{message}");
        }
    }
}
