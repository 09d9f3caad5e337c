//! Renders a status report as HTML, for the dashboard and for `tickoff report`. Pure.
//!
//! Each module has the view model of a template in `templates/`. The dashboard is a set of complete
//! documents, so links and the browser's history work without script.

mod assets;
mod attention;
mod controls;
mod diff;
mod diffstat;
mod escaper;
mod graph_layout;
mod insights;
mod links;
mod report_page;
mod run_pages;
mod run_summary;
mod task_checks;
mod task_overview;
mod task_page;
mod task_row;
#[cfg(test)]
mod tests;

pub use self::assets::find_asset;
pub use self::diff::{DiffQuery, render_diff};
pub use self::links::PageContext;
pub use self::report_page::render_report;
pub use self::run_pages::{render_insights, render_not_found, render_task_list};
pub use self::task_page::{TaskPageQuery, render_task};
