//! Finds a dump of the process environment, which may contain credentials under any name.

use std::collections::{HashMap, HashSet};

use super::matcher::{SecretKind, SecretMatch};
use super::strength::is_random;
use crate::text::contains_word;

/// The minimum number of matching variables in a dump.
const MIN_VARIABLE_COUNT: usize = 3;
/// A project's configuration does not set these, so they show that a file is a dump.
const SYSTEM_VARIABLES: &str = "PATH HOME PWD OLDPWD LOGNAME SHLVL TMPDIR SSH_AUTH_SOCK";

/// Returns each line of `content` that assigns one of `variables` its current value. Returns none if
/// there are fewer than [`MIN_VARIABLE_COUNT`].
pub fn find_environment_lines(
    content: &[u8],
    variables: &HashMap<String, String>,
) -> Vec<(usize, SecretMatch)> {
    let mut names = HashSet::new();
    let mut matches = Vec::new();
    for (line_number, line) in (1..).zip(content.split(|&byte| byte == b'\n')) {
        // `env -0` and /proc separate variables with NUL bytes.
        for entry in line.split(|&byte| byte == 0).filter(|entry| entry.contains(&b'=')) {
            let Ok(entry) = str::from_utf8(entry.trim_ascii()) else { continue };
            let Some((declaration, value)) = entry.split_once('=') else { continue };
            let name = declaration.trim_start_matches("export ").trim_start_matches("declare -x ");
            let value = value.trim_matches(['"', '\'']);
            if variables.get(name).is_some_and(|known| known == value) && names.insert(name) {
                let is_private = contains_word(SYSTEM_VARIABLES, name) || is_random(value);
                let kind = if is_private { SecretKind::Environment } else { SecretKind::Possible };
                matches.push((line_number, SecretMatch::new(kind, entry.to_owned())));
            }
        }
    }
    if matches.len() < MIN_VARIABLE_COUNT { Vec::new() } else { matches }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_kinds(content: &str) -> Vec<SecretKind> {
        let variables = [("HOME", "/home/a"), ("PORT", "3000"), ("TZ", "UTC"), ("CI", "1")];
        let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
        let matches = find_environment_lines(content.as_bytes(), &variables);
        matches.into_iter().map(|(_, found)| found.kind).collect()
    }

    #[test]
    fn a_dump_is_found_in_each_format() {
        for content in [
            "HOME=/home/a\r\nPORT=3000\r\nTZ=UTC",
            "HOME=/home/a\0PORT=3000\0TZ=UTC\0",
            "declare -x HOME=\"/home/a\"\nexport PORT='3000'\nTZ=UTC\n",
        ] {
            assert!(list_kinds(content).contains(&SecretKind::Environment), "{content}");
        }
    }

    #[test]
    fn ordinary_settings_are_no_dump() {
        assert_eq!(list_kinds("HOME=/home/a\nTZ=UTC\nTZ=UTC\nPORT=8080\n"), []);
        assert_eq!(list_kinds("PORT=3000\nTZ=UTC\nCI=1\n"), vec![SecretKind::Possible; 3]);
    }
}
