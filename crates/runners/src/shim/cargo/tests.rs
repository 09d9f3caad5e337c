use std::fmt::Write;
use std::path::Path;

use proptest::prelude::*;

use super::output::CargoOutputParser;
use super::test_report::build_report;
use crate::test_support::*;
use tickoff_core::testing::{TestReport, TestStatus};

const BUILD_MESSAGES: &str = r#"{"reason":"build-script-executed"}
{"reason":"compiler-artifact","package_id":"path+file:///app#0.1.0","manifest_path":"/app/Cargo.toml","target":{"name":"app","src_path":"/app/src/lib.rs","doctest":true},"profile":{"test":true},"executable":"/app/target/app-01"}
{"reason":"build-finished","success":true}
"#;
const STATUS_LINE: &str = "     Running unittests src/lib.rs (target/app-01)\n";
const FAILURE_LINE: &str = "error: test failed, to rerun pass `--lib`\n";

const FAILING_RUN: &str = "
running 4 tests
test slow ... ignored, takes a minute
test adds ... FAILED
test rejects - should panic ... ok
test my_test ... ok

failures:

---- adds stdout ----
a debug line

thread 'adds' (91) panicked at src/lib.rs:18:34:
1 != 2
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace

failures:
    adds

test result: FAILED. 2 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s
";

const DOCTEST_RUNS: &str = "   Doc-tests app

running 2 tests
test src/lib.rs - (line 1) ... ok
test src/lib.rs - my_test (line 10) - compile ... ok

test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s

running 1 test
test src/lib.rs - my_test (line 7) - compile fail ... FAILED

failures:
    src/lib.rs - my_test (line 7)

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.04s

all doctests ran in 0.27s; merged doctests compilation took 0.22s
error: doctest failed, to rerun pass `--doc`
";

fn parse_output(output: &[u8], has_succeeded: bool) -> Option<TestReport> {
    let mut parser = CargoOutputParser::new(false);
    apply_filter(&mut parser, output);
    build_report(parser.finish(), has_succeeded, Path::new("/app"))
}

fn parse_run(output: &str) -> TestReport {
    parse_output(format!("{BUILD_MESSAGES}{STATUS_LINE}{output}").as_bytes(), false).unwrap()
}

fn format_summary(passed_count: usize, failed_count: usize, ignored_count: usize) -> String {
    format!(
        "test result: ok. {passed_count} passed; {failed_count} failed; {ignored_count} ignored; 0 measured\n"
    )
}

#[test]
fn tests_and_doctests_have_ids_without_modes_or_line_numbers() {
    let report = parse_run(&[FAILING_RUN, FAILURE_LINE, DOCTEST_RUNS].concat());
    assert_eq!(
        format_results(&report),
        [
            "Failed src/lib.rs::adds",
            "Passed src/lib.rs::my_test",
            "Passed src/lib.rs::rejects",
            "Skipped src/lib.rs::slow",
            "Passed src/lib.rs::doctest",
            "Passed src/lib.rs::doctest my_test",
            "Failed src/lib.rs::doctest my_test",
        ]
    );
    assert_eq!(report.cases[0].message, "1 != 2");
}

#[test]
fn the_log_lacks_only_the_json_messages() {
    let text = format!(
        "\x1b[1m{STATUS_LINE}{{\"reason\":\"a test's output\"}}\n{FAILING_RUN}test last ... "
    );
    let output = format!("{BUILD_MESSAGES}{text}");
    assert_eq!(apply_filter(&mut CargoOutputParser::new(false), output.as_bytes()), text);
    assert_eq!(apply_filter(&mut CargoOutputParser::new(true), output.as_bytes()), output);
}

#[test]
fn an_incomplete_run_is_an_error() {
    let signal = "  process didn't exit successfully: `app-01` (signal: 6, SIGABRT)\n";
    let passing_run = format!("running 1 test\ntest a ... ok\n{}", format_summary(1, 0, 0));
    for (output, expected) in [
        ("running 2 tests\ntest a ... ok\n".to_owned(), "did not finish"),
        (format!("running 2 tests\n{passing_run}"), "did not finish"),
        (FAILING_RUN.replace("    adds\n", ""), "did not finish"),
        ([FAILING_RUN, FAILURE_LINE, signal].concat(), "did not finish"),
        (passing_run + FAILURE_LINE, "failed without naming a failing test"),
        (format!("a custom harness\n{FAILURE_LINE}"), "failed without naming a failing test"),
    ] {
        assert_eq!(
            parse_run(&output).errors,
            [format!("the tests of src/lib.rs {expected}")],
            "{output}"
        );
    }
}

