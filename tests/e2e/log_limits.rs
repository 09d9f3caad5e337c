//! Logs have a size limit, grow linearly with the plan, and are pruned.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::test_project::*;

const MAX_LOG_BYTES: u64 = 4 << 20;

fn list_directory(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn list_runs(project: &TestProject) -> Vec<PathBuf> {
    list_directory(&project.directory.join(".git/tickoff/runs"))
}

fn get_size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

/// Reads a log of the project's only run, after asserting the size limit for all of its logs.
#[track_caller]
fn read_limited_log(project: &TestProject, name: &str) -> String {
    let run = list_runs(project).remove(0);
    for log in list_directory(&run) {
        assert!(get_size(&log) <= MAX_LOG_BYTES, "{} has {} bytes", log.display(), get_size(&log));
    }
    std::fs::read_to_string(run.join(name)).unwrap()
}

fn set_age_in_days(run: &Path, day_count: u64) {
    let time = SystemTime::now() - Duration::from_secs(day_count * 24 * 60 * 60);
    File::open(run.join("journal.jsonl")).unwrap().set_modified(time).unwrap();
}

#[test]
fn an_agents_logs_keep_their_start_and_end() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"emit_text first; yes "$(emit_text "$(printf %015000d 1)"; emit_text "$(printf %015000d 2)")" | head -n 800
        { echo first; printf %09000000d 0; printf '\nlast\n'; } >&2
        finish_task"#,
    );
    project.run_plan("").assert_exit_code(0);
    let output = read_limited_log(&project, "001.jsonl");
    assert!(output.starts_with(r#"{"type":"system""#) && output.contains("OUTCOME: done"));
    let stderr = read_limited_log(&project, "001.stderr.log");
    assert!(stderr.starts_with("first\n") && stderr.ends_with("\nlast\n"));
    let transcript = project.run_tickoff("log A").assert_exit_code(0).stdout;
    for expected in ["agent first", "bytes omitted", "landed"] {
        assert!(transcript.contains(expected), "the transcript lacks {expected:?}");
    }
}

#[test]
fn a_failure_line_in_the_omitted_range_reaches_the_agent() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        "../out/check",
        r#"[ -f fixed ] && exit
        print_noise() { yes 'one more test has passed' | head -n 200000; }
        echo first; print_noise; echo 'FAIL: the one' >&2; print_noise; echo last; exit 1"#,
    );
    project.set_agent_script("[ $attempt = 2 ] && touch fixed; finish_task");
    project.run_plan("--no-base-check --check '$OUT/check'").assert_exit_code(0);
    let prompt = project.read_recording("A.2.prompt").replace(r"\n", "\n");
    for text in [read_limited_log(&project, "001.check.log"), prompt] {
        for expected in ["first\n", "\nFAIL: the one\n", "\nlast\n"] {
            assert!(text.contains(expected), "{expected:?} is missing");
        }
    }
}

#[test]
fn a_check_or_a_setup_with_endless_output_stays_within_the_limit_while_it_runs() {
    let commands = [("check", "yes"), ("check", r"yes | tr -d \\n"), ("setup", "yes")];
    for (option, generator) in commands {
        let project = TestProject::new(&build_plan(1));
        let script = format!(
            r#"{generator} | head -c 9000000; echo $$ >"$OUT/command.pid"; {generator} | head -c 1000000000"#
        );
        project.write_script("../out/command", &script);
        let process =
            project.spawn_tickoff(&format!("plan.md --no-base-check --{option} '$OUT/command'"));
        project.wait_for_pid("command.pid");
        let sizes: Vec<_> =
            list_directory(&list_runs(&project)[0]).iter().map(|log| get_size(log)).collect();
        process.send_signal(Signal::INT).wait();
        let largest = sizes.into_iter().max().unwrap();
        assert!((1 << 20..=MAX_LOG_BYTES).contains(&largest), "{generator}: {largest} bytes");
    }
}

#[test]
fn a_hook_of_the_merge_can_write_output_after_the_runner_is_killed() {
    let project = TestProject::new(&build_plan(1));
    project.write_script(
        ".git/hooks/post-merge",
        r#"echo $$ >"$OUT/hook.pid"; until [ -f "$OUT/go" ]; do sleep 0.02; done
        printf %0200000d 0 && echo $$ >"$OUT/finished.pid""#,
    );
    let process = project.spawn_tickoff("plan.md");
    project.wait_for_pid("hook.pid");
    process.send_signal(Signal::KILL).wait();
    project.release_agent();
    project.wait_for_pid("finished.pid");
}

