//! The secrets that must not be committed or sent: the values of this process's secret variables,
//! those in registered files, and text in the format of a token or a private key.

mod environment_dump;
mod files;
mod formats;
mod matcher;
mod registry;
mod strength;
mod values;

pub use self::files::{is_dotenv_name, rate_assignment};
pub use self::formats::MAX_KEY_LENGTH as MAX_SECRET_LENGTH;
pub use self::matcher::{SecretKind, SecretMatch};
pub use self::registry::{find_in_file, redact, register_checkout, register_files};
pub use self::strength::Strength;
use crate::text::truncate_line;

/// Returns `text` as one printable line of at most `max_characters` characters, without secrets.
/// It redacts first, because a truncated secret would not be recognized.
pub fn redact_line(text: &str, max_characters: usize) -> String {
    truncate_line(&redact(text), max_characters)
}
