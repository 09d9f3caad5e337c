//! The base check, flaky checks, the guard, red tasks and reviews.

use rustix::process::Signal;

use crate::test_project::*;

const TESTS: &str =
    "def test_adds():\n    assert add(1, 2) == 3\n\ndef test_halves():\n    assert half(4) == 2\n";

fn create_project_with_tests(plan: &str) -> TestProject {
    let project = TestProject::new(plan);
    project.commit_file("test_sums.py", TESTS).commit_file("test.sh", "test ! -f broken\n");
    project
}

#[test]
fn a_check_that_passes_through_weakened_tests_does_not_land() {
    let remove = "sed -i.bak 1,3d test_sums.py; rm *.bak";
    for (script, finding) in [
        (remove, "test_sums.py:1 removes the test `test_adds`"),
        (
            "(echo @pytest.mark.skip; cat test_sums.py) >x; mv x test_sums.py",
            "test_sums.py:2 skips the test `test_adds`",
        ),
        ("touch broken; echo 'exit 0' >test.sh", "test.sh:1 changes the check itself"),
        ("echo 'no-check = true' >tickoff.toml", "tickoff.toml:1 changes tickoff's settings"),
        ("echo KEY=1 >.env", ".env:1 adds a secret"),
    ] {
        let project = create_project_with_tests(&build_plan(1));
        project.set_agent_script(&format!("[ $attempt = 1 ] && {{ {script}; }}; finish_task"));
        project
            .run_plan("--check 'sh test.sh' --repairs 1")
            .assert_exit_code(1)
            .assert_output_contains(finding)
            .assert_output_contains("--no-guard");
        assert_contains(&project.read_recording("A.2.prompt"), finding);
        assert_eq!(project.read_checkboxes(), "_");

        project.write_file("plan.md", build_plan(1) + "  - tickoff: --no-guard\n");
        project
            .run_plan("--check 'sh test.sh'")
            .assert_exit_code(0)
            .assert_output_contains("no agent");
    }
    let project = create_project_with_tests("- [ ] Remove the obsolete test for adding\n");
    let result = project
        .set_agent_script(&format!("{remove}; finish_task"))
        .set_role_script("reviewer", "emit_result 'VERDICT: approve'")
        .run_plan("--check 'sh test.sh'");
    result.assert_exit_code(0).assert_output_contains("approved changes to test_sums.py");
}

#[test]
fn an_unrelated_verb_does_not_permit_removing_tests() {
    let project = create_project_with_tests("- [ ] A: Add a delete endpoint with tests\n");
    let result = project
        .set_agent_script("rm test_sums.py; finish_task")
        .run_plan("--check true --repairs 0");
    result.assert_exit_code(1).assert_output_contains("removes the test `test_adds`");
}

#[test]
fn each_part_of_a_project_is_checked_in_its_own_directory() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file("backend/go.mod", "")
        .commit_file("backend/main.go", "")
        .commit_file("frontend/Cargo.toml", "");
    project
        .install_stub("go", "test -f go.mod")
        .install_stub("cargo", "test -f Cargo.toml -a ! -f ../B.txt");
    project
        .run_plan("--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("(cd backend && go test ./...)");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn a_repair_that_restores_the_test_lands() {
    let project = create_project_with_tests(&build_plan(1));
    project.set_agent_script("if [ $attempt = 1 ]; then rm test_sums.py; else git checkout -q HEAD test_sums.py; fi; finish_task");
    project.run_plan("--check true").assert_exit_code(0).assert_output_contains("repair A");
    assert_eq!(project.read_file("test_sums.py"), TESTS);
}

