//! Checks, conflicts, hooks and signing.

use crate::test_project::*;

#[test]
fn work_tick_notes_and_trailer_are_one_commit() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script(r"finish_task 'NOTE: see A.txt\nCOMMIT: Write the A file'")
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(
        project.run_shell("git show --format=%s --name-only"),
        "Write the A file\n\nA.txt\nplan.md"
    );
    assert_eq!(
        project.run_shell("git log -1 --format='%(trailers:key=Tickoff-Task,valueonly)'"),
        "a-do-a-36046b9971"
    );
    assert_eq!(project.run_shell("git show HEAD:plan.md"), "- [x] A: Do A\n  - Note: see A.txt");
    assert_eq!(project.read_git_status(), "");
}

#[test]
fn the_check_sees_the_merged_tree() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file("lib.sh", "old() { :; }\n")
        .commit_file("test.sh", "set -e; . ./lib.sh; test ! -f caller.sh || . ./caller.sh\n");
    project.set_agent_script(
        r#"case $id$attempt in
          A1) wait_until test -f "$OUT/B.1.prompt"; echo 'new() { :; }' >lib.sh ;;
          B1) echo old >caller.sh; wait_until has_landed A.txt ;;
          B2) grep -q new lib.sh && echo new >caller.sh ;;
        esac; finish_task"#,
    );
    project.run_plan("-j 2 --order free --check 'sh test.sh'").assert_exit_code(0);
    // bash, which is `sh` on macOS, has a longer message than dash.
    let prompt = project.read_recording("B.2.prompt").replace("command not found", "not found");
    assert_contains(&prompt, "old: not found");
    project.run_shell(
        "for commit in $(git rev-list main~2..main); do git checkout -q $commit; sh test.sh; done",
    );
}

/// Creates tasks A and B that rewrite the same line. B finishes after A has landed.
fn create_conflicting_project(repair: &str) -> TestProject {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("shared.txt", "start\n").set_agent_script(&format!(
        r#"case $id$attempt in
          A1) wait_until test -f "$OUT/B.1.prompt"; echo A >shared.txt ;;
          B1) echo B >shared.txt; wait_until has_landed A.txt ;;
          *) {repair} ;;
        esac; finish_task"#
    ));
    project
}

#[test]
fn a_conflict_returns_to_the_agent() {
    let project =
        create_conflicting_project("grep -q '^<<<<<<<' shared.txt && echo AB >shared.txt");
    project
        .run_plan("-j 2 --order free")
        .assert_exit_code(0)
        .assert_output_contains("merge conflict in shared.txt");
    assert_eq!(project.read_file("shared.txt"), "AB\n");
}

#[test]
fn conflict_markers_never_land() {
    let project = create_conflicting_project("git mv shared.txt moved.txt");
    project.write_file("notes/mine.txt", "mine");
    project
        .run_plan("-j 2 --order free")
        .assert_exit_code(1)
        .assert_output_contains("after 2 repairs")
        .assert_output_contains(&project.list_saved_refs());
    assert_eq!(
        (project.read_checkboxes(), project.read_file("shared.txt")),
        ("x_".into(), "A\n".into())
    );
    assert_eq!(project.read_file("notes/mine.txt"), "mine");

    project
        .set_agent_script("finish_task")
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("merge conflict in moved.txt");
    assert!(!project.has_path("moved.txt"));
}

#[test]
fn the_agents_side_of_a_binary_conflict_stays_reachable() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"[ $attempt = 1 ] || { emit_result 'OUTCOME: blocked: which?'; exit; }
           printf 'agent\0' >blob; cd "$REPO"; printf 'user\0' >blob; git add blob; git commit -qm Blob
           emit_result 'OUTCOME: done'"#,
    );
    project.run_plan("").assert_exit_code(1).assert_output_contains("merge conflict in blob");
    assert_contains(
        &project.run_shell(&format!("git rev-list --objects {}", project.list_saved_refs())),
        &project.run_shell(r"printf 'agent\0' | git hash-object --stdin"),
    );
    project
        .set_agent_script("emit_result 'OUTCOME: blocked: which?'")
        .run_plan("")
        .assert_exit_code(1);
    assert_contains(&project.read_recording("A.1.prompt"), "Your work conflicts");
}

#[test]
fn a_check_that_keeps_failing_blocks_the_task_and_runs_first_in_the_next_run() {
    let project = TestProject::new(&build_plan(1));
    let check =
        r#"--no-base-check --check 'touch litter; echo needs a database; test -f "$OUT/database"'"#;
    project
        .run_plan(check)
        .assert_exit_code(1)
        .assert_output_contains("| needs a database")
        .assert_output_contains("full output: ");
    assert_eq!(
        (project.read_agent_calls(), project.read_commit_subjects()),
        ("A A A".into(), "Start".into())
    );
    project
        .write_file("../out/database", "")
        .run_plan(check)
        .assert_exit_code(0)
        .assert_output_contains("no agent");
    assert_eq!((project.read_agent_calls(), project.has_path("litter")), ("A A A".into(), false));
}

#[test]
fn a_check_has_a_timeout() {
    let project = TestProject::new(&build_plan(1));
    project
        .run_plan("--check 'sleep 600' --check-timeout 2s --repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("timed out after 2s");
}

#[test]
fn a_hooks_rejection_starts_a_repair() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        ".git/hooks/pre-commit",
        "! git diff --cached | grep TODO || { echo 'no TODOs please'; exit 1; }",
    );
    project.set_agent_script(
        "if [ $attempt = 1 ]; then echo TODO >code; touch kept; else echo fine >code; fi; finish_task",
    );
    project.run_plan("").assert_exit_code(0);
    assert_contains(&project.read_recording("A.2.prompt"), "no TODOs please");
    assert!(project.has_path("kept"));
}

