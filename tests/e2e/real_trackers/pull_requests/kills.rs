//! SIGKILL at random times while a stack is opened, revised and merged. `TICKOFF_KILLS` sets the
//! number of kills in each of those stages.

use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::super::kills::wait_for_tracker_calls;
use super::*;
use crate::processes::kill_all_processes;

const DEFAULT_KILL_COUNT: usize = 4;
const TASK_COUNT: u8 = 3;

/// Writes the same file however often it runs.
const AGENT: &str = r#"
    echo "$id" >"$id.txt"
    if grep -q 'Use blue' "$OUT/$id.$attempt.prompt"; then echo blue >"$id-colour.txt"; fi
    emit_result 'OUTCOME: done'"#;

#[test]
#[ignore = "needs scripts/test"]
fn no_kill_duplicates_a_pull_request_or_feedback() {
    let kill_count =
        std::env::var("TICKOFF_KILLS").map_or(DEFAULT_KILL_COUNT, |count| count.parse().unwrap());
    let github = create_stack(TASK_COUNT);
    let project = github.project.set_agent_script(AGENT);
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut run_with_kills = |exit_code| {
        for _ in 0..kill_count {
            let run = github.spawn_waiting_run();
            // The time of the kill is the test's input.
            wait_for_tracker_calls(project, rng.random_range(2..7));
            std::thread::sleep(Duration::from_millis(rng.random_range(0..200)));
            kill_all_processes(project);
            run.wait();
        }
        github.run_pull_requests(exit_code);
    };

    run_with_kills(PENDING_EXIT_CODE);
    github.add_comment("writer", 1, "Use blue");
    run_with_kills(PENDING_EXIT_CODE);
    assert_eq!(github.read_head_file(3, "A-colour.txt"), "blue");
    assert_eq!(github.list_comments(1).len(), 2);
    assert_eq!(
        project.run_shell("cat .git/tickoff/plans/*/steering.json").matches("Use blue").count(),
        1
    );
    for number in 1..=TASK_COUNT {
        github.merge_pull_request(number.into(), "squash");
        run_with_kills(if number == TASK_COUNT { 0 } else { PENDING_EXIT_CODE });
    }
    assert_eq!(project.read_checkboxes(), "xxx");
    assert_eq!(github.list_pull_requests().len(), usize::from(TASK_COUNT) + 1);
}
