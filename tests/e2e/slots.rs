//! What a slot holds when an agent or a check starts in it.

use std::collections::BTreeSet;
use std::net::TcpListener;

use crate::test_project::*;

fn read_port(project: &TestProject, attempt: &str) -> u16 {
    let env = project.read_recording(&format!("{attempt}.env"));
    env.lines().find_map(|line| line.strip_prefix("TICKOFF_PORT=")).unwrap().parse().unwrap()
}

#[test]
fn each_worker_has_free_ports_of_its_own() {
    let project = TestProject::new(&build_plan(4));
    project.run_plan("--once").assert_exit_code(0);
    let first_port = read_port(&project, "A.1");
    let mut listener = None;
    wait_until("the port", || {
        listener = TcpListener::bind(("127.0.0.1", first_port)).ok();
        listener.is_some()
    });

    project.set_agent_script(
        r#"for other in B C D; do wait_until test -f "$OUT/$other.1.env"; done; finish_task"#,
    );
    project
        .run_plan(r#"-j 3 --order free --check 'echo $TICKOFF_PORT >"$OUT/$TICKOFF_TASK_ID.port"'"#)
        .assert_exit_code(0);
    let mut ports = vec![first_port];
    for id in ["B", "C", "D"] {
        ports.push(read_port(&project, &format!("{id}.1")));
        assert_eq!(
            project.read_recording(&format!("{id}.port")).trim(),
            ports.last().unwrap().to_string()
        );
    }
    ports.sort_unstable();
    assert!(ports.windows(2).all(|pair| pair[1] - pair[0] >= 10), "{ports:?}");
}

#[test]
fn a_reused_slot_keeps_only_its_ignored_files() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file(".gitignore", "cache\n").set_agent_script(
        "case $id in
          A) touch cache; mkdir junk; touch junk/file; echo x >>.gitignore; emit_result 'OUTCOME: blocked: no' ;;
          B) test -f cache && test ! -e junk && git diff --quiet HEAD && finish_task ;;
        esac",
    );
    project.run_plan("-k").assert_exit_code(1);
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status()),
        ("_x".into(), String::new())
    );
}

#[test]
fn a_reused_slot_gets_the_modes_attributes_and_literal_paths_of_a_small_change() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file(".gitattributes", "*.crlf eol=crlf\n").commit_file("tool", "true\n");
    project.set_agent_script(
        r#"if [ $id = A ]; then
             (cd "$REPO"; chmod +x tool
              for name in '*' ':!a' '[a]' -f a.crlf; do echo new >"./$name"; done
              git add -A; git commit -qm User)
           else { cat './*' './:!a' './[a]' ./-f a.crlf; ./tool; git status --short; } >"$OUT/files" 2>&1
           fi; finish_task"#,
    );
    project.run_plan("--order file").assert_exit_code(0);
    assert_eq!(project.read_recording("files"), "new\nnew\nnew\nnew\nnew\r\n");
}

#[test]
fn the_setup_runs_once_per_slot_and_its_files_are_not_committed() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script("test -f built/tool && touch built/$id && finish_task");
    project.run_plan(r#"--order file --setup 'mkdir built; touch built/tool; echo >>"$OUT/setups"' --no-base-check --check 'test -f built/tool'"#).assert_exit_code(0).assert_output_contains("built/tool");
    assert_eq!(
        (project.read_recording("setups").len(), project.run_shell("git ls-files built")),
        (2, "built/A\nbuilt/B\nbuilt/C".into())
    );
}

#[test]
fn a_failed_setup_stops_the_run_before_any_agent() {
    let project = TestProject::new(&build_plan(2));
    project
        .run_plan("--order free --setup 'echo no network; exit 7'")
        .assert_exit_code(1)
        .assert_output_contains("exit code 7")
        .assert_output_contains("no network");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn listed_ignored_files_are_copied_and_never_committed() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file(".gitignore", ".env\nunlisted\n")
        .commit_file(".worktreeinclude", ".env\nunignored\n");
    project.write_file("api/.env", "KEY=1").write_file("unlisted", "").write_file("unignored", "");
    project.set_agent_script("grep -q KEY api/.env && test ! -e unlisted -a ! -e unignored && echo more >>api/.env && git add -f api && finish_task");
    project.run_plan("--check 'test -f api/.env'").assert_exit_code(0);
    assert_eq!(
        (project.read_file("api/.env"), project.run_shell("git ls-files api")),
        ("KEY=1".into(), String::new())
    );
}