#[test]
fn a_failed_build_is_an_error_with_the_first_message() {
    let output = "error[E0425]: no `f`\nerror: aborting\n{\"reason\":\"build-finished\",\"success\":false}\n";
    let report = parse_output(output.as_bytes(), false).unwrap();
    assert_eq!(report.errors, ["cargo test did not build the tests: error[E0425]: no `f`"]);
}

#[test]
fn output_without_status_lines_has_no_report() {
    assert_eq!(parse_output(format!("{BUILD_MESSAGES}{FAILING_RUN}").as_bytes(), true), None);
}

#[test]
fn a_large_run_is_parsed() {
    let results: String = (0..50_000).map(|index| format!("test t{index} ... ok\n")).collect();
    let report =
        parse_run(&format!("running 50000 tests\n{results}{}", format_summary(50_000, 0, 0)));
    assert_eq!((report.cases.len(), report.errors.len()), (50_000, 0));
}

/// The text that a test or its child process prints between libtest's writes.
fn generate_interruption() -> impl Strategy<Value = &'static str> {
    prop::sample::select(
        &[
            "",
            "no line feed",
            "a line\n",
            "ok\n",
            "FAILED\n",
            "test t0 ... ok\n",
            "test t0 ... FAILED\n",
            "\nrunning 1 test\n",
            "\nfailures:\n    t0\n\n",
            "---- t0 stdout ----\n",
            "test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured\n",
            "test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured\n",
            "   Doc-tests other\n",
            STATUS_LINE,
            FAILURE_LINE,
        ][..],
    )
}

proptest! {
    #![proptest_config(build_fuzz_config())]

    #[test]
    fn the_output_of_tests_cannot_change_a_result(
        tests in prop::collection::vec((generate_status(), generate_interruption(), generate_interruption()), 1..6)
    ) {
        let mut output = format!("running {} tests\n", tests.len());
        let mut failure_list = String::new();
        for (index, (status, before, inside)) in tests.iter().enumerate() {
            match status {
                TestStatus::Passed => writeln!(output, "{before}test t{index} ... {inside}ok")?,
                TestStatus::Skipped => writeln!(output, "{before}test t{index} ... ignored")?,
                TestStatus::Failed => {
                    writeln!(output, "{before}test t{index} ... {inside}FAILED")?;
                    writeln!(failure_list, "    t{index}")?;
                }
            }
        }
        if !failure_list.is_empty() {
            writeln!(output, "\nfailures:\n{failure_list}")?;
        }
        let count_tests = |status| tests.iter().filter(|test| test.0 == status).count();
        output += &format_summary(count_tests(TestStatus::Passed), count_tests(TestStatus::Failed), count_tests(TestStatus::Skipped));

        let expected = tests.iter().enumerate().map(|(index, test)| format!("{:?} src/lib.rs::t{index}", test.0));
        prop_assert_eq!(format_results(&parse_run(&output)), Vec::from_iter(expected), "{}", output);
    }

    #[test]
    fn corrupted_output_never_hides_a_reported_failure(output in generate_mutations([FAILING_RUN, DOCTEST_RUNS].concat())) {
        let parts = [BUILD_MESSAGES.as_bytes(), STATUS_LINE.as_bytes(), &output, b"\n", FAILURE_LINE.as_bytes()];
        let report = parse_output(&parts.concat(), false).unwrap();
        prop_assert!(!report.errors.is_empty() || report.iter_with_status(TestStatus::Failed).next().is_some());
    }

    #[test]
    fn corrupted_build_messages_give_no_cases_without_a_status_line(output in generate_mutations(BUILD_MESSAGES.into())) {
        let report = parse_output(&[&output, FAILING_RUN.as_bytes()].concat(), false);
        prop_assert!(report.is_none_or(|report| report.cases.is_empty() && !report.errors.is_empty()));
    }
}
