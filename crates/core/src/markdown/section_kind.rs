//! Classifies the heading or label above a list by what it says about the list's checkboxes.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::compile_regex;

use super::keywords::{self, normalize_words};
use super::syntax::{has_manual_marker, is_struck_through};

/// The kinds of sections whose checkboxes are not tasks for an agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SectionKind {
    Criteria,
    /// Prerequisites, a checklist for a review, or a legend. Such a title can also be above tasks, so
    /// `scopes` examines the checkboxes too.
    Conditions,
    Optional,
    /// Ideas and cancelled work. Unlike the other kinds, it also excludes task headings.
    Rejected,
    /// The possible answers to a question.
    Choices,
    /// Tasks for a person.
    Manual,
}

impl SectionKind {
    /// Of nested sections, the one with the highest precedence applies.
    pub fn get_precedence(self) -> u8 {
        match self {
            Self::Manual => 0,
            Self::Conditions => 1,
            Self::Criteria | Self::Optional | Self::Rejected | Self::Choices => 2,
        }
    }
}

pub fn classify_heading(heading: &str) -> Option<SectionKind> {
    static CRITERIA: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(?i-u)\b(?:(?:success|acceptance|completion|exit) criteria|definition of done",
            r"|compliance checkpoints?|nice[ -]to[ -]haves?)\b",
        ))
    });
    // "Acceptance" alone can be a phase in which acceptance tests are written.
    if normalize_title(heading) == "acceptance" {
        return None;
    }
    let (title, _) = split_qualifier(heading);
    // GSD calls its criteria `must_haves`, whereas a "Must have" section lists tasks.
    if CRITERIA.is_match(title)
        || keywords::CRITERIA.has_prefix_of(&normalize_title(title))
        || heading == "must_haves"
    {
        return Some(SectionKind::Criteria);
    }
    classify_label(heading)
}

/// Unlike a heading, a `label` can be any sentence, so a mention of criteria is not sufficient.
pub fn classify_label(label: &str) -> Option<SectionKind> {
    let (title, qualifier) = split_qualifier(label);
    let (title, qualifier) = (normalize_title(title), normalize_title(qualifier));
    let is_rejected = [&title, &qualifier].iter().any(|words| keywords::REJECTED.contains(words));
    if keywords::CRITERIA.contains(&title) || keywords::CRITERIA.contains(&qualifier) {
        Some(SectionKind::Criteria)
    } else if is_rejected || is_struck_through(label) {
        Some(SectionKind::Rejected)
    } else if is_optional(label) {
        Some(SectionKind::Optional)
    } else if has_manual_marker(label) || iter_clauses(label).any(is_manual_phrase) {
        Some(SectionKind::Manual)
    } else if is_conditions_title(&title) {
        Some(SectionKind::Conditions)
    } else {
        None
    }
}

/// Splits a title such as "Search (cancelled)" at its first parenthesis.
fn split_qualifier(title: &str) -> (&str, &str) {
    title.split_once(['(', '（']).unwrap_or((title, ""))
}

/// `words` is a result of [`normalize_title`].
fn is_conditions_title(words: &str) -> bool {
    static CONDITIONS: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"^(?:(?:final )?(?:pre ?(?:commit|merge|pr|flight)|pr|pull request|merge|commit|(?:code |self )?review",
            r"|verification|validation|quality|compliance|completion|acceptance|readiness) checklist",
            r"|pre ?requisites?(?: checklist)?|preconditions|assumptions|definition of ready|constitution check",
            r"|before (?:you |each |every )?(?:start|starting|begin|commit|committing|merge|merging)",
            r"|(?:deployment|release|production) readiness(?: checklist)?",
            r"|quality gates?|success metrics|rollback(?: plan| steps| strategy)?|(?:task )?(?:status )?legend)$",
        ))
    });
    CONDITIONS.is_match(words) || keywords::CONDITIONS.contains(words)
}

/// Returns whether the `title` of a checkbox, without its id, names a test that a person performs.
pub fn is_manual_title(title: &str) -> bool {
    let title = title.split('`').next().unwrap_or_default();
    // Conductor ends each phase with this task.
    title.contains("User Manual Verification")
        || iter_clauses(title).next().is_some_and(is_manual_phrase)
}

fn is_manual_phrase(phrase: &str) -> bool {
    static MANUAL: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"^(?:(?:final |end to end )?manual(?: e2e| end to end| smoke| ui| browser| acceptance)?",
            r" (?:tests?|testing|qa|verification|validation|checks)(?: checklist| plan| required| steps)?",
            r"(?: (?:day|round|pass) [0-9]+)?|manual (?:steps|tasks)|human verification)$",
        ))
    });
    let words = normalize_title(phrase);
    MANUAL.is_match(&words) || keywords::MANUAL.contains(&words)
}

fn is_optional(label: &str) -> bool {
    // This must match a whole phrase, because "Optional login" and "Future dates" are required work.
    static OPTIONAL: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(?i-u)^(?:(?:possible |potential |for the |v[0-9.x+]+ )?(?:optional|future)(?: (?:and|or|optional|future",
            r"|additions|development|expansions?|iterations?|milestones|opportunities|optimi[sz]ations|upgrades|vision",
            r"|considerations|directions|enhancements?|extensions?|extras|features?|goals|ideas|improvements?|items",
            r"|phases?|plans?|polish|releases?|roadmap|scope|steps|tasks?|todos?|versions?|work))*",
            r"|out of scope|non-goals|won't do|nice[ -]to[ -]haves?)$",
        ))
    });
    let is_optional_phrase = |phrase: &str| {
        let phrase = phrase.trim_matches(|c: char| !c.is_alphabetic());
        OPTIONAL.is_match(phrase) || keywords::OPTIONAL.contains(&phrase.to_lowercase())
    };
    let mut phrases = iter_clauses(label).flat_map(|clause| clause.split(['/', '&', ',']));
    // Spec Kit keeps "(OPTIONAL - only if tests requested)" above the tests that were requested.
    phrases.any(is_optional_phrase) && !label.contains("only if")
}

fn iter_clauses(text: &str) -> impl Iterator<Item = &str> {
    let separators = ['(', ')', '（', '）', '[', ']', ':', '：', '—', '–'];
    text.split(" - ").flat_map(move |part| part.split(separators))
}

/// Returns the words of `title` without its leading section number.
fn normalize_title(title: &str) -> String {
    normalize_words(title.trim_start_matches(|c: char| !c.is_alphabetic()))
}
