//! Formats command arguments for debug traces, without prompts or credentials.

use std::ffi::OsStr;

use tickoff_util::text::remove_url_credentials;

const MAX_ARGUMENT_COUNT: usize = 40;
const MAX_ARGUMENT_BYTES: usize = 300;

/// Returns `arguments`, truncated and without the user information of URLs.
pub fn format_arguments<'a>(arguments: impl Iterator<Item = &'a OsStr>) -> Vec<String> {
    let format_argument = |argument: &OsStr| {
        let text = remove_url_credentials(&argument.to_string_lossy());
        // A truncated secret would no longer be recognised, so it is redacted first.
        let text = tickoff_util::secrets::redact(&text);
        text[..text.floor_char_boundary(MAX_ARGUMENT_BYTES)].to_owned()
    };
    arguments.take(MAX_ARGUMENT_COUNT).map(format_argument).collect()
}

/// Returns the option names in `arguments`, and only the length of every other argument, which
/// may be a prompt.
pub fn format_option_names<'a>(arguments: impl Iterator<Item = &'a OsStr>) -> Vec<String> {
    let is_option_name = |text: &str| {
        text.starts_with('-')
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let format_argument = |argument: &OsStr| {
        let text = argument.to_string_lossy();
        match text.split_once('=') {
            Some((name, value)) if is_option_name(name) => {
                format!("{name}=<{} bytes>", value.len())
            }
            None if is_option_name(&text) => text.into_owned(),
            _ => format!("<{} bytes>", text.len()),
        }
    };
    arguments.take(MAX_ARGUMENT_COUNT).map(format_argument).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_credentials() {
        let arguments = ["push", "https://user:p@ss@example.invalid/a@b", "HEAD@{1}"];
        let actual = format_arguments(arguments.into_iter().map(OsStr::new));
        assert_eq!(actual, ["push", "https://example.invalid/a@b", "HEAD@{1}"]);
    }

    #[test]
    fn prompts_are_replaced_by_their_length() {
        let arguments = ["-p", "- [ ] Do A", "--prompt=hello", "hello"];
        let actual = format_option_names(arguments.into_iter().map(OsStr::new));
        assert_eq!(actual, ["-p", "<10 bytes>", "--prompt=<5 bytes>", "<5 bytes>"]);
    }
}