#[test]
fn the_size_of_the_logs_is_linear_in_the_task_count() {
    for options in ["", "--harness mine"] {
        let [small, large] = [6, 24].map(|task_count| {
            let project = TestProject::without_git(&build_plan(task_count));
            let note = format!("NOTE: $TICKOFF_TASK_ID {}", "lesson ".repeat(50));
            project.set_agent_script(&format!("finish_task \"{note}\""));
            project
                .write_file("tickoff.toml", "[harnesses.mine]\ncommand = 'my-agent {prompt-file}'");
            project
                .install_stub("my-agent", &format!("echo >>work; echo \"{note}\nOUTCOME: done\""));
            project.run_plan(&format!("--log-dir ../out/logs {options}")).assert_exit_code(0);
            let logs = list_directory(&list_directory(&project.output_directory.join("logs"))[0]);
            logs.iter().map(|log| get_size(log)).sum::<u64>()
        });
        assert!(large < small * 9 / 2, "{options}: {small} and {large} bytes");
    }
}

#[test]
fn an_old_run_loses_its_raw_logs_and_can_still_be_shown_and_undone() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--once --check 'echo checked'").assert_exit_code(0);
    let run = list_runs(&project).remove(0);
    let has_raw_logs = || ["001.jsonl", "001.check.log"].map(|name| run.join(name).exists());
    project.set_agent_script("emit_result 'OUTCOME: blocked: later'");

    set_age_in_days(&run, 13);
    project.run_plan("").assert_exit_code(1);
    assert_eq!(has_raw_logs(), [true; 2]);
    set_age_in_days(&run, 15);
    project.run_plan("").assert_exit_code(1);
    assert_eq!(has_raw_logs(), [false; 2]);

    project.run_tickoff("log A").assert_output_contains("checked");
    let commit = project.run_shell("git rev-parse main");
    project.run_tickoff("report --format json").assert_output_contains(&commit);
    project.run_tickoff("undo A").assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("__".into(), false));
}

#[test]
fn only_the_newest_runs_and_active_ones_keep_their_raw_logs() {
    let project = TestProject::new(&build_plan(1));
    let process = project
        .set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff("plan.md");
    // This is the last event that it writes to its journal until it is released.
    process.wait_for_output("session A");
    project.wait_for_pid("A.pid");
    let live_run = list_runs(&project).remove(0);
    set_age_in_days(&live_run, 100);
    let past_runs = Vec::from_iter((0..22).map(|index| {
        let run = live_run.with_file_name(format!("2020-01-01T00-00-{index:02}-{index:08}"));
        std::fs::create_dir(&run).unwrap();
        for name in ["journal.jsonl", "001.jsonl"] {
            std::fs::write(run.join(name), "").unwrap();
        }
        set_age_in_days(&run, if index < 2 { 2 } else { 1 });
        run
    }));

    project.commit_file("other.md", "- [ ] B: Do B\n").set_agent_script("finish_task");
    project.run_tickoff("other.md").assert_exit_code(0);
    let has_raw_log = |run: &PathBuf| run.join("001.jsonl").exists();
    assert!(has_raw_log(&live_run));
    assert!(!past_runs[..2].iter().any(has_raw_log) && past_runs[2..].iter().all(has_raw_log));
    project.release_agent();
    process.wait().assert_exit_code(0);
}

#[test]
fn a_secret_is_redacted_before_its_line_is_truncated() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("SERVICE_API_KEY", "Zq8xW3vK7pL2mN9rT5yB4cD6");
    // The excerpt keeps 1,000 bytes of a line.
    project.write_script("../out/check", r#"printf '%0985d %s\n' 0 "$SERVICE_API_KEY"; exit 1"#);
    project.run_plan("--no-base-check --repairs 1 --check '$OUT/check'").assert_exit_code(1);
    for text in [project.read_recording("A.2.prompt"), project.run_tickoff("log A").stdout] {
        assert_contains(&text, &"0".repeat(985));
        assert_lacks(&text, "Zq8xW3vK");
    }
}
