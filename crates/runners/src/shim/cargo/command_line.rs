//! Splits Cargo's command line into its parts.

use crate::shim::arguments::Arguments;

const GLOBAL_VALUE_OPTIONS: &str = "--color --config --explain -C -Z";
/// Bounds the expansion of aliases that refer to each other.
const MAX_ALIAS_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    /// The arguments before the subcommand, including `+toolchain`.
    pub global_options: Arguments,
    pub subcommand: String,
    pub options: Arguments,
    /// The separator `--` and the arguments after it, if any.
    pub harness_arguments: Arguments,
}

impl CommandLine {
    /// Expands aliases with `find_alias`. Returns `None` if there is no subcommand.
    pub fn parse(
        arguments: &[String],
        find_alias: impl Fn(&str) -> Option<Vec<String>>,
    ) -> Option<Self> {
        let mut arguments = Arguments(arguments.to_vec());
        for _ in 0..MAX_ALIAS_DEPTH {
            let index = arguments.find_operand(GLOBAL_VALUE_OPTIONS)?;
            let subcommand = arguments.0[index].clone();
            // An alias cannot replace a built-in subcommand.
            if let Some(expansion) =
                (subcommand != "test").then(|| find_alias(&subcommand)).flatten()
            {
                arguments.0.splice(index..=index, expansion);
                continue;
            }
            let (options, harness_arguments) = Arguments::split(&arguments.0[index + 1..], "--");
            arguments.0.truncate(index);
            return Some(Self {
                global_options: arguments,
                subcommand,
                options,
                harness_arguments,
            });
        }
        None
    }

    /// Returns whether the command builds or describes the tests, and runs none.
    pub fn runs_no_tests(&self) -> bool {
        const OPTIONS: &str = "--no-run --list -h --help -V --version";
        let parts = [&self.global_options, &self.options, &self.harness_arguments];
        parts.iter().any(|arguments| arguments.has_option(OPTIONS))
    }

    pub fn into_arguments(self) -> Vec<String> {
        [self.global_options.0, vec![self.subcommand], self.options.0, self.harness_arguments.0]
            .concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::split_arguments;

    #[test]
    fn the_subcommand_is_found_after_global_options_and_aliases() {
        let find_alias = |name: &str| match name {
            "ci" => Some(split_arguments("--locked all --lib")),
            "all" => Some(split_arguments("test --workspace")),
            "cycle" | "test" => Some(split_arguments("cycle")),
            _ => None,
        };
        for (arguments, expected) in [
            (
                "+nightly --config test -Z test build",
                Some(("build", "+nightly --config test -Z test build")),
            ),
            ("ci -- add", Some(("test", "--locked test --workspace --lib -- add"))),
            ("run -- test", Some(("run", "run -- test"))),
            ("cycle", None),
            ("--color", None),
        ] {
            let actual = CommandLine::parse(&split_arguments(arguments), find_alias)
                .map(|parsed| (parsed.subcommand.clone(), parsed.into_arguments().join(" ")));
            assert_eq!(actual, expected.map(|(name, expanded)| (name.into(), expanded.into())));
        }
    }
}
