//! `tickoff report`.

use anyhow::Result;
use jiff::Timestamp;
use tickoff_ui::terminal::report::{format_markdown_report, format_text_report};
use tickoff_ui::{terminal, web};

use crate::args::selectors::RunSelector;

/// Print what needs you, then each task's summary, changes, evidence and cost
#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    run: RunSelector,

    /// Output format
    #[arg(long, default_value = "text")]
    format: ReportFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Text,
    Markdown,
    Json,
    /// One self-contained file
    Html,
}

pub async fn run_command(args: ReportArgs) -> Result<u8> {
    let mut history = args.run.find_history().await?;
    history.load_changes().await;
    let report = history.build_report(Timestamp::now());
    match args.format {
        ReportFormat::Text => terminal::print(&format_text_report(&report)),
        ReportFormat::Markdown => terminal::print(&format_markdown_report(&report)),
        ReportFormat::Json => terminal::print_json(&report),
        ReportFormat::Html => terminal::print(&web::render_report(&report)?),
    }
    Ok(0)
}
