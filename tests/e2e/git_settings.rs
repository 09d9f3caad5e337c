//! Settings and attributes with which git would hide work, lose it, or report it falsely.

use crate::git_edge_cases::create_project_with_submodule;
use crate::test_project::*;

#[test]
fn a_new_file_in_a_submodule_blocks_the_task_even_if_git_is_configured_to_ignore_it() {
    for setting in [
        "git config --global status.showUntrackedFiles no",
        "git submodule -q deinit --all; rm -rf .git/modules; git config submodule.vendor/lib.update none",
    ] {
        let project = create_project_with_submodule(&build_plan(1));
        project.run_shell(setting);
        project
            .set_agent_script("touch vendor/lib/new.c; finish_task")
            .run_plan("")
            .assert_exit_code(1)
            .assert_output_contains("the submodule vendor/lib");
        assert!(project.has_path("../my project-tickoff-1/vendor/lib/new.c"), "{setting}");
    }
}

#[test]
fn a_submodule_that_updates_by_merging_does_not_undo_the_users_pin() {
    let project = create_project_with_submodule(&build_plan(2));
    project.run_shell("git -C vendor/lib commit -q --allow-empty -m Newer; git config -f .gitmodules submodule.vendor/lib.update merge; git commit -qam Newer");
    let pin = r#"cd "$REPO"; git -C vendor/lib checkout -q HEAD~; git commit -qam Older"#;
    project
        .set_agent_script(&format!("[ $id = B ] || ({pin}); finish_task"))
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(project.run_shell("git show --format= --name-only"), "B.txt\nplan.md");
}

#[test]
fn a_submodule_that_diffs_ignore_is_still_undone() {
    let project = create_project_with_submodule(&build_plan(1));
    project.run_shell("git -C vendor/lib commit -q --allow-empty -m Newer; git commit -qam Newer; git config submodule.vendor/lib.ignore all");
    project
        .set_agent_script("git -C vendor/lib checkout -q HEAD~; finish_task")
        .run_plan("")
        .assert_exit_code(0);
    project.run_tickoff("undo A").assert_exit_code(0);
    let pins = project.run_shell(
        "git rev-parse main~2:vendor/lib main~:vendor/lib main:vendor/lib | uniq | wc -l",
    );
    assert_eq!(pins.trim(), "3");
}

#[test]
fn no_conflict_marker_lands_in_a_file_that_is_not_diffed() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitattributes", "lock -diff\n").commit_file("lock", "old\n");
    let conflict = r#"echo ours >lock; cd "$REPO"; echo theirs >lock; git commit -qam Theirs"#;
    project.set_agent_script(&format!("[ $attempt = 1 ] && ({conflict}); finish_task"));
    project.run_plan("").assert_exit_code(1).assert_output_contains("merge conflict in lock");
}

#[test]
fn no_conflict_marker_from_an_agents_cherry_pick_lands() {
    let project = TestProject::without_git(&build_plan(1));
    // Before git 2.45 there is no reftable, and this variable has no effect.
    project.run_shell("GIT_DEFAULT_REF_FORMAT=reftable git init -q -b main; echo 1 >file; git add -A; git commit -qm Start
        git switch -qc other; echo 2 >file; git commit -qam Two; git switch -q main; echo 3 >file; git commit -qam Three");
    project.set_agent_script("[ $attempt = 1 ] && git cherry-pick other; finish_task");
    project.run_plan("").assert_exit_code(1).assert_output_contains("merge conflict in file");
}

#[test]
fn a_branch_that_is_being_rebased_in_another_work_tree_is_not_moved() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("git worktree add -q ../other -b feat");
    project.set_agent_script(r#"git -C "$REPO/../other" rebase --root --exec false; finish_task"#);
    project
        .run_plan("--branch feat")
        .assert_exit_code(1)
        .assert_output_contains("rebase of the branch is in progress");
    project.run_shell("git -C ../other rebase --abort");
    project.run_plan("--branch feat").assert_exit_code(0);
    assert!(project.has_path("../other/A.txt") && project.read_agent_calls() == "A");
}

#[test]
fn a_configured_ours_merge_strategy_does_not_drop_the_work() {
    for setting in ["branch.main.mergeOptions '-s ours'", "pull.twohead ours"] {
        let project = TestProject::new(&build_plan(1));
        project.run_shell(&format!("git config {setting}"));
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (project.read_commit_subjects(), project.has_path("A.txt")),
            ("Start|Do A".into(), true)
        );
    }
}

