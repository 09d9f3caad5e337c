//! Builders and generators for the unit tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::shim::OutputFilter;
use tickoff_core::testing::{TestCase, TestId, TestReport, TestStatus};

pub fn build_case(name: &str, status: TestStatus) -> TestCase {
    let id = TestId { suite: String::new(), name: name.into() };
    TestCase { id, status, message: String::new(), location: None }
}

pub fn split_arguments(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// Returns `Status suite::name` for each case, and then the errors.
pub fn format_results(report: &TestReport) -> Vec<String> {
    let cases = report.cases.iter().map(|case| format!("{:?} {}", case.status, case.id));
    cases.chain(report.errors.iter().cloned()).collect()
}

/// Passes `output` to `filter`, and returns the log.
pub fn apply_filter(filter: &mut impl OutputFilter, output: &[u8]) -> String {
    let mut log = Vec::new();
    for line in output.split_inclusive(|&byte| byte == b'\n') {
        filter.filter_line(line, &mut log);
    }
    filter.flush(&mut log);
    String::from_utf8_lossy(&log).into_owned()
}

pub fn build_fuzz_config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1_000)
    }
}

/// Generates copies of `sample` in which some ranges are replaced with random bytes, or with other
/// ranges of `sample`.
pub fn generate_mutations(sample: String) -> impl Strategy<Value = Vec<u8>> {
    let range = || (0..sample.len(), 0..80_usize);
    let edit = (range(), range(), prop::option::of(prop::collection::vec(any::<u8>(), 0..4)));
    prop::collection::vec(edit, 1..6).prop_map(move |edits| {
        let clamp_range = |(start, length): (usize, usize), limit: usize| {
            start.min(limit)..(start + length).min(limit)
        };
        let mut bytes = sample.clone().into_bytes();
        for (target, source, random_bytes) in edits {
            let copied_bytes = sample.as_bytes()[clamp_range(source, sample.len())].to_vec();
            bytes.splice(clamp_range(target, bytes.len()), random_bytes.unwrap_or(copied_bytes));
        }
        bytes
    })
}

pub fn generate_status() -> impl Strategy<Value = TestStatus> {
    prop::sample::select(&[TestStatus::Passed, TestStatus::Failed, TestStatus::Skipped][..])
}
