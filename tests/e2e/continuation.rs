//! `tickoff continue`, `--continue`, `tickoff tick`, and the end of a drain.

use crate::test_project::*;

const ASK_UNTIL_ANSWERED: &str = r#"if grep -q 'Use blue' "$OUT/$id.$attempt.prompt"
    then finish_task; else emit_result 'OUTCOME: blocked: Which colour?'; fi"#;

/// Waits until no runner is alive. `continue` returns only after its runner has registered.
fn wait_for_run_end(project: &TestProject) {
    wait_until("the run to end", || {
        let runners = project.read_json_report()["runners"].clone();
        let is_live = |runner: &serde_json::Value| runner["phase"] == "running";
        !runners.as_array().unwrap().iter().any(is_live)
    });
}

fn continue_to_end(project: &TestProject, arguments: &str) -> ProcessOutput {
    let output = project.run_tickoff(arguments).assert_exit_code(0);
    wait_for_run_end(project);
    output
}

#[test]
fn an_answer_continues_only_its_task_with_the_runs_flags_and_variables() {
    for arguments in ["", "--in-place"] {
        let mut project = TestProject::new(&build_plan(2));
        project.set_env("TICKOFF_CHECK", r#"touch "$OUT/checked""#);
        project.set_agent_script(ASK_UNTIL_ANSWERED);
        project.run_plan(&format!("-k -m first {arguments}")).assert_exit_code(1);
        project.run_shell(r#"rm -f "$OUT/checked" "$OUT/calls" "$OUT/B.1.args""#);
        project.env.clear();
        project.set_env("TICKOFF_NO_CHECK", "1");

        continue_to_end(&project, "say B Use blue --continue")
            .assert_output_contains("in the continued run");
        assert_eq!(
            (project.read_checkboxes(), project.read_agent_calls()),
            ("_x".into(), "B".into())
        );
        assert_contains(&project.read_recording("B.1.args"), "first");
        assert!(project.has_path("../out/checked"));
    }
}

#[test]
fn a_continued_run_has_only_what_remains_of_its_limits() {
    for (limit, raised_limit, expected_error) in [
        ("--max-cost 0.25", "--max-cost 0.5", "--max-cost $0.25 is reached"),
        ("--max-tokens 10", "--max-tokens 20", "--max-tokens 10 is reached"),
        ("-n 1", "-n 2", "-n 1 is reached"),
        ("--once", "-n 2", "-n 1 is reached"),
    ] {
        let project = TestProject::new(&build_plan(4));
        project.run_plan(limit);
        project.run_tickoff("continue").assert_exit_code(4).assert_output_contains(expected_error);
        assert_eq!(project.read_checkboxes(), "x___", "{limit}");

        continue_to_end(&project, &format!("continue {raised_limit}"));
        project.run_tickoff("continue").assert_exit_code(4).assert_output_contains("is reached");
        assert_eq!(project.read_checkboxes(), "xx__", "{limit}");
    }
}

#[test]
fn a_relative_deadline_does_not_start_again() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(ASK_UNTIL_ANSWERED).run_plan("--until 2s");
    wait_until("the deadline", || project.run_tickoff("continue").stderr.contains("--until"));
    project.run_tickoff("say A Use blue --continue").assert_exit_code(2);
    assert_eq!(project.read_checkboxes(), "_");
    continue_to_end(&project, "continue --until 1h");
    assert_eq!(project.read_checkboxes(), "x");
}

#[test]
fn concurrent_requests_start_one_run() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(ASK_UNTIL_ANSWERED).run_plan("").assert_exit_code(1);
    project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    project.run_tickoff("retry A").assert_output_contains("`tickoff continue`");
    let requests = [(); 3].map(|()| project.spawn_tickoff("continue"));
    let outputs = requests.map(|request| request.wait().assert_exit_code(0).stdout);
    assert_eq!(outputs.iter().filter(|output| output.contains("already running")).count(), 2);
    project.release_agent();
    wait_for_run_end(&project);
    assert_eq!(project.read_json_report()["runners"].as_array().unwrap().len(), 2);
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn webhooks_and_secrets_are_not_recorded() {
    let mut project = TestProject::new(&build_plan(2));
    let (secret, webhook) = ("kq83Zr1mWx7Lp0Vt5Yb2", "unknown-path-4711");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/{webhook}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    project.set_env("SERVICE_TOKEN", secret);
    project.run_plan(&format!("-n 1 --notify {url} --check 'test -n {secret}'"));
    assert_lacks(&project.run_shell("cat .git/tickoff/runs/*/journal.jsonl"), secret);
    project.run_shell(&format!("! grep -r {webhook} .git/tickoff"));

    project
        .run_tickoff("continue -n 2")
        .assert_exit_code(2)
        .assert_output_contains("TICKOFF_CHECK");
    project.set_env("TICKOFF_CHECK", "true");
    continue_to_end(&project, "continue -n 2").assert_output_contains("webhook is not notified");
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn a_run_continues_in_its_directory_and_on_its_branch() {
    let project = TestProject::new("");
    project.commit_file("sub/tasks.md", &build_plan(2)).add_tickoff_to_path();
    project.run_shell("cd sub; tickoff tasks.md -n 1; git switch -qc other");
    continue_to_end(&project, "continue -n 2");
    assert_contains(&project.read_commit_subjects(), "Do A|Do B");
    assert_eq!(project.run_shell("git log -1 --format=%s"), "Do A");
}

#[test]
fn a_loop_cannot_be_continued() {
    let project = TestProject::new("");
    project.run_tickoff("loop Work -n 1");
    project.run_tickoff("continue").assert_exit_code(2).assert_output_contains("tickoff loop Work");
}

#[test]
fn a_manual_task_is_ticked_once_wherever_the_plan_is_read() {
    const PLAN: &str = "- [ ] A: Sign it [manual]\n- [ ] B: Do B\n";
    for (is_tracked, arguments) in
        [(true, ""), (true, "--branch night"), (true, "--in-place"), (false, "")]
    {
        let project = TestProject::new(PLAN);
        if !is_tracked {
            project.run_shell("git rm -q --cached plan.md; git commit -qm Untrack");
        }
        project.run_plan(arguments).assert_exit_code(1);
        project
            .run_tickoff("tick B")
            .assert_exit_code(2)
            .assert_output_contains("not a manual task");
        project.run_tickoff("tick A").assert_exit_code(0).assert_output_contains("A is done");
        assert_eq!(project.read_json_report()["tasks"][0]["state"], "done", "{arguments}");

        continue_to_end(&project, "tick A --continue");
        assert_eq!(project.read_json_report()["phase"], "finished", "{arguments}");
        let tick_count = project.run_shell("git log --all --oneline --grep 'Sign it' | wc -l");
        assert_eq!(tick_count.trim(), if arguments == "--in-place" { "0" } else { "1" });
    }
}

#[test]
fn a_tick_releases_a_waiting_run() {
    let project = TestProject::new("- [ ] A: Sign it [manual]\n- [ ] B: Do B\n");
    let run = project.spawn_tickoff("plan.md --wait -n 1");
    wait_until("the manual task", || project.run_tickoff("tick A").code == Some(0));
    run.wait().assert_exit_code(0);
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status()),
        ("xx".into(), String::new())
    );
}

