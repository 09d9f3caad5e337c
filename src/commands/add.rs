//! `tickoff add`.

use anyhow::Result;
use tickoff_engine::ops::add::CurrentPlan;
use tickoff_ui::terminal;
use tickoff_util::text::{quote_for_shell, strip_control_characters};

/// Append a task to the current plan, during a run or not
#[derive(clap::Args)]
pub struct AddArgs {
    /// Text of the task; its first line is the title
    #[arg(required = true)]
    text: Vec<String>,

    /// Run name, run id or plan [default: the active run, otherwise the latest]
    #[arg(long = "run", value_name = "NAME")]
    run_name: Option<String>,
}

pub async fn run_command(args: AddArgs) -> Result<u8> {
    let plan = CurrentPlan::find(args.run_name.as_deref()).await?;
    let id = plan.add_task(&args.text.join(" ")).await?;
    let mut message = format!("Added task {id} to {}.", plan.name);
    if !plan.is_running {
        message += &format!(" `tickoff {}` runs it.", quote_for_shell(&plan.name));
    }
    terminal::print(&strip_control_characters(&(message + "\n")));
    Ok(0)
}
