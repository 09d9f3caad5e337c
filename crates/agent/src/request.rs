//! What a harness is asked for, in words that are the same for all of them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Files;
use super::arguments::{OptionSpec, remove_options};
use tickoff_core::outcome::Usage;
use tickoff_util::text::digest;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Permissions {
    /// The harness's safest mode that can still edit files and run commands
    #[default]
    Auto,
    /// Everything is allowed
    Bypass,
    /// Your own allow and deny rules; whatever would ask is denied
    Harness,
}

impl Permissions {
    /// Under `Harness`, only the rules of the machine's owner allow anything, so it is the lowest.
    pub fn at_most(self, ceiling: Self) -> Self {
        let rank = |mode: &Self| {
            [Self::Harness, Self::Auto, Self::Bypass].iter().position(|known| known == mode)
        };
        std::cmp::min_by_key(self, ceiling, rank)
    }
}

/// What the user chose for every session.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub model: Option<String>,
    pub permissions: Permissions,
    pub arguments: Vec<String>,
    /// Folders outside the slot that the agent works in through links.
    pub linked_dirs: Vec<PathBuf>,
    /// The root of the user's checkout, if the agent works in a slot.
    pub checkout: Option<PathBuf>,
    /// The agent gets the user's terminal.
    pub interactive: bool,
    /// It gets no tool that writes or runs commands, whatever `permissions` says.
    pub is_read_only: bool,
    /// It runs under `--sandbox`.
    pub is_confined: bool,
}

impl Profile {
    /// Whether the user's own arguments have one of these options.
    pub(super) fn passes(&self, options: &[&str]) -> bool {
        let name = |word: &String| word.split('=').next().unwrap_or_default().to_owned();
        self.arguments.iter().any(|word| options.contains(&name(word).as_str()))
    }

    /// Returns the user's arguments, without `permission_options` if the agent is read-only.
    pub(super) fn select_arguments(&self, permission_options: &[OptionSpec]) -> Vec<&str> {
        remove_options(&self.arguments, if self.is_read_only { permission_options } else { &[] })
    }

    pub(super) fn model_option<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.model.iter().flat_map(move |model| [flag, model])
    }

    pub(super) fn objection_to_screen(&self, label: &str) -> Option<String> {
        self.interactive.then(|| {
            format!(
                "-i shows Claude Code's screen, and does not work with {label}\nhint: leave -i out"
            )
        })
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Session {
    /// Ours, until the harness names the session itself.
    pub id: String,
    /// Whether an earlier process began it, so that this one resumes.
    pub begun: bool,
    /// What its earlier processes used.
    pub spent: Usage,
}

impl Session {
    pub fn fresh() -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), begun: false, spent: Usage::default() }
    }
}

/// One process of an agent.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub profile: &'a Profile,
    pub session: &'a Session,
    pub name: &'a str,
    /// Where it works.
    pub dir: &'a Path,
    /// The text that is the same for every task, and asks for an outcome. Without it the prompt is
    /// the user's own, to which nothing is added.
    pub instructions: Option<&'a str>,
    /// What to say in this session, fresh or resumed.
    pub prompt: &'a str,
    /// In dollars, for a harness that can stop itself there.
    pub max_cost: Option<f64>,
    /// Whether `--max-tokens` applies.
    pub has_token_cap: bool,
    /// Where its output is kept, in a private folder.
    pub log: &'a Path,
}

impl<'a> Request<'a> {
    /// With stand-ins for what differs from task to task.
    pub fn example(profile: &'a Profile, session: &'a Session) -> Self {
        Self {
            profile,
            session,
            name: "SESSION_NAME",
            dir: Path::new("FOLDER"),
            instructions: Some(""),
            prompt: "PROMPT",
            max_cost: None,
            has_token_cap: false,
            log: Path::new("LOGS/LOG"),
        }
    }

    /// For a harness with no place for instructions. They come first, where a cache can keep them.
    pub(super) fn message(&self) -> String {
        match self.instructions.filter(|_| !self.session.begun) {
            Some(instructions) => format!("{instructions}\n{}", self.prompt),
            None => self.prompt.to_owned(),
        }
    }

    /// Adds a file beside the log, named by its content, as running agents may need an older one.
    pub(super) fn file(&self, name: &str, content: &str, files: &mut Files) -> PathBuf {
        let path = self.log.with_file_name(name.replace('.', &format!("-{}.", digest(content))));
        files.push((path.clone(), content.to_owned()));
        path
    }

    /// `message`, or where no argument can hold it, the words that send the agent to a file with it.
    pub(super) fn as_argument(&self, message: &str, files: &mut Files) -> String {
        const MAX_ARGUMENT_BYTES: usize = 100_000;
        if message.len() <= MAX_ARGUMENT_BYTES && !message.contains('\0') {
            return message.to_owned();
        }
        let path = self.file("prompt.md", message, files);
        format!("Read all of {}, and do what it says.", path.display())
    }
}
