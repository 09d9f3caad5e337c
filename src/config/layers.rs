//! Merges the values of settings from files, the environment and flags. Every value is validated by
//! the clap definition of its flag, so that all layers accept the same syntax.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgAction, Parser};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use tickoff_agent::{CustomHarnessConfig, HarnessRegistry};
use tickoff_sys::fs::ignore_not_found;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::Document;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::args::setting_flags::FlagValues;
use crate::args::settings::{Settings, list_settings, list_variable_names};

pub const CONFIG_FILE_NAME: &str = "tickoff.toml";
/// The key of the table that defines custom harnesses.
const HARNESSES_KEY: &str = "harnesses";
const VALID_VALUES_HINT: &str = "`tickoff --help` lists the valid values";

/// The source of a setting's value, in ascending order of precedence.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Layer {
    Default,
    User,
    Project,
    Environment,
    Flag,
}

#[derive(Clone)]
pub struct LayerValue {
    pub layer: Layer,
    /// The unparsed values. A boolean flag has one if it is on, and none if it is off.
    pub values: Vec<OsString>,
}

/// The settings that are set. Layers must be added in ascending order of precedence.
#[derive(Default)]
pub struct Layers {
    /// The value of highest precedence, by setting id.
    pub values: HashMap<String, LayerValue>,
    pub harnesses: HarnessRegistry,
}

impl Layers {
    /// Adds the settings and harnesses in the TOML file at `path`, if it exists.
    pub fn add_file(&mut self, path: &Path, layer: Layer) -> Result<()> {
        let Some(bytes) = ignore_not_found(fs_err::read(path))? else { return Ok(()) };
        tracing::debug!(path = %path.display(), "reading a settings file");
        let text = Document::decode(&bytes)
            .with_context(|| format!("cannot read {}", path.display()))?
            .text;
        let format_location = |offset: usize| {
            format!("{}, line {}", path.display(), text[..offset].matches('\n').count() + 1)
        };
        let table = DeTable::parse(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            error_with_hint(
                format!("{}: {}", format_location(offset), error.message()),
                "write each setting as `name = value`, with strings in straight quotes",
            )
        })?;
        for (key, value) in table.get_ref() {
            if key.get_ref() == HARNESSES_KEY {
                self.add_harnesses(value, path.parent().unwrap_or(path)).map_err(|error| {
                    let offset = error.span().unwrap_or(key.span()).start;
                    error_with_hint(
                        format!("{}: {}", format_location(offset), error.message()),
                        "a harness is a table [harnesses.NAME] with at least `command = \"…\"`",
                    )
                })?;
            } else {
                find_setting(key.get_ref())
                    .and_then(|arg| self.set_value(arg, layer, parse_toml_value(arg, value)?))
                    .with_context(|| format_location(key.span().start))?;
            }
        }
        Ok(())
    }

    /// Adds the settings in environment variables. An empty variable counts as unset.
    pub fn add_environment(&mut self) -> Result<()> {
        for arg in list_settings() {
            let variable = list_variable_names(arg).into_iter().find_map(|name| {
                let value = std::env::var_os(&name).filter(|value| !value.is_empty())?;
                Some((name, value))
            });
            let Some((name, value)) = variable else { continue };
            value
                .into_string()
                .map_err(|_| anyhow!("the value is not valid UTF-8"))
                .and_then(|text| self.set_value(arg, Layer::Environment, parse_text(arg, text)?))
                .context(name)?;
        }
        Ok(())
    }

    pub fn add_flags(&mut self, flags: FlagValues) {
        for (id, values) in flags {
            self.values.insert(id, LayerValue { layer: Layer::Flag, values });
        }
    }

    /// Returns the merged settings, with defaults for those that no layer sets.
    pub fn parse_settings(&self) -> Result<Settings> {
        let mut argv = Vec::new();
        for arg in list_settings() {
            if let Some(value) = self.values.get(arg.get_id().as_str()) {
                argv.extend(to_argv(arg, &value.values));
            }
        }
        Ok(Settings::try_parse_from(argv)?)
    }

    /// Registers each harness in `table`. Relative program paths are resolved from `directory`.
    fn add_harnesses(
        &mut self,
        table: &Spanned<DeValue>,
        directory: &Path,
    ) -> Result<(), toml::de::Error> {
        let configs = BTreeMap::<String, CustomHarnessConfig>::deserialize(
            table.clone().into_deserializer(),
        )?;
        for (name, config) in configs {
            self.harnesses.register_custom(&name, config.resolve_program_path(directory));
        }
        Ok(())
    }

    /// Validates `values` at once, so that the caller can name their file or variable in the error.
    fn set_value(&mut self, arg: &Arg, layer: Layer, values: Vec<String>) -> Result<()> {
        let is_disabled = is_boolean_flag(arg) && !parse_boolean(&values.concat())?;
        let values: Vec<OsString> =
            if is_disabled { Vec::new() } else { values.into_iter().map(Into::into).collect() };
        if let Err(error) = Settings::try_parse_from(to_argv(arg, &values)) {
            return Err(error_with_hint(format_clap_error(&error), VALID_VALUES_HINT));
        }
        self.values.insert(arg.get_id().to_string(), LayerValue { layer, values });
        Ok(())
    }
}

