//! SIGKILL at every step and at random times. `TICKOFF_KILLS` sets the number of random kills.

use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Pid, Signal};

use crate::processes::{kill_all_processes, list_processes, read_state, suspend_run};
use crate::test_project::*;

/// Each session writes a marker to its work, and only then records the marker for the test.
const AGENT: &str = r#"mark=$id-$$; echo "$mark" >>$id.txt; echo "$mark" >>"$OUT/marks"; sleep "${WORK:-0}"; emit_result 'NOTE: n\nOUTCOME: done'"#;

/// Asserts that each ticked task in `plan` has its work and exactly one trailer.
fn assert_ticked_tasks_have_landed(project: &TestProject, plan: &str) {
    let commit = project.run_shell("git rev-parse main");
    let log_text = project
        .run_shell(&format!("git ls-tree --name-only {commit}; git log --format=%B {commit}"));
    for id in plan.lines().filter_map(|line| Some(line.strip_prefix("- [x] ")?.split_once(':')?.0))
    {
        assert_contains(&log_text, &format!("{id}.txt"));
        assert_eq!(
            log_text.matches(&format!("Tickoff-Task: {}-do-", id.to_lowercase())).count(),
            1,
            "{id} in {log_text}"
        );
    }
}

fn assert_plan_is_complete(project: &TestProject, tasks: usize) {
    let plan = project.read_file("plan.md");
    assert_eq!(
        (project.read_checkboxes(), plan.matches("Note: n").count()),
        ("x".repeat(tasks), tasks),
        "{plan}"
    );
    assert_ticked_tasks_have_landed(project, &plan);
    assert_eq!(project.read_commit_subjects().split('|').count(), tasks + 1);
    let landed = project.run_shell("git grep -h . main -- '*.txt'");
    project.read_recording("marks").lines().for_each(|marker| assert_contains(&landed, marker));
    assert_eq!(
        project.run_shell(
            "find .git -name '*.lock' ! -path '.git/tickoff/*'; git fsck --no-dangling 2>&1"
        ),
        ""
    );
    assert_eq!(
        (project.list_saved_refs(), project.run_shell("git worktree list").lines().count()),
        (String::new(), 1)
    );
    wait_until("the last process to end", || list_processes(project).is_empty());
}

/// Runs tickoff with `arguments`, and kills it at `step`: odd steps are just before a call of git,
/// and even ones just after it. Returns whether it was killed.
pub fn run_until_step(project: &TestProject, arguments: &str, step: usize) -> bool {
    let git = project.run_shell("command -v git");
    project.install_stub(
        "git",
        &format!(
            r#"step() {{ echo >>"$OUT/steps"; [ "$(wc -l <"$OUT/steps")" -ge {step} ] && mkdir "$OUT/killed" 2>/dev/null && kill -9 "$RUNNER"; }}
            [ -z "$RUNNER" ] && exec {git} "$@"
            step && exit 1; {git} "$@"; code=$?; step; exit $code"#
        ),
    );
    let was_killed = project.spawn_killable_tickoff(arguments).wait().code.is_none();
    wait_until("the last process to end", || list_processes(project).is_empty());
    project.run_shell("rm ../home/bin/git");
    was_killed
}

#[test]
fn a_kill_at_any_git_call_loses_no_work_and_starts_no_second_agent() {
    for step in 1.. {
        let project = TestProject::new(&build_plan(1));
        project
            .set_agent_script(AGENT)
            .run_shell("(echo; echo staged) >>plan.md; git add plan.md; echo unstaged >>plan.md");
        // The base check's calls run in parallel with the agent, which a kill would interrupt.
        let was_killed = run_until_step(&project, "plan.md --check true --no-base-check", step);
        project.run_plan("--check true").assert_exit_code(0);
        assert_plan_is_complete(&project, 1);
        assert_eq!(
            (project.read_agent_calls(), project.read_git_status()),
            ("A".into(), "MM plan.md".into()),
            "at step {step}"
        );
        assert_contains(
            &project.run_shell("git show :plan.md"),
            "- [x] A: Do A\n  - Note: n\n\nstaged",
        );
        if !was_killed {
            assert!(step > 50, "only {step} steps");
            return println!("{} kills, one at each step", step - 1);
        }
    }
}

/// Records its task if the work of the previous task is missing.
const CHAIN_AGENT: &str =
    r#"[ $id = A -o -f "$(echo $id | tr BCDEF ABCDE).txt" ] || echo $id >>"$OUT/violations""#;
/// Fails until B and E have been repaired. Records each tree that passes.
const CHAIN_CHECK: &str = r#"sleep 0.15
    for file in B.txt E.txt; do [ ! -f $file ] || [ $(wc -l <$file) -gt 1 ] || exit 1; done
    git rev-parse 'HEAD^{tree}' >>"$OUT/passed""#;