#[test]
fn a_pause_replaces_a_drain_and_a_resume_ends_both() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    let run = project.spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    for (command, expected_phase) in [
        ("stop --drain", "draining"),
        ("resume", "running"),
        ("stop --drain", "draining"),
        ("pause", "paused"),
    ] {
        project.run_tickoff(command).assert_exit_code(0);
        wait_until(expected_phase, || project.read_json_report()["phase"] == expected_phase);
    }
    project.release_agent();
    wait_until("A to land", || project.read_json_report()["tasks"][0]["state"] == "landed");
    assert_eq!(project.read_agent_calls(), "A");
    project.run_tickoff("resume").assert_output_contains("Resumed");
    run.wait().assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn a_trackers_task_that_no_agent_runs_can_be_ticked() {
    let project = TestProject::new("");
    let tasks = serde_json::json!({"tasks": [
        {"id": 1, "title": "Sign it", "status": "deferred", "dependencies": []},
        {"id": 2, "title": "Send it", "status": "pending", "dependencies": [1]},
    ]});
    project
        .commit_file("tasks.json", &tasks.to_string())
        .run_tickoff("tasks.json")
        .assert_exit_code(1);
    continue_to_end(&project, "tick 1 --continue");
    assert_eq!(project.read_file("tasks.json").matches("\"done\"").count(), 2);
    assert_eq!(project.read_agent_calls(), "2");
}

#[test]
fn a_task_counts_once_towards_n_whether_it_is_pending_approved_or_revised() {
    let project = TestProject::new(&build_plan(4));
    project.run_plan("--require-approval -n 2").assert_exit_code(3);
    project.run_tickoff("continue").assert_exit_code(4).assert_output_contains("-n 2 is reached");
    project.run_tickoff("approve A").assert_exit_code(0);
    project.run_tickoff("revise B Add a line").assert_exit_code(0);
    continue_to_end(&project, "continue -n 3");
    assert_eq!(project.read_agent_calls(), "A B B C");
}

#[test]
fn an_answer_during_the_final_push_continues_the_run_after_it() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!(
        "if [ $id = A ]; then finish_task; else {ASK_UNTIL_ANSWERED}; fi"
    ));
    project.run_shell(
        r#"git init -q --bare ../remote.git; git remote add origin "$PWD/../remote.git"
        printf '#!/bin/sh\necho $$ >"$OUT/push.pid"; until [ -f "$OUT/end" ]; do sleep 0.02; done\n' \
            >../remote.git/hooks/pre-receive
        chmod +x ../remote.git/hooks/pre-receive"#,
    );
    let run = project.spawn_tickoff("plan.md --push");
    project.wait_for_pid("push.pid");
    project.add_tickoff_to_path();
    project.run_shell(
        r#"tickoff say B Use blue --continue >"$OUT/say" 2>&1 &
        until grep -qs 'Waiting for the end\|already running' "$OUT/say"; do sleep 0.02; done
        touch "$OUT/end"; wait $!"#,
    );
    run.wait();
    wait_for_run_end(&project);
    assert_contains(&project.read_recording("say"), "in the continued run");
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn a_secret_in_a_command_is_neither_indexed_nor_sent_to_the_agent_and_undo_still_checks() {
    let mut project = TestProject::new(&build_plan(1));
    let secret = "kq83Zr1mWx7Lp0Vt5Yb2";
    project.set_env("SERVICE_TOKEN", secret);
    project.run_plan(&format!("--check 'test -n {secret}'")).assert_exit_code(0);
    assert_lacks(&project.read_recording("A.1.instructions"), secret);
    assert_eq!(
        project.run_shell(&format!("grep -rl {secret} .git/tickoff --include '*.json' || true")),
        ""
    );

    project.run_tickoff("undo A").assert_exit_code(2).assert_output_contains("TICKOFF_CHECK");
    project.set_env("TICKOFF_CHECK", r#"touch "$OUT/checked""#);
    project.run_tickoff("undo A").assert_exit_code(0);
    assert!(project.has_path("../out/checked"));
}
