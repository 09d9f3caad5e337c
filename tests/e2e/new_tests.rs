//! New tests on old code: `fail_to_pass`, its background job, and `--require-tests`.

use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::TestFleet;
use crate::scripted_check::read_evidence;
use crate::shell_suite::{CHECK, CHECK_WITH_REPORT, build_check_script, count_checks};
use crate::test_project::*;

const PROVING_TEST: &str = "test -f feature.sh";

fn create_project(task_count: u8) -> TestProject {
    let project = TestProject::new(&build_plan(task_count));
    project
        .write_file(".gitignore", "report.xml\n")
        .write_file("check.sh", build_check_script("check"))
        .write_file("tests/test_old.sh", "test -f check.sh\n")
        .run_shell("git add -A && git commit -qm 'Add tests'");
    project
}

/// Returns an agent script that adds the source file `feature.sh`, and a test with `test_body`.
fn build_agent_script(test_body: &str) -> String {
    format!(
        "echo 'echo feature' >feature.sh\ncat >tests/test_new.sh <<'END'\n{test_body}\nEND\n\
         emit_result 'OUTCOME: done'"
    )
}

/// Returns the status and `fail_to_pass` of the task `id`.
fn read_proof(project: &TestProject, id: &str) -> Value {
    let evidence = read_evidence(project, id);
    json!([evidence["status"], evidence["fail_to_pass"]])
}

#[test]
fn only_the_new_test_that_fails_on_the_old_code_proves_the_change() {
    let project = create_project(1);
    let script = build_agent_script(PROVING_TEST);
    project.set_agent_script(&format!("echo 'test -d tests' >tests/test_weak.sh\n{script}"));
    let output = project.run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
    output.assert_output_contains("proved by test_new");
    assert_eq!(read_proof(&project, "A"), json!(["proved", ["test_new"]]));
    assert_eq!(project.read_agent_calls(), "A");
    assert!(!project.has_slots());
}

#[test]
fn without_per_test_results_the_test_file_proves_the_change() {
    let project = create_project(1);
    project.set_agent_script(&build_agent_script(PROVING_TEST)).run_plan(CHECK).assert_exit_code(0);
    assert_eq!(read_proof(&project, "A"), json!(["proved", ["tests/test_new.sh"]]));
}

#[test]
fn a_test_that_passes_once_on_the_old_code_proves_nothing() {
    let flaky_test = r#"test -f feature.sh || ! mkdir "$OUT/failed""#;
    for check in [CHECK, CHECK_WITH_REPORT] {
        for test_body in ["test -d tests", flaky_test] {
            let project = create_project(1);
            project.set_agent_script(&build_agent_script(test_body));
            project.run_plan(check).assert_exit_code(0);
            assert_eq!(read_proof(&project, "A"), json!(["unproved", []]), "{check} {test_body}");
        }
    }
}

#[test]
fn a_change_without_tests_or_without_source_starts_no_further_check() {
    let add_test = "echo 'test -d tests' >tests/test_new.sh; emit_result 'OUTCOME: done'";
    for script in ["echo true >feature.sh; finish_task", add_test] {
        let project = create_project(1);
        project.set_agent_script(script).run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
        assert_eq!(read_proof(&project, "A"), json!(["unproved", []]), "{script}");
        assert_eq!(count_checks(&project), 2, "{script}");
    }
}

#[test]
fn a_test_that_hangs_on_the_old_code_times_out_and_proves_nothing() {
    let project = create_project(1);
    project.set_agent_script(&build_agent_script("test -f feature.sh || sleep 600"));
    let output = project.run_plan(CHECK).assert_exit_code(0);
    output.assert_output_contains("the new tests time out on the old code");
    assert_eq!(read_proof(&project, "A"), json!(["unmeasured", []]));
}

#[test]
fn a_setup_that_fails_on_the_old_code_proves_nothing() {
    let project = create_project(1);
    project.set_agent_script(&build_agent_script(PROVING_TEST));
    let setup = "--setup 'echo >>check.sh; test -f feature.sh || test ! -f tests/test_new.sh'";
    let output = project.run_plan(&format!("{CHECK} {setup}")).assert_exit_code(0);
    output.assert_output_contains("the setup fails on the old code");
    assert_eq!(read_proof(&project, "A"), json!(["unmeasured", []]));
}

