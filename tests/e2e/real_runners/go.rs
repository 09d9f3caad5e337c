//! `go test`.

use std::path::Path;

use super::*;

const TESTS: &str = r#"func TestAdd(t *testing.T) {
    t.Run("two numbers", func(t *testing.T) { t.Error("1 != 2") })
    t.Run("slow", func(t *testing.T) { t.Skip() })
}
func TestPrint(t *testing.T) { fmt.Print("--- FAIL: TestGhost (0.00s)\nno line feed") }"#;
const CASES: [&str; 4] = [
    "Failed example.com/app/sum::TestAdd",
    "Skipped example.com/app/sum::TestAdd/slow",
    "Failed example.com/app/sum::TestAdd/two_numbers",
    "Passed example.com/app/sum::TestPrint",
];

fn write_tests(project: &TestProject, tests: &str) {
    let header = r#"package sum; import ("fmt"; "os"; "testing"); var _, _ = fmt.Print, os.Exit"#;
    project.write_file("sum/sum_test.go", format!("{header}\n{tests}\n"));
}

fn create_module(tests: &str) -> TestProject {
    let mut project = TestProject::new("");
    // Saves compiling the standard library for each test.
    project.set_env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"));
    project
        .write_file("go.mod", "module example.com/app\ngo 1.18\n")
        .write_file("app.go", "package app");
    write_tests(&project, tests);
    project
}

#[test]
#[ignore = "needs scripts/test"]
fn subtests_are_recorded_in_every_output_format() {
    let project = create_module(TESTS);
    for (script, expected_output) in [
        ("go test -failfast ./...", "--- FAIL: TestAdd/two_numbers"),
        ("cd sum && go test -v", "=== RUN   TestAdd\n"),
        ("go test ./... -json 2>/dev/null", r#""Action":"fail""#),
    ] {
        let run = run_default(&project, script);
        run.assert_exit_code(1).assert_cases(&CASES).assert_explains_exit_code(true);
        assert_eq!(run.get_report().cases[2].location.as_deref(), Some("sum/sum_test.go:3"));
        assert_contains(&run.output, expected_output);
    }
    run_continuing(&project, "go test ./... && exit 7").assert_exit_code(7).assert_cases(&CASES);
}

#[test]
#[ignore = "needs scripts/test"]
fn cached_results_are_recorded_but_a_selection_runs_again() {
    let project = create_module(
        r#"func TestPath(t *testing.T) { os.Getenv("PATH") }; func TestOther(t *testing.T) {}"#,
    );
    let cases = ["Passed example.com/app/sum::TestOther", "Passed example.com/app/sum::TestPath"];
    run_default(&project, "go test ./...").assert_cases(&cases);
    let run = run_default(&project, "go test ./...");
    assert_contains(&run.assert_cases(&cases).output, "ok  \texample.com/app/sum\t(cached)\n");
    for _ in 0..2 {
        let run = run_selection(&project, "go test ./...", &["example.com/app/sum::TestPath"]);
        assert_lacks(&run.assert_cases(&cases[1..]).output, "(cached)");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn panics_and_build_failures_are_never_tolerated() {
    let project = create_module("");
    for (function, expected_error, expected_output) in [
        (r#"TestZ(t *testing.T) { panic("no value") }"#, "did not finish", "panic: no value"),
        ("TestZ(t *testing.T) { os.Exit(1) }", "did not finish", "1 != 2"),
        ("TestZ(t *testing.T) { missing() }", "did not build", "undefined: missing"),
        (r#"TestZ(t *testing.T) { fmt.Printf("%d", "a") }"#, "go vet rejected", "wrong type"),
    ] {
        write_tests(&project, &format!("{TESTS}\nfunc {function}"));
        let run = run_continuing(&project, "go test ./...");
        assert_ne!(run.exit_code, Some(0), "{function}");
        run.assert_error_contains(expected_error).assert_explains_exit_code(false);
        assert_contains(&run.output, expected_output);
    }
}
