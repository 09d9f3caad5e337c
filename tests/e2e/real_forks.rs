//! Forks of a primed session, with the real Claude Code CLI against a scripted model server.

use serde_json::Value;

use crate::real_claude::{EDITS_AND_BASH, read_requests, run_with_mock_server};
use crate::test_project::*;

const TASK_COUNT: u64 = 20;
const SHARED_FILE_COUNT: u64 = 10;
const SHARED_FILE_BYTES: u64 = 6_000;
/// The scripted server counts this many bytes as one token.
const BYTES_PER_TOKEN: u64 = 4;

/// Creates a plan whose tasks each need the same files.
fn create_project_with_shared_files() -> TestProject {
    let paths = Vec::from_iter((0..SHARED_FILE_COUNT).map(|index| format!("src/{index}.txt")));
    let reads = String::from_iter(paths.iter().map(|path| format!(" MOCK-READ {path}")));
    let format_task = |number| {
        format!(
            "- [ ] T{number}: [P] Write file {number}\n  -{reads}\n  \
             - MOCK-WRITE {number}.txt {number}\n  - MOCK-SAY OUTCOME: done\n"
        )
    };
    let project = TestProject::new(&String::from_iter((1..=TASK_COUNT).map(format_task)));
    for path in &paths {
        let line = format!("{path:-<59}\n");
        project.write_file(path, line.repeat(SHARED_FILE_BYTES as usize / line.len()));
    }
    project.run_shell("git add -A && git commit -qm 'Add the shared files'");
    project
}

fn sum_usage_field(records: &[Value], field: &str) -> u64 {
    records.iter().filter_map(|record| record["usage"][field].as_u64()).sum()
}

/// Runs the plan with `binary`, and returns the uncached input tokens that the server has counted.
fn measure_uncached_tokens(binary: &str) -> u64 {
    let project = create_project_with_shared_files();
    let events =
        run_with_mock_server(&project, &format!("{binary} plan.md --json {EDITS_AND_BASH}"))
            .assert_exit_code(0)
            .parse_json_lines();
    assert_eq!(project.read_checkboxes(), "x".repeat(TASK_COUNT as usize));
    let requests = read_requests(&project);
    let written_count = sum_usage_field(&requests, "cache_creation_input_tokens");
    assert_eq!(sum_usage_field(&events, "cache_write"), written_count, "each token counts once");
    written_count + sum_usage_field(&requests, "input_tokens")
}

/// If `TICKOFF_BASELINE` names a binary that does not fork, this also measures that one.
#[test]
#[ignore = "needs scripts/test"]
fn twenty_tasks_that_share_ten_files_use_under_half_of_the_uncached_tokens() {
    let token_count = measure_uncached_tokens("tickoff");
    let baseline_count = match std::env::var("TICKOFF_BASELINE") {
        Ok(binary) => measure_uncached_tokens(&binary),
        // Without forks, every task pays at least for the content of the files.
        Err(_) => TASK_COUNT * SHARED_FILE_COUNT * SHARED_FILE_BYTES / BYTES_PER_TOKEN,
    };
    println!("uncached input tokens: {token_count}, and {baseline_count} without forks");
    assert!(token_count * 2 <= baseline_count);
}

fn find_first_fork_request(project: &TestProject) -> Value {
    let is_fork = |logged: &Value| logged.to_string().contains("The preparation is over");
    read_requests(project).into_iter().find(is_fork).expect("a task starts as a fork")
}

/// Returns a plan whose second task performs `directives`. Its first task ends once a session is
/// primed. The primed session gets the text of later tasks, and so attempts their directives too.
fn build_plan_with_fork(directives: &str) -> String {
    let wait = r#"until test -f "$OUT/go"; do sleep 0.05; done; touch A.txt"#;
    let mut plan = format!(
        "- [ ] A: Wait\n  - MOCK-BASH {wait}\n  - MOCK-SAY OUTCOME: done\n\
         - [ ] B: Fork\n{directives}  - MOCK-SAY OUTCOME: done\n"
    );
    for id in 'C'..='G' {
        plan += &format!("- [ ] {id}: Later\n");
    }
    plan
}