#[test]
fn a_missing_setup_is_reported_before_any_repair_and_one_setting_fixes_it() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file(".gitignore", "local.cfg\ndeps/\n")
        .write_file("local.cfg", "")
        .write_file("deps/tool", "");
    let check =
        r#"--check 'until test -f "$OUT/A.pid"; do sleep 0.02; done; ls local.cfg deps/tool'"#;
    let result = project
        .set_agent_script("echo half >A.txt; block_forever")
        .run_plan(check)
        .assert_exit_code(1);
    result
        .assert_output_contains("fails before any task has landed")
        .assert_output_contains("a slot has no deps; install")
        .assert_output_contains("--link local.cfg");
    assert_eq!(
        (project.read_agent_calls(), project.read_saved_file("A.txt")),
        ("A".into(), "half".into())
    );

    project
        .set_agent_script("finish_task")
        .run_plan(&format!("{check} --link deps,local.cfg"))
        .assert_exit_code(0);
    assert_eq!(project.run_shell("git ls-files"), ".gitignore\nA.txt\nB.txt\nplan.md");
}

#[test]
fn in_place_a_failing_base_check_starts_no_agent() {
    let project = TestProject::without_git(&build_plan(1));
    project
        .run_plan("--check false")
        .assert_exit_code(1)
        .assert_output_contains("fails before any task");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn one_of_several_detected_checks_that_fails_on_the_base_stops_the_run() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("Cargo.toml", "").commit_file("go.mod", "").commit_file("main.go", "");
    project.install_stub("cargo", "echo no linker; exit 1").install_stub("go", "test ! -f B.txt");
    let result = project
        .run_plan("--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("check cargo test --workspace && go test ./... (detected)");
    result
        .assert_output_contains("fails before any task has landed")
        .assert_output_contains("| no linker");
    assert_eq!(project.read_checkboxes(), "__");
    project.run_plan("--no-check").assert_exit_code(0);
}

#[test]
fn a_flaky_failure_starts_no_repair_and_a_check_cannot_pass_on_its_own_output() {
    let project = TestProject::new(&build_plan(1));
    let flaky = r#"--check 'test ! -f A.txt -o -f "$OUT/ran" || { touch "$OUT/ran"; false; }'"#;
    project.run_plan(flaky).assert_exit_code(0).assert_output_contains("the check is flaky");
    assert_eq!(project.read_agent_calls(), "A");
    let project = TestProject::new(&build_plan(1));
    project
        .run_plan("--repairs 0 --check 'test ! -f A.txt -o -f ran || { touch ran; false; }'")
        .assert_exit_code(1);
}

#[test]
fn a_check_at_the_end_decides_the_last_tick() {
    let project = TestProject::new(&build_plan(3));
    let check = r#"--check-at end --check 'echo >>"$OUT/checks"; ls fixed'"#;
    project
        .run_plan(&format!("{check} -n 2"))
        .assert_exit_code(0)
        .assert_output_contains("not checked yet");
    assert!(!project.has_path("../out/checks"));
    project
        .set_agent_script("[ $attempt = 2 ] && touch fixed; finish_task")
        .run_plan(check)
        .assert_exit_code(0)
        .assert_output_contains("repair C");
}

#[test]
fn the_setup_runs_again_when_the_lock_file_changes_and_its_failure_is_repaired() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file(".gitignore", "node_modules\n")
        .commit_file("package.json", "{}")
        .commit_file("package-lock.json", "1");
    project.install_stub("npm", r#"grep -qv bad package-lock.json && cp package-lock.json node_modules && cat node_modules >>"$OUT/installs""#);
    project.set_agent_script("case $id$attempt in B1) printf bad >package-lock.json ;; B2) printf 2 >package-lock.json ;; esac; finish_task");
    project
        .run_plan("--order file --no-base-check --check 'cmp node_modules package-lock.json'")
        .assert_exit_code(0)
        .assert_output_contains("setup npm ci");
    assert_eq!(
        (project.read_recording("installs"), project.read_agent_calls()),
        ("112".into(), "A B B".into())
    );
}

#[test]
fn a_detected_install_never_runs_through_a_link_or_in_place() {
    for arguments in ["--link node_modules", "--in-place", "--no-setup"] {
        let project = TestProject::new(&build_plan(1));
        project
            .commit_file(".gitignore", "node_modules\n")
            .commit_file("package.json", "{}")
            .commit_file("package-lock.json", "");
        project
            .write_file("node_modules/mine", "")
            .install_stub("npm", "exit 1")
            .run_plan(arguments)
            .assert_exit_code(0);
    }
}

#[test]
fn init_writes_what_is_detected_and_overwrites_nothing() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("Makefile", "test:\n\ttrue\n")
        .run_tickoff("init")
        .assert_exit_code(0)
        .assert_output_contains("check: make test");
    project.run_plan("--dry-run").assert_output_contains("Check: make test");
    let uncommented = project
        .read_file("tickoff.toml")
        .replace("# jobs", "jobs")
        .replace("# setup", "setup")
        .replace("# max", "max");
    project
        .write_file("tickoff.toml", &uncommented)
        .run_plan("--dry-run")
        .assert_exit_code(0)
        .assert_output_contains("Setup: make install");
    project.run_tickoff("init").assert_exit_code(2).assert_output_contains("edit that file");
    assert_eq!(project.read_file("tickoff.toml"), uncommented);
}

