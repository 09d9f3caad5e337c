//! Reads and filters the arguments that the user passes to a harness after `--`. Pure.

/// How many of the following arguments belong to an option.
#[derive(Clone, Copy)]
pub enum Arity {
    Zero,
    One,
    /// All up to the next option.
    Variadic,
}

/// An option's name and arity.
pub type OptionSpec = (&'static str, Arity);

/// Returns `arguments` without any of `options` and their values.
pub fn remove_options<'a>(arguments: &'a [String], options: &[OptionSpec]) -> Vec<&'a str> {
    partition_arguments(arguments, options).other_arguments
}

/// Returns the values of every occurrence of `options` in `arguments`.
pub fn get_option_values<'a>(arguments: &'a [String], options: &[OptionSpec]) -> Vec<&'a str> {
    partition_arguments(arguments, options).option_values
}

#[derive(Default)]
struct Partition<'a> {
    option_values: Vec<&'a str>,
    other_arguments: Vec<&'a str>,
}

fn partition_arguments<'a>(arguments: &'a [String], options: &[OptionSpec]) -> Partition<'a> {
    let mut partition = Partition::default();
    let mut arguments = arguments.iter().map(String::as_str).peekable();
    while let Some(argument) = arguments.next() {
        let values = &mut partition.option_values;
        match options.iter().find_map(|option| match_option(argument, option)) {
            None => partition.other_arguments.push(argument),
            Some((_, Some(attached_value))) => values.push(attached_value),
            Some((Arity::Zero, None)) => {}
            Some((Arity::One, None)) => values.extend(arguments.next()),
            Some((Arity::Variadic, None)) => values
                .extend(std::iter::from_fn(|| arguments.next_if(|next| !next.starts_with('-')))),
        }
    }
    partition
}

/// Returns whether `argument` is the option `name`, with or without an attached value.
pub fn is_option(argument: &str, name: &'static str) -> bool {
    match_option(argument, &(name, Arity::Zero)).is_some()
}

/// Matches `--name`, `--name=value`, `-n` and `-nvalue`. Returns the arity and the attached value.
fn match_option<'a>(
    argument: &'a str,
    &(name, arity): &OptionSpec,
) -> Option<(Arity, Option<&'a str>)> {
    let suffix = argument.strip_prefix(name)?;
    match suffix.strip_prefix('=') {
        None if suffix.is_empty() => Some((arity, None)),
        None if name.starts_with("--") => None,
        value => Some((arity, Some(value.unwrap_or(suffix)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPTIONS: [OptionSpec; 3] =
        [("--yolo", Arity::Zero), ("-s", Arity::One), ("--tools", Arity::Variadic)];

    #[test]
    fn an_option_with_an_attached_value_is_recognized() {
        assert!(is_option("-sread-only", "-s"));
        assert!(is_option("--sandbox=read-only", "--sandbox"));
        assert!(!is_option("--sandbox-file", "--sandbox"));
    }

    #[test]
    fn options_are_recognized_in_every_spelling() {
        for (line, expected_values, expected_rest) in [
            ("--yolo -m x", "", "-m x"),
            ("-s full x", "full", "x"),
            ("-sfull -s=all x", "full all", "x"),
            ("--tools a b -v", "a b", "-v"),
            ("--tools=a b", "a", "b"),
            ("--tools-file a --skip", "", "--tools-file a --skip"),
            ("-s", "", ""),
        ] {
            let arguments = shlex::split(line).unwrap();
            assert_eq!(get_option_values(&arguments, &OPTIONS).join(" "), expected_values);
            assert_eq!(remove_options(&arguments, &OPTIONS).join(" "), expected_rest);
        }
    }
}
