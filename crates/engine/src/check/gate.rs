//! Gates are the project's lint, format and type commands. One counts only if it passes without a
//! task's change, and is otherwise dropped for the rest of the run. A gate is a `ShellCommand` with
//! `is_optional` set.

use tickoff_core::testing::{CheckExit, CheckRun};

use super::history::GateState;
use super::job::RunPurpose;
use super::session::{CheckAbort, CheckSession, CheckSessionResult};
use super::subject::{CheckSubject, Version};
use super::verification::{CheckRequest, PassedRun, Verification};

const COMMAND_NOT_FOUND: CheckExit = CheckExit::Code(127);

/// Runs the gate of `session` on `version`, which has no task's change. Returns `None` if it is dropped.
pub async fn test_gate(
    session: &mut CheckSession<'_, impl CheckSubject>,
    version: Version,
) -> CheckSessionResult<Option<CheckRun>> {
    let run = session.run_all_tests(version, RunPurpose::Check, false).await?;
    if run.is_clean() {
        session.get_record().gate_state = GateState::Passed;
        return Ok(Some(run));
    }
    let reason = match run.exit {
        COMMAND_NOT_FOUND => "is not installed".to_owned(),
        _ => format!("fails on the base ({})", run.output.status),
    };
    drop_gate(session, &reason);
    Ok(None)
}

/// Verifies a change with the gate of `session`. Returns `None` if the gate is dropped.
pub async fn verify_gate(
    session: &mut CheckSession<'_, impl CheckSubject>,
    request: &CheckRequest<'_>,
) -> CheckSessionResult<Option<PassedRun>> {
    let rejection = match Verification::new(session, request).verify_change().await {
        Ok(passed) => {
            session.get_record().gate_state = GateState::Passed;
            return Ok(Some(passed));
        }
        Err(CheckAbort::Rejected(rejection)) => rejection,
        Err(abort) => return Err(abort),
    };
    // The parent has the unchecked work of earlier tasks, which must not get the gate dropped.
    let has_passed = session.get_record().gate_state == GateState::Passed;
    if has_passed && session.state.config.checks_only_at_end {
        return Err(CheckAbort::Rejected(rejection));
    }
    // The parent is tested even if the base has passed, because the user may have committed since.
    if session.subject.get_commit(Version::Parent).is_some() {
        // A predecessor that breaks the gate must be rejected first, which cancels this check.
        session.wait_for_parent_check().await?;
        test_gate(session, Version::Parent).await?;
    } else if session.get_record().gate_state == GateState::Untested {
        drop_gate(session, "fails, and has not passed before");
    }
    match session.get_record().gate_state {
        GateState::Dropped => Ok(None),
        _ => Err(CheckAbort::Rejected(rejection)),
    }
}

fn drop_gate(session: &CheckSession<'_, impl CheckSubject>, reason: &str) {
    let previous = std::mem::replace(&mut session.get_record().gate_state, GateState::Dropped);
    if previous != GateState::Dropped {
        let command = &session.check.command;
        session
            .context
            .logger
            .warn(format!("`{command}` is dropped from the check, as it {reason}"));
    }
}
