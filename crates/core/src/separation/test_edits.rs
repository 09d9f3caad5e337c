//! Compares two versions of test code, and decides whether the new one only adds whole tests.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::side_effects::has_global_effect;
use super::syntax::{Binding, Item, ItemKind, Language, TokenKind, list_bindings};

/// One version of the test code in a file.
pub struct TestCode<'a> {
    language: Language,
    /// The items at all levels, except for inert ones.
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    item: &'a Item<'a>,
    /// A hash of the names of the enclosing groups.
    scope: u64,
    /// Whether the innermost enclosing group contains a test.
    is_in_suite: bool,
    /// A hash of the item's own tokens, which formatting and comments do not affect.
    content: u64,
    /// A hash of `content` and of the file's definitions that the item uses. A move preserves it.
    identity: u64,
}

/// What the comparison of one file needs to know about the whole change.
#[derive(Default)]
pub struct ChangeIndex<'a> {
    /// The identities of the test items that some file loses or gains. A moved item is in both sets.
    removed_identities: HashSet<u64>,
    added_identities: HashSet<u64>,
    /// The names of the Rust modules that the change adds as source.
    pub added_modules: HashSet<&'a str>,
}

impl ChangeIndex<'_> {
    pub fn add_file(&mut self, [old, new]: &[TestCode; 2]) {
        self.removed_identities.extend(old.subtract(new).iter().map(|entry| entry.identity));
        self.added_identities.extend(new.subtract(old).iter().map(|entry| entry.identity));
    }
}

pub struct TestCodeDiff<'a> {
    /// Whether an existing test can have a different result.
    pub is_edit: bool,
    /// Whether the new version has an item other than an import that the old one lacks.
    pub has_additions: bool,
    /// Whether code that tests share, such as a helper or a table of expected values, is edited.
    pub changes_shared_code: bool,
    /// The name of each added or edited test, which may be empty, and whether the test is added.
    pub changed_tests: Vec<(&'a str, bool)>,
}

impl<'a> TestCode<'a> {
    pub fn new(items: impl IntoIterator<Item = &'a Item<'a>>, language: Language) -> Self {
        let mut code = Self { language, entries: Vec::new() };
        for item in items {
            code.add_item(item, 0, false);
        }
        code.compute_identities();
        code
    }

    fn add_item(&mut self, item: &'a Item<'a>, scope: u64, is_in_suite: bool) {
        if item.kind != ItemKind::Inert {
            self.entries.push(Entry {
                item,
                scope,
                is_in_suite,
                content: hash_content(item),
                identity: 0,
            });
        }
        let is_suite = item.contains_test();
        for child in &item.children {
            self.add_item(child, compute_hash((scope, item.name)), is_suite);
        }
    }

    fn compute_identities(&mut self) {
        let mut definitions = HashMap::<_, u64>::new();
        for entry in self.entries.iter().filter(|entry| entry.item.kind == ItemKind::Definition) {
            let hash = definitions.entry(entry.item.name).or_default();
            *hash = hash.wrapping_add(entry.content);
        }
        for entry in &mut self.entries {
            let used_definitions =
                entry.item.iter_own_tokens().filter_map(|token| definitions.get(token.text));
            entry.identity =
                used_definitions.fold(entry.content, |hash, other| compute_hash((hash, other)));
        }
    }

