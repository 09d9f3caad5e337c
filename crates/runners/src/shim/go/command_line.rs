//! Inspects and edits the command line of `go test`.

use std::collections::BTreeSet;

use super::events::LogFormat;
use crate::shim::arguments::Arguments;
use tickoff_core::testing::TestId;

pub struct CommandLine {
    /// The arguments up to `test`, and the option `-C`, which must precede all other options.
    prefix: Vec<String>,
    options: Arguments,
    /// `-args` and the arguments after it, if any.
    binary_arguments: Arguments,
    /// The flags from `GOFLAGS` and the command line as `name` or `name=value`, in that order.
    flags: Vec<String>,
}

impl CommandLine {
    /// Returns `None` unless the subcommand is `test`. `default_flags` is the value of `GOFLAGS`.
    pub fn parse(arguments: &[String], default_flags: &str) -> Option<Self> {
        let index = count_directory_arguments(arguments);
        if arguments.get(index)? != "test" {
            return None;
        }
        let prefix_length = index + 1 + count_directory_arguments(&arguments[index + 1..]);
        let (prefix, rest) = arguments.split_at_checked(prefix_length)?;
        let (options, binary_arguments) = Arguments::split(rest, "-args --args --");
        let words = default_flags.split_whitespace().chain(rest.iter().map(String::as_str));
        let flags = words
            .filter(|word| word.starts_with('-'))
            .map(|word| word.trim_start_matches('-').trim_start_matches("test.").to_owned());
        Some(Self { prefix: prefix.to_vec(), options, binary_arguments, flags: flags.collect() })
    }

    /// Returns whether the command runs tests, and prints nothing but their results.
    pub fn is_recordable(&self) -> bool {
        let disables_json =
            self.flags.iter().any(|flag| flag.starts_with("json=")) && !self.is_enabled("json");
        let other_modes = ["c", "n", "i", "h", "help", "list", "bench", "fuzz"];
        !disables_json && !other_modes.iter().any(|name| self.is_enabled(name))
    }

    pub fn get_log_format(&self) -> LogFormat {
        if self.is_enabled("json") {
            LogFormat::Json
        } else if self.is_enabled("v") {
            LogFormat::Verbose
        } else {
            LogFormat::Failures
        }
    }

    /// Runs the tests that match `pattern`, unless the user has chosen a pattern. A selection is
    /// used to repeat tests, so it also disables the cache.
    pub fn select_tests(&mut self, pattern: &str) {
        if !self.is_enabled("run") {
            self.options.0.insert(0, format!("-run={pattern}"));
        }
        if !self.is_enabled("count") {
            self.options.0.insert(0, "-count=1".into());
        }
    }

    /// Returns the arguments with `-json`, and without `-failfast`, which would omit tests.
    pub fn into_arguments(mut self) -> Vec<String> {
        if self.is_enabled("failfast") {
            const NAMES: &str = "-failfast --failfast -test.failfast --test.failfast";
            self.options.remove_flags(NAMES);
            self.binary_arguments.remove_flags(NAMES);
            self.options.0.insert(0, "-failfast=false".into());
        }
        [self.prefix, vec!["-json".into()], self.options.0, self.binary_arguments.0].concat()
    }

    /// Returns whether the flag `name` is present, and its last value is not false.
    fn is_enabled(&self, name: &str) -> bool {
        let mut flags = self.flags.iter().map(|flag| flag.split_once('=').unwrap_or((flag, "")));
        flags
            .rfind(|(key, _)| *key == name)
            .is_some_and(|(_, value)| !matches!(value, "false" | "0"))
    }
}

/// Returns the number of arguments that a leading `-C DIRECTORY` occupies.
fn count_directory_arguments(arguments: &[String]) -> usize {
    match arguments.first().map(|argument| argument.trim_start_matches('-')) {
        Some("C") => 2,
        Some(flag) if flag.starts_with("C=") => 1,
        _ => 0,
    }
}

/// Returns a pattern for the top-level tests of `selection`, or `None` if it has no Go test.
pub fn build_run_pattern(selection: &[TestId]) -> Option<String> {
    let is_test_function = |name: &&str| {
        ["Test", "Example", "Fuzz"].iter().any(|prefix| name.starts_with(prefix))
            && name.chars().all(|character| character.is_alphanumeric() || character == '_')
    };
    let names = selection.iter().filter_map(|id| id.name.split('/').next());
    let names = Vec::from_iter(names.filter(is_test_function).collect::<BTreeSet<_>>());
    (!names.is_empty()).then(|| format!("^({})$", names.join("|")))
}
