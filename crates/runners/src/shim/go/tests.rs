use std::path::Path;

use proptest::prelude::*;
use serde_json::json;

use super::command_line::{CommandLine, build_run_pattern};
use super::events::{EventParser, LogFormat, make_import_path_relative};
use crate::test_support::*;
use tickoff_core::testing::{TestReport, TestStatus};

/// Each line is `ACTION|TEST|OUTPUT`, for the package `app`.
const FAILING_RUN: &str = "run|TestOk|
output|TestOk|=== RUN   TestOk
output|TestOk|a debug line
output|TestOk|--- PASS: TestOk (0.00s)
pass|TestOk|
run|TestAdd|
run|TestAdd/zero|
output|TestAdd/zero|    a_test.go:5: 1 != 2
run|TestAdd/slow|
output|TestAdd/zero|    --- FAIL: TestAdd/zero (0.00s)
fail|TestAdd/zero|
skip|TestAdd/slow|
output|TestAdd|--- FAIL: TestAdd (0.00s)
fail|TestAdd|
output||FAIL
output||FAIL\tapp\t0.004s
fail||";

fn format_events(table: &str) -> String {
    let format_event = |line: &str| {
        let [action, test, output] = Vec::from_iter(line.splitn(3, '|'))[..] else {
            panic!("{line}")
        };
        let mut event = json!({"Action": action, "Package": "app"});
        if !test.is_empty() {
            event["Test"] = test.into();
        }
        if !output.is_empty() {
            event["Output"] = format!("{output}\n").into();
        }
        format!("{event}\n")
    };
    table.lines().map(format_event).collect()
}

fn parse_output(output: &[u8], log_format: LogFormat) -> (TestReport, String) {
    let mut parser = EventParser::new(log_format);
    let log = apply_filter(&mut parser, output);
    (parser.finish(Path::new("/app"), Path::new("/app")), log)
}

fn list_results(table: &str) -> Vec<String> {
    format_results(&parse_output(format_events(table).as_bytes(), LogFormat::Failures).0)
}

#[test]
fn subtests_are_recorded_and_the_log_shows_only_failures() {
    let (report, log) = parse_output(format_events(FAILING_RUN).as_bytes(), LogFormat::Failures);
    assert_eq!(
        format_results(&report),
        [
            "Failed app::TestAdd",
            "Skipped app::TestAdd/slow",
            "Failed app::TestAdd/zero",
            "Passed app::TestOk"
        ]
    );
    assert_eq!(report.cases[2].message, "a_test.go:5: 1 != 2");
    assert_eq!(
        log,
        "    --- FAIL: TestAdd/zero (0.00s)\n    a_test.go:5: 1 != 2\n--- FAIL: TestAdd (0.00s)\nFAIL\nFAIL\tapp\t0.004s\n"
    );
}

#[test]
fn a_panic_is_located_at_its_innermost_frame_in_the_project() {
    let directory = tempfile::tempdir().unwrap();
    let project_root = directory.path().canonicalize().unwrap();
    let source_path = project_root.join("sum.go");
    std::fs::write(&source_path, "").unwrap();
    let table = format!(
        "run|TestA|
output|TestA|panic: x
output|TestA|\t/go/src/runtime/panic.go:884 +0x212
output|TestA|\t{}:3 +0x27
fail|TestA|
fail||",
        source_path.display()
    );
    let mut parser = EventParser::new(LogFormat::Failures);
    apply_filter(&mut parser, format_events(&table).as_bytes());
    let report = parser.finish(&project_root, &project_root);
    assert_eq!(report.cases[0].location.as_deref(), Some("sum.go:3"));
}

#[test]
fn the_log_keeps_a_requested_format() {
    let events = format_events(FAILING_RUN);
    assert_eq!(parse_output(events.as_bytes(), LogFormat::Json).1, events);
    let log = parse_output(events.as_bytes(), LogFormat::Verbose).1;
    assert!(log.starts_with("=== RUN   TestOk\na debug line\n--- PASS"), "{log}");
}

#[test]
fn the_log_shows_the_output_of_a_test_that_never_ends() {
    let events = format_events("run|TestA|\noutput|TestA|waiting for the lock");
    assert_eq!(parse_output(events.as_bytes(), LogFormat::Failures).1, "waiting for the lock\n");
}

