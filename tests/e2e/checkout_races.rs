//! The user runs git in the checkout while a task lands, and changes that tickoff did not make.

use crate::processes::list_processes;
use crate::test_project::*;

/// Delays only the user's git commands. The delay is the test's input.
const DELAY: &str = r#"[ -z "$IS_USER" ] || { echo $$ >"$OUT/delay.pid"; sleep 1.5; }"#;

#[derive(Clone, Copy, Debug)]
enum DelayPoint {
    /// `git switch` holds `index.lock` and has written some of the files.
    SmudgeFilter,
    /// `git switch` has released `index.lock` and has not yet updated HEAD.
    AfterIndexWrite,
}

/// `release` is an ancestor of `main`. `diverged` has a commit of its own, with another plan.
fn create_project_with_branches() -> TestProject {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitattributes", "slow filter=delay\n").commit_file("slow", "release\n");
    project.run_shell("git branch release; git switch -qc diverged");
    project.commit_file("plan.md", "- [ ] Z: Do Z\n").run_shell("git switch -q main");
    project.commit_file("slow", "main\n");
    project
}

/// Lets task A finish while the user's `command` is delayed at `delay_point`.
fn land_during(project: &TestProject, before: &str, command: &str, delay_point: DelayPoint) {
    let process = project
        .set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    project.run_shell(before);
    match delay_point {
        DelayPoint::SmudgeFilter => {
            project.install_stub("delay", &format!("{DELAY}; cat"));
            project.run_shell("git config filter.delay.smudge delay");
        }
        DelayPoint::AfterIndexWrite => {
            _ = project.write_script(".git/hooks/post-index-change", DELAY)
        }
    }
    let mut user_command = project.build_command("sh");
    user_command.args(["-c", command]).env("IS_USER", "1");
    let user = TickoffProcess::new(user_command);
    project.wait_for_pid("delay.pid");
    project.release_agent();
    user.wait().assert_exit_code(0);
    process.wait().assert_exit_code(0);
    assert_eq!(project.run_shell("git show main:A.txt main:plan.md"), "A\n- [x] A: Do A");
    assert_eq!(
        (project.read_git_status(), project.read_agent_calls()),
        (String::new(), "A".into()),
        "{command}"
    );
}

#[test]
fn a_slow_switch_to_another_branch_moves_only_the_target() {
    for delay_point in [DelayPoint::SmudgeFilter, DelayPoint::AfterIndexWrite] {
        for branch in ["release", "diverged"] {
            let project = create_project_with_branches();
            let tips = project.run_shell("git rev-parse release diverged");
            land_during(&project, "true", &format!("git switch -q {branch}"), delay_point);
            assert_eq!(project.run_shell("git rev-parse release diverged"), tips);
            assert_eq!(project.run_shell("git branch --show-current"), branch);
        }
    }
}

#[test]
fn a_slow_switch_back_to_the_target_ends_with_the_work_checked_out() {
    for delay_point in [DelayPoint::SmudgeFilter, DelayPoint::AfterIndexWrite] {
        let project = create_project_with_branches();
        land_during(&project, "git switch -q release", "git switch -q main", delay_point);
        assert_eq!(project.read_file("A.txt"), "A\n");
    }
}

#[test]
fn a_slow_switch_to_the_target_in_another_worktree_ends_with_the_work_checked_out() {
    let project = create_project_with_branches();
    let before = "git switch -q --detach; git worktree add -q ../second release";
    land_during(&project, before, "git -C ../second switch -q main", DelayPoint::SmudgeFilter);
    assert_eq!(project.run_shell("cd ../second; git status --porcelain; cat A.txt"), "A");
}

#[test]
fn a_task_lands_on_the_result_of_a_slow_reset() {
    let project = create_project_with_branches();
    land_during(&project, "true", "git reset -q --hard HEAD~", DelayPoint::AfterIndexWrite);
    assert_eq!(
        project.run_shell("git rev-parse main~"),
        project.run_shell("git rev-parse release")
    );
}

