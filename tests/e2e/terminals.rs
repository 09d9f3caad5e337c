//! Several runners on one plan.

use rustix::process::Signal;

use crate::test_project::*;

#[test]
fn terminals_share_the_tasks_and_show_the_total() {
    let project = TestProject::new(&build_plan(12));
    project.set_agent_script(r#"wait_until test -f "$OUT/C.1.env"; finish_task"#);
    let terminals = [(); 3].map(|()| project.spawn_tickoff("plan.md --order free --check true"));
    let names = terminals.map(|terminal| {
        let result =
            terminal.wait().assert_exit_code(0).assert_output_contains("Total of 3 runners");
        result.stdout.split_whitespace().nth(1).unwrap().to_owned()
    });
    assert_eq!(std::collections::HashSet::from(names).len(), 3);
    assert_eq!(
        (
            project.read_agent_calls().split(' ').count(),
            project.read_commit_subjects().split('|').count()
        ),
        (12, 13)
    );
    assert_eq!(
        (project.run_shell("git worktree list").lines().count(), project.read_git_status()),
        (1, String::new())
    );
}

#[test]
fn an_idle_runner_takes_a_task_that_a_peer_frees() {
    let project = TestProject::new(&build_plan(2));
    let first = project
        .set_agent_script(r#"wait_until test -f "$OUT/go"; finish_task"#)
        .spawn_tickoff("plan.md --once");
    first.wait_for_output("session A");
    let second = project.spawn_tickoff("plan.md");
    second.wait_for_output("waiting for the other runners");
    project.write_file("../out/go", "");
    first.wait().assert_exit_code(0);
    second
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("landed B")
        .assert_output_contains("Total of 2 runners: 2 tasks, $0.50");
}

#[test]
fn an_idle_runner_continues_from_the_work_of_a_peer_that_dies() {
    for signal in [Signal::KILL, Signal::INT] {
        let project = TestProject::new(&build_plan(1));
        let first = project
            .set_agent_script(
                "if test -f half; then finish_task; else touch half; block_forever; fi",
            )
            .spawn_tickoff("plan.md");
        project.wait_for_pid("A.pid");
        let second = project.spawn_tickoff("plan.md");
        second.wait_for_output("waiting for the other runners");
        first.send_signal(signal).wait();
        second.wait().assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), "A A");
    }
}

#[test]
fn a_task_that_one_runner_abandons_is_not_retried_by_another() {
    let project = TestProject::new(&build_plan(2));
    let first = project
        .set_agent_script(r#"wait_until test -f "$OUT/go"; emit_result 'OUTCOME: blocked: no'"#)
        .spawn_tickoff("plan.md");
    first.wait_for_output("session A");
    let second = project.spawn_tickoff("plan.md");
    second.wait_for_output("waiting for the other runners");
    project.write_file("../out/go", "");
    first.wait().assert_exit_code(1);
    second.wait().assert_exit_code(1).assert_output_contains("abandoned by another runner");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn the_cap_counts_every_terminals_spending() {
    let project = TestProject::new(&build_plan(9));
    project.set_agent_script(r#"wait_until test -f "$OUT/B.1.env"; finish_task"#);
    let terminals = [(); 2].map(|()| project.spawn_tickoff("plan.md --order free --max-cost 1"));
    terminals.into_iter().for_each(|terminal| drop(terminal.wait().assert_exit_code(1)));
    assert!(
        (4..=5).contains(&project.read_agent_calls().split(' ').count()),
        "{}",
        project.read_agent_calls()
    );
}

#[test]
fn in_place_a_second_runner_is_rejected() {
    let project = TestProject::without_git(&build_plan(1));
    let _first = project.set_agent_script("block_forever").spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    project.run_plan("").assert_exit_code(2).assert_output_contains("another tickoff");
}
