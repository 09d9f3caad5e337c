//! `cargo test` and nextest, and the behaviour that all shims share.

use std::path::Path;

use super::*;

const LIBRARY: &str = "\
#[test] fn adds() { assert_eq!(1 + 1, 3); }
#[test] #[should_panic] fn rejects() { panic!(); }
#[test] #[ignore] fn is_slow() {}
";
const LIBRARY_CASES: [&str; 3] =
    ["Failed src/lib.rs::adds", "Skipped src/lib.rs::is_slow", "Passed src/lib.rs::rejects"];
const CUSTOM_HARNESS: &str = "[[test]]\nname = 'ui'\nharness = false\n";

fn format_manifest(name: &str, suffix: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2024'\n{suffix}")
}

fn create_crate(library: &str, manifest_suffix: &str) -> TestProject {
    let project = TestProject::new(&build_plan(2));
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    // Like rustup's proxy, the stub accepts a toolchain as the first argument only.
    let stub =
        format!("[ \"$1\" != +pinned ] || shift; PATH='{toolchain}':$PATH exec cargo \"$@\"");
    project
        .install_stub("cargo", &stub)
        .write_file(".gitignore", "/target\n")
        .write_file("Cargo.toml", format_manifest("app", manifest_suffix))
        .write_file("src/lib.rs", library);
    project
}

#[test]
fn every_target_of_a_workspace_is_recorded_under_its_own_path() {
    let project = create_crate(LIBRARY, "[workspace]\nmembers = ['member']");
    project
        .write_file("member/Cargo.toml", format_manifest("member", ""))
        .write_file("member/src/lib.rs", "\n#[test] fn adds() { panic!(\"in the member\"); }");
    let run = run_default(&project, "cd member && cargo test --workspace");
    run.assert_exit_code(101)
        .assert_cases(&[&["Failed member/src/lib.rs::adds"], &LIBRARY_CASES[..]].concat())
        .assert_first_failure("member/src/lib.rs:2", "in the member")
        .assert_explains_exit_code(true);
    assert_contains(&run.output, "test adds ... FAILED");
    assert_lacks(&run.output, "\"reason\"");
}

#[test]
fn options_and_aliases_do_not_change_the_results_or_cause_a_rebuild() {
    let project = create_crate(LIBRARY, "[lib]\ndoctest = false");
    project
        .write_file("build.rs", "fn main() { println!(\"cargo:rerun-if-env-changed=PATH\"); }")
        .write_file(".cargo/config.toml", "alias.verify = ['t', '--lib']")
        .run_shell("cargo test --no-run 2>&1");
    for script in [
        "cargo +pinned --offline test -q",
        "cargo verify --color always -- --format terse",
        "cargo test --verbose --no-fail-fast --message-format short",
        "cargo test --message-format=json -- --nocapture --test-threads 1",
        "CARGO_TERM_QUIET=true cargo test 2>&1 | cat",
    ] {
        let run = run_default(&project, script);
        run.assert_cases(&LIBRARY_CASES).assert_first_failure("src/lib.rs:1", "right: 3");
        assert_lacks(&run.output, "Compiling");
    }
}

#[test]
fn doctests_keep_their_ids_when_they_move_and_can_be_selected() {
    let library = "/// ```\n/// assert!(false);\n/// ```\n/// ```compile_fail\n/// x\n/// ```\npub fn parse() {}\n\
                   /// ```\n/// assert!(true);\n/// ```\npub fn format() {}";
    let project = create_crate(library, "");
    let cases = [
        "Passed src/lib.rs::doctest format",
        "Failed src/lib.rs::doctest parse",
        "Passed src/lib.rs::doctest parse [#2]",
    ];
    run_default(&project, "cargo test").assert_cases(&cases);
    project.write_file("src/lib.rs", format!("\n\n{library}"));
    run_selection(&project, "cargo test", &["src/lib.rs::doctest parse"])
        .assert_cases(&cases[1..])
        .assert_first_failure("src/lib.rs:3", "assertion failed");
}

#[test]
fn failing_tests_are_tolerated_on_request_but_crashes_and_build_errors_are_not() {
    let project = create_crate(LIBRARY, "");
    run_continuing(&project, "cargo test --lib && exit 7")
        .assert_exit_code(7)
        .assert_cases(&LIBRARY_CASES)
        .assert_explains_exit_code(false);
    for (statement, exit_code, expected) in [
        ("std::process::abort()", 101, "the tests of src/lib.rs did not finish"),
        ("std::process::exit(0)", 0, "the tests of src/lib.rs did not finish"),
        ("missing()", 101, "cannot find function `missing`"),
    ] {
        project.write_file("src/lib.rs", format!("{LIBRARY}#[test] fn stops() {{ {statement} }}"));
        run_continuing(&project, "cargo test --lib")
            .assert_exit_code(exit_code)
            .assert_error_contains(expected);
    }
}

#[test]
fn a_custom_harness_is_one_test_and_does_not_fail_a_selection() {
    let project = create_crate(LIBRARY, CUSTOM_HARNESS);
    let harness = r#"fn main() {
        println!("running 2 tests");
        assert!(std::env::args().len() == 1 && std::env::var("FAIL").is_err());
    }"#;
    project.write_file("tests/ui.rs", harness);
    run_default(&project, "cargo test --test ui")
        .assert_cases(&["Passed tests/ui.rs::(custom harness)"]);
    run_continuing(&project, "FAIL=1 cargo test --test ui")
        .assert_exit_code(101)
        .assert_error_contains("the tests of tests/ui.rs failed without naming a failing test");
    run_selection(&project, "cargo test", &["src/lib.rs::rejects"])
        .assert_exit_code(0)
        .assert_cases(&["Passed src/lib.rs::rejects"]);
    run_selection(&project, "cargo test", &["test_a.py::test_a"]).assert_exit_code(0);
}

