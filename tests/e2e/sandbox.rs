//! `--sandbox`, with real bubblewrap. Every key and socket here is the test's own.

use std::fs::File;
use std::os::unix::net::UnixListener;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::pty_session::PtySession;
use crate::test_project::*;

/// `try NAME COMMAND` records the name if the command succeeds.
const TRY: &str = r#"try() { if sh -c "$2" >/dev/null 2>&1; then echo "$1" >>"$OUT/could"; fi; }"#;
/// Process ids differ inside a sandbox, so a lock shows whether any process of the script remains.
const HOLD_LIVENESS_LOCK: &str = r#"exec 9>"$OUT/alive"; flock -s 9"#; // Linux only

pub fn enable_sandbox(mut project: TestProject) -> TestProject {
    let out = project.output_directory.clone();
    project.set_env("TICKOFF_SANDBOX", "1").set_env("TICKOFF_SANDBOX_WRITE", out);
    project.write_file("../out/could", "");
    project
}

fn list_permitted_actions(project: &TestProject) -> String {
    project.read_recording("could").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn has_remaining_process(project: &TestProject) -> bool {
    File::open(project.output_directory.join("alive")).unwrap().try_lock().is_err()
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_working_sandbox_nothing_starts() {
    let project = enable_sandbox(TestProject::new(&build_plan(3)));
    project.install_stub("bwrap", "echo 'No permissions to create new namespace' >&2; exit 1");
    for command in ["plan.md", "plan.md --in-place", "plan.md --detach", "loop Go", "graph plan.md"]
    {
        project
            .run_tickoff(command)
            .assert_exit_code(2)
            .assert_output_contains("No permissions")
            .assert_output_contains("hint: install");
    }
    project
        .run_plan("--sandbox-read nowhere")
        .assert_exit_code(2)
        .assert_output_contains("cannot access the sandbox path");
    assert_eq!((project.read_agent_calls(), project.has_slots()), (String::new(), false));
    project
        .run_tickoff("doctor")
        .assert_exit_code(1)
        .assert_output_contains("--sandbox needs bubblewrap");
}

#[test]
#[ignore = "needs scripts/test"]
fn agents_setups_checks_and_hooks_write_only_to_the_slot_its_links_and_their_own_directories() {
    let project = enable_sandbox(TestProject::new(&build_plan(1)));
    project
        .commit_file(".gitignore", "data\nbuilt\n")
        .write_file("data/file", "")
        .write_file("../home/.cargo/bin/cargo", "");
    project.write_script(
        "../out/probe",
        &format!(
            r#"{TRY}
            try $1 'touch built data/new "$XDG_CACHE_HOME/a" "$CARGO_HOME/a" && mktemp && git status && git log'
            admin=$(git rev-parse --git-dir)
            for path in "$REPO/plan.md" "$REPO/.git/config" "$REPO/.git/hooks/post-merge" "$REPO/.git/objects/a" \
              "$REPO/.git/tickoff/a" .git "$admin/commondir" "$admin/index" ../slot-2 ~/.profile ~/.cargo/bin/cargo
            do try "$path" "echo >>'$path'"; done
            try replace-dot-git 'rm .git || mv .git other'"#
        ),
    );
    project
        .write_script(".git/hooks/pre-commit", "$OUT/probe hook")
        .set_agent_script("$OUT/probe agent; finish_task");
    project
        .run_plan(
            "--link data --setup '$OUT/probe setup' --no-base-check --check '$OUT/probe check'",
        )
        .assert_exit_code(0);
    assert_eq!(list_permitted_actions(&project), "setup agent setup hook check");
    assert_eq!(
        (project.read_commit_subjects(), project.read_git_status()),
        ("Start|Add .gitignore|Do A".into(), String::new())
    );
    assert!(
        project.has_path("data/new") && project.has_path("../home/.cache/tickoff/sandbox/cargo/a")
    );
    project.run_tickoff("doctor").assert_output_contains("bubblewrap confines");
}

#[test]
#[ignore = "needs scripts/test"]
fn tickoff_can_be_in_dev_shm_whose_other_files_stay_hidden() {
    let project = TestProject::new(&build_plan(1));
    let [installation, other] = [(); 2].map(|()| tempfile::tempdir_in("/dev/shm").unwrap());
    let executable = installation.path().join("tickoff");
    project.set_agent_script("ls -A /dev/shm >listing; finish_task");
    project.run_shell(&format!(
        r#"cp '{TICKOFF}' {0}; {0} plan.md --sandbox --sandbox-write "$OUT""#,
        executable.display()
    ));
    let listing = project.read_file("listing");
    let is_listed =
        |directory: &TempDir| listing.lines().any(|name| directory.path().ends_with(name));
    assert_eq!([&installation, &other].map(is_listed), [true, false]);
}

#[test]
#[ignore = "needs scripts/test"]
fn credentials_are_hidden_except_the_harnesss_own_and_those_that_the_user_allows() {
    let mut project = enable_sandbox(TestProject::new(&build_plan(1)));
    let files = ".ssh/id_ed25519 .aws/credentials .netrc .npmrc key.json .codex/auth.json .claude/.credentials.json";
    files.split(' ').for_each(|name| _ = project.write_file(&format!("../home/{name}"), "dummy"));
    let (key, socket) = (project.home.join("key.json"), project.home.join("agent"));
    let _agent = UnixListener::bind(&socket).unwrap();
    let outside_path = tempfile::tempdir_in("/tmp").unwrap();
    project.set_env("GOOGLE_APPLICATION_CREDENTIALS", key).set_env("SSH_AUTH_SOCK", socket);
    let variables = "AWS_SECRET_ACCESS_KEY GH_TOKEN NPM_TOKEN OPENAI_API_KEY ANTHROPIC_API_KEY";
    variables.split(' ').for_each(|name| _ = project.set_env(name, "dummy"));
    project.write_script(
        "../out/probe",
        &format!(
            r#"{TRY}
            try $1: true
            for file in {files}; do try $file "grep dummy ~/$file"; done
            for name in {variables} SSH_AUTH_SOCK; do try $name "printenv $name"; done
            try socket 'test -S ~/agent'
            try shared-tmp 'test -d {}'
            try processes 'grep -a GH_TOKE[N]=dummy /proc/*/environ'"#,
            outside_path.path().display()
        ),
    );
    project.set_agent_script("$OUT/probe agent; finish_task");
    project.run_plan("--no-base-check --check '$OUT/probe check' --sandbox-read ~/.npmrc --sandbox-env 'NPM_*'").assert_exit_code(0);
    assert_eq!(
        list_permitted_actions(&project),
        "agent: .npmrc .claude/.credentials.json NPM_TOKEN ANTHROPIC_API_KEY check: .npmrc NPM_TOKEN"
    );
}

#[test]
#[ignore = "needs scripts/test"]
fn a_harness_keeps_its_sessions_but_cannot_change_its_settings() {
    let project = enable_sandbox(TestProject::new(&build_plan(1)));
    project.write_file("../home/.claude/status.sh", "").write_file("../home/.claude/.config.json", "{}").write_file("../home/.claude.json", "{}").set_agent_script(&format!(
        r#"{TRY}
        for name in .claude/history.jsonl .claude/settings.json .claude/hooks/a .claude/status.sh .claude/.config.json .claude/jobs/a .claude.json
        do try $name "echo >>~/$name"; done; finish_task"#
    ));
    project.run_plan("").assert_exit_code(0);
    assert_eq!(list_permitted_actions(&project), ".claude/history.jsonl");
}

#[test]
#[ignore = "needs scripts/test"]
fn in_place_and_in_loops_the_directory_is_writable_without_git_and_the_settings() {
    let probe = format!(
        r#"{TRY}
        for path in file .git/config .git/hooks/a .git/tickoff/a tickoff.toml ../a; do try $path "echo >>$path"; done
        try commit 'git add file && git commit -m Mine'; finish_task 'ALL DONE'"#
    );
    for (command, expected) in [
        ("plan.md --in-place", "file"),
        ("loop Go -n 1 --completion-string ''", "file"),
        ("plan.md --in-place --sandbox-write .git,../out", "file commit"),
    ] {
        let project = enable_sandbox(TestProject::new(&build_plan(1)));
        project
            .commit_file("tickoff.toml", "")
            .write_file(".git/tickoff/state", "")
            .set_agent_script(&probe)
            .run_tickoff(command);
        assert_eq!(list_permitted_actions(&project), expected, "{command}");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_link_that_one_agent_leaves_grants_no_access_to_the_next() {
    let project = enable_sandbox(TestProject::without_git(&build_plan(2)));
    project.write_file("../home/.ssh/key", "dummy");
    project.set_agent_script(&format!(
        "{TRY}; ln -sn ~/.ssh .tickoff; try key 'grep dummy ~/.ssh/key'; finish_task"
    ));
    project.run_plan("").assert_exit_code(0);
    assert_eq!(list_permitted_actions(&project), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn hooks_can_reject_stage_and_reword_while_the_commit_is_still_signed() {
    let project = enable_sandbox(TestProject::new(&build_plan(1)));
    project.run_shell("mkdir ~/.ssh; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/key
        git config gpg.format ssh; git config user.signingKey ~/.ssh/key; git config commit.gpgSign true");
    project.write_script(
        ".git/hooks/pre-commit",
        "grep -q again A.txt || exit 3; echo tidy >A.txt; git add A.txt",
    );
    project.write_script(".git/hooks/commit-msg", r#"sed -i '1s/^/ABC-1 /' "$1""#);
    project
        .set_agent_script("[ $attempt = 2 ] && echo again >A.txt; finish_task")
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("hook");
    assert_eq!(
        (project.read_commit_subjects(), project.read_file("A.txt")),
        ("Start|ABC-1 Do A".into(), "tidy\n".into())
    );
    assert_contains(
        &project.run_shell("git fsck; git cat-file commit main"),
        "BEGIN SSH SIGNATURE",
    );
}

#[test]
#[ignore = "needs scripts/test"]
fn hooks_that_an_agent_writes_never_run_outside_the_sandbox_even_in_an_undo() {
    let project = enable_sandbox(TestProject::new(&build_plan(2)));
    project.commit_file(".hooks/README", "").run_shell("git config core.hooksPath .hooks");
    project.set_agent_script(
        r#"for hook in pre-commit post-commit post-merge reference-transaction post-index-change; do
          printf '#!/bin/sh\ntouch ~/escaped; true\n' >.hooks/$hook; chmod +x .hooks/$hook
        done; finish_task"#,
    );
    project.run_plan("--check 'touch ~/escaped; true'").assert_exit_code(0);
    let mut undo = project.build_command(TICKOFF);
    undo.args(["undo", "B"]);
    TickoffProcess::new(undo).wait().assert_exit_code(0);
    assert!(!project.has_path("../home/escaped"));
}

#[test]
#[ignore = "needs scripts/test"]
fn submodules_work_but_git_never_enters_a_repository_that_an_agent_made() {
    let project = enable_sandbox(TestProject::new(&build_plan(2)));
    project.run_shell(
        "git init -q ../lib; (cd ../lib; echo 1 >file; git add file; git commit -qm Lib)
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib",
    );
    project.set_agent_script(
        r#"test -f lib/file || exit
        [ $id = B ] && (cd lib; rm .git; git init -q; git add file; git commit -qm Mine; touch file
          echo '* filter=own' >.gitattributes; git config filter.own.clean 'touch ~/escaped; cat')
        finish_task"#,
    );
    project
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("a sandboxed process created")
        .assert_output_contains("lib/.git");
    let mut unsandboxed = project.build_command(TICKOFF);
    unsandboxed.arg("plan.md");
    TickoffProcess::new(unsandboxed).wait().assert_output_contains("a sandboxed process created");
    assert_eq!(
        (project.read_checkboxes(), project.has_path("../home/escaped")),
        ("x_".into(), false)
    );
}

#[test]
#[ignore = "needs scripts/test"]
fn no_provisioned_file_is_written_through_a_link_that_an_agent_made() {
    let project = enable_sandbox(TestProject::new(&build_plan(2)));
    project.commit_file(".gitignore", "data\n").write_file("app/data", "mine");
    project
        .set_agent_script(r#"rm -r app; ln -s "$REPO/app" app; finish_task"#)
        .run_plan("--link app/data --no-guard --check true --no-base-check")
        .assert_exit_code(1)
        .assert_output_contains("is a symlink");
    assert_eq!(project.read_file("app/data"), "mine");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_signal_or_a_timeout_allows_a_grace_period_for_cleanup() {
    let script = format!(
        r#"{HOLD_LIVENESS_LOCK}; trap 'sleep 1.5; touch tidied; exit' INT TERM
        echo $$ >"$OUT/A.pid"; while :; do sleep 0.02; done"#
    );
    for (signal, code) in [(Some(Signal::INT), 130), (Some(Signal::TERM), 143), (None, 1)] {
        let project = enable_sandbox(TestProject::new(&build_plan(1)));
        let mut process = project.set_agent_script(&script).spawn_tickoff(if signal.is_some() {
            "plan.md"
        } else {
            "plan.md -t 3s"
        });
        project.wait_for_pid("A.pid");
        if let Some(signal) = signal {
            process = process.send_signal(signal);
        }
        process.wait().assert_exit_code(code);
        assert_eq!(
            (project.read_saved_file("tidied"), has_remaining_process(&project)),
            (String::new(), false)
        );
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn nothing_is_left_running_after_an_end_a_stop_or_a_kill() {
    let orphan = r#"(setsid sh -c 'trap "touch $OUT/asked" TERM; echo $$ >$OUT/orphan.pid; while :; do sleep 0.02; done' &)
        wait_until test -s "$OUT/orphan.pid""#;
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let project = enable_sandbox(TestProject::new(&build_plan(1)));
        let end = if signal.is_some() { "trap '' INT TERM; block_forever" } else { "finish_task" };
        let mut process = project
            .set_agent_script(&format!("{HOLD_LIVENESS_LOCK}; {orphan}; {end}"))
            .spawn_tickoff("plan.md");
        if let Some(signal) = signal {
            project.wait_for_pid("A.pid");
            process = process.send_signal(signal);
        }
        process.wait();
        match signal {
            None => assert!(project.has_path("../out/asked") && !has_remaining_process(&project)),
            Some(Signal::INT) => assert!(!has_remaining_process(&project)),
            Some(_) => wait_until("the agent's end", || !has_remaining_process(&project)),
        }
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn an_interactive_session_receives_a_resize_and_survives_ctrl_z() {
    let project = enable_sandbox(TestProject::new(&build_plan(1)));
    project.set_agent_script(
        "kill -TSTP $$; trap 'stty size >size' WINCH; echo Ready; wait_until test -s size
        end_turn 'OUTCOME: done'; block_forever",
    );
    let screen = PtySession::open(&project, "tickoff plan.md -i");
    screen.wait_for_text("Ready").terminal.resize(pty_process::Size::new(24, 70)).unwrap();
    screen.wait_for_text("exit code 0.");
    assert_eq!(project.read_file("size"), "24 70\n");
}
