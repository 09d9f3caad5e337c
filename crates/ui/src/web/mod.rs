//! The dashboard: live in `tickoff web`, and as a file in `tickoff report --format html`.
//!
//! The server renders all HTML from `templates/`. The script only updates the page and submits actions.

mod action;
mod authorization;
mod monitor;
mod page;
mod routes;
mod server;
mod submissions;
mod task_list;

pub use self::page::render_report;
pub use self::server::serve;