#[test]
fn a_file_mode_that_the_check_has_seen_lands() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("run.sh", "true\n").run_shell("git config core.fileMode false");
    project
        .set_agent_script("chmod +x run.sh; finish_task")
        .run_plan("--no-base-check --check ./run.sh")
        .assert_exit_code(0);
    assert_contains(&project.run_shell("git ls-tree main run.sh"), "100755");
}

#[test]
fn a_file_mode_that_the_check_has_set_does_not_land() {
    let project = TestProject::new(&build_plan(3));
    project.commit_file("run.sh", "true\n").run_shell("git config core.fileMode false");
    project.run_plan("--check 'chmod +x run.sh; ./run.sh'").assert_exit_code(0);
    assert_contains(&project.run_shell("git ls-tree main run.sh"), "100644");
}

#[test]
fn a_disabled_sparse_checkout_has_no_effect() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("far/file", "")
        .run_shell("git sparse-checkout set near; git sparse-checkout disable");
    project
        .set_agent_script("git sparse-checkout set near; finish_task")
        .run_plan("--check 'test -f far/file'")
        .assert_exit_code(0);
}

#[test]
fn a_plan_under_a_filter_is_ticked_in_the_commit() {
    let project = TestProject::new("");
    project.run_shell(
        "git config filter.code.clean base64; git config filter.code.smudge 'base64 -d'",
    );
    project
        .commit_file(".gitattributes", "plan.md filter=code\n")
        .commit_file("plan.md", &build_plan(1));
    project.run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.run_shell("git show main:plan.md | base64 -d"), project.read_git_status()),
        ("- [x] A: Do A".into(), String::new())
    );
}

#[test]
fn a_push_reaches_the_remote() {
    for setting in ["push.recurseSubmodules only", "remote.origin.mirror true"] {
        let project = TestProject::new(&build_plan(1));
        project.run_shell(&format!(
            "git init -q --bare ../remote; git remote add origin ../remote; git config {setting}"
        ));
        project.run_plan("--push").assert_exit_code(0);
        assert_eq!(project.run_shell("git -C ../remote log -1 --format=%s main"), "Do A");
    }
}

#[test]
fn landed_objects_and_the_index_get_the_permissions_that_git_gives_them() {
    // The umask, `core.sharedRepository`, and the permissions of the plan's blob and of the index.
    let cases = [
        ("077", "false", "-r--------\n-rw-------"),
        ("022", "false", "-r--r--r--\n-rw-r--r--"),
        ("077", "0660", "-r--r-----\n-rw-rw----"),
    ];
    for (umask, sharing, expected) in cases {
        let project = TestProject::without_git(&build_plan(1));
        project.add_tickoff_to_path();
        let permissions = project.run_shell(&format!(
            r#"umask 022; git init -q --shared={sharing} && git add -A && git commit -qm Start
            umask {umask}; tickoff plan.md >"$OUT/run.log" 2>&1
            blob=$(git rev-parse HEAD:plan.md | sed 's,..,&/,')
            for file in objects/$blob index; do ls -l .git/$file | cut -c 1-10; done"#
        ));
        assert_eq!(project.read_checkboxes(), "x");
        assert_eq!(permissions, expected, "umask {umask}, core.sharedRepository={sharing}");
    }
}
