//! The languages whose files can be split into items.

use crate::paths::{get_extension, get_stem};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Go,
    Java,
    /// JavaScript or TypeScript.
    JavaScript,
    Kotlin,
    Python,
    Rust,
}

impl Language {
    pub fn from_path(path: &str) -> Option<Self> {
        match get_extension(path) {
            "go" => Some(Self::Go),
            "java" => Some(Self::Java),
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Some(Self::JavaScript),
            // A snapshot file of Jest or Vitest is a module that is named after its test file.
            "snap" => {
                Self::from_path(get_stem(path)).filter(|language| *language == Self::JavaScript)
            }
            "kt" => Some(Self::Kotlin),
            "py" => Some(Self::Python),
            "rs" => Some(Self::Rust),
            _ => None,
        }
    }

    /// Returns whether a line break can end a statement.
    pub(super) fn has_optional_semicolons(self) -> bool {
        !matches!(self, Self::Java | Self::Rust)
    }
}