    /// Compares this old version with `new`. With `may_move`, the removal of an item is not an edit
    /// if the change has the same item elsewhere.
    pub fn compare(&self, new: &Self, index: &ChangeIndex, may_move: bool) -> TestCodeDiff<'a> {
        let declarations = Declarations::collect(self);
        let added = new.subtract(self);
        let imported_names = new.collect_bindings().iter().map(|binding| binding.name).collect();
        let is_global =
            |entry: &&Entry| has_global_effect(entry.item, self.language, &imported_names);
        let has_move_into_file =
            added.iter().any(|entry| index.removed_identities.contains(&entry.identity));
        let is_lost = |entry: &&Entry| {
            // The children of a group can move into a group of another file. If they remain in this
            // file, the group's own attributes have changed, which may disable them.
            let is_moved = index.added_identities.contains(&entry.identity)
                || !entry.item.children.is_empty() && !has_move_into_file;
            !(may_move && is_moved)
        };
        let edits_this_file = || {
            added.iter().any(|entry| declarations.is_affected_by(entry, self.language))
                || self.subtract(new).iter().any(is_lost)
                || self.has_rebound_name(new, &declarations.references, index)
        };
        let (tests, shared_code): (Vec<&Entry>, Vec<&Entry>) = added
            .iter()
            .filter(|entry| !index.removed_identities.contains(&entry.identity))
            .partition(|entry| entry.item.kind == ItemKind::Test);
        let is_used_by_old_tests = |entry: &&Entry| {
            entry.item.kind != ItemKind::Group
                && declarations.scopes.contains(&entry.scope)
                && declarations.is_affected_by(entry, self.language)
        };
        TestCodeDiff {
            is_edit: added.iter().any(is_global) || !self.entries.is_empty() && edits_this_file(),
            has_additions: !added.is_empty(),
            changes_shared_code: shared_code.iter().any(is_used_by_old_tests),
            changed_tests: tests
                .iter()
                .map(|test| (test.item.name, !declarations.contains(test)))
                .collect(),
        }
    }

    /// Returns the entries other than imports that `other` lacks or has less often.
    fn subtract(&self, other: &Self) -> Vec<&Entry<'a>> {
        let mut counts = HashMap::<_, isize>::new();
        for entry in &other.entries {
            *counts.entry((entry.scope, entry.content)).or_default() += 1;
        }
        let is_missing = |entry: &&Entry| {
            let count = counts.entry((entry.scope, entry.content)).or_default();
            *count -= 1;
            *count < 0
        };
        self.iter_without_imports().filter(is_missing).collect()
    }

    fn iter_without_imports(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| entry.item.kind != ItemKind::Import)
    }

    /// Returns the names that the code uses and that a new declaration could shadow.
    fn collect_references(&self) -> HashSet<&'a str> {
        let mut names = HashSet::new();
        for entry in self.iter_without_imports() {
            let mut preceding_texts = ["", ""];
            for token in entry.item.iter_own_tokens() {
                let is_member =
                    matches!(preceding_texts, [owner, "."] if !matches!(owner, "self" | "this"));
                if token.kind == TokenKind::Word && !is_member {
                    names.insert(token.text);
                }
                preceding_texts = [preceding_texts[1], token.text];
            }
        }
        names
    }

    fn iter_imports(&self) -> impl Iterator<Item = &'a Item<'a>> {
        self.entries.iter().map(|entry| entry.item).filter(|item| item.kind == ItemKind::Import)
    }

    fn collect_bindings(&self) -> HashSet<Binding<'a>> {
        self.iter_imports().flat_map(|item| list_bindings(item.tokens, self.language)).collect()
    }

    /// Returns whether the imports of `new` can change the meaning of this version's code.
    fn has_rebound_name(
        &self,
        new: &Self,
        references: &HashSet<&str>,
        index: &ChangeIndex,
    ) -> bool {
        let old_bindings = self.collect_bindings();
        let new_bindings = new.collect_bindings();
        let mut changed_bindings = old_bindings.symmetric_difference(&new_bindings);
        if self.language == Language::Rust {
            // An import has no side effect here, and changes whenever the imported item moves. It is
            // an edit only if it can substitute something else: by an alias, or from a new module.
            let imports_added_module = new
                .iter_imports()
                .flat_map(|item| item.tokens)
                .any(|token| index.added_modules.contains(token.text));
            return changed_bindings.any(|binding| {
                (imports_added_module || binding.origin.contains(&"as"))
                    && (binding.name.is_empty() || references.contains(binding.name))
            });
        }
        let new_tokens = new.iter_without_imports().flat_map(|entry| entry.item.iter_own_tokens());
        let new_texts: HashSet<_> = new_tokens.map(|token| token.text).collect();
        changed_bindings.any(|binding| {
            let is_for_side_effect = binding.name.is_empty()
                || new_bindings.contains(binding) && !new_texts.contains(binding.name);
            is_for_side_effect || references.contains(binding.name)
        })
    }
}

/// The names in the old version of a file, with which an added item can collide.
struct Declarations<'a> {
    scopes: HashSet<u64>,
    /// The scope and name of each item.
    names: HashSet<(u64, &'a str)>,
    references: HashSet<&'a str>,
}

impl<'a> Declarations<'a> {
    fn collect(code: &TestCode<'a>) -> Self {
        Self {
            scopes: code.entries.iter().map(|entry| entry.scope).collect(),
            names: code.entries.iter().map(|entry| (entry.scope, entry.item.name)).collect(),
            references: code.collect_references(),
        }
    }

    fn contains(&self, entry: &Entry) -> bool {
        !entry.item.name.is_empty() && self.names.contains(&(entry.scope, entry.item.name))
    }

    /// Returns whether the added `entry` can replace, shadow or wrap an old item.
    fn is_affected_by(&self, entry: &Entry, language: Language) -> bool {
        let is_in_new_suite = entry.is_in_suite && !self.scopes.contains(&entry.scope);
        match entry.item.kind {
            ItemKind::Test | ItemKind::Group => self.contains(entry),
            ItemKind::Definition => {
                self.contains(entry)
                    || !is_in_new_suite && self.references.contains(entry.item.name)
            }
            ItemKind::Hook => !is_in_new_suite,
            // In other languages, the body of a suite is executed when the file is loaded.
            ItemKind::Statement => !is_in_new_suite || language != Language::Rust,
            ItemKind::Import | ItemKind::Inert => false,
        }
    }
}

fn hash_content(item: &Item) -> u64 {
    let mut hasher = DefaultHasher::new();
    let mut tokens = item.iter_own_tokens().peekable();
    while let Some(token) = tokens.next() {
        // A formatter adds a trailing comma when it wraps a list.
        let is_trailing_comma =
            token.text == "," && tokens.peek().is_some_and(|next| next.kind == TokenKind::Close);
        if !is_trailing_comma {
            (token.kind, token.text).hash(&mut hasher);
        }
    }
    hasher.finish()
}

fn compute_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
