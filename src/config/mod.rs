//! Turns flags, variables and settings files into the immutable configuration of one command.
//!
//! [`load_settings`] merges the layers into one value for each setting. [`resolve_config`] then
//! interprets those values for a [`Purpose`].

mod layers;
mod load;
mod resolve;
mod types;
mod validate;

pub use self::layers::{CONFIG_FILE_NAME, Layer};
pub use self::load::{LoadedSettings, load_flags_only, load_recorded_settings, load_settings};
pub use self::resolve::{Purpose, resolve_config};
pub use self::types::{Config, FleetConfig, ProcessConfig};
pub use self::validate::validate_plan_config;