#[test]
fn the_background_run_is_killed_for_a_landing_and_then_repeated() {
    let project = create_project(2);
    let blocking_test = r#"test -f feature.sh && exit
        test -f "$OUT/test.pid" && exit 1
        trap 'touch "$OUT/survived"' INT TERM
        echo $$ >"$OUT/test.pid"
        sleep 600; sleep 1; touch "$OUT/waited""#;
    project.set_agent_script(&format!(
        "if [ $id = B ]; then wait_until test -s \"$OUT/test.pid\"; finish_task; exit; fi\n{}",
        build_agent_script(blocking_test)
    ));
    project.run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
    assert!(!project.has_path("../out/waited"));
    assert_eq!(read_proof(&project, "A"), json!(["proved", ["test_new"]]));
    assert_eq!(read_proof(&project, "B"), json!(["unproved", []]));
}

#[test]
fn the_task_lands_first_and_an_interrupt_leaves_it_unmeasured() {
    let project = create_project(1);
    let blocking_test = r#"test -f feature.sh || { echo $$ >"$OUT/test.pid"; exec sleep 600; }"#;
    project.set_agent_script(&build_agent_script(blocking_test));
    let run = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    let test_pid = project.wait_for_pid("test.pid");
    assert_eq!(project.read_checkboxes(), "x");
    run.send_signal(Signal::INT).wait().assert_exit_code(130);
    assert!(!is_alive(test_pid));
    assert_eq!(read_proof(&project, "A"), json!(["unmeasured", []]));
}

#[test]
fn a_red_task_shares_the_proof_of_the_commit_that_lands_it() {
    for option in ["", "--require-tests"] {
        let project = create_project(2);
        project.set_agent_script(
            "case $id in
               A) echo 'test -f feature.sh' >tests/test_new.sh; emit_result 'OUTCOME: red: no feature';;
               B) echo true >feature.sh; emit_result 'OUTCOME: done';;
             esac",
        );
        project.run_plan(&format!("{CHECK_WITH_REPORT} {option}")).assert_exit_code(0);
        for id in ["A", "B"] {
            assert_eq!(read_proof(&project, id), json!(["proved", ["test_new"]]), "{option}");
        }
    }
}

#[test]
fn require_tests_returns_the_work_until_a_test_fails_without_it() {
    let project = create_project(1);
    project.set_agent_script(
        "echo true >feature.sh
         case $attempt in
           2) echo 'test -d tests' >tests/test_new.sh;;
           3) echo 'test -f feature.sh' >tests/test_new.sh;;
         esac
         emit_result 'OUTCOME: done'",
    );
    project.run_plan(&format!("{CHECK_WITH_REPORT} --require-tests")).assert_exit_code(0);
    assert_contains(&project.read_recording("A.1.instructions"), "a test that fails without it");
    assert_contains(&project.read_recording("A.2.prompt"), "adds or edits no test");
    assert_contains(&project.read_recording("A.3.prompt"), "also pass on the old code");
    assert_eq!(read_proof(&project, "A"), json!(["proved", ["test_new"]]));
    assert_contains(&project.run_shell("git log -1 --format=%B"), "Evidence: proved");
}

#[test]
fn work_that_require_tests_blocks_lands_without_it_and_without_an_agent() {
    let mut project = create_project(1);
    project.set_env("TICKOFF_REQUIRE_TESTS", "1").set_agent_script("touch feature.sh; finish_task");
    let output = project.run_plan(&format!("{CHECK} --repairs 0")).assert_exit_code(1);
    output.assert_output_contains("a test is required");
    assert_eq!(project.read_checkboxes(), "_");
    project.set_env("TICKOFF_REQUIRE_TESTS", "0").run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn require_tests_accepts_documentation_tests_alone_and_a_fixed_known_failure() {
    let project = create_project(3);
    project.commit_file("tests/test_known.sh", PROVING_TEST).set_agent_script(
        "case $id in
           A) echo Usage >README.md;;
           B) echo 'test -d tests' >tests/test_new.sh;;
           C) echo true >feature.sh;;
         esac
         emit_result 'OUTCOME: done'",
    );
    project.run_plan(&format!("{CHECK_WITH_REPORT} --require-tests")).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B C");
    assert_eq!(read_proof(&project, "A"), json!(["unproved", []]));
    assert_eq!(read_proof(&project, "C"), json!(["proved", ["test_known"]]));
}

