//! Follows approved tasks until they have landed, for `tickoff approve`.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tickoff_core::plan::TaskKey;

use crate::journal::RunEnded;
use crate::status::{RunHistory, StatusReport, TaskStatus, TaskView};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a runner may take to start a task that could land. It may be draining or suspended.
const START_TIMEOUT: Duration = Duration::from_secs(5);

/// Waits while a live runner is landing any of `tasks`, and returns the report at that time.
pub async fn wait_for_landings(history: &mut RunHistory, tasks: &[TaskKey]) -> StatusReport {
    let mut last_activity = Instant::now();
    loop {
        history.refresh();
        let report = history.build_report(Timestamp::now());
        let mut views = report.tasks.iter().filter(|view| tasks.contains(&view.key));
        // A runner lands only as many approved tasks at once as it has jobs.
        if is_landing_approved_work(history, &report) {
            last_activity = Instant::now();
        }
        if views.clone().any(is_running) {
            last_activity = Instant::now();
        } else if !report.phase.is_live()
            || last_activity.elapsed() > START_TIMEOUT
            || !views.any(|view| is_ready_to_land(&report, view))
        {
            return report;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn is_running(view: &TaskView) -> bool {
    matches!(view.state, TaskStatus::Running | TaskStatus::Landing)
}

fn is_landing_approved_work(history: &RunHistory, report: &StatusReport) -> bool {
    let state = history.open_plan_state().map(|store| store.read_pending()).unwrap_or_default();
    let mut running_tasks = report.tasks.iter().filter(|view| is_running(view));
    running_tasks.any(|view| state.work.get(&view.key).is_some_and(|work| work.is_approved))
}

fn is_ready_to_land(report: &StatusReport, view: &TaskView) -> bool {
    let parents = view.pending.as_ref().map_or(&[][..], |pending| &pending.parents);
    let awaits_user = |task: &TaskView| {
        task.state == TaskStatus::NeedsYou
            || task.state == TaskStatus::Pending && !task.is_approved()
    };
    view.is_approved()
        && !report.tasks.iter().any(|task| parents.contains(&task.key) && awaits_user(task))
}

/// Returns the exit code for the approval of the tasks in `views`.
pub fn compute_exit_code(views: &[&TaskView]) -> u8 {
    let has_failed = |view: &&TaskView| {
        !matches!(view.state, TaskStatus::Landed | TaskStatus::Done | TaskStatus::Pending)
    };
    if views.iter().any(has_failed) {
        1
    } else if views.iter().any(|view| view.state == TaskStatus::Pending) {
        RunEnded::PENDING_EXIT_CODE
    } else {
        0
    }
}
