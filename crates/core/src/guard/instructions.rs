//! Parses the imperative phrases in a task's text. Only English is supported.
//!
//! The phrases decide whether a large addition or deletion is requested, which no test can measure.

use std::sync::LazyLock;

use regex::Regex;

use tickoff_util::text::{compile_regex, contains_word};

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Add,
    Commit,
    Remove,
}

const VERBS: [(Verb, &str); 3] = [
    (Verb::Add, "add create write implement generate"),
    (Verb::Commit, "commit vendor"),
    (Verb::Remove, "remove delete drop retire rip rid"),
];
/// The words that may precede the verb at the start of a phrase.
const VERB_PREFIXES: &str = "please also first next finally now just temporarily completely get task \
                        step we you should must need to";
const NEGATIONS: &str = "not never without no dont cannot";
/// The words that introduce a purpose or a constraint, which is not part of the instruction.
const PURPOSE_WORDS: &str = "but so until keep keeping while because";
const PREPOSITIONS: &str =
    "with in inside from to into for on at by of that which when if unless using before after";

pub struct Instruction {
    pub verb: Verb,
    /// The lower-case words after the verb, up to the end of the phrase. `tests/a_b.py` is one word.
    pub words: Vec<String>,
}

impl Instruction {
    /// Returns the direct object: "the import" for "remove the import in the tests".
    pub fn get_object(&self) -> &[String] {
        let is_particle = self.words.first().is_some_and(|word| contains_word("of out", word));
        let words = &self.words[usize::from(is_particle)..];
        words.split(|word| contains_word(PREPOSITIONS, word)).next().unwrap_or_default()
    }

    /// Returns whether `phrase`, which has no verb, is another object, as in "remove legacy/ and its docs".
    fn accepts_object(&self, phrase: &[String], is_main_verb: bool) -> bool {
        let accepts_more_objects =
            !self.words.iter().skip(1).any(|word| contains_word(PREPOSITIONS, word));
        match phrase {
            [first, ..] if contains_word("its their", first) => true,
            // In "add list and delete endpoints and docs", the docs are to be added.
            [_] => accepts_more_objects && is_main_verb,
            [first, ..] => {
                accepts_more_objects && contains_word("the all any related associated", first)
            }
            [] => false,
        }
    }
}

pub fn parse_instructions(task: &str) -> Vec<Instruction> {
    static LINE_CONTINUATION: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"\r?\n[ \t]*([a-z])"));
    static TAG: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\[[\w -]*\] "));
    static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"[\n;]|[.!?][*_]* "));
    let task = LINE_CONTINUATION.replace_all(task, " $1").to_lowercase();
    let task = TAG.replace_all(&task, "").replace(" with its ", " and its ");
    let task = task.replace("check in ", "commit ");
    SENTENCE_END
        .split(&task.replace(" with their ", " and their "))
        .flat_map(parse_sentence)
        .collect()
}

/// Returns the instructions in `sentence`. A verb counts only at the start of a phrase, so
/// "a delete endpoint" is not an instruction to delete.
fn parse_sentence(sentence: &str) -> Vec<Instruction> {
    static PHRASE_SEPARATOR: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r",|:[*_]* | (?:and|then|[-–—&]) | \("));
    let is_negation = |word: &String| contains_word(NEGATIONS, word) || word.ends_with("n't");
    let is_prefix = |word: &&String| {
        contains_word(VERB_PREFIXES, word)
            || word.contains(|c: char| c.is_ascii_digit())
            || *word == "then"
    };
    let mut instructions: Vec<Instruction> = Vec::new();
    let mut can_continue = false;
    for phrase in PHRASE_SEPARATOR.split(&sentence.replace('’', "'")) {
        let mut words: Vec<_> = phrase
            .split_whitespace()
            .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).to_owned())
            .filter(|word| !word.is_empty())
            .collect();
        let clause_end =
            words.iter().position(|word| is_negation(word) || contains_word(PURPOSE_WORDS, word));
        let is_negated = words.iter().any(is_negation);
        words.truncate(clause_end.unwrap_or(words.len()));
        let mut rest = words.iter().skip_while(is_prefix);
        let verb =
            rest.next().and_then(|word| VERBS.iter().find(|(_, list)| contains_word(list, word)));
        let instruction = match (verb, instructions.last()) {
            (Some(&(verb, _)), _) => Some(Instruction { verb, words: rest.cloned().collect() }),
            // The phrase between a comma and "and" is empty.
            _ if words.is_empty() && clause_end.is_none() => continue,
            (None, Some(last)) if can_continue => last
                .accepts_object(&words, last.verb == instructions[0].verb)
                .then_some(Instruction { verb: last.verb, words }),
            (None, _) => None,
        };
        can_continue = instruction.is_some() && clause_end.is_none();
        instructions.extend(instruction);
        // A negation can apply to a whole list: "never add, commit and delete files".
        if is_negated {
            break;
        }
    }
    instructions
}