#[test]
fn a_plan_in_a_linked_directory_is_ticked_once() {
    let project = TestProject::new("");
    project
        .write_file("specs/tasks.md", build_plan(1))
        .set_agent_script("test -f specs/tasks.md && finish_task 'NOTE: n'");
    project
        .run_tickoff("specs/tasks.md --link specs/")
        .assert_exit_code(0)
        .assert_output_lacks("warning");
    assert_eq!(
        (project.read_file("specs/tasks.md"), project.read_git_status()),
        ("- [x] A: Do A\n  - Note: n\n".into(), "?? specs/".into())
    );
}

#[test]
fn from_a_subdirectory_agents_and_flags_start_there_and_the_settings_file_at_the_root() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("app/main", "")
        .commit_file("tickoff.toml", "setup = 'test -f tickoff.toml'\n");
    let mut command = project.build_command(TICKOFF);
    command.current_dir(project.directory.join("app")).args([
        "../plan.md",
        "--check",
        "test -f main",
    ]);
    TickoffProcess::new(command).wait().assert_exit_code(0);
    assert!(project.has_path("app/A.txt"));
}

#[test]
fn a_checkout_that_is_itself_a_worktree_works() {
    let mut project = TestProject::new(&build_plan(1));
    project.run_shell("git worktree add -q -b feature ../second");
    project.directory.set_file_name("second");
    project.run_plan("").assert_exit_code(0).assert_output_contains("on feature");
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status(), project.read_commit_subjects()),
        ("x".into(), String::new(), "Start".into())
    );
}

#[test]
fn an_agents_unfinished_merge_leaves_no_trace() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell(
        "git switch -qc side; touch side; git add side; git commit -qm Side; git switch -q main",
    );
    project
        .set_agent_script("git merge -q --no-ff --no-commit side 2>/dev/null; finish_task")
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A");
}

#[test]
fn a_new_slots_index_is_valid_and_an_immediate_edit_of_the_same_size_is_detected() {
    for (init, config) in [
        ("", "index.version 2"),
        ("", "index.version 4"),
        ("", "core.splitIndex true"),
        ("--object-format=sha256", "index.version 2"),
    ] {
        let project = TestProject::without_git(&build_plan(1));
        project.write_file("a", "1\n").write_file("some/long/näme", "1\n");
        project.run_shell(&format!("ln -s a link; git init -q -b main {init}; git config {config}; git add -A; git commit -qm Start"));
        project.set_agent_script(
            "git fsck 2>&1 && git diff-files --quiet && echo 2 >a && emit_result 'OUTCOME: done'",
        );
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (project.read_file("a"), project.read_agent_calls()),
            ("2\n".into(), "A".into()),
            "{init} {config}"
        );
    }
}

#[test]
fn warm_up_prepares_an_agent_slot_for_each_job_and_a_spare_and_does_not_count_check_slots() {
    let project = TestProject::new(
        "- [ ] A: a\n- [ ] B: b (depends on A)\n- [ ] C: c (depends on A)\n- [ ] D: d (depends on A)\n",
    );
    // Only agent slots have this configuration key.
    let setup = "if git config push.recurseSubmodules; then echo $TICKOFF_SLOT >> ../out/slots; fi";
    project
        .write_file("../out/slots", "")
        .set_agent_script(&format!("[ $id = A ] && {{ {WAIT_FOR_RELEASE}; }}; finish_task"));
    let count_agent_slots = || BTreeSet::from_iter(project.read_recording("slots").lines()).len();

    let process =
        project.spawn_tickoff(&format!("plan.md -j 2 --order free --check true --setup '{setup}'"));
    wait_until("three agent slots are set up", || count_agent_slots() == 3);
    assert_eq!((project.read_checkboxes(), count_agent_slots()), ("____".into(), 3));
    project.release_agent();
    process.wait().assert_exit_code(0);
}
