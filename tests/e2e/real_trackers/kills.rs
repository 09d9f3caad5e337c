//! SIGKILL at random times while two runners work on tickets. `TICKOFF_KILLS` sets the number of kills.

use std::ops::Range;
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;
use serde_json::json;

use super::beads_project::BeadsProject;
use super::github_project::GitHubProject;
use crate::processes::kill_all_processes;
use crate::test_project::*;

const DEFAULT_KILL_COUNT: usize = 25;
const MIN_OPEN_COUNT: usize = 4;
/// The number of calls of the tracker's CLI between two kills. Unlike a delay, it reaches every stage
/// of a run on a machine of any speed.
const CALLS_PER_KILL: Range<usize> = 3..20;
/// Runners that have nothing to do call `bd` less and less often.
const MAX_KILL_INTERVAL: Duration = Duration::from_secs(20);

/// The first ticket asks a question that is never answered.
const AGENT: &str = r#"
    case $id in '#1' | t-1) emit_result 'OUTCOME: blocked: Which colour?'; exit ;; esac
    if has_landed "$id.txt" 2>/dev/null; then
        git -C "$REPO" log --format="$id is in %h: %(trailers)" main -- "$id.txt" >>"$OUT/repeated"
    fi
    echo "$id" >"$id.txt"; emit_result 'OUTCOME: done'"#;

trait Tracker {
    const ARGUMENTS: &str;
    /// The option with which git reads the repository that must have a closed ticket's commit.
    const GIT_OPTION: &str;

    fn get_project(&self) -> &TestProject;
    fn create_tickets(&self, numbers: Range<usize>);
    fn list_closed_tickets(&self) -> Vec<String>;
    fn count_questions(&self) -> usize;
    fn push_as_user(&self) {}
}

impl Tracker for BeadsProject {
    const ARGUMENTS: &str = ".beads";
    const GIT_OPTION: &str = "";

    fn get_project(&self) -> &TestProject {
        &self.project
    }

    fn create_tickets(&self, numbers: Range<usize>) {
        self.import_issues(&Vec::from_iter(
            numbers.map(|number| json!({"id": format!("t-{number}")})),
        ));
    }

    fn list_closed_tickets(&self) -> Vec<String> {
        self.list_closed_ids()
    }

    fn count_questions(&self) -> usize {
        self.read_comments("t-1").matches("Which colour").count()
    }
}

impl Tracker for GitHubProject {
    const ARGUMENTS: &str = "github:agent";
    const GIT_OPTION: &str = r#"--git-dir="$HOME/remote.git""#;

    fn get_project(&self) -> &TestProject {
        &self.project
    }

    fn create_tickets(&self, numbers: Range<usize>) {
        numbers.for_each(|_| _ = self.create_issue("owner", "Do it", ""));
    }

    fn list_closed_tickets(&self) -> Vec<String> {
        self.list_closed_ids()
    }

    fn count_questions(&self) -> usize {
        self.list_comments(1).len()
    }

    fn push_as_user(&self) {
        self.project.run_shell("git push -q origin main");
    }
}

/// Asserts that each closed ticket has its commit, and that none has two. Returns their number.
fn assert_tickets_match_commits<T: Tracker>(tracker: &T) -> usize {
    let project = tracker.get_project();
    let closed_ids = tracker.list_closed_tickets();
    let files = project.run_shell(&format!("git {} ls-tree --name-only main", T::GIT_OPTION));
    for id in &closed_ids {
        assert!(
            files.lines().any(|file| file == format!("{id}.txt")),
            "{id} is closed without its commit"
        );
    }
    assert_eq!(
        project.run_shell("git log --format=%B main | grep ^Tickoff-Task | sort | uniq -d"),
        ""
    );
    assert!(!project.has_path("../out/repeated"), "{}", project.read_recording("repeated"));
    closed_ids.len()
}

pub(super) fn wait_for_tracker_calls(project: &TestProject, count: usize) {
    let count_calls = || {
        let calls = std::fs::read_to_string(project.output_directory.join("tracker-calls"));
        calls.unwrap_or_default().lines().count()
    };
    let expected_count = count_calls() + count;
    let started_at = Instant::now();
    wait_until("calls of the tracker's CLI", || {
        count_calls() >= expected_count || started_at.elapsed() > MAX_KILL_INTERVAL
    });
}

fn run_random_kills<T: Tracker>(tracker: &T) {
    let kill_count =
        std::env::var("TICKOFF_KILLS").map_or(DEFAULT_KILL_COUNT, |count| count.parse().unwrap());
    let project = tracker.get_project().set_agent_script(AGENT);
    let arguments = format!("{} -j 2 --keep-going", T::ARGUMENTS);
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut ticket_count = 0;
    let mut runners = Vec::new();
    for index in 0..kill_count {
        let closed_count = assert_tickets_match_commits(tracker);
        println!("{index} kills, {closed_count} closed tickets");
        if ticket_count < closed_count + MIN_OPEN_COUNT {
            tracker.create_tickets(ticket_count + 1..ticket_count + 1 + MIN_OPEN_COUNT);
            ticket_count += MIN_OPEN_COUNT;
        }
        if rng.random_bool(0.5) {
            tracker.push_as_user();
        }
        runners.resize_with(2, || project.spawn_tickoff(&format!("{arguments} --wait")));
        // The time of the kill is the test's input.
        wait_for_tracker_calls(project, rng.random_range(CALLS_PER_KILL));
        std::thread::sleep(Duration::from_millis(rng.random_range(0..200)));
        let mut oldest_runner = runners.remove(0);
        assert!(!oldest_runner.has_exited(), "{:?}", oldest_runner.wait());
        if rng.random_bool(0.15) || index + 1 == kill_count {
            kill_all_processes(project);
            runners.drain(..).chain([oldest_runner]).for_each(|runner| _ = runner.wait());
        } else {
            oldest_runner.send_signal(Signal::KILL).wait();
        }
    }

    for _ in 0..2 {
        tracker.push_as_user();
        project.run_tickoff(&arguments).assert_output_lacks("cannot");
    }
    assert_eq!(assert_tickets_match_commits(tracker), ticket_count - 1);
    assert_eq!(tracker.count_questions(), 1);
}

#[test]
#[ignore = "needs scripts/test"]
fn no_beads_issue_is_closed_without_its_commit_or_done_twice() {
    run_random_kills(&BeadsProject::new(&[]));
}

#[test]
#[ignore = "needs scripts/test"]
fn no_github_issue_is_closed_without_its_pushed_commit_or_done_twice() {
    run_random_kills(&GitHubProject::new(0));
}
