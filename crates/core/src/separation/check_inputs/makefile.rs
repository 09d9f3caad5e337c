//! Reads the rules and variables of a makefile or justfile.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use tickoff_util::text::contains_word;

use crate::separation::sections::{Section, iter_line_ranges};

/// Bounds the growth of a recipe through variables that refer to each other.
const MAX_EXPANDED_BYTES: usize = 64 << 10;

pub struct Makefile<'a> {
    blocks: Vec<Block<'a>>,
    /// For each target and variable, the indexes of the blocks that define it.
    indexes_by_name: HashMap<&'a str, Vec<usize>>,
}

/// A line that is not indented, with its continuation lines and its recipe.
struct Block<'a> {
    kind: BlockKind,
    /// The targets, the variable, or the whole directive.
    names: &'a str,
    /// The text after the colon or the equals sign.
    value: &'a str,
    range: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum BlockKind {
    Rule,
    Variable,
    Directive,
}

impl<'a> Makefile<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let mut is_continued = false;
        for (range, line) in iter_line_ranges(text) {
            if line.trim().is_empty() || line.starts_with('#') {
                continue;
            }
            match ranges.last_mut() {
                Some(last) if is_continued || line.starts_with([' ', '\t']) => last.end = range.end,
                _ => ranges.push(range),
            }
            is_continued = line.ends_with('\\');
        }
        let blocks: Vec<_> = ranges.into_iter().map(|range| Block::parse(text, range)).collect();
        let mut indexes_by_name = HashMap::<_, Vec<_>>::new();
        for (index, block) in blocks.iter().enumerate() {
            for name in
                block.names.split_whitespace().filter(|_| block.kind != BlockKind::Directive)
            {
                indexes_by_name.entry(name).or_default().push(index);
            }
        }
        Self { blocks, indexes_by_name }
    }

    fn iter_blocks(&self, kind: BlockKind, name: &str) -> impl Iterator<Item = &Block<'a>> {
        let indexes = self.indexes_by_name.get(name).into_iter().flatten();
        indexes.map(|&index| &self.blocks[index]).filter(move |block| block.kind == kind)
    }

    pub fn find_default_target(&self) -> Option<&'a str> {
        let mut rules = self.blocks.iter().filter(|block| block.kind == BlockKind::Rule);
        rules.find(|rule| !rule.names.starts_with('.'))?.names.split_whitespace().next()
    }

    pub fn list_included_paths(&self) -> Vec<&'a str> {
        let get_paths =
            |block: &Block<'a>| block.names.trim_start_matches('-').strip_prefix("include ");
        self.blocks.iter().filter_map(get_paths).flat_map(str::split_whitespace).collect()
    }

    /// Returns the prerequisites and the recipes of `target`, with variables expanded. Returns
    /// nothing for a rule that builds the product.
    pub fn list_expanded_rules(&self, target: &str) -> Vec<(String, String)> {
        let rules = self.iter_blocks(BlockKind::Rule, target).filter(|rule| rule.is_check_rule());
        let expand_rule = |rule: &Block| {
            let (prerequisites, recipe) = rule.split_rule();
            (self.expand_variables(prerequisites), self.expand_variables(recipe))
        };
        rules.map(expand_rule).collect()
    }

    fn expand_variables(&self, text: &str) -> String {
        let mut text = text.replace("$(MAKE)", "make");
        let mut pending: Vec<_> = iter_references(&text).map(String::from).collect();
        let mut expanded_names = HashSet::new();
        while let Some(name) = pending.pop() {
            let values =
                self.iter_blocks(BlockKind::Variable, &name).map(|block| block.value.trim());
            let value = Vec::from_iter(values).join(" ");
            if text.len() + value.len() < MAX_EXPANDED_BYTES && expanded_names.insert(name.clone())
            {
                text = text.replacen(&format!("$({name})"), &value, 8);
                pending.extend(iter_references(&value).map(String::from));
            }
        }
        text
    }

    fn iter_check_rules(&self, targets: &BTreeSet<String>) -> impl Iterator<Item = &Block<'a>> {
        self.blocks.iter().filter(|block| {
            block.is_check_rule()
                && block.names.split_whitespace().any(|name| targets.contains(name))
        })
    }

    /// Returns the rules for `targets`, with each prerequisite on its own line.
    pub fn format_rules(&self, targets: &BTreeSet<String>) -> String {
        let format_rule = |rule: &Block| {
            let (prerequisites, recipe) = rule.split_rule();
            format!("{}\n{recipe}\n", prerequisites.replace(' ', "\n"))
        };
        self.iter_check_rules(targets).map(format_rule).collect()
    }

    /// Returns the rules for `targets`, the variables that they use, and what affects all rules.
    pub fn list_sections(&self, targets: &BTreeSet<String>) -> Vec<Section> {
        const GLOBAL_NAMES: &str =
            "SHELL .SHELLFLAGS MAKEFLAGS .DEFAULT_GOAL .IGNORE .ONESHELL export";
        let mut pending: Vec<_> = self.iter_check_rules(targets).collect();
        let rule_offsets: HashSet<_> = pending.iter().map(|rule| rule.range.start).collect();
        let mut variables = HashSet::new();
        while let Some(block) = pending.pop() {
            for name in iter_references(block.value).filter(|name| variables.insert(*name)) {
                pending.extend(self.iter_blocks(BlockKind::Variable, name));
            }
        }
        let is_section = |block: &&Block| {
            let mut names = block.names.split_whitespace();
            block.kind == BlockKind::Directive
                || rule_offsets.contains(&block.range.start)
                || names.any(|name| variables.contains(name) || contains_word(GLOBAL_NAMES, name))
        };
        let build_section = |block: &Block| Section {
            scope: String::new(),
            name: block.names.into(),
            range: block.range.clone(),
        };
        self.blocks.iter().filter(is_section).map(build_section).collect()
    }
}

impl<'a> Block<'a> {
    fn parse(makefile: &'a str, range: Range<usize>) -> Self {
        let text = &makefile[range.clone()];
        let first_line = text.lines().next().unwrap_or_default();
        let Some(index) = first_line.find([':', '=']) else {
            return Self { kind: BlockKind::Directive, names: first_line, value: "", range };
        };
        let names = text[..index].trim_end_matches(['?', '+', '!']).trim();
        let rest = text[index..].trim_start_matches(':');
        match rest.strip_prefix('=') {
            Some(value) => Self { kind: BlockKind::Variable, names, value, range },
            None => Self { kind: BlockKind::Rule, names, value: rest, range },
        }
    }

    /// Returns the prerequisites and the recipe.
    fn split_rule(&self) -> (&'a str, &'a str) {
        let value = self.value;
        let mut ends = value.match_indices(['\n', ';']).map(|(index, _)| index);
        let end = ends.find(|&index| !value[..index].ends_with('\\'));
        end.map_or((value, ""), |index| (&value[..index], &value[index + 1..]))
    }

    /// Returns whether this is a rule that does not produce a file of the product.
    fn is_check_rule(&self) -> bool {
        let produces_file = self.names.contains(['.', '/', '%', '$'])
            || self.value.contains("$@")
            || self.value.contains(&format!("-o {}", self.names));
        self.kind == BlockKind::Rule && !produces_file
    }
}

/// Returns the names in the `$(NAME)`, `${NAME}` and `{{NAME}}` references of `text`.
fn iter_references(text: &str) -> impl Iterator<Item = &str> {
    let starts = ["$(", "${", "{{"].into_iter().flat_map(|prefix| text.split(prefix).skip(1));
    starts.filter_map(|rest| rest.split([')', '}', ':']).next()).map(str::trim)
}
