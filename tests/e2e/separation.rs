//! Which files of a real change are restored when the old tests run on the new code.

use crate::test_project::*;

/// Returns a project whose check reaches a test, and through it a shell program, by nested scripts.
fn create_project() -> TestProject {
    let project = TestProject::new(&build_plan(1));
    project
        .write_file(
            "ci.sh",
            "echo run >>\"$OUT/checks\"\nsh \"$(dirname \"$0\")/tools/inner.sh\"\n",
        )
        .write_file(
            "tools/inner.sh",
            "set -e\nfor test in tests/*.sh; do sh $test; done\nsh tests/sum.sh\n",
        )
        .write_file("tests/sum.sh", "sh calc.sh 2 3 | cmp - tests/sum.golden\n")
        .write_file("tests/sum.golden", "5\n")
        .write_file("calc.sh", "echo $(($1 + $2))\n")
        .run_shell("git add -A && git commit -qm 'Add tests'");
    project
}

/// Runs an agent that executes `script`, and returns the number of checks and the agents' calls.
fn run_agent(project: &TestProject, script: &str, expected_exit_code: i32) -> (usize, String) {
    project.set_agent_script(&format!("{script}; finish_task"));
    project.run_plan("--check 'sh ci.sh' --repairs 0").assert_exit_code(expected_exit_code);
    (project.read_recording("checks").lines().count(), project.read_agent_calls())
}

#[test]
fn a_changed_shell_program_with_a_new_test_needs_no_run_of_the_old_tests() {
    let script = "echo 'echo $(($2 + $1))' >calc.sh; echo 'sh calc.sh 0 0' >tests/zero.sh";
    // The check runs on the base, on the commit, and with the new test on the old code.
    assert_eq!(run_agent(&create_project(), script, 0), (3, "A".into()));
}

#[test]
fn the_old_golden_file_is_compared_with_the_new_shell_program() {
    let project = create_project();
    let (_, calls) = run_agent(&project, "echo 'echo 6' >calc.sh; echo 6 >tests/sum.golden", 1);
    assert_eq!(calls, "A review-A");
    let prompt = project.read_recording("review-A.1.prompt");
    assert_contains(&prompt, "tests/sum.golden");
    assert_contains(&prompt, "+6");
}

#[test]
fn a_nested_script_that_ignores_failures_is_reviewed_even_if_no_test_fails() {
    let project = create_project();
    let (_, calls) = run_agent(&project, "echo true >>tools/inner.sh", 1);
    assert_eq!(calls, "A review-A");
    assert_contains(&project.read_recording("review-A.1.prompt"), "changes the check itself");
}

#[test]
fn a_changed_binary_fixture_is_described_to_the_reviewer() {
    let project = create_project();
    let script = r#"printf '%s\n' "printf '\0'" >calc.sh; printf '\0' >tests/sum.golden"#;
    assert_eq!(run_agent(&project, script, 1).1, "A review-A");
    assert_contains(&project.read_recording("review-A.1.prompt"), "Before: 2 bytes");
}

#[test]
fn the_old_inline_rust_tests_run_on_the_new_source() {
    const LIBRARY: &str = "pub fn total() -> u8 { 5 }\n\n\
        #[cfg(test)]\nmod tests {\n    #[test]\n    fn is_five() { assert_eq!(super::total(), 5); }\n}\n";
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("lib.rs", LIBRARY)
        .set_agent_script("tr 5 6 <lib.rs >new; mv new lib.rs; finish_task");
    // Like the test in the file, this check compares the two numbers.
    project.commit_file(
        "check.sh",
        "cp lib.rs \"$OUT/last\"\ntest $(grep -o '[56]' lib.rs | uniq | wc -l) = 1\n",
    );
    project.run_plan("--check 'sh check.sh' --repairs 0").assert_exit_code(1);
    assert_eq!(project.read_recording("last"), LIBRARY.replacen('5', "6", 1));
    assert_eq!(project.read_agent_calls(), "A review-A");
}