#[test]
fn an_unfinished_rebase_of_another_branch_does_not_delay_a_landing() {
    let project = create_project_with_branches();
    project.set_agent_script(
        r#"git -C "$REPO" rebase -q --exec false main diverged >/dev/null; finish_task"#,
    );
    project.run_plan("").assert_exit_code(0);
    project.run_shell("git rebase --continue");
    assert_eq!(
        (project.run_shell("git show main:A.txt"), project.read_git_status()),
        ("A".into(), String::new())
    );
}

#[test]
fn a_landing_waits_for_the_index_lock() {
    for plan_edit in ["true", "echo edit >>plan.md"] {
        let project = TestProject::new(&build_plan(1));
        project
            .set_agent_script(r#"touch "$REPO/.git/index.lock"; finish_task"#)
            .run_shell(plan_edit);
        let status = project.read_git_status();
        let process = project.spawn_tickoff("plan.md");
        process.wait_for_output("index.lock");
        assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("_".into(), false));
        project.run_shell("rm .git/index.lock");
        process.wait().assert_exit_code(0);
        assert_eq!((project.read_checkboxes(), project.read_git_status()), ("x".into(), status));
    }
}

#[test]
fn an_index_lock_that_outlasts_the_timeout_is_reported_and_not_removed() {
    let project = TestProject::new(&build_plan(1));
    project.write_file(".git/index.lock", "").run_shell("echo edit >>plan.md");
    project.run_plan("--check-timeout 2s").assert_exit_code(1).assert_output_contains("index.lock");
    project.run_shell("rm .git/index.lock");
    project.run_plan("").assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.read_agent_calls()), ("x".into(), "A".into()));
}

#[test]
fn a_killed_runner_leaves_no_index_lock() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        ".git/hooks/reference-transaction",
        &format!(
            "grep -q refs/heads/main && test -e \"$REPO/A.txt\" || exit 0\n{}",
            r#"
            echo $$ >"$OUT/hook.pid"; until test -f "$OUT/go"; do sleep 0.02; done"#
        ),
    );
    let process = project.spawn_tickoff("plan.md");
    project.wait_for_pid("hook.pid");
    assert!(project.has_path(".git/index.lock"));
    process.send_signal(rustix::process::Signal::KILL).wait();
    project.release_agent();
    wait_until("the end of the landing", || {
        !project.has_path(".git/index.lock") && project.read_commit_subjects() == "Start|Do A"
    });
    assert_eq!(project.read_git_status(), "");
}

/// Makes the `git read-tree` of a landing run the shell command `command` after it has written the files.
fn install_command_after_read_tree(project: &TestProject, command: &str) {
    let git = project.run_shell("command -v git");
    project.install_stub(
        "git",
        &format!(
            r#"[ "$(pwd -P)" = "$REPO" ] && case "$*" in *" read-tree "*)
              {git} "$@"; exec {command} ;;
            esac
            exec {git} "$@""#
        ),
    );
}

#[test]
fn a_runner_that_is_killed_before_the_index_has_the_work_prevents_a_commit_of_the_tick() {
    let project = TestProject::new(&build_plan(1));
    install_command_after_read_tree(&project, r#"kill -9 "$RUNNER""#);
    assert_eq!(project.spawn_killable_tickoff("plan.md").wait().code, None);
    wait_until("the exit of the lock's cleanup process", || list_processes(&project).is_empty());
    project.run_shell("rm ../home/bin/git");
    assert_eq!(project.read_checkboxes(), "x");
    assert_contains(&project.run_shell("git commit -qam Mine 2>&1 || true"), "index.lock");

    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A");
    assert_eq!(project.read_git_status(), "");
}

#[test]
fn files_are_reverted_at_once_if_the_index_cannot_be_written() {
    let project = TestProject::new(&build_plan(1));
    install_command_after_read_tree(&project, r#"rm "$GIT_INDEX_FILE""#);
    project.run_plan("").assert_exit_code(1).assert_output_contains("index cannot be updated");
    assert_eq!(project.read_git_status(), "");
    project.run_shell("rm ../home/bin/git");
    project.run_plan("").assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.read_agent_calls()), ("x".into(), "A".into()));
}

