//! Finds the code blocks that an author intended, where Markdown pairs the fences differently.
//!
//! Markdown does not nest fences of the same length. The inner closing fence ends the outer block, and
//! the outer closing fence starts a new one, which hides the tasks that follow it.

use std::ops::Range;

struct Fence<'a> {
    delimiter: &'a str,
    /// A fence with an info string, such as a language, cannot close a block.
    has_info: bool,
}

/// Returns whether the fenced code `block` contains the opening fence of another block.
pub fn has_nested_fence(block: &str) -> bool {
    let mut lines = block.lines();
    let Some(outer) = lines.next().and_then(parse_fence) else { return false };
    lines.filter_map(parse_fence).any(|inner| inner.has_info && inner.delimiter == outer.delimiter)
}

/// Returns the ranges of the outermost closed code blocks of `text`, if fences could be nested.
pub fn find_intended_blocks(text: &str) -> Vec<Range<usize>> {
    let mut blocks: Vec<Range<usize>> = Vec::new();
    let mut open_fences: Vec<(&str, usize)> = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        match (parse_fence(line), open_fences.last().copied()) {
            (None, _) => {}
            (Some(fence), Some((outer, _))) if !fence.delimiter.starts_with(outer) => {}
            (Some(fence), Some((_, start))) if !fence.has_info => {
                open_fences.pop();
                blocks.truncate(blocks.partition_point(|block| block.start < start));
                blocks.push(start..offset + line.len());
            }
            (Some(fence), _) => open_fences.push((fence.delimiter, offset)),
        }
        offset += line.len();
    }
    blocks
}

fn parse_fence(line: &str) -> Option<Fence<'_>> {
    let line = line.trim();
    let character = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = line.trim_start_matches(character);
    let delimiter = &line[..line.len() - info.len()];
    (delimiter.len() >= 3 && !info.contains('`'))
        .then_some(Fence { delimiter, has_info: !info.is_empty() })
}
