//! Cases in which plain git commands would lose work or land the wrong content.

use rustix::process::Signal;

use crate::test_project::*;

#[test]
fn ticks_on_neighbouring_lines_do_not_conflict() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(r#"wait_until test -f "$OUT/A.1.prompt" -a -f "$OUT/B.1.prompt"; sed "/$id:/s/\[ \]/[x]/" plan.md >p; mv p plan.md; finish_task"#);
    project.run_plan("-j 2 --order free").assert_exit_code(0).assert_output_lacks("conflict");
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn the_worktree_that_has_the_target_branch_checked_out_is_updated() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script(
            r#"(cd "$REPO"; git switch -qc other; git worktree add -q ../second main); finish_task"#,
        )
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(project.run_shell("cd ../second; git status --porcelain; cat A.txt"), "A");
}

#[test]
fn an_ignored_file_is_not_overwritten() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", ".env\n").write_file(".env", "secret");
    project
        .set_agent_script("echo agent >.env; git add -f .env; finish_task")
        .run_plan("--no-guard")
        .assert_exit_code(1)
        .assert_output_contains("your uncommitted .env");
    assert_eq!(project.read_file(".env"), "secret");
}

#[test]
fn a_landing_ignores_merge_settings_and_does_not_use_the_stash() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("B.txt", "start\n").write_file("B.txt", "stashed\n");
    project.run_shell("git stash -q; git config merge.autoStash true; git config branch.main.mergeOptions --squash");
    project.write_file("B.txt", "user\n").run_plan("").assert_exit_code(1);
    assert_eq!(
        (project.read_checkboxes(), project.read_file("B.txt")),
        ("x_".into(), "user\n".into())
    );
    assert_eq!(
        (project.run_shell("git stash list").lines().count(), project.read_git_status()),
        (1, " M B.txt".into())
    );
}

#[test]
fn uncommitted_and_staged_edits_of_the_plan_survive() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("echo staged >>plan.md; git add plan.md; echo unstaged >>plan.md");
    project.run_plan("").assert_exit_code(0);
    let versions = project.run_shell("git show HEAD:plan.md :plan.md; cat plan.md");
    assert_eq!(versions, "- [x] A: Do A\n- [x] A: Do A\nstaged\n- [x] A: Do A\nstaged\nunstaged");
}

#[test]
fn a_rejected_landing_restores_the_plans_index_entry() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("A.txt", "mine").run_shell("echo staged >>plan.md; git add plan.md");
    project.run_plan("").assert_exit_code(1).assert_output_contains("uncommitted A.txt");
    assert_eq!(project.read_git_status(), "M  plan.md\n?? A.txt");
}

#[test]
fn a_slot_without_its_git_file_does_not_reach_the_users_checkout() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("mine", "1").write_file("mine", "2");
    project
        .set_agent_script("rm .git; git reset -q --hard; finish_task")
        .run_plan("--check 'git rev-parse HEAD'")
        .assert_exit_code(0);
    assert_eq!(
        (project.read_file("mine"), project.read_commit_subjects()),
        ("2".into(), "Start|Add mine|Do A|Do B".into())
    );
}

#[test]
fn inherited_git_variables_are_cleared() {
    let mut project = TestProject::new(&build_plan(2));
    let dir = project.directory.clone();
    project
        .set_env("GIT_DIR", dir.join(".git"))
        .set_env("GIT_WORK_TREE", &dir)
        .set_env("GIT_INDEX_FILE", dir.join(".git/index"));
    project.commit_file("mine", "1").write_file("mine", "2");
    project.set_agent_script("git reset -q --hard; finish_task").run_plan("").assert_exit_code(0);
    assert_eq!(project.read_git_status(), " M mine");
}

#[test]
fn a_linked_path_is_never_committed() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file(".gitignore", "node_modules/\n")
        .write_file("node_modules/left-pad/index.js", "");
    project.set_agent_script(
        "test -f node_modules/left-pad/index.js && git add -A && git commit -qm wip; finish_task",
    );
    project
        .run_plan("--link node_modules --check 'test -d node_modules/left-pad'")
        .assert_exit_code(0);
    assert_eq!(project.run_shell("git ls-files"), ".gitignore\nA.txt\nB.txt\nplan.md");
    assert!(project.has_path("node_modules/left-pad/index.js"));
}

#[test]
fn git_clean_between_runs_loses_nothing() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("touch half; emit_result 'OUTCOME: blocked: later'")
        .run_plan("")
        .assert_exit_code(1);
    project.run_shell("git clean -xdffq");
    project.set_agent_script("test -f half && finish_task").run_plan("").assert_exit_code(0);
    assert_eq!(project.run_shell("ls .git/tickoff/runs/*/journal.jsonl").lines().count(), 2);
}

