//! Outside trackers through their real CLIs: `bd` with a database on loopback, and `gh` with a mock API.

mod beads;
mod beads_project;
mod branch_pull_request;
mod github;
mod github_history;
mod github_outages;
pub mod github_project;
mod github_pull_requests;
mod github_trust;
mod kills;
mod pull_request_client;
mod pull_requests;
mod support;
mod tutorial;
