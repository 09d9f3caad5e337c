//! Decides which violations prevent a change from landing, given those that the agent has confirmed.

use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposition {
    /// The task requests the change, so it lands with a warning.
    Requested,
    /// The agent is asked once, and the change lands with a warning if the agent keeps it.
    NeedsConfirmation,
    Refused,
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    /// The rule's name, which is stored in the identifiers of reported findings.
    pub rule: &'static str,
    /// The affected files or directories. The agent confirms each one separately.
    pub paths: Vec<String>,
    pub description: String,
    pub hint: &'static str,
    pub disposition: Disposition,
}

#[derive(Default)]
pub struct Verdict {
    confirmed_ids: HashSet<String>,
    rejected_paths: HashSet<String>,
    /// The descriptions of the violations that the agent must fix, each with its hint.
    pub rejections: Vec<String>,
    /// The identifiers that `rejections` ask the agent to confirm.
    pub reported_ids: Vec<String>,
    /// The descriptions of the violations that the task requests.
    pub requested_descriptions: Vec<String>,
    /// The descriptions of the violations that the agent has confirmed.
    pub confirmed_descriptions: Vec<String>,
}

impl Verdict {
    pub fn new(confirmed_ids: &[String]) -> Self {
        Self { confirmed_ids: confirmed_ids.iter().cloned().collect(), ..Self::default() }
    }

    pub fn add_violations(&mut self, violations: impl IntoIterator<Item = Violation>) {
        for Violation { rule, paths, description, hint, disposition } in violations {
            let ids = paths.iter().map(|path| format!("{rule}:{path}"));
            let unconfirmed_ids = ids.filter(|id| !self.confirmed_ids.contains(id));
            match disposition {
                Disposition::Requested => {
                    self.requested_descriptions.push(description);
                    continue;
                }
                Disposition::NeedsConfirmation if unconfirmed_ids.clone().next().is_none() => {
                    self.confirmed_descriptions.push(description);
                    continue;
                }
                Disposition::NeedsConfirmation => self.reported_ids.extend(unconfirmed_ids),
                Disposition::Refused => {}
            }
            self.rejections.push(format!("{description}: {hint}"));
            self.rejected_paths.extend(paths);
        }
    }

    /// Returns whether a rejection names `path` or a directory above it.
    pub fn rejects_path(&self, path: &str) -> bool {
        let directories = path.match_indices('/').map(|(index, _)| &path[..index]);
        directories.chain([path]).any(|prefix| self.rejected_paths.contains(prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_verdict(
        paths: &[&str],
        disposition: Disposition,
        confirmed_ids: &[String],
    ) -> Verdict {
        let paths = paths.iter().map(|&path| path.to_owned()).collect();
        let description = "adds it".into();
        let mut verdict = Verdict::new(confirmed_ids);
        verdict.add_violations([Violation {
            rule: "rule",
            paths,
            description,
            hint: "delete it",
            disposition,
        }]);
        verdict
    }

    #[test]
    fn a_confirmation_covers_only_the_reported_paths() {
        let first = build_verdict(&["dist"], Disposition::NeedsConfirmation, &[]);
        assert_eq!(first.rejections, ["adds it: delete it"]);
        assert!(first.rejects_path("dist/a/b.js") && !first.rejects_path("distance.js"));

        let second = build_verdict(&["dist"], Disposition::NeedsConfirmation, &first.reported_ids);
        assert_eq!((second.rejections.len(), second.confirmed_descriptions.len()), (0, 1));
        let wider =
            build_verdict(&["dist", "out"], Disposition::NeedsConfirmation, &first.reported_ids);
        assert_eq!(wider.reported_ids, ["rule:out"]);
        assert_eq!(
            build_verdict(&["dist"], Disposition::Refused, &first.reported_ids).rejections.len(),
            1
        );
    }
}