#[test]
fn a_slot_that_is_deleted_under_its_agent_lands_no_deletions() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("precious", "1");
    project.set_agent_script(
        r#"if [ $attempt = 1 ]; then rm -rf "$PWD"; mkdir -p "$PWD"; cd "$PWD"; fi; finish_task"#,
    );
    project.run_plan("").assert_exit_code(0).assert_output_contains("its slot was deleted");
    assert_eq!(project.run_shell("git ls-files"), "A.txt\nplan.md\nprecious");
}

/// Stops the landing's `git merge` when the files are written and the ref is locked but not moved.
fn start_run_paused_in_merge() -> (TestProject, TickoffProcess) {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        ".git/hooks/reference-transaction",
        r#"if [ "$1" = prepared ] && grep -q refs/heads/main; then
          echo $PPID >"$OUT/merge.pid"; until test -f "$OUT/go"; do sleep 0.02; done
        fi"#,
    );
    let process = project.spawn_tickoff("plan.md");
    project.wait_for_pid("merge.pid");
    (project, process)
}

#[test]
fn the_merge_outlives_a_killed_runner() {
    let (project, process) = start_run_paused_in_merge();
    process.send_signal(Signal::KILL).wait();
    let second = project.spawn_tickoff("plan.md");
    project.write_file("../out/go", "");
    second.wait().assert_exit_code(0);
    assert_eq!(
        (project.read_commit_subjects(), project.read_agent_calls()),
        ("Start|Do A".into(), "A".into())
    );
    assert_eq!([project.read_git_status(), project.list_saved_refs()], ["", ""]);
}

#[test]
fn a_killed_merge_is_repeated_by_the_next_run() {
    let (project, process) = start_run_paused_in_merge();
    process.send_signal(Signal::KILL).wait();
    rustix::process::kill_process_group(project.wait_for_pid("merge.pid"), Signal::KILL).unwrap();
    assert_eq!(
        (project.read_checkboxes(), project.read_commit_subjects()),
        ("x".into(), "Start".into())
    );
    assert!(project.has_path(".git/refs/heads/main.lock"));
    // Simulates a kill before a file's first byte, or between its removal and its creation.
    project.write_file("A.txt", "").run_shell("rm plan.md");

    project.write_file("../out/go", "").run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.read_commit_subjects(), project.read_agent_calls()),
        ("Start|Do A".into(), "A".into())
    );
    assert_eq!([project.read_git_status(), project.list_saved_refs()], ["", ""]);
}

#[test]
fn hooks_in_an_ignored_directory_still_run() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", ".husky/_\n")
        .write_script(".husky/_/pre-commit", "echo husky says no; exit 1");
    project.run_shell("git config core.hooksPath .husky/_");
    project.run_plan("--repairs 0").assert_exit_code(1).assert_output_contains("husky says no");
}

pub fn create_project_with_submodule(plan: &str) -> TestProject {
    let project = TestProject::new(plan);
    project.run_shell(
        "git init -q ../lib; (cd ../lib; echo 1 >file; git add file; git commit -qm Lib)
        git -c protocol.file.allow=always submodule -q add ../lib vendor/lib; git commit -qm Lib",
    );
    project
}

#[test]
fn submodules_are_checked_out_in_a_slot() {
    let project = create_project_with_submodule(&build_plan(2));
    project
        .set_agent_script("test -f vendor/lib/file && finish_task")
        .run_plan("-j 2 --order free --check 'test -f vendor/lib/file'")
        .assert_exit_code(0);
    assert_eq!(
        project
            .run_shell("git status --porcelain; cd vendor/lib; git status --porcelain; cat file"),
        "1"
    );
}

#[test]
fn work_inside_a_submodule_blocks_the_task_and_keeps_the_slot() {
    for then in ["true", "git -C vendor/lib commit -qam Unpushed"] {
        let project = create_project_with_submodule(&build_plan(2));
        project.set_agent_script(&format!(
            "if [ $id = A ]; then echo 2 >vendor/lib/file; {then}; fi; finish_task"
        ));
        for _ in 0..2 {
            project
                .run_plan("--order free")
                .assert_exit_code(1)
                .assert_output_contains("the submodule vendor/lib")
                .assert_output_contains("project-tickoff-1");
        }
        assert_eq!(
            (project.read_checkboxes(), project.read_agent_calls()),
            ("_x".into(), "A B".into())
        );
        assert_eq!(project.read_file("../my project-tickoff-1/vendor/lib/file"), "2\n");
    }
}

