//! Whether a change has a test that fails without it, and if not, why.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickoff_util::text::format_duration;

/// The names of the tests that fail without a change and pass with it. The list is never empty.
pub type Proof = Result<Vec<String>, MissingProof>;

/// The reason why no test proves a change.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum MissingProof {
    /// The change adds and edits no test.
    NoTest,
    /// None of the change's tests has passed reliably in the check.
    NotInCheck,
    /// Each of the change's tests has passed at least once on the old code.
    PassesOnOldCode,
    /// The change's tests exist only together with its source code.
    Inseparable,
    TimedOut(Duration),
    SetupFailed,
    /// The run on the old code was killed, or its report is unreadable.
    NoResult,
}

impl MissingProof {
    /// Returns whether it is known that no test fails without the change.
    pub fn is_conclusive(&self) -> bool {
        matches!(self, Self::NoTest | Self::NotInCheck | Self::PassesOnOldCode)
    }

    pub fn format_reason(&self) -> String {
        match self {
            Self::NoTest => "the change adds or edits no test".into(),
            Self::NotInCheck => "the check skips or omits the new tests, or they are flaky".into(),
            Self::PassesOnOldCode => "the new tests also pass on the old code".into(),
            Self::Inseparable => "the new tests cannot run without the new source code".into(),
            Self::TimedOut(timeout) => {
                format!(
                    "the new tests time out on the old code, after {}",
                    format_duration(*timeout)
                )
            }
            Self::SetupFailed => "the setup fails on the old code with the new tests".into(),
            Self::NoResult => "the new tests have no readable result on the old code".into(),
        }
    }
}

/// Combines the proofs of several checks. If all are missing, an inconclusive reason has precedence,
/// because that check may have a test that fails without the change.
pub fn merge_proofs(proofs: impl IntoIterator<Item = Proof>) -> Proof {
    let merge = |left, right| match (left, right) {
        (Ok(left), Ok(right)) => Ok([left, right].concat()),
        (Ok(tests), Err(_)) | (Err(_), Ok(tests)) => Ok(tests),
        (Err(left), Err(right)) => {
            Err(if MissingProof::is_conclusive(&left) { right } else { left })
        }
    };
    proofs.into_iter().reduce(merge).unwrap_or(Err(MissingProof::NotInCheck))
}

#[cfg(test)]
mod tests {
    use super::MissingProof::{NotInCheck, PassesOnOldCode, SetupFailed};
    use super::*;

    #[test]
    fn any_check_can_prove_a_change_and_an_inconclusive_one_prevents_a_negative_result() {
        let prove = |names: &[&str]| Ok(names.iter().map(ToString::to_string).collect());
        for (proofs, expected) in [
            (vec![], Err(NotInCheck)),
            (vec![prove(&["a"]), Err(SetupFailed), prove(&["b"])], prove(&["a", "b"])),
            (vec![Err(PassesOnOldCode), Err(SetupFailed), Err(PassesOnOldCode)], Err(SetupFailed)),
        ] {
            assert_eq!(merge_proofs(proofs), expected);
        }
    }
}
