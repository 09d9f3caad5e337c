//! Adds a subset of the settings to a command as flags, and collects the values that were given.

use std::collections::HashMap;
use std::ffi::OsString;
use std::marker::PhantomData;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::settings::list_settings;

/// The display order of the first setting, so that help lists a command's own options before it.
const FIRST_DISPLAY_ORDER: usize = 100;

/// The settings of every command that runs one read-only agent.
const QUERY_SETTING_IDS: &[&str] = &[
    "harness",
    "model",
    "fallback",
    "timeout",
    "max_cost",
    "max_tokens",
    "prices",
    "in_place",
    "no_color",
    "harness_args",
];

pub const SETTINGS_HELP: &str = "Each option can also be set by an environment variable \
    (TICKOFF_JOBS=4) or in tickoff.toml (jobs = 4), in the repository root or in ~/.config/tickoff.";

/// The unparsed values of the settings on the command line, by setting id. An id is the name of a
/// field in [`super::settings`].
pub type FlagValues = HashMap<String, Vec<OsString>>;

/// The settings that one command accepts as flags. The environment and the settings files can still
/// set the others.
pub trait SettingSubset {
    /// The ids of the settings in the subset.
    const IDS: SettingIds;

    /// Returns `arg` with the help that applies to this command.
    fn adapt_help(arg: Arg) -> Arg {
        arg
    }
}

pub enum SettingIds {
    Only(&'static [&'static str]),
    AllExcept(&'static [&'static str]),
    /// The given ids, and `QUERY_SETTING_IDS`.
    QueryAnd(&'static [&'static str]),
}

pub struct AllSettings;

impl SettingSubset for AllSettings {
    const IDS: SettingIds = SettingIds::AllExcept(&[]);
}

/// A group for `#[command(flatten)]`. It must follow the command's positional arguments, because
/// it adds the arguments after `--`.
pub struct SettingFlags<S> {
    pub values: FlagValues,
    subset: PhantomData<S>,
}

impl<S: SettingSubset> SettingFlags<S> {
    fn list_arguments() -> impl Iterator<Item = &'static Arg> {
        let (ids, is_inclusion) = match S::IDS {
            SettingIds::Only(ids) => (ids.to_vec(), true),
            SettingIds::AllExcept(ids) => (ids.to_vec(), false),
            SettingIds::QueryAnd(ids) => ([ids, QUERY_SETTING_IDS].concat(), true),
        };
        for id in &ids {
            debug_assert!(list_settings().any(|arg| arg.get_id() == id), "unknown setting {id}");
        }
        list_settings().filter(move |arg| ids.contains(&arg.get_id().as_str()) == is_inclusion)
    }
}

impl<S: SettingSubset> Args for SettingFlags<S> {
    fn augment_args(command: Command) -> Command {
        let arguments = Self::list_arguments().zip(FIRST_DISPLAY_ORDER..);
        command.args(arguments.map(|(arg, order)| S::adapt_help(arg.clone()).display_order(order)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: SettingSubset> FromArgMatches for SettingFlags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut values = FlagValues::new();
        for id in Self::list_arguments().map(|arg| arg.get_id().as_str()) {
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                let raw_values = matches.get_raw(id).into_iter().flatten();
                values.insert(id.to_owned(), raw_values.map(Into::into).collect());
            }
        }
        Ok(Self { values, subset: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.values.extend(Self::from_arg_matches(matches)?.values);
        Ok(())
    }
}
