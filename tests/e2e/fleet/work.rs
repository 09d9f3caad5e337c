//! The behaviour of a fleet without faults.

use rustix::process::Signal;

use super::TestFleet;
use crate::check_batches;
use crate::escalation::{self, FIXING_CODEX, IS_STRONG};
use crate::scripted_check::*;
use crate::speculation::{CHECK, FAIL_FIRST_ATTEMPT_OF_A, set_check_script};
use crate::test_project::*;
use crate::tracker_files::{FORMATS, TWO_TASKS};

const RECORD_WORKER: &str = r#"echo "${WORKER:-home}" >>"$id.by""#;

#[test]
#[ignore = "needs nats-server"]
fn workers_do_and_check_the_tasks_and_the_coordinator_lands_them() {
    let fleet = TestFleet::new(&build_plan(4));
    fleet.commit_file("unpushed.txt", "Only the coordinator has this");
    fleet.write_script(".git/hooks/pre-commit", r#"echo "${WORKER:-home}" >>"$OUT/hooks""#);
    fleet.set_agent_script(&format!(r#"test -f unpushed.txt -a -f ready || exit 1; for other in A B C D; do wait_until test -f "$OUT/$other.1.env"; done; emit_tool_call Bash; {RECORD_WORKER}; finish_task 'NOTE: Heard'"#));
    let _workers =
        [fleet.start_ready_worker("one", "-j 1"), fleet.start_ready_worker("two", "-j 3")];
    let result = fleet
        .spawn_coordinator(
            r#"--setup 'touch ready' --check 'echo "${WORKER:-home}" >>"$OUT/checks"'"#,
        )
        .wait();
    result
        .assert_exit_code(0)
        .assert_output_contains("2 workers with capacity for 4 jobs: one, two")
        .assert_output_contains("$1.00")
        .assert_output_lacks("has lost");
    fleet.assert_finished();
    assert_eq!(fleet.run_shell("cat *.by | sort | paste -sd ' ' -"), "one two two two");
    assert_eq!(fleet.run_shell("sort -u ../out/hooks"), "home");
    assert_eq!(fleet.read_recording("checks").lines().filter(|line| *line != "home").count(), 5);
    assert_contains(&fleet.read_file("plan.md"), "Heard");
    fleet
        .run_tickoff("log A")
        .assert_exit_code(0)
        .assert_output_contains("Bash")
        .assert_output_contains("OUTCOME: done")
        .assert_output_contains("check echo");
    assert_eq!(
        fleet
            .run_shell("git -C ../two for-each-ref refs/tickoff; git -C ../two status --porcelain"),
        ""
    );
}

#[test]
#[ignore = "needs nats-server"]
fn the_coordinator_runs_agents_too_and_can_run_all_checks_itself() {
    let fleet = TestFleet::new(&build_plan(2));
    fleet.set_agent_script(&format!(
        r#"for other in A B; do wait_until test -f "$OUT/$other.1.env"; done; {RECORD_WORKER}; finish_task"#
    ));
    let _worker = fleet.start_ready_worker("one", "");
    fleet
        .spawn_coordinator(r#"-j 1 --check-here --check 'test -z "$WORKER"'"#)
        .wait()
        .assert_exit_code(0);
    fleet.assert_finished();
    assert_eq!(fleet.run_shell("cat *.by | sort | paste -sd ' ' -"), "home one");
}

#[test]
#[ignore = "needs nats-server"]
fn a_repair_resumes_its_session_and_the_reviewer_and_the_planner_need_no_local_agent() {
    let fleet = TestFleet::new(&build_plan(3));
    fleet.set_agent_script(r#"if [ $id$attempt = A1 ]; then touch broken; else rm -f broken; fi; sed -i.bak 's/\[ \] C/[x] C/' plan.md; rm plan.md.bak; finish_task"#);
    fleet
        .set_role_script("reviewer", "touch vandalism; emit_result 'VERDICT: approve'")
        .set_role_script("planner", "emit_result Unsure");
    let _worker = fleet.start_ready_worker("one", "-j 2");
    let result = fleet.spawn_coordinator("--order auto --review --check '! ls broken'").wait();
    result
        .assert_exit_code(0)
        .assert_output_contains("A the check failed")
        .assert_output_contains("ticked other tasks' boxes");
    fleet.assert_finished();
    assert_contains(&fleet.read_recording("A.2.args"), "--resume");
    for role in ["planner", "review-B"] {
        assert_contains(&fleet.read_recording(&format!("{role}.1.env")), "WORKER=one");
    }
    assert!(!fleet.has_path("vandalism"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_runs_the_old_tests_and_their_reviewer() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet
        .commit_file("total", "5\n")
        .commit_file("tests/test_total.sh", "grep 5 total\n")
        .set_agent_script("echo 6 >total; echo 'grep 6 total' >tests/test_total.sh; finish_task")
        .set_role_script("reviewer", "emit_result 'VERDICT: approve'");
    let _worker = fleet.start_ready_worker("one", "");
    fleet
        .spawn_coordinator("--check 'test $WORKER = one && sh tests/test_total.sh'")
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("approved changes to tests/test_total.sh");
    fleet.assert_finished();
    assert_contains(&fleet.read_recording("review-A.1.env"), "WORKER=one");
}

#[test]
#[ignore = "needs nats-server"]
fn a_run_waits_for_its_first_worker_and_supports_status_and_steering() {
    let fleet = TestFleet::new(&build_plan(2));
    fleet.set_agent_script(&format!(
        "touch $id.half; emit_tool_call Bash; [ $id = B ] && block_forever; {WAIT_FOR_RELEASE}; finish_task"
    ));
    let process = fleet.spawn_coordinator("");
    fleet.wait_for_status("no worker takes tasks");
    let _worker = fleet.start_ready_worker("one", "-j 2");
    fleet.wait_for_status("one: Bash");
    let (_, b) = (fleet.wait_for_pid("A.pid"), fleet.wait_for_pid("B.pid"));
    fleet.run_tickoff("say A use port 8080").assert_exit_code(0);
    fleet.release_agent();
    process.wait_for_output("landed A");
    assert_contains(&fleet.read_recording("A.2.prompt"), "use port 8080");

    fleet.run_tickoff("stop").assert_exit_code(0);
    process.wait().assert_exit_code(130);
    assert!(!is_alive(b));
    assert_eq!(
        (fleet.read_saved_file("B.half"), fleet.run_git_on_remote("for-each-ref refs/tickoff")),
        Default::default()
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_message_reaches_a_running_agent_on_a_worker() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(
        r#"echo $$ >"$OUT/A.pid"
        mail=$(printf %s "$settings" | sed 's/.*test -d \([^ ]*\) .*/\1/')/000001.json
        wait_until test -f "$mail"; cp "$mail" heard; mv "$mail" "$mail.read"; finish_task"#,
    );
    let _worker = fleet.start_ready_worker("one", "");
    let process = fleet.spawn_coordinator("");
    fleet.wait_for_pid("A.pid");
    fleet.run_tickoff("say A use port 8080").assert_exit_code(0);
    process.wait().assert_exit_code(0);
    assert_contains(&fleet.read_file("heard"), "use port 8080");
    assert_eq!(fleet.read_agent_calls(), "A");
}

#[test]
#[ignore = "needs nats-server"]
fn a_limit_pauses_only_the_workers_of_that_login() {
    let fleet = TestFleet::new(&build_plan(6));
    fleet.set_agent_script(r#"echo $WORKER >>"$OUT/workers"
        if [ $WORKER != free ]; then touch begun; emit_usage_limit $(($(date +%s) + 3600)); emit_error "You've hit your limit"; exit 1; fi
        wait_until test -f "$OUT/go"; finish_task"#);
    let _workers =
        [fleet.start_ready_worker("spent", "--login shared"), fleet.start_ready_worker("free", "")];
    let process = fleet.spawn_coordinator("");
    process.wait_for_output("reached the usage limit");
    let _twin = fleet.start_ready_worker("twin", "--login shared");
    process.wait_for_output("3 workers");
    fleet.release_agent();
    process.wait().assert_exit_code(0).assert_output_lacks("paused");
    fleet.assert_finished();
    assert_eq!(fleet.run_shell("grep -v free ../out/workers; ls begun"), "spent\nbegun");
}

#[test]
#[ignore = "needs nats-server"]
fn one_cap_applies_to_all_workers() {
    let fleet = TestFleet::new(&build_plan(8));
    let _workers = [fleet.start_ready_worker("one", ""), fleet.start_ready_worker("two", "")];
    fleet
        .spawn_coordinator("--max-cost 0.6")
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("--max-cost $0.60 is reached");
    assert!(
        (3..=4).contains(&fleet.read_agent_calls().split(' ').count()),
        "{}",
        fleet.read_agent_calls()
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_draining_worker_finishes_its_task_and_a_stopped_workers_task_is_reassigned() {
    let fleet = TestFleet::new(&build_plan(3));
    fleet.set_agent_script(&format!(r#"{RECORD_WORKER}; echo $$ >"$OUT/$WORKER.pid"; [ $WORKER = heir ] || wait_until test -f "$OUT/go-$WORKER"; finish_task"#));
    let (draining, stopped) =
        (fleet.start_ready_worker("draining", ""), fleet.start_ready_worker("stopped", ""));
    let process = fleet.spawn_coordinator("");
    _ = (fleet.wait_for_pid("draining.pid"), fleet.wait_for_pid("stopped.pid"));
    fleet.spawn_in_clone("draining", "stop --drain").wait().assert_exit_code(0);
    process.wait_for_output("1 worker with capacity for 1 job: stopped");
    fleet.write_file("../out/go-draining", "");
    draining.wait().assert_exit_code(0);
    stopped.send_signal(Signal::TERM).wait().assert_exit_code(143);
    let successor = fleet.start_ready_worker("heir", "--max-idle 5s");
    process.wait().assert_exit_code(0).assert_output_contains("stopped has stopped");
    fleet.assert_finished();
    assert_eq!(
        fleet.run_shell("for by in *.by; do paste -sd + $by; done | sort"),
        "draining\nheir\nstopped+heir"
    );
    successor.wait().assert_exit_code(0);
}

#[test]
#[ignore = "needs nats-server"]
fn text_over_the_servers_message_size_limit_arrives_complete() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(
        r#"touch A; emit_result "$(head -c 3000000 /dev/zero | tr '\0' x)\nNOTE: The end\nOUTCOME: done""#,
    );
    let _worker = fleet.start_ready_worker("one", "");
    fleet.spawn_coordinator("").wait().assert_exit_code(0);
    assert_contains(&fleet.read_file("plan.md"), "The end");
}

#[test]
#[ignore = "needs nats-server"]
fn a_coordinator_without_hooks_needs_none_of_the_projects_tools() {
    let fleet = TestFleet::new(&build_plan(2));
    let _worker = fleet.start_ready_worker("one", "");
    fleet
        .spawn_coordinator(r#"--setup 'test -n "$WORKER"' --check true"#)
        .wait()
        .assert_exit_code(0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_check_waits_for_a_worker_only_until_the_runs_deadline() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.run_plan("--check false --no-base-check --repairs 0").assert_exit_code(1);
    fleet
        .spawn_coordinator("--check true --no-base-check --until 3s")
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("stopped");
    fleet.run_plan("--check true").assert_exit_code(0);
    assert_eq!(fleet.read_agent_calls(), "A");
}

#[test]
#[ignore = "needs nats-server and git-lfs"]
fn large_files_are_transferred_in_both_directions() {
    let fleet = TestFleet::new(&build_plan(2));
    fleet.run_shell(
        r#"git lfs install --skip-repo; git remote set-url origin "file://$HOME/../origin.git"
        git lfs track '*.bin'; echo base >large.bin; git add -A; git commit -qm Large"#,
    );
    fleet.set_agent_script("echo $id >>large.bin; finish_task");
    let _workers = [fleet.start_ready_worker("one", ""), fleet.start_ready_worker("two", "")];
    fleet
        .spawn_coordinator("--order file --check 'grep base large.bin'")
        .wait()
        .assert_exit_code(0);
    assert_eq!(
        (fleet.read_file("large.bin"), fleet.read_git_status()),
        ("base\nA\nB\n".into(), String::new())
    );
    assert_contains(&fleet.run_shell("git show main:large.bin"), "oid sha256:");
}

#[test]
#[ignore = "needs nats-server"]
fn a_lock_file_that_a_workers_check_rewrites_returns_to_the_agent() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.commit_file("pyproject.toml", "a\n").commit_file("uv.lock", "a\n");
    fleet.set_agent_script(
        "echo b >pyproject.toml; [ $attempt = 1 ] || echo b >uv.lock; finish_task",
    );
    let _worker = fleet.start_ready_worker("one", "");
    fleet
        .spawn_coordinator("--no-setup --check 'cp pyproject.toml uv.lock'")
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("uv.lock is out of date")
        .assert_output_lacks("has stopped");
    assert_eq!(fleet.read_file("uv.lock"), "b\n");
}

#[test]
#[ignore = "needs nats-server"]
fn worker_returns_per_test_results_and_runs_the_probes_of_a_flaky_test() {
    let fleet = TestFleet::new(&build_plan(1));
    write_tests(&fleet, "clock=fail-on-even old=fail");
    fleet.run_shell("git add -A && git commit -qm 'Add tests'");
    // The test is stable during the four runs of the base check.
    set_check_hook(
        &fleet,
        "before",
        r#"[ $id != base ] || : >"$OUT/count-clock"; test -n "$WORKER" || exit 9"#,
    );
    let _worker = fleet.start_ready_worker("one", "");
    fleet.spawn_coordinator(CHECK_ARGUMENTS).wait().assert_exit_code(0);
    let evidence = read_evidence(&fleet, "A");
    assert_eq!(evidence["known_failures"], serde_json::json!(["calc::old"]));
    assert_eq!(evidence["flaky"], serde_json::json!(["calc::clock"]));
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_starts_a_dependant_on_the_unchecked_commit_of_its_parent() {
    for check_option in ["", "--check-here"] {
        let fleet = TestFleet::new("- [ ] A: a\n- [ ] B: b (depends on A)\n");
        set_check_script(&fleet, FAIL_FIRST_ATTEMPT_OF_A);
        fleet.set_agent_script("[ $id = A -o -f A.txt ] && finish_task");
        let _worker = fleet.start_ready_worker("one", "-j 1");
        fleet.spawn_coordinator(&format!("{CHECK} {check_option}")).wait().assert_exit_code(0);
        fleet.assert_finished();
        assert_eq!([fleet.read_agent_calls(), fleet.read_file("A.txt")], ["A B A", "A\nA\n"]);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_does_the_tasks_of_a_tracker_but_cannot_update_it() {
    for format in FORMATS {
        let fleet = TestFleet::with_server(format.create_project(TWO_TASKS), "");
        fleet.set_agent_script(&format.build_ticking_script(2));
        let _worker = fleet.start_ready_worker("one", "-j 1");
        let arguments = format!("--nats 127.0.0.1:{} -j 0 -n 1", fleet.port);
        format.run_plan(&fleet, &arguments).assert_exit_code(0).assert_output_contains("stay open");
        assert_eq!(format.read_statuses(&fleet), "x_");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn commits_that_wait_for_the_check_permit_of_a_worker_share_one_check() {
    let fleet = TestFleet::with_server(check_batches::create_project("", ""), "");
    let _worker = fleet.start_ready_worker("one", "-j 5 --check-jobs 1");
    let arguments = r#"--check-batch 4 --check 'sh "$OUT/check.sh"'"#;
    fleet.spawn_coordinator(arguments).wait().assert_exit_code(0);
    fleet.assert_finished();
    assert_eq!(check_batches::read_checks(&fleet), "A ABCDE");
    assert_eq!(check_batches::read_branch_tips(&fleet), "Do A|Do E");
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_escalates_to_another_harness_and_no_session_is_primed_without_local_jobs() {
    let fleet = TestFleet::new(&build_plan(8));
    fleet.install_stub("codex", FIXING_CODEX);
    let _worker = fleet.start_ready_worker("one", "-j 1");
    let options = escalation::OPTIONS.replace("--order file", "").replace("strong", "codex");
    fleet
        .spawn_coordinator(&format!("{options} --repairs 0"))
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("A goes to Codex")
        .assert_output_lacks("primer");
    fleet.assert_finished();
}

#[test]
#[ignore = "needs nats-server"]
fn an_unusable_agent_of_escalate_excludes_no_worker() {
    let fleet = TestFleet::new(&build_plan(3));
    fleet.set_agent_script(&format!(
        "{IS_STRONG} && {{ emit_error 'Invalid API key · Please run /login'; exit 1; }}; finish_task"
    ));
    let _worker = fleet.start_ready_worker("one", "-j 1");
    let options = escalation::OPTIONS.replace("--order file", "");
    fleet
        .spawn_coordinator(&format!("{options} --repairs 0 --keep-going"))
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("the agent of --escalate cannot run");
    assert_eq!(fleet.read_checkboxes(), "_xx");
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_starts_on_pending_work_and_revises_it() {
    let fleet = TestFleet::new("- [ ] A: Do A\n- [ ] B: Do B (depends on A)\n");
    fleet.set_agent_script("test -f A.txt -o $id = A && finish_task");
    let _worker = fleet.start_ready_worker("one", "-j 1");
    fleet.spawn_coordinator("--require-approval --check true").wait().assert_exit_code(3);
    fleet.run_tickoff("revise A 'Add a line.'").assert_exit_code(0);
    fleet.run_tickoff("approve --all").assert_exit_code(0);
    assert_eq!([fleet.read_checkboxes(), fleet.read_file("A.txt")], ["xx", "A\nA\n"]);
}
