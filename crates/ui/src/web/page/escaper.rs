//! The escaper that `askama.toml` applies to every value in every template.

use std::fmt;

use askama::filters::{Escaper, Html};
use tickoff_util::text::strip_control_characters;

/// Removes terminal escape sequences and bidirectional overrides, and then escapes markup.
#[derive(Clone, Copy)]
pub struct PrintableHtml;

impl Escaper for PrintableHtml {
    fn write_escaped_str<W: fmt::Write>(&self, output: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(output, &strip_control_characters(text))
    }
}
