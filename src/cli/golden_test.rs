//! Freezes the names that users' scripts and settings files depend on.

use std::fmt::Write;

use clap::Arg;

use super::definition::build_command;
use crate::args::settings::{list_settings, list_variable_names};

const GOLDEN_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/command_line.txt");

/// A clap field's name is also a `TICKOFF_*` variable and a key in `tickoff.toml`, so renaming the
/// field breaks users' configuration. Add lines to the golden file; never change or remove one.
#[test]
fn commands_flags_variables_and_keys_match_the_golden_file() {
    let mut actual = String::new();
    let mut root = build_command().disable_help_subcommand(true);
    root.build();
    for command in std::iter::once(&root).chain(root.get_subcommands()) {
        writeln!(actual, "[{}]", command.get_name()).unwrap();
        let positionals = command.get_positionals().map(describe_argument);
        let options = command.get_arguments().filter(|arg| !arg.is_positional());
        let mut options: Vec<_> = options.map(describe_argument).collect();
        options.sort();
        for line in positionals.chain(options) {
            writeln!(actual, "{line}").unwrap();
        }
    }
    writeln!(actual, "[settings]").unwrap();
    for arg in list_settings() {
        let key = arg.get_id().as_str().replace('_', "-");
        writeln!(actual, "{key} {}", list_variable_names(arg).join(" ")).unwrap();
    }

    let expected = fs_err::read_to_string(GOLDEN_FILE).unwrap();
    for (index, (actual, expected)) in actual.lines().zip(expected.lines()).enumerate() {
        assert_eq!(actual, expected, "{GOLDEN_FILE}, line {}", index + 1);
    }
    assert_eq!(actual.lines().count(), expected.lines().count(), "{GOLDEN_FILE}");
}

/// Returns the syntax of `arg`, with its possible and default values.
fn describe_argument(arg: &Arg) -> String {
    let mut parts = vec![arg.to_string()];
    parts.extend(arg.get_short().map(|short| format!("-{short}")));
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let names: Vec<_> = values.iter().map(|value| value.get_name()).collect();
        if !names.is_empty() {
            parts.push(format!("values={}", names.join(",")));
        }
        let defaults = arg.get_default_values().iter();
        parts.extend(defaults.map(|value| format!("default={}", value.display())));
    }
    parts.join(" ")
}