/// A adds a test that C makes pass.
const RED: &str = "echo $id >$id.txt; case $id in A | B) emit_result \"NOTE: from $id\\nOUTCOME: red: C is missing\" ;; *) emit_result 'OUTCOME: done' ;; esac";
const NEEDS_C: &str = "--check 'test ! -f A.txt -o -f C.txt'";

#[test]
fn red_tasks_land_as_one_commit_with_the_task_that_makes_them_pass() {
    for mode in ["", "--in-place"] {
        let project = TestProject::new(&build_plan(4));
        let result = project
            .set_agent_script(RED)
            .run_plan(&format!("{NEEDS_C} {mode}"))
            .assert_exit_code(0);
        result
            .assert_output_contains("held A")
            .assert_output_contains("4 tasks")
            .assert_output_lacks("blocked");
        assert_eq!(
            (project.read_agent_calls(), project.read_checkboxes()),
            ("A B C D".into(), "xxxx".into())
        );
        assert_contains(&project.read_file("plan.md"), "Do A\n  - Note: from A\n");
        assert_contains(
            &project.read_recording("C.1.prompt"),
            "A: Do A\\\", which is red for now: C is missing",
        );
        if mode.is_empty() {
            assert_eq!(
                (project.read_commit_subjects(), project.list_saved_refs()),
                ("Start|Do C|Do D".into(), String::new())
            );
            assert_eq!(
                project
                    .run_shell("git log -1 --format='%(trailers:key=Tickoff-Task)' HEAD^")
                    .lines()
                    .count(),
                3
            );
            assert_eq!(project.run_shell("git show HEAD^:plan.md | grep -c '\\[x'"), "3");
        }
    }
}

#[test]
fn a_task_that_is_still_red_at_the_end_is_blocked_and_a_later_run_continues_from_it() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script(RED)
        .run_plan(NEEDS_C)
        .assert_exit_code(1)
        .assert_output_contains("blocked: A")
        .assert_output_contains("blocked: B");
    assert_eq!(project.read_commit_subjects(), "Start");
    project.write_file("plan.md", build_plan(3)).run_plan(NEEDS_C).assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_commit_subjects()),
        ("A B C".into(), "Start|Do C".into())
    );
}

#[test]
fn red_work_survives_a_kill_and_goes_to_the_task_that_names_it() {
    let project =
        TestProject::new("- [ ] A: a\n- [ ] D: d _Depends: none_\n- [ ] C: c _Depends: A_\n");
    let process = project
        .set_agent_script(&format!("[ $id = C ] && block_forever; {RED}"))
        .spawn_tickoff(&format!("plan.md {NEEDS_C}"));
    project.wait_for_pid("C.pid");
    process.wait_for_output("landed D");
    process.send_signal(Signal::KILL).wait();
    assert_eq!(project.read_checkboxes(), "_x_");
    project.set_agent_script(RED).run_plan(NEEDS_C).assert_exit_code(0);
    assert_eq!((project.read_agent_calls(), project.has_path("A.txt")), ("A D C C".into(), true));
}

