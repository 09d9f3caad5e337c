//! Parses the reflog of a slot's HEAD.
//!
//! A line is `OLD NEW IDENTITY<tab>MESSAGE`, and git does not translate the message.

use std::collections::HashMap;

use tickoff_sys::git::Oid;

#[derive(Debug, Default, PartialEq)]
pub struct Reflog {
    /// Maps each commit that HEAD reached by `commit --amend` or a fast-forward `merge` to the
    /// previous HEAD. Both commands keep the files of that commit and add the agent's change.
    pub predecessors: HashMap<Oid, Oid>,
    /// The commits that HEAD has left by a command that may not have moved the files, newest first.
    pub reset_commits: Vec<Oid>,
    pub has_pulled: bool,
}

impl Reflog {
    pub fn parse(text: &str) -> Self {
        let mut reflog = Self::default();
        for line in text.lines().rev() {
            let (fields, message) = line.split_once('\t').unwrap_or((line, ""));
            let mut ids = fields.split(' ').map(str::to_owned);
            let Some((old, new)) = ids.next().zip(ids.next()) else { continue };
            // The id of an unborn branch is all zeros.
            if old == new || !old.contains(|digit| digit != '0') {
                continue;
            }
            let is_fast_forward =
                message.starts_with("merge ") && message.ends_with("Fast-forward");
            if is_fast_forward || message.starts_with("commit (amend)") {
                reflog.predecessors.insert(new, old);
            } else if message.is_empty() || message.starts_with("reset") {
                reflog.reset_commits.push(old);
            }
            reflog.has_pulled |= message.starts_with("pull");
        }
        reflog
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_resets_are_recorded_as_reset_commits() {
        let reflog = Reflog::parse(
            "0 a T\tcommit (initial): A\n\
             a b T\tcheckout: moving from main to b\n\
             b b T\treset: moving to HEAD\n\
             b c T\treset: moving to c\n\
             c d T\tcommit (amend): D\n\
             d e T\tmerge e: Fast-forward\n",
        );
        let predecessors = [("d", "c"), ("e", "d")].map(|(new, old)| (new.into(), old.into()));
        let expected = Reflog {
            predecessors: predecessors.into(),
            reset_commits: vec!["b".into()],
            has_pulled: false,
        };
        assert_eq!(reflog, expected);
    }
}
