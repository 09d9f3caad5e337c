//! Finds added test code that can affect the tests of other files in the same process.

use std::collections::HashSet;

use super::syntax::{Item, ItemKind, Language, Token};

/// Returns whether `item` can exit the process, patch a module or apply to all tests.
/// `imported_names` are the names that the imports of the item's file declare.
pub fn has_global_effect(item: &Item, language: Language, imported_names: &HashSet<&str>) -> bool {
    let contains_text = |text| item.tokens.iter().any(|token| token.get_unquoted_text() == text);
    let is_global_by_kind = match (item.kind, language) {
        (ItemKind::Group, _) => return false,
        (ItemKind::Hook, Language::Go | Language::Rust) => true,
        (ItemKind::Hook, Language::Python) => {
            contains_text("session") || item.name == "pytest_plugins"
        }
        // All test modules are imported before the first test runs.
        (ItemKind::Statement, Language::Python) => {
            !["import", "importorskip"].into_iter().any(contains_text)
                && !matches!(get_texts(item.tokens), ["sys", ".", "path"])
        }
        _ => false,
    };
    let is_effect = |index: usize| {
        let tokens = &item.tokens[index..];
        let is_member = index > 0 && item.tokens[index - 1].text == ".";
        let can_patch = matches!(language, Language::JavaScript | Language::Python);
        is_exit(tokens) || can_patch && is_patch(tokens, is_member, item.kind, imported_names)
    };
    is_global_by_kind || (0..item.tokens.len()).any(is_effect)
}

/// Returns the texts of the first tokens, padded with empty strings.
fn get_texts<'a, const COUNT: usize>(tokens: &[Token<'a>]) -> [&'a str; COUNT] {
    std::array::from_fn(|index| tokens.get(index).map_or("", |token| token.text))
}

fn is_exit(tokens: &[Token]) -> bool {
    matches!(
        get_texts(tokens),
        ["os" | "process" | "pytest" | "System", ".", "exit" | "_exit" | "Exit", _]
            | ["process", ":", ":", "exit"]
    )
}

/// Returns whether `tokens` start with code that modifies a module, and that no runner reverts.
fn is_patch(
    tokens: &[Token],
    is_member: bool,
    kind: ItemKind,
    imported_names: &HashSet<&str>,
) -> bool {
    match get_texts(tokens) {
        ["setattr", "(", _] => !is_member,
        [")", ".", "start"] | ["sys", ".", "modules"] => true,
        [_, ".", "spyOn" | "stub" | "method"] => kind == ItemKind::Definition,
        [name, ".", _] => !is_member && imported_names.contains(name) && is_assignment(tokens),
        _ => false,
    }
}

/// Returns whether `tokens` start with an assignment to a member, such as `a.b.c = d`.
fn is_assignment(tokens: &[Token]) -> bool {
    let member_count =
        tokens.iter().skip(1).step_by(2).take_while(|token| token.text == ".").count();
    let [operator, value] = get_texts(tokens.get(2 * member_count + 1..).unwrap_or_default());
    operator == "=" && !matches!(value, "=" | ">")
}
