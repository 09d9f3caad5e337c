//! Edits the `TREE` extension of the index, which caches the tree id of each directory. Pure.

use std::collections::HashSet;

pub const SIGNATURE: &[u8; 4] = b"TREE";

/// Returns the extension `data` without the ids of the directories `paths`, where the root is the
/// empty path. Returns `None` if `data` is malformed.
pub fn invalidate_directories(
    mut data: &[u8],
    paths: &HashSet<&[u8]>,
    hash_length: usize,
) -> Option<Vec<u8>> {
    let mut output = Vec::with_capacity(data.len());
    let mut path = Vec::new();
    // The nodes are in depth-first order. This has the length of each unread node's parent path.
    let mut parent_lengths = vec![0];
    while let Some(parent_length) = parent_lengths.pop() {
        let node = Node::read(&mut data, hash_length)?;
        path.truncate(parent_length);
        if !path.is_empty() {
            path.push(b'/');
        }
        path.extend(node.name);
        if paths.contains(&*path) {
            output.extend(node.name);
            output.extend(format!("\0-1 {}\n", node.subtree_count).as_bytes());
        } else {
            output.extend(node.bytes);
        }
        parent_lengths.extend(std::iter::repeat_n(path.len(), node.subtree_count));
    }
    data.is_empty().then_some(output)
}

/// `name NUL entry_count SP subtree_count LF id`. A negative `entry_count` means that `id` is omitted.
struct Node<'a> {
    bytes: &'a [u8],
    name: &'a [u8],
    subtree_count: usize,
}

impl<'a> Node<'a> {
    /// Removes the first node from `data`.
    fn read(data: &mut &'a [u8], hash_length: usize) -> Option<Self> {
        let name = data.split(|&byte| byte == 0).next()?;
        let counts = data.get(name.len() + 1..)?.split(|&byte| byte == b'\n').next()?;
        let (entry_count, subtree_count) = str::from_utf8(counts).ok()?.split_once(' ')?;
        let id_length = if entry_count.starts_with('-') { 0 } else { hash_length };
        let bytes = data.split_off(..name.len() + 1 + counts.len() + 1 + id_length)?;
        let subtree_count = subtree_count.parse().ok().filter(|count| *count <= data.len())?;
        Some(Self { bytes, name, subtree_count })
    }
}