/// Runs `command` before or after the git call of a landing that `step` selects. Returns whether
/// the landing has that many steps.
fn run_with_command_at_step(project: &TestProject, command: &str, step: usize) -> bool {
    let git = project.run_shell("command -v git");
    project.install_stub(
        "git",
        &format!(
            r#"step() {{
              echo >>"$OUT/steps"
              [ "$(wc -l <"$OUT/steps")" -eq {step} ] || return 0
              (unset GIT_INDEX_FILE; export IS_USER=1; cd "$REPO"; {command}) >"$OUT/user.log" 2>&1 </dev/null
            }}
            [ -z "$IS_USER" ] && [ "$(pwd -P)" = "$REPO" ] && case "$*" in
              *" merge "* | *" read-tree "* | *" update-index "* | *" update-ref "*)
                step; {git} "$@"; code=$?; step; exit $code ;;
            esac
            exec {git} "$@""#
        ),
    );
    project.run_plan("").assert_exit_code(0);
    project.has_path("../out/user.log")
}

/// Every commit and the index have both the tick and the work of task A, or neither.
fn assert_tick_matches_work(project: &TestProject, context: &str) {
    let mismatches = project.run_shell(r#"for tree in $(git rev-list --branches) $(git write-tree); do
          [ "$(git show $tree:plan.md | grep -c 'x. A')" = "$(git ls-tree $tree A.txt | grep -c .)" ] || echo $tree
        done"#);
    assert_eq!(mismatches, "", "{context}");
    assert_eq!(project.has_path("A.txt"), project.read_checkboxes() == "x", "{context}");
}

#[test]
fn a_git_command_at_any_step_of_a_landing_keeps_the_checkout_consistent() {
    // The setup before the run, and the user's command during it.
    let cases = [
        ("true", "git switch -q release"),
        ("true", "git switch -qc feature"),
        ("true", "git reset -q --soft HEAD~; git commit -qm Again"),
        ("true", "git update-ref HEAD $(git commit-tree -p HEAD -m Mine HEAD^{tree})"),
        ("echo edit >>plan.md", "git commit -q --allow-empty -m Mine"),
        ("echo edit >>plan.md", "git commit -qam Mine"),
        ("echo edit >>plan.md", "git switch -qc feature"),
    ];
    for (setup, command) in cases {
        for step in 1.. {
            let project = create_project_with_branches();
            project.run_shell(setup);
            let tips = project.run_shell("git rev-parse release diverged");
            if !run_with_command_at_step(&project, command, step) {
                assert!(step > 2, "no git call of the landing was intercepted");
                break;
            }
            let context = format!("`{command}` at step {step}");
            assert_eq!(project.run_shell("git rev-parse release diverged"), tips, "{context}");
            assert_eq!(project.run_shell("git show main:A.txt"), "A", "{context}");
            assert_tick_matches_work(&project, &context);
            assert_eq!(project.read_file("plan.md").contains("edit"), setup != "true", "{context}");
            // A soft reset stages the commit that it removes, and its `git commit` may fail.
            if !command.contains("--soft") {
                let changes = project.run_shell("git status --porcelain -- . ':!plan.md'");
                assert_eq!(changes, "", "{context}");
            }
        }
    }
}

#[test]
fn a_switch_to_the_target_just_before_its_ref_moves_fails_on_the_lock() {
    let project = create_project_with_branches();
    project.set_agent_script(r#"git -C "$REPO" switch -q release; finish_task"#);
    assert!(run_with_command_at_step(&project, "git switch -q main", 1));
    assert_contains(&project.read_recording("user.log"), "index.lock");
    assert_eq!(project.run_shell("git status --porcelain; git branch --show-current"), "release");
}

#[test]
fn another_worktree_that_switches_to_the_target_during_the_landing_gets_the_work() {
    let project = create_project_with_branches();
    project.run_shell("git worktree add -q ../second diverged");
    project.set_agent_script(r#"git -C "$REPO" switch -q release; finish_task"#);
    assert!(run_with_command_at_step(&project, "git -C ../second switch -q main", 1));
    assert_eq!(project.run_shell("cd ../second; git status --porcelain; cat A.txt"), "A");
}

#[test]
fn ignored_files_at_or_around_a_new_path_are_not_overwritten() {
    for (ignored, new) in [("cache", "cache/file"), ("cache/file", "cache")] {
        let project = TestProject::new(&build_plan(1));
        project.commit_file(".gitignore", "cache\n").write_file(ignored, "mine");
        project
            .set_agent_script(&format!(
                "mkdir -p $(dirname {new}); echo agent >{new}; git add -f {new}; finish_task"
            ))
            .run_plan("--no-guard")
            .assert_exit_code(1)
            .assert_output_contains(&format!("your uncommitted {ignored}"));
        assert_eq!(project.read_file(ignored), "mine");
    }
}

#[test]
fn files_and_directories_replace_each_other_and_a_touched_file_is_not_a_conflict() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("one", "1").commit_file("two/file", "2").commit_file("touched", "3");
    project.set_agent_script(
        r#"rm -r one two; mkdir one; echo 1 >one/file; echo 2 >two; echo 4 >touched
        touch -t 200001010000 "$REPO/touched"; finish_task"#,
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.run_shell("git status --porcelain; cat one/file two touched"), "1\n2\n4");
}

#[test]
fn the_post_merge_hook_sees_the_landed_range_and_an_unlocked_index() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        ".git/hooks/post-merge",
        r#"git add -u && git diff --name-only ORIG_HEAD HEAD >"$OUT/merged-$1""#,
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_recording("merged-0"), "A.txt\nplan.md\n");
    assert_eq!(project.run_shell("git reflog -1 --format=%gs HEAD"), "tickoff: Fast-forward");
}

