//! Identifies repositories.

use serde::Deserialize;

/// A repository in the REST API.
#[derive(Clone, Deserialize)]
pub struct Repository {
    pub id: u64,
    /// `OWNER/NAME`.
    pub full_name: String,
    pub default_branch: String,
}

impl Repository {
    pub fn get_owner(&self) -> &str {
        self.full_name.split('/').next().unwrap_or_default()
    }
}

#[derive(Debug, PartialEq)]
pub struct RepositoryName {
    pub owner: String,
    pub name: String,
}

impl std::fmt::Display for RepositoryName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.owner, self.name)
    }
}

impl RepositoryName {
    /// Parses `scheme://host/owner/name` or `host:owner/name`. Returns `None` for a local path.
    pub fn from_url(url: &str) -> Option<Self> {
        let path = match url.split_once("://") {
            Some(("file", _)) => return None,
            Some((_, location)) => location.split_once('/')?.1,
            None => url.split_once(':').filter(|(host, _)| !host.contains('/'))?.1,
        };
        let path = path.trim_end_matches('/');
        let mut segments = path.strip_suffix(".git").unwrap_or(path).rsplit('/');
        let (name, owner) = (segments.next()?, segments.next()?);
        Some(Self { owner: owner.into(), name: name.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_and_name_are_parsed_from_remote_urls_only() {
        let expected = Some(RepositoryName { owner: "acme".into(), name: "app".into() });
        for url in [
            "https://forge.invalid/acme/app",
            "https://user:token@forge.invalid/acme/app.git/",
            "ssh://git@forge.invalid:22/acme/app.git",
            "git@forge.invalid:acme/app.git",
        ] {
            assert_eq!(RepositoryName::from_url(url), expected, "{url}");
        }
        for url in ["../acme/app", "/srv/a:b/acme/app", "file:///acme/app", "host:app"] {
            assert_eq!(RepositoryName::from_url(url), None, "{url}");
        }
    }
}
