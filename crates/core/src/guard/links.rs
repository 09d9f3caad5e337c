//! Finds symbolic links whose targets are outside the repository's tree.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use super::verdict::{Disposition, Violation};

/// The number of links after which Linux fails to resolve a path.
const MAX_LINK_COUNT: usize = 40;

/// Returns a violation if `link` resolves to a path outside the tree.
///
/// `targets` has the target of each link in the tree, including `link`. `old_destinations` are the
/// external paths of the links that the change removes, so a link that only moves is accepted.
pub fn find_escaping_link(
    link: &Path,
    targets: &HashMap<PathBuf, PathBuf>,
    old_destinations: &HashSet<PathBuf>,
) -> Option<Violation> {
    let destination = resolve_external_path(link, targets)?;
    if old_destinations.contains(&destination) {
        return None;
    }
    let target = targets.get(link)?;
    Some(Violation {
        rule: "escaping-link",
        paths: vec![link.to_string_lossy().into_owned()],
        description: format!(
            "{} is a link to {}, outside the repository",
            link.display(),
            target.display()
        ),
        hint: "delete the link itself, or give it a relative target among the project's files",
        disposition: Disposition::Refused,
    })
}

/// Resolves `path` as the kernel would in a checkout, and returns the result, from the tree's root,
/// if it leaves the tree. The git directory is outside the tree too.
pub fn resolve_external_path(path: &Path, targets: &HashMap<PathBuf, PathBuf>) -> Option<PathBuf> {
    let mut pending: Vec<_> = path.components().rev().collect();
    let mut resolved = PathBuf::new();
    let mut link_count = 0;
    while link_count <= MAX_LINK_COUNT
        && let Some(component) = pending.pop()
    {
        match component {
            Component::CurDir => {}
            Component::ParentDir if resolved.pop() => {}
            Component::Normal(name) if !name.eq_ignore_ascii_case(".git") => {
                resolved.push(name);
                if let Some(target) = targets.get(&resolved) {
                    resolved.pop();
                    pending.extend(target.components().rev());
                    link_count += 1;
                }
            }
            _ => {
                resolved.push(component);
                resolved.extend(pending.iter().rev());
                return Some(resolved);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_resolved_through_other_links() {
        for (target, expected) in [
            ("../README.md", false),
            ("./missing/../b", false),
            ("link", false),
            ("root/src", false),
            ("/usr/lib", true),
            ("../../sibling", true),
            ("../../project/src", true),
            ("root/..", true),
            ("../outside/file", true),
            ("../.git/config", true),
        ] {
            let targets = [("src/link", target), ("src/root", ".."), ("outside", "/opt")];
            let targets = targets.map(|(link, target)| (link.into(), target.into())).into();
            let destination = resolve_external_path(Path::new("src/link"), &targets);
            assert_eq!(destination.is_some(), expected, "{target}");
        }
    }
}