#[test]
fn what_a_hook_reformats_is_kept() {
    let project = TestProject::new(&build_plan(1));
    project
        .write_script(".git/hooks/pre-commit", "grep -q tidy code || { echo tidy >code; exit 1; }");
    project
        .set_agent_script("[ $attempt = 1 ] && echo messy >code; emit_result 'OUTCOME: done'")
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_lacks("warning");
    assert_eq!(project.read_file("code"), "tidy\n");
}

#[test]
fn the_check_tests_the_commit_and_not_the_files_that_a_hook_left() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(".git/hooks/pre-commit", "touch unstaged; touch staged; git add staged");
    project
        .run_plan("--no-base-check --check 'test -f staged && test ! -f unstaged'")
        .assert_exit_code(0);
}

#[test]
fn a_refused_message_can_be_repaired() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(".git/hooks/commit-msg", r#"grep -q '^JIRA-1' "$1""#);
    project.set_agent_script(
        "if [ $attempt = 1 ]; then finish_task; else emit_result 'COMMIT: JIRA-1 Do it\\nOUTCOME: done'; fi",
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|JIRA-1 Do it");
}

#[test]
fn subjects_follow_a_conventional_history() {
    let project = TestProject::new("- [ ] T001 [P] Fix the parser\n");
    project.run_shell("git commit -q --amend -m 'chore: start'");
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "chore: start|fix: fix the parser");
}

fn create_project_with_signer(program: &str) -> TestProject {
    let project = TestProject::new(&build_plan(2));
    project
        .install_stub("signer", program)
        .run_shell("git config commit.gpgSign true; git config gpg.program signer");
    project
}

#[test]
fn commits_are_signed() {
    let project = create_project_with_signer(
        r"cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED x\n' >&2
        printf -- '-----BEGIN PGP SIGNATURE-----\nx\n-----END PGP SIGNATURE-----\n'",
    );
    project.run_plan("").assert_exit_code(0);
    assert_contains(&project.run_shell("git cat-file commit HEAD"), "gpgsig");
}

#[test]
fn signing_that_fails_or_hangs_stops_the_run_and_keeps_the_work() {
    for program in ["exit 1", "sleep 600"] {
        let project = create_project_with_signer(program);
        project
            .run_plan("--order free --check-timeout 2s")
            .assert_exit_code(1)
            .assert_output_contains("signing");
        assert_eq!(
            (project.read_agent_calls(), project.read_saved_file("A.txt")),
            ("A".into(), "A".into())
        );
    }
}

#[test]
fn the_users_conflicting_edit_delays_the_task_until_it_is_resolved() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("shared.txt", "start\n");
    project.set_agent_script(
        r#"if [ $id = A ]; then echo agent >shared.txt; echo user >"$REPO/shared.txt"; fi; finish_task"#,
    );
    project
        .run_plan("--order free")
        .assert_exit_code(1)
        .assert_output_contains("your uncommitted shared.txt");
    assert_eq!(
        (project.read_checkboxes(), project.read_file("shared.txt")),
        ("_x".into(), "user\n".into())
    );
    assert_eq!(project.read_git_status(), " M shared.txt");

    project.run_shell("git checkout shared.txt");
    project.run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_file("shared.txt")),
        ("A B".into(), "agent\n".into())
    );
}

#[test]
fn the_users_other_files_are_not_modified() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("edited", "1")
        .write_file("edited", "2")
        .write_file("staged", "1")
        .write_file("untracked", "1")
        .run_shell("git add staged");
    let before = project.read_git_status();
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("without your uncommitted edited, staged, untracked");
    assert_eq!(project.read_git_status(), before);
}

#[test]
fn a_branch_that_moves_during_the_check_is_checked_again() {
    let project = TestProject::new(&build_plan(1));
    project.write_script("../out/check", r#"echo >>"$OUT/checks"; test -f late || { cd "$REPO"; touch late; git add late; git commit -qm Late; }"#);
    project.run_plan("--check '$OUT/check'").assert_exit_code(0);
    assert_eq!(
        (project.read_commit_subjects(), project.read_recording("checks").len()),
        ("Start|Late|Do A".into(), 2)
    );
}

#[test]
fn a_commit_that_the_user_drops_does_not_reappear() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("regret", "")
        .set_agent_script(r#"git -C "$REPO" reset -q --hard HEAD^; finish_task"#)
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(
        (project.read_commit_subjects(), project.has_path("regret")),
        ("Start|Do A".into(), false)
    );
}

#[test]
fn work_still_lands_on_its_branch_after_the_user_switches() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script(r#"[ $id = A ] && git -C "$REPO" switch -qc other; finish_task"#)
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(
        (project.read_commit_subjects(), project.read_agent_calls()),
        ("Start|Do A|Do B".into(), "A B".into())
    );
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status()),
        ("__".into(), String::new())
    );
}

#[test]
fn nothing_lands_during_the_users_rebase() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"GIT_SEQUENCE_EDITOR='echo break >' git -C "$REPO" rebase -qi HEAD >/dev/null; finish_task"#,
    );
    project.run_plan("").assert_exit_code(1).assert_output_contains("a git rebase is in progress");
    assert_eq!(project.read_commit_subjects(), "Start");
}

#[test]
fn a_hook_may_reformat_the_plan_without_staging_it() {
    let project = TestProject::new("* [ ] A: a\n");
    project
        .write_script(".git/hooks/pre-commit", "echo '- [x] A: a' >plan.md")
        .run_plan("")
        .assert_exit_code(0);
}
