//! Launches the read-only agent of `tickoff graph`, `plan`, `clarify` and `audit`.

use anyhow::Result;
use tickoff_engine::executor::ProjectReader;
use tickoff_engine::ops::read_only::ReadOnlyCheckout;
use tickoff_engine::ops::startup::RunMetadata;
use tickoff_engine::ops::validation::validate_agents;
use tickoff_engine::project::Project;
use tickoff_engine::run::RunContext;
use tickoff_engine::source::TaskSource;

use crate::config::Config;
use crate::detach::ProcessArgs;
use crate::launch::Launcher;

/// Runs `query` on the files of `project`, and returns the exit code. `source` is the plan that the
/// query is about, if any.
pub async fn launch_query(
    config: Config,
    project: &Project,
    source: Option<&dyn TaskSource>,
    process_args: &ProcessArgs,
    query: impl AsyncFnOnce(&RunContext, &ProjectReader) -> Result<()>,
) -> Result<u8> {
    let checkout = ReadOnlyCheckout::open(project, &config.run, source).await?;
    validate_agents(&config.run, &[], config.get_agent_conditions())?;
    let launcher = Launcher {
        project_root: &project.root,
        run_config: config.run,
        process_config: config.process,
        process_args,
        metadata: RunMetadata::register_auxiliary(&project.state_directory, None).await?,
    };
    let exit_code = launcher.launch_job(async |run| query(run, &checkout.reader).await).await?;
    checkout.close().await?;
    Ok(exit_code)
}
