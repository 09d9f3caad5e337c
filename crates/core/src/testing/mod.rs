//! Per-test results, and the decisions that are based on them.

mod baseline;
mod check_run;
mod comparison;
mod failures;
#[cfg(test)]
mod fixtures;
mod proof;
mod proof_candidates;
mod report;
mod reruns;

pub use self::baseline::Baseline;
pub use self::check_run::{CheckExit, CheckRun};
pub use self::comparison::TestComparison;
pub use self::failures::{TestFailures, format_known_failures_notice, format_test_names};
pub use self::proof::{MissingProof, Proof, merge_proofs};
pub use self::proof_candidates::ProofCandidates;
pub use self::report::{TestCase, TestId, TestReport, TestStatus};
pub use self::reruns::{MAX_RERUN_TEST_COUNT, Observations, RerunGoal, RerunLimits, RerunSeries};
