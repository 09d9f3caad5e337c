//! Whatever an agent does with git, only its own change lands, and none of its commits is lost.

use rustix::process::Signal;

use crate::test_project::*;

fn list_reachable_subjects(project: &TestProject) -> String {
    project.run_shell("git log --all --format=%s")
}

#[test]
fn resetting_to_an_older_commit_reverts_no_landed_task() {
    for command in ["reset -q --hard HEAD~1", "checkout -q HEAD~1", "switch -qc fix HEAD~1"] {
        let project = TestProject::new(&build_plan(2));
        project.set_agent_script(&format!("[ $id = A ] || git {command}; finish_task"));
        project.run_plan("").assert_exit_code(0).assert_output_lacks("warning");
        assert_eq!(project.run_shell("git ls-files"), "A.txt\nB.txt\nplan.md", "{command}");
        assert_eq!(
            (project.read_checkboxes(), project.read_agent_calls()),
            ("xx".into(), "A B".into())
        );
    }
}

#[test]
fn a_branch_from_the_remote_neither_reverts_unpushed_commits_nor_brings_upstream_ones() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("shared", "1\n2\n3\n4\n5\n").run_shell(
        "git clone -q . ../upstream; (cd ../upstream; touch theirs; git add -A; git commit -qm Theirs)
        git remote add origin ../upstream; git fetch -q",
    );
    project.commit_file("shared", "mine\n2\n3\n4\n5\n");
    project.set_agent_script(
        "git checkout -qb fix origin/main; echo 6 >>shared; git commit -qam Six; finish_task",
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_file("shared"), "mine\n2\n3\n4\n5\n6\n");
    assert_eq!(
        project.run_shell("git ls-files; git branch --format='%(refname:short)'"),
        "A.txt\nplan.md\nshared\nmain"
    );
}

#[test]
fn moving_head_without_the_files_lands_the_agents_change_with_its_deletions() {
    for command in ["commit -qa --amend -m New", "reset -q --soft HEAD~1"] {
        let project = TestProject::new(&build_plan(1));
        project
            .run_shell("echo 1 >one; echo 2 >two; echo 3 >three; git add -A; git commit -qm Files");
        project
            .set_agent_script(&format!("rm three; git {command}; finish_task"))
            .run_plan("")
            .assert_exit_code(0);
        assert_eq!(project.run_shell("git ls-files"), "A.txt\none\nplan.md\ntwo");
        assert_eq!(project.read_agent_calls(), "A");
    }
}

#[test]
fn a_soft_reset_from_an_older_commit_reverts_nothing_and_causes_a_follow_up() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        "[ $id$attempt = B1 ] && git checkout -q HEAD~1 && git reset -q --soft main; finish_task",
    );
    project.run_plan("").assert_exit_code(0).assert_output_contains("moved HEAD");
    assert_eq!(
        (project.read_file("A.txt"), project.read_agent_calls()),
        ("A\n".into(), "A B B".into())
    );
}

#[test]
fn the_next_prompt_lists_the_commits_of_a_deleted_slot() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"[ $attempt = 1 ] && touch new && git add new && git commit -qm Half && rm -rf "$PWD"; finish_task"#);
    project.run_plan("").assert_exit_code(0).assert_output_contains("refs/tickoff/commits/");
    assert_contains(&project.read_recording("A.2.prompt"), "Half");
}

#[test]
fn an_abandoned_commit_stays_reachable_and_the_next_prompt_names_it() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(
            "echo 1 >work; git add work; git commit -qm 'Half of it'; git checkout -q HEAD~1; block_forever",
        );
        let process = project.spawn_tickoff("plan.md");
        project.wait_for_pid("A.pid");
        process.send_signal(signal).wait();
        project.run_tickoff("clean").assert_exit_code(0);
        project.run_shell("git gc -q --prune=now");
        assert_contains(&list_reachable_subjects(&project), "Half of it");

        project.set_agent_script(r#"git cherry-pick -n $(grep -o '[0-9a-f]* Half' "$OUT/A.1.prompt" | cut -d' ' -f1); finish_task"#);
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (project.read_file("work"), project.list_saved_refs()),
            ("1\n".into(), String::new())
        );
    }
}

#[test]
fn the_commits_below_unfinished_work_stay_reachable() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("touch draft; git add -A; git commit -qm Draft; git rm -q draft; emit_result 'OUTCOME: blocked: no'");
    project.run_plan("").assert_exit_code(1);
    assert_contains(&list_reachable_subjects(&project), "Draft");
}

