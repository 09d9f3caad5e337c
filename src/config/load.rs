//! Loads the layers of settings in their order of precedence.

use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;
use jiff::Timestamp;
use tickoff_agent::HarnessRegistry;
use tickoff_engine::journal::{LaunchSettings, NOTIFY_SETTING_ID};
use tickoff_engine::ops::startup::register_project_secrets;
use tickoff_engine::project::ProjectLocation;
use tickoff_util::diagnostic::error_with_hint;

use super::layers::{CONFIG_FILE_NAME, Layer, LayerValue, Layers};
use crate::args::setting_flags::FlagValues;
use crate::args::settings::{Settings, list_settings};
use crate::detach::ProcessArgs;

/// The settings whose values are never logged, because they can contain credentials or prompts.
const CONFIDENTIAL_SETTINGS: [&str; 4] = ["harness_args", "nats", "notify", "taskprompt"];

/// The settings that a continued run does not inherit. `until` is recorded as an absolute time.
const UNRECORDED_SETTINGS: [&str; 4] = ["detach", "json", "no_color", "until"];

/// The value of every setting, and the layer that it came from.
pub struct LoadedSettings {
    pub values: Settings,
    pub location: ProjectLocation,
    layers: Layers,
}

impl LoadedSettings {
    /// Returns the layer that has set the setting `id`.
    pub fn get_layer(&self, id: &str) -> Layer {
        debug_assert!(list_settings().any(|arg| arg.get_id() == id), "unknown setting {id}");
        self.layers.values.get(id).map_or(Layer::Default, |value| value.layer)
    }

    pub fn harnesses(&self) -> &HarnessRegistry {
        &self.layers.harnesses
    }

    /// Returns what [`load_recorded_settings`] needs to load these settings again, or `None` if a
    /// value is not valid UTF-8.
    pub fn to_launch_settings(
        &self,
        plan: &Path,
        deadline: Option<Timestamp>,
    ) -> Option<LaunchSettings> {
        let mut launch = LaunchSettings {
            directory: self.location.subdirectory.to_str()?.into(),
            plan: plan.to_str()?.into(),
            deadline,
            ..LaunchSettings::default()
        };
        for (id, LayerValue { layer, values }) in &self.layers.values {
            let recorded = match layer {
                _ if UNRECORDED_SETTINGS.contains(&id.as_str()) => continue,
                Layer::Flag => &mut launch.flags,
                Layer::Environment => &mut launch.variables,
                Layer::Default | Layer::User | Layer::Project => continue,
            };
            let texts = values.iter().map(|value| value.to_str().map(String::from));
            recorded.insert(id.clone(), texts.collect::<Option<_>>()?);
        }
        Some(launch)
    }

    /// Returns whether this process must pass the command on to a detached child process.
    pub fn should_detach(&self, process_args: &ProcessArgs) -> bool {
        self.values.output.detach && !self.values.tasks.dry_run && !process_args.is_detached
    }
}

/// Merges the user's file, the project's file, the environment and `flags`, and applies
/// `--no-color`. The project's file cannot set the settings in `user_only_ids`.
pub fn load_settings(flags: FlagValues, user_only_ids: &[&str]) -> Result<LoadedSettings> {
    let location = ProjectLocation::from_current_directory()?;
    let mut layers = load_files(&location, user_only_ids)?;
    layers.add_environment()?;
    finish_loading(layers, flags, location)
}

/// Merges the settings files, the variables and flags in `launch`, and `flags`. The current
/// environment supplies only the settings that `launch` omits.
pub fn load_recorded_settings(
    launch: &LaunchSettings,
    flags: FlagValues,
) -> Result<LoadedSettings> {
    let location = ProjectLocation::from_current_directory()?;
    let mut layers = load_files(&location, &[])?;
    for (layer, settings) in [(Layer::Environment, &launch.variables), (Layer::Flag, &launch.flags)]
    {
        for (id, values) in settings {
            let values = values.iter().map(Into::into).collect();
            layers.values.insert(id.clone(), LayerValue { layer, values });
        }
    }
    let mut environment = Layers::default();
    environment.add_environment()?;
    for id in &launch.omitted_ids {
        if let Some(value) = environment.values.remove(id) {
            layers.values.insert(id.clone(), value);
        } else if id != NOTIFY_SETTING_ID {
            return Err(error_with_hint(
                format!("the run's setting `{id}` was not recorded, because it contains a secret"),
                format!("set TICKOFF_{} to its value", id.to_uppercase()),
            ));
        }
    }
    // `--once` would take precedence over a new `-n`.
    if flags.contains_key("max_iterations") {
        layers.values.remove("once");
    }
    finish_loading(layers, flags, location)
}

fn load_files(location: &ProjectLocation, user_only_ids: &[&str]) -> Result<Layers> {
    let mut layers = Layers::default();
    if let Some(path) = find_user_file() {
        layers.add_file(&path, Layer::User)?;
    }
    let user_values = layers.values.clone();
    layers.add_file(&location.root.join(CONFIG_FILE_NAME), Layer::Project)?;

    let mut protected_ids = user_only_ids.to_vec();
    // A project may turn the sandbox on, but may not turn the user's sandbox off.
    if user_values.get("sandbox").is_some_and(|sandbox| !sandbox.values.is_empty()) {
        protected_ids.push("sandbox");
    }
    for id in protected_ids {
        match user_values.get(id) {
            Some(value) => layers.values.insert(id.to_owned(), value.clone()),
            None => layers.values.remove(id),
        };
    }
    Ok(layers)
}

/// Like [`load_settings`], but ignores the settings files and the environment.
pub fn load_flags_only(flags: FlagValues) -> Result<LoadedSettings> {
    finish_loading(Layers::default(), flags, ProjectLocation::from_current_directory()?)
}

fn find_user_file() -> Option<PathBuf> {
    let base_directories = etcetera::choose_base_strategy().ok()?;
    Some(base_directories.config_dir().join("tickoff").join(CONFIG_FILE_NAME))
}

fn finish_loading(
    mut layers: Layers,
    flags: FlagValues,
    location: ProjectLocation,
) -> Result<LoadedSettings> {
    layers.add_flags(flags);
    let values = layers.parse_settings()?;
    if values.output.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    if tracing::enabled!(tracing::Level::DEBUG) {
        // A run registers these later, but a logged command can already contain one of them.
        register_project_secrets(&location.root);
        log_settings(&layers);
    }
    Ok(LoadedSettings { values, location, layers })
}

/// Logs each setting that does not have its default value.
fn log_settings(layers: &Layers) {
    for name in list_settings().map(|arg| arg.get_id().as_str()) {
        let Some(value) = layers.values.get(name) else { continue };
        let text = if CONFIDENTIAL_SETTINGS.contains(&name) {
            "(hidden)".to_owned()
        } else {
            let values: Vec<_> = value.values.iter().map(|value| value.to_string_lossy()).collect();
            values.join(",")
        };
        // `Display` keeps a secret unescaped, so that the redaction recognizes it.
        tracing::debug!(name, layer = ?value.layer, value = %text, "setting");
    }
}
