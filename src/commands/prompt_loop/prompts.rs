//! The arguments that define a loop's prompts. Their order matters: each `--subprompt` starts a
//! group, to which the options up to the next one belong.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgAction, ArgMatches, Args, Command, FromArgMatches};
use tickoff_engine::run::{LoopPrompt, PromptSource};
use tickoff_util::diagnostic::error_with_hint;

#[derive(clap::Args)]
struct PromptArgs {
    /// Prompt text
    #[arg(value_name = "PROMPT", help_heading = None)]
    words: Vec<String>,

    /// Prompt text, as an alternative to the positional argument
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Vec<String>,

    /// File that contains the prompt; it is read again for each round
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,

    /// Start a group of --file or --prompt and --iteration-string; the groups run in rotation
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    subprompt: Vec<bool>,

    /// End the round as soon as the agent's output contains TEXT
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    iteration_string: Vec<String>,
}

#[derive(Default)]
struct PromptGroup {
    sources: Vec<PromptSource>,
    stop_phrase: Option<String>,
}

/// [`PromptArgs`], grouped by their positions on the command line, which clap's derive discards.
pub struct PromptGroups {
    /// The positional arguments.
    words: Vec<String>,
    /// The arguments before the first `--subprompt`, then one group for each `--subprompt`.
    groups: Vec<PromptGroup>,
}

impl PromptGroups {
    /// Fails unless each group has exactly one prompt.
    pub fn into_prompts(self) -> Result<Vec<LoopPrompt>> {
        if let [word] = &self.words[..]
            && Path::new(word).is_file()
        {
            return Err(error_with_hint(
                format!("{word} is a file, not a prompt"),
                "put --file before it",
            ));
        }
        let mut subprompts = self.groups;
        let leading_group = subprompts.remove(0);
        if subprompts.is_empty() {
            return Ok(vec![leading_group.into_prompt("the loop")?]);
        }
        if !leading_group.sources.is_empty() || leading_group.stop_phrase.is_some() {
            return Err(error_with_hint(
                "a prompt or an --iteration-string precedes the first --subprompt",
                "put --subprompt before it too",
            ));
        }
        (1..)
            .zip(subprompts)
            .map(|(number, group)| group.into_prompt(&format!("--subprompt {number}")))
            .collect()
    }
}

impl PromptGroup {
    /// `label` names the group in an error.
    fn into_prompt(mut self, label: &str) -> Result<LoopPrompt> {
        if self.sources.len() > 1 {
            return Err(error_with_hint(
                format!("{label} has several prompts"),
                "put --subprompt before each",
            ));
        }
        let Some(source) = self.sources.pop() else {
            return Err(error_with_hint(
                format!("{label} has no prompt"),
                "add --file FILE or --prompt TEXT",
            ));
        };
        Ok(LoopPrompt { source, stop_phrase: self.stop_phrase.filter(|phrase| !phrase.is_empty()) })
    }
}

impl Args for PromptGroups {
    fn augment_args(command: Command) -> Command {
        PromptArgs::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        PromptArgs::augment_args_for_update(command)
    }
}

impl FromArgMatches for PromptGroups {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let args = PromptArgs::from_arg_matches(matches)?;
        let list_positions = |id| matches.indices_of(id).into_iter().flatten();
        let group_starts: Vec<_> = list_positions("subprompt").collect();
        let list_group_indices = |id| {
            list_positions(id)
                .map(|position| group_starts.partition_point(|&start| start < position))
        };

        let mut groups = Vec::new();
        groups.resize_with(args.subprompt.len() + 1, PromptGroup::default);
        if let Some(index) = list_group_indices("words").next() {
            groups[index].sources.push(PromptSource::Text(args.words.join(" ")));
        }
        for (index, text) in list_group_indices("prompt").zip(args.prompt) {
            groups[index].sources.push(PromptSource::Text(text));
        }
        for (index, path) in list_group_indices("file").zip(args.file) {
            groups[index].sources.push(PromptSource::File(path));
        }
        for (index, phrase) in list_group_indices("iteration_string").zip(args.iteration_string) {
            groups[index].stop_phrase = Some(phrase.trim().to_owned());
        }
        Ok(Self { words: args.words, groups })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
