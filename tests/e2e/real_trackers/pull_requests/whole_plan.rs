//! A whole plan that is reviewed, corrected and merged on GitHub alone.

use rustix::process::Signal;

use super::*;

const TASK_COUNT: usize = 30;

/// Every third task depends on the one before it.
fn format_task(number: usize) -> String {
    let dependency = if number.is_multiple_of(3) {
        format!(" (depends on T{})", number - 1)
    } else {
        String::new()
    };
    format!("- [ ] T{number}: Write file {number:02}{dependency}\n")
}

#[test]
#[ignore = "needs scripts/test"]
fn thirty_tasks_are_corrected_and_merged_while_one_run_waits() {
    let github = GitHubProject::with_plan(&String::from_iter((1..=TASK_COUNT).map(format_task)));
    let project = &github.project;
    github.protect_branch("main");
    let run = project.spawn_tickoff(&format!("{COMMAND} --order free -j 2 --wait"));
    (1..=TASK_COUNT).for_each(|count| github.wait_for_pull_requests(count));
    let find_number = |task: usize| github.find_number(&format!("Write file {task:02}"));

    // An idle poll is one request. The first ones also read each pull request's comments.
    let are_last_requests_polls = || {
        let requests = github.list_requests();
        let times: Vec<_> = requests
            .iter()
            .rev()
            .take(4)
            .map(|request| request["time"].as_f64().unwrap())
            .collect();
        let are_queries =
            requests.iter().rev().take(4).all(|request| request["line"] == "POST /graphql");
        are_queries && times.windows(2).all(|pair| pair[0] - pair[1] >= 1.0)
    };
    wait_until("idle polls", are_last_requests_polls);

    let (parent, child) = (find_number(2), find_number(3));
    github.submit_review("writer", parent, "COMMENT", "", &[("T2.txt", 1, "Add a line")]);
    wait_until("the revision", || github.read_head_file(child, "T2.txt") == "T2\nT2");
    let (stacked, independent): (Vec<usize>, Vec<usize>) =
        (1..=TASK_COUNT).partition(|task| task.is_multiple_of(3));
    for task in independent.into_iter().chain(stacked) {
        let number = find_number(task);
        wait_until("the rebase", || {
            github.get_branch(number, "base") == "main"
                && github.list_changed_files(number) == format!("T{task}.txt")
        });
        github.merge_pull_request(number, "squash");
    }
    project.wait_for_checkboxes("the ticks", |checkboxes| !checkboxes.contains('_'));
    let ticks = TASK_COUNT as u32 + 1;
    wait_until("the pull request of ticks", || {
        github
            .list_pull_requests()
            .iter()
            .any(|request| request["title"] == "Tick 30 merged tasks in the plan")
    });
    github.merge_pull_request(ticks, "squash");
    wait_until("a clean checkout", || {
        project.run_shell("git --no-optional-locks status --porcelain").is_empty()
    });
    run.send_signal(Signal::INT).wait().assert_output_lacks("cannot");

    assert_eq!(project.read_file("T2.txt"), "T2\nT2\n");
    assert_eq!(project.read_agent_calls().split(' ').count(), TASK_COUNT + 1);
    assert_eq!(github.list_pull_requests().len(), TASK_COUNT + 1);
}
