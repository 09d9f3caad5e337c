//! Inspects and edits a runner's options, without knowing its complete grammar.

/// A list of arguments. Each method takes option names as a space-separated list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments(pub Vec<String>);

impl Arguments {
    /// Returns the arguments before the first of `separators`, and the rest with that separator.
    pub fn split(arguments: &[String], separators: &str) -> (Self, Self) {
        let index = arguments.iter().position(|argument| is_listed(separators, argument));
        let (options, rest) = arguments.split_at(index.unwrap_or(arguments.len()));
        (Self(options.to_vec()), Self(rest.to_vec()))
    }

    /// Returns whether one of `names` is present, as `name` or `name=value`.
    pub fn has_option(&self, names: &str) -> bool {
        self.0.iter().any(|argument| is_listed(names, get_option_name(argument)))
    }

    /// Returns whether there is an argument that is not an option or a value of `value_options`.
    pub fn has_operand(&self, value_options: &str) -> bool {
        self.find_operand(value_options).is_some()
    }

    /// Returns the index of the first argument that is not an option or a value of `value_options`.
    pub fn find_operand(&self, value_options: &str) -> Option<usize> {
        let mut index = 0;
        while self.0.get(index)?.starts_with(['-', '+']) {
            index += if is_listed(value_options, &self.0[index]) { 2 } else { 1 };
        }
        Some(index)
    }

    /// Removes the options `names`, which take no separate value.
    pub fn remove_flags(&mut self, names: &str) {
        self.0.retain(|argument| !is_listed(names, get_option_name(argument)));
    }

    /// Removes each occurrence of the option `name`, and returns the values.
    pub fn take_values(&mut self, name: &str) -> Vec<String> {
        let mut values = Vec::new();
        let mut arguments = std::mem::take(&mut self.0).into_iter();
        while let Some(argument) = arguments.next() {
            match argument.split_once('=') {
                Some((key, value)) if key == name => values.push(value.to_owned()),
                None if argument == name => values.extend(arguments.next()),
                _ => self.0.push(argument),
            }
        }
        values
    }
}

fn get_option_name(argument: &str) -> &str {
    argument.split_once('=').map_or(argument, |(name, _)| name)
}

fn is_listed(names: &str, word: &str) -> bool {
    names.split(' ').any(|name| name == word)
}