const CHANGE_WARNING: &str = "changed during the run";

#[test]
fn changes_to_the_checkout_are_reported_in_one_warning() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", "*.local\n")
        .commit_file("tracked", "1")
        .commit_file("dirty", "1");
    project
        .write_file("dirty", "2")
        .write_file("untouched", "")
        .write_file("old.local", "")
        .run_shell("git branch old");
    project.set_agent_script(
        r#"finish_task; cd "$REPO"
        git commit -q --allow-empty -m Direct; git branch -qD old; git tag v1
        echo 2 >tracked; git stash -q -- tracked; echo 3 >tracked; echo 3 >dirty
        mkdir new; touch new/file new.local; rm old.local; touch .git/hooks/pre-push
        git config user.name Hidden; git config --global url.https://hidden@example.invalid.insteadOf x"#,
    );
    let result = project.run_plan("").assert_exit_code(0);
    let output = result.stdout + &result.stderr;
    assert_eq!(output.matches(CHANGE_WARNING).count(), 1, "{output}");
    let (_, warning) = output.split_once(CHANGE_WARNING).unwrap();
    let commit = project.run_shell("git rev-parse --short main~");
    for expected in [
        "files: dirty, new/file, new.local, old.local, tracked\n",
        &format!("commits on main: {commit}\n"),
        "branches: old (deleted)\n",
        "tags: v1 (new)\n",
        "the stash\n",
        "hooks: pre-push\n",
        "git config: url.*.insteadof, user.name\n",
    ] {
        assert_contains(warning, expected);
    }
    assert_lacks(&warning.to_lowercase(), "hidden");
}

#[test]
fn an_amended_landing_and_a_switch_are_reported() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        r#"finish_task; cd "$REPO"; [ $id = A ] || { touch extra; git add extra; git commit -q --amend --no-edit; git switch -q --detach; }"#,
    );
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("the history of main")
        .assert_output_contains("the current branch");
}

#[test]
fn landings_ticks_and_redirected_output_are_not_reported() {
    let project = TestProject::new(&build_plan(2));
    project
        .write_file("other.md", "- [ ] X: Do X\n")
        .write_file("dirty", "")
        .run_shell("echo edit >>plan.md");
    project
        .add_tickoff_to_path()
        .set_agent_script(&format!("[ $id != B ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task"));
    let mut command = project.build_command("sh");
    command.args(["-c", "tickoff plan.md 2>errors.log | tee run.log"]);
    let process = TickoffProcess::new(command);
    project.wait_for_pid("B.pid");
    project.run_tickoff("other.md --branch other").assert_exit_code(0);
    project.release_agent();
    process.wait().assert_output_contains("Landed 2 tasks").assert_output_lacks(CHANGE_WARNING);
    assert_lacks(&project.read_file("errors.log"), CHANGE_WARNING);
}