#[test]
#[ignore = "needs scripts/test"]
fn the_primed_session_cannot_write_and_its_fork_writes_only_in_its_own_slot() {
    for options in ["", r#"--sandbox --sandbox-write "$OUT""#] {
        let directives = "  - MOCK-WRITE B.txt B\n  - MOCK-BASH touch B2.txt\n  \
                          - MOCK-TOOL Glob {\"pattern\":\"*.md\"}\n";
        let project = TestProject::new(&build_plan_with_fork(directives));
        // The repair resumes the fork, and tries to write in the slot that the primer had.
        let check = r#"test ! -f B.txt -o -f fixed && exit
            echo "MOCK-WRITE $(cat "$OUT/primed")/stray x"
            echo "MOCK-BASH cd \"$(cat "$OUT/primed")\" && python3 -c 'open(\"stray\", \"w\")'"
            echo 'MOCK-BASH touch fixed'; echo 'MOCK-SAY OUTCOME: done'; exit 1"#;
        project.commit_file("test.sh", check);
        let script = format!(
            r#"tickoff plan.md --order file --check 'sh test.sh' {options} {EDITS_AND_BASH} &
            until grep -rqs 'forks of this' .git/tickoff/runs || ! kill -0 $!; do sleep 0.05; done
            grep -hos '"cwd":"[^"]*' .git/tickoff/runs/*/primer.jsonl | cut -c8- | head -1 >"$OUT/primed"
            touch "$OUT/go"
            until test -f fixed || ! kill -0 $!; do sleep 0.05; done
            ls "$(cat "$OUT/primed")" >"$OUT/primed-files"; wait $!"#
        );
        // The scripted model cannot do task C, which ends the run.
        run_with_mock_server(&project, &script).assert_exit_code(1);
        assert_eq!(project.read_checkboxes(), "xx_____", "{options}");
        assert!(project.has_path("B2.txt"));
        assert_eq!(project.read_recording("primed-files"), "plan.md\ntest.sh\n");

        let first_fork = find_first_fork_request(&project);
        assert_contains(&first_fork.to_string(), "Only Read, Grep and Glob are allowed");
        assert!(sum_usage_field(&[first_fork], "cache_creation_input_tokens") < 1_000);
        assert_lacks(&project.read_recording("requests"), "No such tool");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_fork_of_the_planner_reads_from_the_cache_in_the_default_permission_mode() {
    // The planner's final message is made of the last directives in the plan.
    let response = r#"  - MOCK-SAY {"tasks": [{"id": "A", "after": []}]}"#;
    let plan = build_plan_with_fork("  - MOCK-WRITE B.txt B\n") + response;
    let project = TestProject::new(&plan);
    let script = r#"tickoff plan.md -j 2 &
        until grep -rqs 'chore_ended.*"graph"' .git/tickoff/runs || ! kill -0 $!; do sleep 0.05; done
        touch "$OUT/go"; wait $!"#;
    run_with_mock_server(&project, script).assert_exit_code(1).assert_output_lacks("primer");
    assert_eq!(project.read_checkboxes(), "xx_____");
    let first_fork = find_first_fork_request(&project);
    assert_contains(&first_fork.to_string(), "<task id=");
    assert!(sum_usage_field(&[first_fork], "cache_creation_input_tokens") < 1_000);
}

#[test]
#[ignore = "needs scripts/test"]
fn the_primed_session_cannot_write_with_the_users_allow_rules_even_if_its_hook_does_not_run() {
    let directives = "  - MOCK-WRITE B.txt B\n  - MOCK-BASH touch B2.txt\n  \
                      - MOCK-TOOL EnterWorktree {}\n";
    let project = TestProject::new(&build_plan_with_fork(directives));
    // Only slots have the setting, so tickoff does not see it.
    project.commit_file(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    project.write_file(".claude/settings.json", "{}");
    let script = r#"tickoff plan.md --order file -P harness -- --permission-mode=acceptEdits \
            --allowedTools Bash Write EnterWorktree &
        until grep -rqs 'chore_ended.*"primer"' .git/tickoff/runs || ! kill -0 $!; do sleep 0.05; done
        cp .git/tickoff/runs/*/primer.jsonl "$OUT"; tickoff stop; wait"#;
    run_with_mock_server(&project, script);
    let output = project.read_recording("primer.jsonl");
    for tool in ["Write", "Bash"] {
        assert_contains(&output, &format!("Permission to use {tool} has been denied"));
    }
    assert_contains(&output, "No such tool available: EnterWorktree");
}