#[test]
fn a_repository_that_the_agent_makes_does_not_land_as_an_empty_directory() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        "git init -q app; (cd app; touch main.js; git add .; git commit -qm App); finish_task",
    );
    project
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("app is a nested git repository");
    project.run_shell("rm -rf ../*-tickoff-1/app/.git");
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    assert!(project.has_path("app/main.js"));
}

#[test]
fn packages_that_resolve_to_the_users_checkout_are_rejected() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("packages/ui/index.js", "")
        .commit_file(".gitignore", "node_modules\n.venv\n");
    project.run_shell(
        r#"mkdir -p node_modules/@app .venv/lib/python3/site-packages; ln -s ../../packages/ui node_modules/@app/ui
        touch .venv/pyvenv.cfg; echo "$PWD/packages" >.venv/lib/python3/site-packages/__editable__.app.pth"#,
    );
    project
        .run_plan("--link node_modules")
        .assert_exit_code(2)
        .assert_output_contains("packages/ui")
        .assert_output_contains("--setup");
    project
        .run_plan("--link .venv")
        .assert_exit_code(2)
        .assert_output_contains("refers to your checkout's");
    project.run_plan("--check true --setup 'mkdir node_modules'").assert_exit_code(0);
}

#[test]
fn a_partially_failed_merge_leaves_neither_files_nor_a_tick() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("old", "1")
        .commit_file("gone", "1")
        .write_script(".git/hooks/reference-transaction", "! grep -q refs/heads/main");
    project
        .set_agent_script("echo 2 >old; rm gone; finish_task")
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("git refused");
    assert_eq!((project.read_checkboxes(), project.read_git_status()), ("_".into(), String::new()));
    project.run_shell("rm .git/hooks/reference-transaction");
    project.run_plan("").assert_exit_code(0).assert_output_contains("no agent");
}

#[test]
fn an_unresolved_conflict_in_the_users_index_is_not_modified() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell(
        "echo 1 >>plan.md; git stash -q; echo 2 >>plan.md; git commit -qam Two; ! git stash pop",
    );
    project.run_plan("").assert_exit_code(1);
    assert_eq!(project.read_git_status(), "UU plan.md");
}

#[test]
fn hooks_that_change_directory_work_on_the_slot() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("web/a", "1").write_script(
        "hooks/pre-commit",
        r#"cd "$(dirname "$0")/../web" && echo tidy >a && git add ."#,
    );
    project.run_shell("git add -A; git commit -qm Hooks; git config core.hooksPath hooks");
    project.run_plan("").assert_exit_code(0);
    assert_eq!(
        project.run_shell("git show --format= --name-only; cat web/a"),
        "A.txt\nplan.md\nweb/a\ntidy"
    );
}

#[test]
fn a_hook_that_stages_the_users_files_stops_the_run() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(".git/hooks/pre-commit", r#"cd "$(dirname "$0")/../.." && git add -u"#);
    project
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("other content than the task's");
    assert_eq!(
        (project.read_commit_subjects(), project.read_saved_file("A.txt")),
        ("Start".into(), "A".into())
    );
}

#[test]
fn ignored_new_sources_are_reported_and_build_output_is_not() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", "lib/\ndist/\n");
    project.set_agent_script("if [ $attempt = 1 ]; then mkdir -p src/lib dist; touch src/lib/a.py dist/a.js; else git add -f src; fi; finish_task");
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("git ignores the new")
        .assert_output_contains("src/lib/")
        .assert_output_lacks("dist");
    assert!(project.has_path("src/lib/a.py"));
}

#[test]
fn a_moved_repository_keeps_the_work_in_its_slots() {
    let mut project = TestProject::new(&build_plan(1));
    let process = project.set_agent_script("touch half; block_forever").spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    process.send_signal(Signal::KILL).wait();
    project.run_shell(r#"mv "$REPO" ../moved"#);
    project.directory.set_file_name("moved");
    project.set_agent_script("test -f half && finish_task").run_plan("").assert_exit_code(0);
    assert_eq!(project.run_shell("git worktree list").lines().count(), 1);
}

#[test]
fn branch_settings_and_a_sparse_checkout_are_preserved() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("near/a", "")
        .write_file(".git/on-main", "[user]\nemail = main@example.invalid\n");
    project
        .run_shell("git config includeIf.onbranch:main.path on-main; git sparse-checkout set near");
    project
        .set_agent_script("mkdir far; touch far/b; finish_task")
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(
        project.run_shell("git show --format=%ae --name-only"),
        "main@example.invalid\n\nA.txt\nfar/b\nplan.md"
    );
}

