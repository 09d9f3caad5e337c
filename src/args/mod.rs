//! Command-line definitions that several commands share.

pub mod choices;
pub mod compatibility;
pub mod parsers;
pub mod selectors;
pub mod setting_flags;
pub mod settings;