#[test]
fn commits_that_the_work_includes_cause_no_follow_up_and_leave_no_ref() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("echo 1 >a; git add a; git commit -qm One; echo 2 >a; git commit -qa --amend -m Two; git gc -q; finish_task");
    project.run_plan("").assert_exit_code(0).assert_output_lacks("warning");
    assert_eq!(
        (project.read_file("a"), project.read_agent_calls(), project.list_saved_refs()),
        ("2\n".into(), "A".into(), String::new())
    );
    project.run_shell("git fsck --strict");
}

#[test]
fn agents_that_stash_alternately_get_their_own_edits_back() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file("A", "")
        .commit_file("B", "")
        .write_file("A", "mine")
        .run_shell("git stash -q");
    project.set_agent_script(
        r#"echo $id >$id
        [ $id = A ] || wait_until test -f "$OUT/A.stashed"
        git stash -q; touch "$OUT/$id.stashed"; wait_until test -f "$OUT/B.stashed"
        [ $id = A ] || wait_until test -f "$OUT/A.popped"
        git stash pop -q; touch "$OUT/$id.popped"; emit_result 'OUTCOME: done'"#,
    );
    project.run_plan("-j 2 --order free").assert_exit_code(0);
    for id in ["A", "B"] {
        assert_eq!(
            project.run_shell(&format!("git log -1 --format=%s -- {id}")),
            format!("Do {id}")
        );
    }
    assert_eq!(project.run_shell("git stash list").lines().count(), 1);
}

#[test]
fn a_forgotten_stash_is_returned_to_the_agent_once_and_is_then_saved_and_reported() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        "[ $attempt = 1 ] && { echo 1 >forgotten; git stash push -qu -m Aside; }; finish_task",
    );
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("Aside")
        .assert_output_contains("refs/tickoff/commits/");
    assert_eq!(
        (project.read_agent_calls(), project.read_saved_file("forgotten")),
        ("A A".into(), "1".into())
    );
    project.run_tickoff("clean").assert_exit_code(0).assert_output_contains("cherry-pick");
    assert_eq!(project.read_saved_file("forgotten"), "1");
}

#[test]
fn an_agents_git_configuration_is_reported_and_affects_nothing() {
    let project = TestProject::new(&build_plan(2));
    project.write_script(".git/hooks/pre-commit", r#"echo >>"$OUT/hook""#);
    let config = project.read_file(".git/config");
    project.set_agent_script(r#"test "$(git config user.name)" = Test && git config user.name Bot && git config core.hooksPath none && finish_task"#);
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("core.hookspath")
        .assert_output_contains("user.name");
    assert_eq!(project.run_shell("git log --format=%an | uniq"), "Test");
    assert_eq!(
        (project.read_file(".git/config"), project.read_recording("hook").len()),
        (config, 2)
    );
}

#[test]
fn the_users_branches_and_tags_are_visible_and_cannot_be_modified() {
    let project = TestProject::new(&build_plan(2));
    project.run_shell("git tag v1; git branch other; git branch spare");
    let list_refs =
        || project.run_shell("git for-each-ref refs/tags refs/heads/other refs/heads/spare");
    let refs = list_refs();
    project.set_agent_script("git checkout -q other && git commit -q --allow-empty -m Bad && git branch -qD spare && git tag -d v1 >/dev/null && finish_task");
    project.run_plan("--check 'git describe --tags'").assert_exit_code(0);
    assert_eq!((list_refs(), project.read_commit_subjects()), (refs, "Start|Do A|Do B".into()));
}

#[test]
fn an_agents_push_publishes_nothing() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell(
        "git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main; git config --global url.../remote.pushInsteadOf ../remote; git config remote.origin.pushurl ../remote",
    );
    project.set_agent_script(
        "git commit -q --allow-empty -m Unchecked; git push; git push origin main; finish_task",
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.run_shell("git -C ../remote log --format=%s main"), "Start");
}

#[test]
fn pruning_in_one_slot_damages_no_other_task() {
    let project = TestProject::new(&build_plan(9));
    project.set_agent_script("git gc -q --prune=now; git prune; finish_task");
    project.run_plan("-j 3 --order free").assert_exit_code(0);
    assert_eq!(project.read_agent_calls().split(' ').count(), 9);
    project.run_shell("git fsck --strict");
}

#[test]
fn hooks_see_the_name_of_the_target_branch() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("git switch -qc feature/one");
    project
        .write_script(".git/hooks/pre-commit", "git symbolic-ref --short HEAD | grep -q ^feature/");
    project.run_plan("--repairs 0").assert_exit_code(0);
}

