//! Finds out which users are collaborators. A comment's `authorAssociation` is no substitute,
//! because a member of the organization may have only read access.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::time::Instant;

use super::api::{GitHubApi, encode_component};

const TIME_TO_LIVE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct PermissionCache {
    /// Whether each user has write access, and when that was read.
    entries: RefCell<HashMap<String, (bool, Instant)>>,
}

impl PermissionCache {
    /// Reads the permission of each of `logins` that has no recent entry.
    pub async fn refresh(&self, api: &GitHubApi, logins: impl Iterator<Item = &str>) -> Result<()> {
        for login in logins.collect::<HashSet<_>>() {
            let read_at = self.entries.borrow().get(login).map(|&(_, time)| time);
            if read_at.is_some_and(|time| time.elapsed() < TIME_TO_LIVE) {
                continue;
            }
            let path = format!("/collaborators/{}/permission", encode_component(login));
            let body: Value = api.get(&path).await?.unwrap_or_default();
            let can_write = matches!(body["permission"].as_str(), Some("admin" | "write"));
            self.entries.borrow_mut().insert(login.into(), (can_write, Instant::now()));
        }
        Ok(())
    }

    pub fn is_collaborator(&self, login: &str) -> bool {
        self.entries.borrow().get(login).is_some_and(|&(can_write, _)| can_write)
    }
}