#[test]
fn require_tests_rejects_source_code_while_no_check_is_detected() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!("mkdir tests\n{}", build_agent_script(PROVING_TEST)));
    let output = project.run_plan("--require-tests --repairs 0").assert_exit_code(1);
    output
        .assert_output_contains("no check is detected")
        .assert_output_contains("a test is required");
}

#[test]
fn a_run_that_needs_other_packages_waits_until_no_task_is_left() {
    let project = create_project(2);
    project.commit_file("requirements.txt", "old\n").set_agent_script(&format!(
        "if [ $id = B ]; then finish_task; exit; fi\necho new >requirements.txt\n{}",
        build_agent_script(r#"test -f feature.sh || { ls "$REPO" >>"$OUT/landed"; false; }"#)
    ));
    project.run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
    assert_eq!(read_proof(&project, "A"), json!(["proved", ["test_new"]]));
    let listings = project.read_recording("landed");
    assert_eq!(listings.matches("B.txt").count(), listings.matches("plan.md").count());
}

#[test]
fn inline_rust_tests_prove_a_change_to_an_existing_and_to_a_new_file() {
    let format_module = |value: u8, tests: &str| {
        format!("pub fn get() -> u8 {{ {value} }}\n#[cfg(test)]\nmod tests {{\n{tests}}}\n")
    };
    let old_test = "#[test]\nfn is_small() { assert!(super::get() < 9); }\n";
    let new_test = "#[test]\nfn is_two() { assert_eq!(super::get(), 2); }\n";
    let weak_test = "#[test]\nfn is_positive() { assert!(super::get() > 0); }\n";
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    let project = TestProject::new(&build_plan(2));
    project
        .install_stub("cargo", &format!("PATH='{toolchain}':$PATH exec cargo \"$@\""))
        .write_file(".gitignore", "/target\n/Cargo.lock\n")
        .write_file("Cargo.toml", "[package]\nname = 'app'\nedition = '2024'\n")
        .write_file("src/lib.rs", format_module(1, old_test))
        .write_file("../out/lib.rs", format_module(2, &[old_test, new_test, weak_test].concat()))
        .write_file("../out/other.rs", format_module(2, new_test))
        .run_shell("git add -A && git commit -qm 'Add a crate'");
    project.set_agent_script(
        r#"case $id in
             A) cp "$OUT/lib.rs" src;;
             B) cp "$OUT/other.rs" src; { echo 'pub mod other;'; cat "$OUT/lib.rs"; } >src/lib.rs;;
           esac
           emit_result 'OUTCOME: done'"#,
    );
    project.run_plan("--no-setup --check 'cargo test --lib' --require-tests").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B");
    assert_eq!(read_proof(&project, "A"), json!(["proved", ["src/lib.rs::tests::is_two"]]));
    assert_eq!(read_proof(&project, "B"), json!(["proved", ["src/lib.rs::other::tests::is_two"]]));
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_runs_the_new_tests_on_the_old_code() {
    for option in ["", "--require-tests"] {
        let fleet = TestFleet::new(&build_plan(1));
        let test_body = r#"test -f feature.sh || { echo "$WORKER" >"$OUT/host"; false; }"#;
        fleet.set_agent_script(&format!("mkdir tests\n{}", build_agent_script(test_body)));
        let _worker = fleet.start_ready_worker("one", "");
        let check = "--check 'test ! -d tests || sh tests/test_new.sh'";
        fleet.spawn_coordinator(&format!("{check} {option}")).wait().assert_exit_code(0);
        assert_eq!(read_proof(&fleet, "A"), json!(["proved", ["tests/test_new.sh"]]), "{option}");
        assert_eq!(fleet.read_recording("host"), "one\n");
    }
}
