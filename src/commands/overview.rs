//! `tickoff` without arguments.

use anyhow::Result;
use tickoff_engine::ops::overview::build_overview;
use tickoff_ui::terminal::{self, overview::format_overview};

pub async fn run_command() -> Result<u8> {
    terminal::print(&format_overview(&build_overview().await?));
    Ok(0)
}
