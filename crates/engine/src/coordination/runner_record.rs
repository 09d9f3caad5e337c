//! The record in which a runner publishes its tasks, usage and reservations to its peers. Pure.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tickoff_agent::Allowance;
use tickoff_core::outcome::{IncompleteReason, TaskResult, Usage, UsageTotals};
use tickoff_core::plan::TaskKey;
use tickoff_sys::fs::FORMAT_VERSION;

use crate::journal::RunnerSummary;

#[derive(Clone, Deserialize, Serialize)]
pub struct RunnerRecord {
    format: u32,
    pub runner: RunnerSummary,
    /// The UDP port on which the runner is notified that a peer has changed.
    #[serde(rename = "bell")]
    pub peer_port: u16,
    /// The UDP port on which the runner is notified of a request in its inbox.
    #[serde(default, rename = "doorbell")]
    pub control_port: u16,
    /// The tasks that the runner has claimed.
    #[serde(rename = "running")]
    pub running_tasks: HashSet<TaskKey>,
    /// Tasks that the runner has abandoned, which no other runner may start.
    #[serde(rename = "stuck")]
    pub abandoned_tasks: HashSet<TaskKey>,
    /// Red tasks, whose saved work the next task continues from.
    #[serde(rename = "red")]
    pub red_tasks: HashSet<TaskKey>,
    #[serde(default)]
    pub reservations: Vec<ReservationRecord>,
    /// The runner's `--jobs`, once it has requested a reservation.
    #[serde(default)]
    pub job_count: usize,
    /// The runner starts no further task, whatever the user requests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_ended_scheduling: bool,
    /// The number of tasks that count towards the runner's `-n`, if any has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed_count: Option<usize>,
}

/// A reservation as other runners read it.
#[derive(Clone, Deserialize, Serialize)]
pub struct ReservationRecord {
    pub id: u128,
    pub allowance: Allowance,
    /// The usage that the attempt has reported so far. It counts as spent if its runner is killed.
    pub usage: Usage,
}

impl RunnerRecord {
    pub fn new(runner: RunnerSummary, peer_port: u16, control_port: u16) -> Self {
        Self {
            format: FORMAT_VERSION,
            runner,
            peer_port,
            control_port,
            running_tasks: HashSet::new(),
            abandoned_tasks: HashSet::new(),
            red_tasks: HashSet::new(),
            reservations: Vec::new(),
            job_count: 0,
            has_ended_scheduling: false,
            completed_count: None,
        }
    }

    /// Replaces the claim on `task` with what peers need to know of its `result`.
    pub fn release_task(&mut self, task: &TaskKey, result: &TaskResult) {
        self.running_tasks.remove(task);
        self.abandoned_tasks.remove(task);
        self.red_tasks.remove(task);
        match result {
            TaskResult::Landed { .. } => self.runner.landed_count += 1,
            TaskResult::Open { cause: IncompleteReason::Red, .. } => {
                self.red_tasks.insert(task.clone());
            }
            TaskResult::Open { cause, .. } if cause.is_task_specific() => {
                self.abandoned_tasks.insert(task.clone());
            }
            TaskResult::Open { .. } => {}
        }
    }

    /// Returns the summary of a runner that has exited. If it was killed, each task that it was
    /// running counts as an attempt of unknown cost, plus the usage in its reservation.
    pub fn into_final_summary(self) -> RunnerSummary {
        let mut summary = self.runner;
        summary.usage_totals += &UsageTotals {
            attempt_count: self.running_tasks.len(),
            unpriced_attempt_count: self.running_tasks.len(),
            ..UsageTotals::default()
        };
        for reservation in &self.reservations {
            summary.usage_totals += &UsageTotals {
                attempt_count: 0,
                unpriced_attempt_count: 0,
                ..UsageTotals::from_attempt(reservation.usage, false)
            };
        }
        summary
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::assert_round_trip;

    const GOLDEN_RECORD: &str = concat!(
        r#"{"format":1,"runner":{"id":"r1","nickname":"mint","landed":1,"spending":{"#,
        r#""usage":{"input":1,"output":2,"cache_write":3,"cache_read":4,"cost_usd":0.25},"#,
        r#""attempts":1,"unpriced":0,"guess":0.0,"answered_unpriced":false,"answered_uncounted":false}},"#,
        r#""bell":45459,"doorbell":43334,"running":["a"],"stuck":["b"],"red":["c"],"#,
        r#""reservations":[{"id":170141183460469231731687303715884105728,"#,
        r#""allowance":{"cost_usd":2.5,"tokens":1000},"#,
        r#""usage":{"input":10,"output":0,"cache_write":0,"cache_read":0,"cost_usd":0.5}}],"job_count":2}"#,
    );

    fn parse_golden_record() -> RunnerRecord {
        serde_json::from_str(GOLDEN_RECORD).unwrap()
    }

    #[test]
    fn record_is_written_in_the_stored_format() {
        assert_round_trip::<RunnerRecord>(GOLDEN_RECORD);
    }

    #[test]
    fn only_a_task_specific_failure_keeps_peers_from_a_released_task() {
        let task = TaskKey::from_name("a");
        for (cause, is_abandoned, is_red) in [
            (IncompleteReason::Failed, true, false),
            (IncompleteReason::Red, false, true),
            (IncompleteReason::Interrupted, false, false),
        ] {
            let mut record = parse_golden_record();
            record.release_task(&task, &TaskResult::Open { cause, reason: String::new() });
            assert!(record.running_tasks.is_empty());
            assert_eq!(record.abandoned_tasks.contains(&task), is_abandoned, "{cause:?}");
            assert_eq!(record.red_tasks.contains(&task), is_red, "{cause:?}");
        }
    }

    #[test]
    fn landing_clears_an_abandoned_task() {
        let mut record = parse_golden_record();
        record.release_task(&TaskKey::from_name("b"), &TaskResult::from_commit(None));
        assert!(record.abandoned_tasks.is_empty());
        assert_eq!(record.runner.landed_count, 2);
    }

    #[test]
    fn killed_runner_is_charged_for_its_running_attempt() {
        let totals = parse_golden_record().into_final_summary().usage_totals;
        assert_eq!(totals.attempt_count, 2);
        assert_eq!(totals.unpriced_attempt_count, 1);
        assert_eq!(totals.usage.cost_usd, Some(0.75));
    }
}