#[test]
fn a_package_that_stops_early_or_fails_outside_its_tests_is_an_error() {
    for (table, expected) in [
        ("run|TestA|\noutput|TestA|panic: x\nfail|TestA|\nfail||", "did not finish"),
        ("run|TestA|\noutput||ok  \tapp\npass||", "did not finish"),
        ("run|TestA|\npass|TestA|", "did not finish"),
        ("run|TestA|\npass|TestA|\noutput||PASS\nfail||", "failed without naming a failing test"),
        ("output||FAIL\tapp [build failed]\nfail||", "did not build, or go vet rejected them"),
    ] {
        assert_eq!(
            list_results(table).pop().unwrap(),
            format!("the tests of app {expected}"),
            "{table}"
        );
    }
}

#[test]
fn build_failures_are_read_in_both_formats() {
    let output =
        "{\"Action\":\"build-output\",\"Output\":\"undefined: f\\n\"}\nFAIL\tapp [setup failed]\n";
    let (report, log) = parse_output(output.as_bytes(), LogFormat::Failures);
    assert_eq!(report.errors, ["the tests of app did not build, or go vet rejected them"]);
    assert_eq!(log, "undefined: f\nFAIL\tapp [setup failed]\n");
}

#[test]
fn results_do_not_depend_on_what_tests_print() {
    let table = "run|TestA|\noutput|TestA|no line feed--- PASS: TestA (0.00s)\nfail|TestGhost|\n\
                 run|TestNested|\nfail|TestNested|\noutput||PASS\npass||";
    assert_eq!(list_results(table), ["Passed app::TestA"]);
}

#[test]
fn a_failure_counts_if_it_is_repeated_or_its_exit_code_is_discarded() {
    let table = "run|TestA|\nfail|TestA|\nrun|TestA|\npass|TestA|\noutput||FAIL\npass||";
    assert_eq!(list_results(table), ["Failed app::TestA"]);
}

#[test]
fn a_package_outside_a_module_is_named_without_the_slot() {
    for (import_path, expected) in
        [("_/my_slots/1", "."), ("_/my_slots/1/sum", "./sum"), ("example.com/a", "example.com/a")]
    {
        assert_eq!(make_import_path_relative(import_path, Path::new("/my slots/1")), expected);
    }
}

#[test]
fn options_are_added_where_go_accepts_them() {
    for (arguments, default_flags, expected) in [
        ("test ./...", "", Some("test -json -count=1 -run=P ./...")),
        ("-C a test -run X -count 3", "", Some("-C a test -json -run X -count 3")),
        (
            "test -C a -failfast . -args -x",
            "-count=2",
            Some("test -C a -json -failfast=false -run=P . -args -x"),
        ),
        ("test -c", "", None),
        ("test --bench=. ./...", "", None),
        ("test -json=false", "-json", None),
        ("test -C", "", None),
        ("vet test", "", None),
    ] {
        let command_line = CommandLine::parse(&split_arguments(arguments), default_flags);
        let actual = command_line.filter(CommandLine::is_recordable).map(|mut command_line| {
            command_line.select_tests("P");
            command_line.into_arguments().join(" ")
        });
        assert_eq!(actual.as_deref(), expected, "{arguments}");
    }
}

#[test]
fn a_selection_names_only_top_level_go_tests() {
    let names = ["TestB/a.*", "TestB", "ExampleA", "TestCase::test_a", "Test|.*", "adds"];
    let ids = names.map(|name| build_case(name, TestStatus::Failed).id);
    assert_eq!(build_run_pattern(&ids).unwrap(), "^(ExampleA|TestB)$");
    assert_eq!(build_run_pattern(&ids[3..]), None);
}

proptest! {
    #![proptest_config(build_fuzz_config())]

    #[test]
    fn corrupted_events_never_hide_a_failed_package(output in generate_mutations(format_events(FAILING_RUN))) {
        let output = [&output[..], b"\n", format_events("fail||").as_bytes()].concat();
        let (report, _) = parse_output(&output, LogFormat::Failures);
        prop_assert!(!report.errors.is_empty() || report.iter_with_status(TestStatus::Failed).next().is_some());
    }

    #[test]
    fn events_in_any_order_never_hide_a_failed_package(lines in Just(Vec::from_iter(FAILING_RUN.lines())).prop_shuffle()) {
        let results = list_results(&lines.join("\n"));
        prop_assert!(results.iter().any(|result| result.starts_with("Failed") || result.starts_with("the tests")));
    }
}
