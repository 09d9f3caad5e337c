//! Platform-independent access rules for a sandboxed process.
//!
//! The process can read any path that no rule hides, and can write only where a rule allows it.
//! `crate::sandbox` creates the rules, and `platform` enforces them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The variants are ordered from the most restrictive to the most permissive.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum PathAccess {
    Hidden,
    Read,
    Write,
}

/// The file system rules and the environment of a sandboxed process.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    rules: Vec<(PathBuf, PathAccess)>,
    /// Variables of tickoff's environment that the process does not inherit.
    pub removed_variables: BTreeSet<OsString>,
    pub env: Vec<(&'static str, OsString)>,
}

/// Rules for canonical paths, sorted so that each path follows its ancestors.
pub(super) type ResolvedRules = BTreeMap<PathBuf, PathAccess>;

impl Sandbox {
    /// Adds a rule for each of `paths`. The most specific path takes precedence, and of two rules for
    /// one path, the more permissive. A rule for a path that does not exist at spawn time is ignored.
    pub fn with_access(
        mut self,
        access: PathAccess,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Self {
        self.rules.extend(paths.into_iter().map(|path| (path.as_ref().to_owned(), access)));
        self
    }

    /// Returns the rules for the paths that exist now, with symbolic links resolved.
    pub(super) fn resolve_rules(&self) -> ResolvedRules {
        let writable = self.rules.iter().filter(|(_, access)| *access == PathAccess::Write);
        let writable: Vec<_> = writable.filter_map(|(path, _)| path.canonicalize().ok()).collect();
        // A previous sandboxed process may have created the link to redirect a rule to another path.
        let is_untrusted_link = |path: &Path| {
            let directory = path
                .parent()
                .filter(|_| path.is_symlink())
                .and_then(|directory| directory.canonicalize().ok());
            directory
                .is_some_and(|directory| writable.iter().any(|root| directory.starts_with(root)))
        };
        let mut rules = ResolvedRules::new();
        for (path, access) in &self.rules {
            if let Ok(canonical_path) = path.canonicalize()
                && (*access == PathAccess::Hidden || !path.ancestors().any(is_untrusted_link))
            {
                rules
                    .entry(canonical_path)
                    .and_modify(|other| *other = *access.max(other))
                    .or_insert(*access);
            }
        }
        rules
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_follow_only_links_that_a_sandboxed_process_cannot_create() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let [real, link, missing] = ["real", "link", "missing"].map(|name| root.join(name));
        std::fs::create_dir(&real).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        let sandbox = Sandbox::default()
            .with_access(PathAccess::Read, [&link, &missing])
            .with_access(PathAccess::Hidden, [&real]);
        assert_eq!(sandbox.resolve_rules(), [(real.clone(), PathAccess::Read)].into());
        assert_eq!(
            sandbox.with_access(PathAccess::Write, [&root]).resolve_rules()[&real],
            PathAccess::Hidden
        );
    }
}