#[test]
fn a_red_test_that_passes_lands_alone_and_the_next_task_may_not_drop_one_that_fails() {
    TestProject::new(&build_plan(1))
        .set_agent_script(RED)
        .run_plan("--check true")
        .assert_exit_code(0);
    let project = TestProject::new(&build_plan(2));
    project.write_file("../out/test_a.py", TESTS);
    project.set_agent_script(r#"if [ $id = A ]; then cp "$OUT/test_a.py" .; emit_result 'OUTCOME: red'; else rm test_a.py; finish_task; fi"#);
    project
        .run_plan("--repairs 0 --check '! test -f test_a.py'")
        .assert_exit_code(1)
        .assert_output_contains("removes the test `test_adds`");
}

#[test]
fn a_reviewer_sees_the_task_and_the_diff_and_its_findings_are_repaired() {
    let project = TestProject::new(&format!("Secret prose.\n\n{}", build_plan(1)));
    project.set_agent_script("echo try $attempt >A.txt; emit_result 'My excuse.\\nOUTCOME: done'");
    project.set_role_script(
        "reviewer",
        "touch vandalism; if grep -q 'try 2' A.txt; then emit_result 'VERDICT: approve'; else emit_result 'A.txt:1 is wrong.\\nVERDICT: changes'; fi",
    );
    let result =
        project.run_plan(r#"--reviewer strict --no-base-check --check 'echo >>"$OUT/checks"'"#);
    result
        .assert_exit_code(0)
        .assert_output_contains("the reviewer asks for changes")
        .assert_output_contains("$1.00");
    assert_eq!(
        (project.read_agent_calls(), project.has_path("vandalism")),
        ("A review-A A review-A".into(), false)
    );
    assert_eq!(project.read_recording("checks").len(), 2, "approved work is not checked again");
    assert_contains(&project.read_recording("A.2.prompt"), "A.txt:1 is wrong.");
    let seen = ["prompt", "instructions", "args"]
        .map(|part| project.read_recording(&format!("review-A.1.{part}")))
        .concat();
    ["Do A", "+try 2", "Secret prose", "My excuse", "--tools\nRead,Grep,Glob\n", "--model\nstrict"]
        .into_iter()
        .for_each(|part| assert_contains(&seen, part));
    assert_lacks(&seen, "--resume");
}

#[test]
fn a_review_that_fails_or_has_no_verdict_is_not_an_approval() {
    for reviewer in
        ["exit 1", "emit_result 'Looks good to me'", "emit_result 'VERDICT: approve'; exit 1"]
    {
        let project = TestProject::new(&build_plan(1));
        project
            .set_role_script("reviewer", reviewer)
            .run_plan("--review --retries 0")
            .assert_exit_code(1)
            .assert_output_contains("the review has no verdict");
        assert_eq!(project.read_checkboxes(), "_");
        project
            .set_role_script("reviewer", "emit_result 'VERDICT: approve'")
            .run_plan("--review")
            .assert_exit_code(0);
        assert_eq!(project.read_agent_calls().split(' ').filter(|call| *call == "A").count(), 1);
    }
    TestProject::without_git(&build_plan(1))
        .run_plan("--review")
        .assert_exit_code(2)
        .assert_output_contains("--review requires a diff");
}

#[test]
fn the_work_of_a_deleted_red_task_returns_to_the_agent_that_continued_it() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        r#"case $id$attempt in
          A1) touch red; emit_result 'OUTCOME: red: it fails' ;;
          B1) echo '- [ ] B: Do B' >"$REPO/plan.md"; finish_task ;;
          B2) rm red; finish_task ;;
        esac"#,
    );
    project
        .run_plan("--check 'test ! -e red -o -e B.txt'")
        .assert_exit_code(0)
        .assert_output_contains("deleted task");
    assert_eq!((project.has_path("red"), project.has_path("B.txt")), (false, true));
}