#[test]
fn a_killed_commit_leaves_no_lock_in_the_users_repository() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        ".git/hooks/pre-commit",
        r#"rm "$0"; touch "$(git rev-parse --git-path packed-refs).lock"; kill -9 $PPID"#,
    );
    project.run_plan("").assert_exit_code(1);
    assert!(!project.has_path(".git/packed-refs.lock"));
    project.run_plan("").assert_exit_code(0).assert_output_lacks("lock");
    assert_eq!(project.list_saved_refs(), "");
}

#[test]
fn edits_of_the_plan_that_the_user_hides_from_git_stay_hidden() {
    for option in ["--skip-worktree", "--assume-unchanged"] {
        let project = TestProject::new(&build_plan(1));
        project.run_shell(&format!("git update-index {option} plan.md; echo private >>plan.md"));
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (project.read_file("plan.md"), project.read_git_status()),
            ("- [x] A: Do A\nprivate\n".into(), String::new())
        );
    }
}

#[test]
fn an_edit_that_an_agent_hides_from_git_lands_and_the_next_task_is_seen_too() {
    for hide_command in
        ["update-index --assume-unchanged d/conf", "update-index --skip-worktree d/conf"]
    {
        let project = TestProject::new(&build_plan(2));
        project.commit_file("d/conf", "old\n").set_agent_script(&format!(
            "[ $id = B ] || git {hide_command}; echo $id >>d/conf; finish_task"
        ));
        project.run_plan("--check true").assert_exit_code(0);
        assert_eq!(project.run_shell("git show main~:d/conf main:d/conf"), "old\nA\nold\nA\nB");
    }
}

#[test]
fn an_agents_sparse_checkout_ends_with_its_attempt() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file("far/file", "")
        .set_agent_script("test -f far/file || exit 1; git sparse-checkout set near; finish_task");
    project.run_plan("--check 'test -f far/file'").assert_exit_code(0);
    assert!(project.has_path("far/file"));
}

#[test]
fn a_check_sees_no_empty_directory_and_no_files_remain_behind_its_gitignore() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script("mkdir -p data/empty; finish_task");
    project.run_plan("--no-base-check --check 'test ! -e data && mkdir -p o && echo junk >o/.gitignore && touch o/junk'").assert_exit_code(0);
    assert_eq!(project.run_shell("git ls-files"), "A.txt\nB.txt\nplan.md");
}

#[test]
fn tickoffs_refs_and_messages_follow_the_repositorys_settings() {
    let project = TestProject::new("- [ ] A: Make café\n- [ ] B: Do B\n");
    project.run_shell("git config core.sharedRepository group; git config i18n.commitEncoding ISO-8859-1; git config i18n.logOutputEncoding UTF-8");
    project
        .set_agent_script(
            "[ $id = A ] && { finish_task; exit; }; touch half; emit_result 'OUTCOME: blocked: no'",
        )
        .run_plan("")
        .assert_exit_code(1);
    assert_eq!(
        (project.read_commit_subjects(), project.run_shell("find .git/refs/tickoff ! -perm -g+w")),
        ("Start|Make café".into(), String::new())
    );
}

#[test]
fn hooks_that_only_the_setup_creates_are_run() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", "hooks\n").run_shell("git config core.hooksPath hooks");
    project
        .run_plan(
            "--repairs 0 --setup 'mkdir hooks; echo exit 1 >hooks/pre-commit; chmod +x hooks/*'",
        )
        .assert_exit_code(1)
        .assert_output_contains("a commit hook rejected");
}

#[test]
fn a_link_that_replaces_the_plans_directory_does_not_remove_the_plan() {
    let project = TestProject::new("");
    project
        .commit_file("docs/plan.md", &build_plan(1))
        .set_agent_script("git mv docs moved; ln -s moved docs; finish_task");
    project.run_tickoff("docs/plan.md").assert_exit_code(0);
    assert_contains(&project.run_shell("git show main:docs/plan.md"), "[x] A");
}

#[test]
fn a_check_has_a_submodule_that_the_agent_has_emptied() {
    let project = create_project_with_submodule(&build_plan(1));
    project.set_agent_script("rm -rf vendor/lib; mkdir vendor/lib; finish_task");
    project.run_plan("--repairs 0 --check 'test -f vendor/lib/file'").assert_exit_code(0);
}

#[test]
fn an_agent_is_asked_about_stale_files_that_its_gitignore_uncovers() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file(".gitignore", "out\n").commit_file("old", "moved");
    project.set_agent_script("case $id$attempt in A1) mkdir out; echo a >out/left; touch -t 200001010000 out/left old;; B1) : >.gitignore; touch out/new; mv old new;; B2) rm out/left;; esac; finish_task");
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("B git no longer ignores the older out/left\n");
    assert_eq!(project.run_shell("git ls-files out"), "out/new");
}
