//! Presents runs to the user: the console, reports, notifications, the terminal UI and the web page.
//!
//! The console of a running process reads its journal events. Every other view reads a
//! `StatusReport`. The private modules hold the labels and the layout that the views share.

mod cost_table;
mod escape;
mod labels;
mod report_attention;
mod report_content;
pub mod terminal;
mod timeline;
pub mod web;