#[test]
fn random_kills_of_several_runners_lose_nothing() {
    let prepare_project = |project: &TestProject, round: usize| {
        project.set_agent_script(AGENT);
        format!("-j 2 --order free --check true {}", ["", "--setup true"][round % 2])
    };
    kill_runners_randomly(prepare_project, |_| {});
}

#[test]
fn random_kills_during_speculation_and_batches_lose_nothing_and_land_only_checked_work() {
    let prepare_project = |project: &TestProject, round: usize| {
        project.set_agent_script(&format!("{CHAIN_AGENT}; {AGENT}"));
        project.set_role_script("planner", r#"emit_result '{\"tasks\":[]}'"#);
        project.write_file("../out/check.sh", CHAIN_CHECK);
        let options = ["--check-batch 3", "-j 2", "-j 2 --check-jobs 1 --check-batch 3", ""];
        format!(r#"--check 'sh "$OUT/check.sh"' {}"#, options[round % options.len()])
    };
    let assert_history = |project: &TestProject| {
        assert!(!project.has_path("../out/violations"));
        assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Do C|Do D|Do E|Do F");
        let passed_trees = project.read_recording("passed");
        let branch_trees = project.run_shell("git log -g --format=%T main | sed '$d'");
        branch_trees.lines().for_each(|tree| assert_contains(&passed_trees, tree));
        let changes = project.run_shell("git log --reverse --format= --name-only main -- '*.txt'");
        assert_eq!(changes, "A.txt\nB.txt\nC.txt\nD.txt\nE.txt\nF.txt");
    };
    kill_runners_randomly(prepare_project, assert_history);
}

/// Runs plans with two runners until `TICKOFF_KILLS` kills have occurred. `prepare_project` gets the
/// number of each plan, and returns its options. `assert_history` examines each finished project.
fn kill_runners_randomly(
    prepare_project: impl Fn(&TestProject, usize) -> String,
    assert_history: impl Fn(&TestProject),
) {
    const TASKS: u8 = 6;
    let expected: usize = std::env::var("TICKOFF_KILLS").map_or(40, |kills| kills.parse().unwrap());
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut kills, mut full_kill_count) = (0, 0);
    let mut plan_count = 0;
    while kills < expected {
        let mut project = TestProject::new(&build_plan(TASKS));
        project.set_env("WORK", "0.05");
        let arguments = format!("plan.md {}", prepare_project(&project, plan_count));
        plan_count += 1;
        let mut runners = Vec::from([(); 2].map(|()| project.spawn_tickoff(&arguments)));
        while project.run_shell("git show main:plan.md").contains("[ ]") && kills < expected {
            // The time of the kill is the test's input.
            std::thread::sleep(Duration::from_millis(rng.random_range(0..250)));
            if rng.random_bool(0.25) {
                kill_all_processes(&project);
                runners.clear();
                full_kill_count += 1;
            } else {
                let mut runner = runners.swap_remove(rng.random_range(0..runners.len()));
                if runner.has_exited() {
                    runners.push(project.spawn_tickoff(&arguments));
                    runner.wait().assert_output_lacks("panicked");
                    continue;
                }
                runner.send_signal(Signal::KILL).wait();
            }
            kills += 1;
            assert_ticked_tasks_have_landed(&project, &project.run_shell("git show main:plan.md"));
            runners.resize_with(2, || project.spawn_tickoff(&arguments));
        }
        runners.into_iter().for_each(|runner| drop(runner.wait().assert_exit_code(0)));
        project.run_tickoff(&arguments).assert_exit_code(0);
        assert_plan_is_complete(&project, TASKS.into());
        assert_eq!(project.read_git_status(), "");
        assert_history(&project);
    }
    println!("{kills} kills at random, {full_kill_count} of them of every process at once");
}

/// Starts a daemon, then records the id of the supervisor.
const START_DAEMON: &str = r#"start-daemon "$OUT/daemon.pid"; touch half; pwd >"$OUT/directory"; echo $PPID >"$OUT/guard.pid""#;
/// Succeeds if neither the earlier agent nor its daemon is running.
const ORPHANS_HAVE_ENDED: &str = r#"have-exited "$OUT/A.pid" "$OUT/daemon.pid""#;

/// Kills the runner and the supervisor of an agent, and returns the remaining processes.
fn create_orphans(project: &TestProject, arguments: &str) -> [Pid; 2] {
    let process = project
        .set_agent_script(&format!("id=A; {START_DAEMON}; block_forever"))
        .spawn_tickoff(arguments);
    let orphans = ["A.pid", "daemon.pid"].map(|name| project.wait_for_pid(name));
    let supervisor = project.wait_for_pid("guard.pid");
    let process = process.send_signal(Signal::STOP);
    rustix::process::kill_process(supervisor, Signal::KILL).unwrap();
    process.send_signal(Signal::KILL).wait();
    assert!(orphans.into_iter().all(|pid| read_state(pid).is_some()));
    orphans
}

#[test]
fn the_next_run_terminates_the_orphans_of_a_killed_supervisor_and_no_other_process() {
    for arguments in ["plan.md", "plan.md --in-place"] {
        let project = TestProject::new(&build_plan(1));
        create_orphans(&project, arguments);
        let mut editor = project.build_command("sleep");
        editor.arg("600").current_dir(project.read_recording("directory").trim_end());
        let mut editor = TickoffProcess::new(editor);

        project.set_agent_script(&format!("{ORPHANS_HAVE_ENDED} && test -f half && finish_task"));
        project.run_tickoff(arguments).assert_exit_code(0);
        assert!(!editor.has_exited());
        assert_eq!(project.run_shell("find .. -path '*/processes/*'"), "");
    }
}

#[test]
fn clean_terminates_the_orphans_of_a_killed_supervisor_and_saves_their_work() {
    let project = TestProject::new(&build_plan(1));
    let orphans = create_orphans(&project, "plan.md");
    project.run_tickoff("clean").assert_exit_code(0);
    assert_eq!(orphans.map(read_state), [None; 2]);
    assert_eq!(project.read_saved_file("half"), "");
}

#[test]
fn clean_terminates_the_orphans_of_a_loop() {
    let project = TestProject::new("");
    let orphans = create_orphans(&project, "loop 'Do it' --once");
    project.run_tickoff("clean").assert_exit_code(0);
    assert_eq!(orphans.map(read_state), [None; 2]);
}

#[test]
fn the_next_loop_terminates_the_orphans_of_a_killed_supervisor_but_not_an_active_loops_agent() {
    let project = TestProject::new("");
    let live_loop = project
        .set_agent_script(&format!("id=live; {WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff("loop 'Do it' --once --retries 0");
    let live_agent = project.wait_for_pid("live.pid");
    project.run_shell("mv ../out/worker.sh ../out/live.sh");
    let orphans = create_orphans(&project, "loop 'Do it' --once");

    project
        .set_agent_script(&format!(r#"{ORPHANS_HAVE_ENDED} && touch "$OUT/vacant"; finish_task"#));
    project.run_tickoff("loop 'Do it' --once");
    assert_eq!((orphans.map(read_state), project.has_path("../out/vacant")), ([None; 2], true));
    assert!(read_state(live_agent).is_some());
    project.release_agent();
    live_loop.wait();
}

#[test]
fn the_runner_terminates_the_processes_of_a_killed_supervisor() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!(
        "if [ $attempt = 1 ]; then {START_DAEMON}; block_forever; fi; {ORPHANS_HAVE_ENDED} && finish_task"
    ));
    let process = project.spawn_tickoff("plan.md --retries 1");
    for name in ["A.pid", "daemon.pid"] {
        project.wait_for_pid(name);
    }
    rustix::process::kill_process(project.wait_for_pid("guard.pid"), Signal::KILL).unwrap();
    process.wait().assert_exit_code(0);
}

#[test]
fn the_next_run_terminates_stopped_orphans() {
    let project = TestProject::new(&build_plan(1));
    let process = project
        .set_agent_script(&format!("{START_DAEMON}; block_forever"))
        .spawn_tickoff("plan.md");
    for name in ["A.pid", "daemon.pid"] {
        project.wait_for_pid(name);
    }
    let process = suspend_run(process);
    rustix::process::kill_process(project.wait_for_pid("guard.pid"), Signal::KILL).unwrap();
    process.send_signal(Signal::KILL).wait();
    project
        .set_agent_script(&format!("{ORPHANS_HAVE_ENDED} && finish_task"))
        .run_plan("")
        .assert_exit_code(0);
}

#[test]
#[cfg(target_os = "linux")]
fn orphans_are_found_by_their_environment_if_the_limit_of_file_locks_is_finite() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"echo $PPID >"$OUT/guard.pid"; block_forever"#);
    let mut command = project.build_command("sh");
    // The option is `-x` in bash and `-w` in dash.
    command.args([
        "-c",
        r#"ulimit -x 1024 || ulimit -w 1024; exec "$0" plan.md --retries 0"#,
        TICKOFF,
    ]);
    let process = TickoffProcess::new(command);
    let agent = project.wait_for_pid("A.pid");
    assert_contains(&project.read_recording("A.1.env"), "TICKOFF_TREE_ID=");
    rustix::process::kill_process(project.wait_for_pid("guard.pid"), Signal::KILL).unwrap();
    process.wait().assert_exit_code(1);
    assert_eq!(read_state(agent), None);
}