/// Returns the setting with the TOML `key`, in which dashes and underscores are equivalent.
fn find_setting(key: &str) -> Result<&'static Arg> {
    let id = key.replace('-', "_");
    if let Some(arg) = list_settings().find(|arg| arg.get_id() == id.as_str()) {
        return Ok(arg);
    }
    let compute_similarity = |candidate: &str| strsim::jaro_winkler(&id.to_lowercase(), candidate);
    let suggestion = list_settings()
        .map(|arg| arg.get_id().as_str())
        .chain([HARNESSES_KEY])
        .max_by(|left, right| compute_similarity(left).total_cmp(&compute_similarity(right)))
        .unwrap_or_default()
        .replace('_', "-");
    Err(error_with_hint(
        format!("unknown setting `{key}`"),
        format!("did you mean `{suggestion}`? `tickoff --help` lists all settings"),
    ))
}

fn is_boolean_flag(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::SetTrue)
}

fn parse_boolean(text: &str) -> Result<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        other => Err(error_with_hint(
            format!("expected a boolean, got `{other}`"),
            "use `true` or `false`",
        )),
    }
}

/// Returns the command-line arguments that set `arg` to `values`.
fn to_argv(arg: &Arg, values: &[OsString]) -> Vec<OsString> {
    let Some(long_name) = arg.get_long() else {
        return std::iter::once("--".into()).chain(values.iter().cloned()).collect();
    };
    let format_option = |value: &OsString| {
        let mut option = OsString::from(format!("--{long_name}"));
        if !is_boolean_flag(arg) {
            option.extend([OsStr::new("="), value]);
        }
        option
    };
    values.iter().map(format_option).collect()
}

/// Returns the unparsed values of `arg` in the TOML `value`.
fn parse_toml_value(arg: &Arg, value: &Spanned<DeValue>) -> Result<Vec<String>> {
    let format_scalar = |value: &Spanned<DeValue>| match value.get_ref() {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        DeValue::Boolean(boolean) if is_boolean_flag(arg) => Ok(boolean.to_string()),
        other => Err(error_with_hint(
            format!("invalid type for this setting: {}", other.type_str()),
            VALID_VALUES_HINT,
        )),
    };
    let accepts_list = matches!(arg.get_action(), ArgAction::Append);
    match value.get_ref() {
        DeValue::Array(items) if accepts_list => items.iter().map(format_scalar).collect(),
        _ => parse_text(arg, format_scalar(value)?),
    }
}

/// Returns the unparsed values of `arg` in `text`. Only the harness arguments are split.
fn parse_text(arg: &Arg, text: String) -> Result<Vec<String>> {
    if arg.is_last_set() {
        shlex::split(&text).context("the value contains an unclosed quote")
    } else {
        Ok(vec![text])
    }
}

/// Returns the first paragraph of `error`. The others describe the command line, not the setting.
fn format_clap_error(error: &clap::Error) -> String {
    let message = error.to_string();
    let first_paragraph = message.split("\n\n").next().unwrap_or_default();
    first_paragraph.trim_start_matches("error: ").to_owned()
}