#[test]
fn the_post_commit_hook_runs_only_for_commits_that_have_landed() {
    let project = TestProject::new(&build_plan(2));
    project.write_script("../home/hooks/post-commit", r#"git merge-base --is-ancestor HEAD "$(git -C "$REPO" rev-parse main)"; echo $? $(git log -1 --format=%s) >>"$OUT/published""#);
    project.run_shell("git config --global core.hooksPath ~/hooks");
    project.set_agent_script(
        "[ $id = A ] || touch broken; git add -A; git commit -q --allow-empty -m Own; finish_task",
    );
    project.run_plan("--repairs 0 --check 'test ! -e broken'").assert_exit_code(1);
    assert_eq!(project.read_recording("published"), "0 Do A\n");
}

#[test]
fn a_clean_worktree_that_the_agent_leaves_is_removed() {
    for path in ["inner", "../outer"] {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&format!("git worktree add -qb side {path}; (cd {path}; touch new; git add new; git commit -qm New); git merge -q side; finish_task"));
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (project.run_shell("git ls-files"), project.read_agent_calls()),
            ("A.txt\nnew\nplan.md".into(), "A".into())
        );
        assert!(!project.has_path(path));
    }
}

#[test]
fn the_agent_is_asked_to_remove_a_nested_repository_or_an_edited_worktree() {
    for command in ["git init -q inner", "git worktree add -qb side inner"] {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&format!("if [ $attempt = 1 ]; then {command}; touch inner/new; else mv inner/new .; rm -rf inner; fi; finish_task"));
        project.run_plan("").assert_exit_code(0);
        assert_eq!((project.read_file("A.txt"), project.has_path("new")), ("A\nA\n".into(), true));
    }
}

#[test]
fn a_rename_that_only_changes_case_is_committed() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("Button.js", "1")
        .commit_file("Lib/a.js", "2")
        .run_shell("git config core.ignoreCase true");
    project.set_agent_script("mv Button.js button.js; mv Lib lib; finish_task");
    project.run_plan("--branch night").assert_exit_code(0);
    assert_eq!(
        project.run_shell("git ls-tree -r --name-only night"),
        "A.txt\nbutton.js\nlib/a.js\nplan.md"
    );
}

#[test]
fn git_status_shows_the_conflict_that_an_agent_is_to_resolve() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("file", "old\n").set_agent_script(
        r#"if [ $attempt = 1 ]; then echo agent >file; (cd "$REPO"; echo user >file; git commit -qam User)
        else { git status --porcelain file; git show :1:file :2:file :3:file; } >"$OUT/seen"; echo both >file; fi; finish_task"#,
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_recording("seen"), "UU file\nold\nuser\nagent\n");
    assert_eq!(project.read_file("file"), "both\n");
}

#[test]
fn a_fast_forward_merge_is_the_agents_own_change() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("git switch -qc feature; touch feature; git add -A; git commit -qm Feature; git switch -q main");
    project
        .set_agent_script("git merge -q feature --; finish_task")
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!((project.has_path("feature"), project.read_agent_calls()), (true, "A".into()));
}

#[test]
fn a_soft_reset_onto_the_base_reverts_no_line_of_a_file_that_both_have_edited() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("file", "1\n2\n3\n4\n5\n").commit_file("file", "mine\n2\n3\n4\n5\n");
    project.set_agent_script("[ $attempt = 1 ] && git checkout -qb fix HEAD~1 && echo 6 >>file && git reset -q --soft main; finish_task");
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_file("file"), "mine\n2\n3\n4\n5\n6\n");
}

#[test]
fn a_deliberate_revert_amend_or_squash_causes_no_follow_up() {
    for (script, expected) in [
        ("git checkout -q HEAD~1; git checkout -q main; git revert -n HEAD", "1\n"),
        ("echo 3 >file; git commit -qa --amend -m Three", "3\n"),
        ("echo 3 >file; git commit -qam Three; git reset -q --soft HEAD~1; echo 4 >file", "4\n"),
    ] {
        let project = TestProject::new(&build_plan(1));
        project.commit_file("file", "1\n").commit_file("file", "2\n");
        project
            .set_agent_script(&format!("{script}; finish_task"))
            .run_plan("")
            .assert_exit_code(0)
            .assert_output_lacks("warning");
        assert_eq!(
            (project.read_file("file"), project.read_agent_calls()),
            (expected.into(), "A".into())
        );
    }
}

#[test]
fn a_hook_that_forbids_the_target_branch_stops_the_run_before_any_repair() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        ".git/hooks/pre-commit",
        r#"echo 'No commits on main'; test "$(git branch --show-current)" != main"#,
    );
    project.run_plan("").assert_exit_code(1).assert_output_contains("pass --branch");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn a_slot_has_the_remotes_default_branch() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("git remote add origin .; git fetch -q; git remote set-head origin main");
    project.run_plan("--check 'git symbolic-ref refs/remotes/origin/HEAD'").assert_exit_code(0);
}
