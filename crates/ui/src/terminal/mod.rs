//! Terminal output: the console of a run, the text of each command, and notifications.

pub mod audit;
pub mod clarify;
mod console;
pub mod diff;
pub mod dry_run;
mod event_lines;
pub mod graph;
mod header;
mod landing_details;
pub mod notify;
mod output;
pub mod overview;
pub mod pager;
mod progress;
pub mod report;
pub mod status;
mod style;
mod summary;
pub mod watch;

pub use self::console::{Console, ConsoleMode};
pub use self::output::{
    print, print_document, print_error, print_finding, print_json, print_stderr,
};
pub use crate::labels::format_pause;
