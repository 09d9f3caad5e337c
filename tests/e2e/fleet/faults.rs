//! Machines that crash, freeze, lose their connection or cannot push.

use rustix::process::Signal;

use super::TestFleet;
use super::tcp_proxy::TcpProxy;
use crate::test_project::*;

/// Writes partial work, and finishes when the test releases it or if it resumes another's work.
const WRITE_PARTIAL_WORK: &str = r#"resumes=$(ls "$id.by"); echo $WORKER | tee -a "$id.by" >"$WORKER.$id.half"; echo $$ >"$OUT/$WORKER.pid"
    [ -n "$resumes" ] || wait_until test -f "$OUT/go"; finish_task"#;

fn wait_for_agents(project: &TestProject, ids: [&str; 2]) {
    wait_until("two more agents", || {
        ids.iter().all(|id| project.has_path(&format!("../out/{id}.begun")))
    });
}

#[test]
#[ignore = "needs nats-server"]
fn each_task_lands_once_while_a_worker_dies_one_freezes_and_the_server_and_the_coordinator_are_killed()
 {
    let mut fleet = TestFleet::new(&build_plan(12));
    // The frozen worker's agent finishes while it is frozen, with work that must never land.
    fleet.set_agent_script(r#"echo $WORKER >>"$id.by"; touch "$WORKER.half"; echo $$ >"$OUT/$WORKER.pid"; echo $id >"$OUT/$WORKER.task"; touch "$OUT/$id.begun"
        if [ $WORKER = frozen ] && [ ! -f "$OUT/thawed" ]; then wait_until test -f "$OUT/frozen"; touch late; finish_task; exit; fi
        wait_until test -f "$OUT/go"; wait_until test -f "$OUT/go-$id" -o -f "$OUT/go-all"; finish_task"#);
    let [killed, frozen, _steady] =
        ["killed", "frozen", "steady"].map(|name| fleet.start_ready_worker(name, ""));
    let arguments = "--lease 8s --check 'test ! -e late'";
    let process = fleet.spawn_coordinator(arguments);
    ["killed.half", "frozen.half"].into_iter().for_each(|file| fleet.wait_for_checkpoint(file));
    let (orphan, task_id) = (fleet.wait_for_pid("killed.pid"), fleet.read_recording("killed.task"));

    killed.send_signal(Signal::KILL).wait();
    let frozen = frozen.send_signal(Signal::STOP);
    fleet.write_file("../out/frozen", "");
    process.wait_for_output("killed has lost its lease");
    process.wait_for_output("frozen has lost its lease");
    assert!(!is_alive(orphan));
    fleet
        .write_file("../out/go-A", "")
        .write_file("../out/go-B", "")
        .write_file("../out/go-C", "")
        .release_agent();
    ["A", "B", "C"].iter().for_each(|id| process.wait_for_output(&format!("landed {id}")));
    fleet.write_file("../out/thawed", "");
    let frozen = frozen.send_signal(Signal::CONT);
    frozen.wait_for_output("has lost its lease");

    wait_for_agents(&fleet, ["D", "E"]);
    fleet.kill_server();
    process.wait_for_output("is unreachable");
    fleet.write_file("../out/go-D", "").write_file("../out/go-E", "");
    fleet.start_server();
    ["D", "E"].iter().for_each(|id| process.wait_for_output(&format!("landed {id}")));

    wait_for_agents(&fleet, ["F", "G"]);
    process.send_signal(Signal::KILL).wait();
    let process = fleet.spawn_coordinator(arguments);
    process.wait_for_output("F from its saved work");
    fleet.write_file("../out/go-all", "");
    process.wait().assert_exit_code(0);

    fleet.assert_finished();
    assert!(!fleet.has_path("late"));
    assert!(fleet.read_file(&format!("{}.by", task_id.trim())).starts_with("killed\nsteady"));
    assert!(('A'..='L').all(|id| fleet.read_file(&format!("{id}.txt")) == format!("{id}\n")));
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_restart_within_the_lease_restarts_no_agent() {
    let mut fleet = TestFleet::new(&build_plan(2));
    fleet.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    let worker = fleet.start_ready_worker("one", "");
    let process = fleet.spawn_coordinator("");
    let agent = fleet.wait_for_pid("A.pid");
    fleet.kill_server();
    worker.wait_for_output("is unreachable");
    fleet.release_agent();
    wait_until("the agent's end", || !is_alive(agent));
    fleet.start_server();
    process.wait().assert_exit_code(0).assert_output_contains("is reachable again");
    assert_eq!(fleet.read_agent_calls(), "A B");
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_that_restarts_without_its_data_loses_no_work() {
    let mut fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(WRITE_PARTIAL_WORK);
    let _worker = fleet.start_ready_worker("one", "");
    let process = fleet.spawn_coordinator("--lease 4s");
    fleet.wait_for_pid("one.pid");
    fleet.kill_server();
    process.wait_for_output("one has lost its lease");
    fleet.run_shell("rm -r ../out/store");
    fleet.start_server();
    process.wait().assert_exit_code(0);
    fleet.assert_finished();
    assert_eq!(fleet.read_file("A.by"), "one\none\n");
}

#[test]
#[ignore = "needs nats-server"]
fn a_disconnected_worker_stops_its_agent_and_accepts_tasks_after_reconnecting() {
    let fleet = TestFleet::new("- [ ] A: Do A\n- [ ] B: Do B (depends on A)\n");
    fleet.set_agent_script(WRITE_PARTIAL_WORK);
    let proxy = TcpProxy::forwarding_to(fleet.port);
    let _far = fleet.start_ready_worker("far", &format!("--nats 127.0.0.1:{}", proxy.port));
    let process = fleet.spawn_coordinator("--lease 4s");
    let agent = fleet.wait_for_pid("far.pid");
    proxy.set_partitioned(true);
    process.wait_for_output("far has lost its lease");
    wait_until("the agent's end", || !is_alive(agent));
    proxy.set_partitioned(false);
    fleet.release_agent();
    process.wait().assert_exit_code(0);
    fleet.assert_finished();
    assert_eq!(fleet.read_file("A.by"), "far\nfar\n");
}

#[test]
#[ignore = "needs nats-server"]
fn a_dead_coordinators_agents_end_and_a_local_run_continues_their_work() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(WRITE_PARTIAL_WORK);
    let worker = fleet.start_ready_worker("one", "");
    let process = fleet.spawn_coordinator("--lease 4s");
    let agent = fleet.wait_for_pid("one.pid");
    process.send_signal(Signal::KILL).wait();
    worker.wait_for_output("has lost its lease");
    assert!(!is_alive(agent));
    fleet.run_plan("").assert_exit_code(0).assert_output_contains("from its saved work");
    fleet.assert_finished();
    assert!(fleet.has_path("one.A.half"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_killed_worker_pushes_its_unpushed_work_after_a_restart() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(WRITE_PARTIAL_WORK);
    let (worker, process) = (fleet.start_ready_worker("one", ""), fleet.spawn_coordinator(""));
    fleet.wait_for_pid("one.pid");
    _ = [worker, process].map(|process| process.send_signal(Signal::KILL).wait());
    let _worker = fleet.start_ready_worker("one", "");
    fleet.spawn_coordinator("").wait().assert_exit_code(0);
    assert_eq!(fleet.read_file("A.by"), "one\none\n");
    assert_eq!(fleet.run_shell("git -C ../one for-each-ref refs/tickoff"), "");
}

#[test]
#[ignore = "needs nats-server"]
fn a_rejected_push_is_a_clear_error_and_loses_nothing() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.write_script(
        "../origin.git/hooks/pre-receive",
        r#"test ! -e "$OUT/closed" || { echo 'Closed today'; exit 1; }"#,
    );
    fleet.write_file("../out/closed", "");
    for rejected in [fleet.spawn_coordinator(""), fleet.spawn_worker("one", "")] {
        rejected
            .wait()
            .assert_exit_code(2)
            .assert_output_contains("cannot push to origin: remote: Closed today")
            .assert_output_contains("hint: check that");
    }

    fleet.run_shell("rm ../out/closed");
    fleet.set_agent_script(r#"touch "$OUT/closed"; finish_task 'NOTE: Heard'"#);
    let worker = fleet.start_ready_worker("one", "");
    fleet
        .spawn_coordinator("")
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("one cannot push to origin: remote: Closed today")
        .assert_output_contains("in the clone of one");
    assert_eq!(fleet.read_checkboxes(), "_");

    worker.send_signal(Signal::TERM).wait();
    fleet.run_shell("rm ../out/closed");
    let process = fleet.spawn_coordinator("");
    fleet.wait_for_status("waiting for a free host");
    let _worker = fleet.start_ready_worker("one", "");
    process.wait().assert_exit_code(0);
    fleet.assert_finished();
    assert_eq!((fleet.read_file("A.txt"), fleet.read_agent_calls()), ("A\n".into(), "A".into()));
    assert_contains(&fleet.read_file("plan.md"), "Heard");
}

#[test]
#[ignore = "needs nats-server"]
fn a_restarted_worker_releases_its_old_leases_before_they_expire() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(WRITE_PARTIAL_WORK);
    let (worker, process) =
        (fleet.start_ready_worker("one", ""), fleet.spawn_coordinator("--lease 30m"));
    fleet.wait_for_pid("one.pid");
    worker.send_signal(Signal::KILL).wait();
    let _worker = fleet.start_ready_worker("one", "");
    process.wait().assert_exit_code(0);
    assert_eq!(fleet.read_file("A.by"), "one\none\n");
}

#[test]
#[ignore = "needs nats-server"]
fn a_stop_does_not_wait_for_an_unreachable_remote_and_clean_fetches_the_remaining_work() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(WRITE_PARTIAL_WORK);
    let (worker, process) =
        (fleet.start_ready_worker("one", ""), fleet.spawn_coordinator("--lease 30m"));
    fleet.wait_for_pid("one.pid");
    fleet.run_shell("mv ../origin.git ../away.git");
    worker.send_signal(Signal::TERM).wait().assert_exit_code(143);
    process.wait().assert_exit_code(1).assert_output_contains("one cannot push");
    fleet.run_shell("mv ../away.git ../origin.git");
    fleet
        .spawn_in_clone("one", "clean")
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("its run fetches it");
    fleet.run_tickoff("doctor").assert_output_contains("a fleet has 1 ref on the remote");
    fleet
        .run_tickoff("clean")
        .assert_exit_code(0)
        .assert_output_contains("1 fleet ref on the remote");
    assert_eq!(fleet.run_git_on_remote("for-each-ref refs/tickoff"), "");
}

#[test]
#[ignore = "needs nats-server"]
fn a_drain_ends_a_worker_at_its_usage_limit_and_a_run_whose_check_has_no_worker() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(
        r#"emit_usage_limit $(($(date +%s) + 3600)); emit_error "You've hit your limit"; exit 1"#,
    );
    let (limited_worker, process) = (
        fleet.start_ready_worker("spent", ""),
        fleet
            .spawn_coordinator(r#"--no-base-check --check 'echo $$ >"$OUT/check.pid"; sleep 600'"#),
    );
    process.wait_for_output("agents resume");
    fleet.spawn_in_clone("spent", "stop --drain").wait().assert_exit_code(0);
    limited_worker.wait().assert_exit_code(0);

    fleet.set_agent_script("finish_task");
    let worker = fleet.start_ready_worker("one", "");
    fleet.wait_for_pid("check.pid");
    worker.send_signal(Signal::TERM).wait();
    fleet.run_tickoff("stop --drain").assert_exit_code(0);
    process.wait().assert_exit_code(1);
    assert_eq!(fleet.read_saved_file("A.txt"), "A");
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_with_a_bad_login_is_disabled_and_only_the_last_one_ends_the_run() {
    let fleet = TestFleet::new(&build_plan(3));
    fleet.set_agent_script(r#"echo $WORKER >>"$OUT/workers"; [ $WORKER = good ] && { finish_task; exit; }; emit_error 'Not logged in · Please run /login'; exit 1"#);
    let _bad = fleet.start_ready_worker("bad", "");
    fleet
        .spawn_coordinator("")
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("no worker can be used. bad:");
    let _good = fleet.start_ready_worker("good", "");
    fleet
        .spawn_coordinator("")
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("bad cannot be used");
    fleet.assert_finished();
    assert_eq!(fleet.run_shell("grep -c bad ../out/workers"), "2");
}