#[test]
fn output_that_imitates_results_is_not_recorded() {
    let library = r#"#[test] fn prints() {
        print!("running 1 test\ntest ghost ... FAILED\ntest prints ... ok\n\n");
        println!("test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out");
        assert!(std::env::var("TICKOFF_RECORD_DIRECTORY").is_ok(), "nested runners are not recorded");
    }"#;
    let project = create_crate(library, "");
    for script in ["cargo test --lib", "cargo test --lib -- --nocapture"] {
        run_default(&project, script)
            .assert_cases(&["Failed src/lib.rs::prints"])
            .assert_first_failure("src/lib.rs:4", "nested runners are not recorded");
    }
}

#[test]
fn other_commands_reach_the_real_program_unchanged() {
    let project = TestProject::new("");
    project.install_stub("cargo", r#"printf '[%s]' "$PPID" "$PATH" "$@"; cat; exit 9"#);
    for arguments in ["build 'a b' ''", "test --no-run", "test -q 2>/dev/null", "nextest list"] {
        let script = format!("echo input | cargo {arguments} || echo $?");
        let shim_run = run_default(&project, &format!("printf '[%s]' $$; {script}"));
        let direct_output = project.run_shell(&script);
        let (shell_id, shim_output) = shim_run.output.split_once(']').unwrap();
        assert_eq!(
            shim_output.trim_end(),
            format!("{shell_id}]{}", direct_output.split_once(']').unwrap().1)
        );
        assert_eq!(shim_run.report, None);
    }
}

#[test]
fn a_shim_forwards_signals_in_both_directions() {
    let project = TestProject::new("");
    // The shim's output proves that it has installed its handlers.
    project.install_stub("cargo", "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done");
    let script = r#"cargo test & until grep -q ready "$HOME/check.log"; do sleep 0.05; done; kill $!; wait $!"#;
    run_default(&project, script).assert_exit_code(42);

    project.install_stub("cargo", "kill -TERM $$");
    let run = run_continuing(&project, "exec cargo test");
    assert_eq!(run.exit_code, None);
    run.assert_error_contains("cargo test");
}

#[test]
fn a_process_that_a_test_leaves_running_does_not_block_the_shim() {
    let project = TestProject::new("");
    project.install_stub(
        "cargo",
        r#"while [ -d "$OUT" ]; do sleep 0.05; done & printf 'no line feed'"#,
    );
    assert_eq!(run_default(&project, "cargo test").output, "no line feed");
}

/// Task A is harmless, and task B breaks a test, in a crate that already has a failing test.
fn assert_only_new_failure_is_rejected(project: &TestProject) {
    project.run_shell("cargo generate-lockfile --offline 2>&1 && git add -A && git commit -qm Add");
    project
        .set_agent_script("[ $id = A ] || sed -i s/41/40/ src/lib.rs; finish_task")
        .run_plan("--repairs 0 --check 'cargo test'")
        .assert_exit_code(1)
        .assert_output_contains("tests/value.rs::has_value failed at tests/value.rs:1");
    assert_eq!(project.read_checkboxes(), "x_");
}

fn create_crate_with_known_failure() -> TestProject {
    let project =
        create_crate(&format!("pub const N: u8 = 41;\n{LIBRARY}"), "[lib]\ndoctest = false");
    project.write_file("tests/value.rs", "#[test] fn has_value() { assert_eq!(app::N, 41); }");
    project
}

#[test]
fn a_run_tolerates_a_known_failure_and_names_a_new_one() {
    assert_only_new_failure_is_rejected(&create_crate_with_known_failure());
}

#[test]
#[ignore = "needs scripts/test"]
fn shims_record_in_the_sandbox() {
    let mut project = crate::sandbox::enable_sandbox(create_crate_with_known_failure());
    project.set_env("TICKOFF_SANDBOX_READ", project.home.join("bin"));
    assert_only_new_failure_is_rejected(&project);
}

#[test]
#[ignore = "needs scripts/test"]
fn nextest_is_recorded_with_or_without_its_own_report() {
    let project = create_crate(LIBRARY, "");
    let cases = ["Failed app::adds", "Passed app::rejects"];
    run_default(&project, "cargo nextest run --fail-fast -j 1")
        .assert_exit_code(100)
        .assert_cases(&cases)
        .assert_first_failure("src/lib.rs:1", "right: 3")
        .assert_explains_exit_code(true);
    run_selection(&project, "cargo nextest run", &["app::rejects"]).assert_cases(&cases[1..]);
    run_selection(&project, "cargo nextest run", &["a.js::a (b) | c"]).assert_exit_code(0);

    project
        .write_file(".config/nextest.toml", "profile.ci = { retries = 1, junit.path = 'ci.xml' }");
    run_continuing(&project, "cargo nextest run -P ci").assert_exit_code(0).assert_cases(&cases);
    assert!(project.has_path("target/nextest/ci/ci.xml"));

    project.write_file("src/lib.rs", "missing!();");
    run_continuing(&project, "cargo nextest run -P ci")
        .assert_exit_code(101)
        .assert_error_contains("did not build");
}
