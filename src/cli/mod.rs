//! The definition of the whole command line, from which help, completions, man pages and
//! `docs/commands.md` are generated.

mod definition;
#[cfg(test)]
mod golden_test;
#[cfg(test)]
mod reference_test;
mod unknown_command;

pub use self::definition::{Cli, Command, build_command};
pub use self::unknown_command::diagnose_unknown_command;
