//! SIGKILL while work becomes pending, lands after its approval, and lands as a follow-up.

use crate::kills::run_until_step;
use crate::test_project::*;

#[test]
fn a_kill_before_work_is_pending_lands_nothing_and_starts_no_second_agent() {
    for step in 1.. {
        let project = TestProject::new(&build_plan(2));
        let was_killed = run_until_step(&project, "plan.md --require-approval", step);
        project.run_plan("--require-approval").assert_exit_code(3);
        assert_eq!(
            (project.read_commit_subjects(), project.read_agent_calls()),
            ("Start".into(), "A B".into()),
            "at step {step}"
        );
        if !was_killed {
            break;
        }
    }
}

#[test]
fn a_kill_during_an_approval_lands_each_task_once() {
    for step in 1.. {
        let project = TestProject::new(&build_plan(2));
        project.run_plan("--require-approval").assert_exit_code(3);
        let was_killed = run_until_step(&project, "approve --all", step);
        project.run_tickoff("approve --all").assert_exit_code(0);
        assert_eq!(
            [project.read_commit_subjects(), project.read_checkboxes(), project.read_agent_calls()],
            ["Start|Do A|Do B", "xx", "A B"],
            "at step {step}"
        );
        if !was_killed {
            break;
        }
    }
}

#[test]
fn a_kill_during_a_follow_up_lands_it_once() {
    for step in 1.. {
        let project = TestProject::new(&build_plan(1));
        project.run_plan("").assert_exit_code(0);
        let was_killed = run_until_step(&project, "revise A 'Add a line.'", step);
        let was_stored = project.read_json_report()["tasks"][0]["state"] != "landed"
            || project.read_agent_calls() == "A A";
        project.run_plan("").assert_exit_code(0);
        let expected = if was_stored { ["A A", "A\nA\n"] } else { ["A", "A\n"] };
        assert_eq!(
            [project.read_agent_calls(), project.read_file("A.txt")],
            expected,
            "at step {step}"
        );
        assert_eq!(
            [project.read_git_status(), project.list_saved_refs()],
            ["", ""],
            "at step {step}"
        );
        if !was_killed {
            break;
        }
    }
}
