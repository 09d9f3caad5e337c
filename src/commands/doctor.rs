//! `tickoff doctor`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tickoff_engine::coordination::PauseStore;
use tickoff_engine::ops::doctor::{Doctor, DoctorReport};
use tickoff_engine::ops::finding::Finding;
use tickoff_engine::ops::validation::AgentConditions;
use tickoff_sys::process::CancelToken;
use tickoff_ui::terminal;
use tickoff_util::diagnostic::format_with_hint;

use crate::args::setting_flags::{AllSettings, SettingFlags};
use crate::config::{Config, Purpose, load_settings, resolve_config};
use crate::signals::install_signal_handlers;

/// Diagnose git, the harness, its login, the settings and leftover state, without using tokens
#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Plan to validate as well
    pub plan: Option<PathBuf>,

    #[command(flatten)]
    pub settings: SettingFlags<AllSettings>,
}

/// Returns 1 if a run would fail.
pub async fn run_command(args: DoctorArgs) -> Result<u8> {
    let cancel_source = install_signal_handlers()?;
    let cancel_token = cancel_source.create_token();
    let report = DoctorReport::new(terminal::print_finding);
    let config = load_settings(args.settings.values, &[])
        .and_then(|settings| resolve_config(&settings, &Purpose::Plan));
    match config {
        Ok(config) => {
            report.add_finding(Finding::ok("settings", "valid"));
            run_doctor(&config, args.plan.as_deref(), &cancel_token, &report).await;
        }
        Err(error) => report.add_finding(Finding::error("settings", &error)),
    }
    Ok(cancel_token.get_exit_code().unwrap_or(report.has_error().into()))
}

async fn run_doctor(
    config: &Config,
    plan_path: Option<&Path>,
    cancel_token: &CancelToken,
    report: &DoctorReport,
) {
    let doctor = Doctor {
        project_config: &config.project,
        config: &config.run,
        plan_path,
        cancel_token,
        report,
    };
    let state_directory = doctor.examine_project().await;
    if cancel_token.is_cancelled() {
        return;
    }
    for pause in
        state_directory.iter().flat_map(|directory| PauseStore::list_active_pauses(directory))
    {
        let message = format_with_hint(
            terminal::format_pause(
                pause.until,
                pause.reason,
                Timestamp::now(),
                &TimeZone::system(),
            ),
            "if the limit no longer applies, run `tickoff clean --pauses`",
        );
        report.add_finding(Finding::warning("leftovers", message));
    }
    if let Some(notice) = &config.process.harness_notice {
        report.add_finding(Finding::warning("harness", notice.clone()));
    }
    // The probes run on this machine, even if a run would use only workers.
    let conditions = AgentConditions { starts_local_agents: true, ..config.get_agent_conditions() };
    doctor.examine_agents(conditions).await;
}
