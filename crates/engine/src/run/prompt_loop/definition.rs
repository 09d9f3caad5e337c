//! The prompts and limits of a loop.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::{Captures, Regex};
use tickoff_core::scheduler::LoopLimits;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{Document, compile_regex, truncate_line};

/// This exceeds the largest context window.
const MAX_PROMPT_BYTES: u64 = 8 << 20;
const MAX_NAME_CHARS: usize = 60;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\{\{([^{}]+)\}\}"));

pub struct PromptLoop {
    pub prompts: Vec<LoopPrompt>,
    /// The value for each `{{KEY}}` placeholder.
    pub variables: HashMap<String, String>,
    /// The phrase with which an agent declares the loop complete. Without one, the loop succeeds
    /// when it reaches its iteration limit.
    pub completion_phrase: Option<String>,
    pub limits: LoopLimits,
    pub root: PathBuf,
}

pub struct LoopPrompt {
    pub source: PromptSource,
    /// The phrase with which the agent ends its iteration.
    pub stop_phrase: Option<String>,
}

pub enum PromptSource {
    Text(String),
    File(PathBuf),
}

impl PromptLoop {
    pub fn find_placeholders(text: &str) -> impl Iterator<Item = &str> {
        PLACEHOLDER.find_iter(text).map(|placeholder| placeholder.as_str())
    }

    /// Reads the current text of `prompt`, and replaces each placeholder that has a value.
    pub fn render_prompt(&self, prompt: &LoopPrompt) -> Result<String> {
        let name = prompt.source.format_name();
        let text =
            prompt.source.read_text().with_context(|| format!("cannot read the prompt {name}"))?;
        if text.trim().is_empty() {
            return Err(error_with_hint(
                format!("the prompt {name} is empty"),
                "write the agent's instructions in the prompt",
            ));
        }
        let get_value = |captures: &Captures| {
            self.variables.get(&captures[1]).map_or(&captures[0], String::as_str).to_owned()
        };
        Ok(PLACEHOLDER.replace_all(&text, get_value).into_owned())
    }
}

impl PromptSource {
    pub fn format_name(&self) -> String {
        match self {
            Self::Text(text) => truncate_line(text, MAX_NAME_CHARS),
            Self::File(path) => path.display().to_string(),
        }
    }

    fn read_text(&self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(path) => read_prompt_file(path),
        }
    }
}

fn read_prompt_file(path: &Path) -> Result<String> {
    const HINT: &str = "pass --file a text file that contains the prompt";
    // A pipe could not be read again for the next iteration.
    if !path.metadata().map_err(|error| error_with_hint(error, HINT))?.is_file() {
        return Err(error_with_hint("it is not a regular file", HINT));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_PROMPT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_PROMPT_BYTES {
        let message = format!("it is larger than {} MiB", MAX_PROMPT_BYTES >> 20);
        return Err(error_with_hint(message, HINT));
    }
    Ok(Document::decode(&bytes)?.text)
}
