//! The verdicts of a task's test reviews, which are stored so that no review is paid for twice.

use serde::{Deserialize, Serialize};

use super::request::TestReviewRequest;

/// A repair can return to an earlier state of the work, so more than the last verdict is kept.
const MAX_VERDICT_COUNT: usize = 8;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TestVerdict {
    Approved,
    /// The reviewer has refused the changes, with this message.
    Refused(String),
}

/// The most recent verdicts, oldest first.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TestVerdicts(Vec<VerdictRecord>);

#[derive(Clone, Debug, Deserialize, Serialize)]
struct VerdictRecord {
    fingerprint: String,
    verdict: TestVerdict,
}

impl TestVerdicts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the verdict of a request that has asked the same question as `request`.
    pub fn find_verdict(&self, request: &TestReviewRequest) -> Option<&TestVerdict> {
        let fingerprint = request.compute_fingerprint();
        self.0
            .iter()
            .rfind(|record| record.fingerprint == fingerprint)
            .map(|record| &record.verdict)
    }

    pub fn record_verdict(&mut self, request: &TestReviewRequest, verdict: TestVerdict) {
        self.0.push(VerdictRecord { fingerprint: request.compute_fingerprint(), verdict });
        if self.0.len() > MAX_VERDICT_COUNT {
            self.0.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_request(number: usize) -> TestReviewRequest {
        let mut request = TestReviewRequest::default();
        request.description.tasks = number.to_string();
        request
    }

    #[test]
    fn only_the_most_recent_verdicts_are_kept() {
        let mut verdicts = TestVerdicts::default();
        for number in 0..=MAX_VERDICT_COUNT {
            verdicts
                .record_verdict(&make_request(number), TestVerdict::Refused(number.to_string()));
        }
        assert_eq!(verdicts.find_verdict(&make_request(0)), None);
        assert_eq!(
            verdicts.find_verdict(&make_request(1)),
            Some(&TestVerdict::Refused("1".into()))
        );
    }

    #[test]
    fn verdicts_keep_their_stored_format() {
        let mut verdicts = TestVerdicts::default();
        verdicts.record_verdict(&make_request(0), TestVerdict::Approved);
        verdicts.record_verdict(&make_request(1), TestVerdict::Refused("no".into()));
        let expected = r#"[{"fingerprint":"8fcac40ec5","verdict":"approved"},{"fingerprint":"a398e8b860","verdict":{"refused":"no"}}]"#;
        assert_eq!(serde_json::to_string(&verdicts).unwrap(), expected);
    }
}
