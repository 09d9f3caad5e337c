//! Derives the values by which coordinators identify a worker.

use anyhow::Result;
use tickoff_agent::Agent;
use tickoff_engine::state_paths;
use tickoff_sys::fs;
use tickoff_sys::git::Repo;
use tickoff_util::text::compute_digest;

pub fn get_host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Returns the ID of this clone. It includes a stored random part, because containers of one image
/// have the same paths, and may have the same host name.
pub fn load_clone_id(repo: &Repo) -> Result<String> {
    let path = state_paths::get_worker_id_file(&repo.state_directory);
    let random_id: String =
        fs::read_record(&path)?.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    fs::write_record(&path, &random_id)?;
    let system = rustix::system::uname();
    Ok(compute_digest(&format!("{random_id} {:?} {}", system.nodename(), repo.root.display())))
}

/// Returns the default for `--login`, which is the same for workers that share an agent's account.
pub fn compute_default_login(agent: &Agent) -> String {
    let home = std::env::home_dir();
    compute_digest(&format!("{} {home:?} {}", get_host_name(), agent.identify_login()))
}
