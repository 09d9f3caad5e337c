//! The kinds of conflicts that are resolved without an agent.

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum MergeRule {
    Changelog,
    /// Imports, module declarations, exports, and the names listed in one of them.
    Imports,
    Tests,
    LockFile,
}

impl MergeRule {
    /// Returns what the rule has done, for the console.
    pub fn get_description(self) -> &'static str {
        match self {
            Self::Changelog => "kept both sides' entries",
            Self::Imports => "kept both sides' imports",
            Self::Tests => "kept both sides' tests",
            Self::LockFile => "regenerated",
        }
    }
}
