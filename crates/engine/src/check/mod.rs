//! Runs the project's checks. Landing, undo, the base check, `doctor`, runs in place and loops all
//! call [`CheckRunner`].
//!
//! In call order: `runner` loops over the checks, `verification` and `gate` reach the verdict on one,
//! and `session` requests its runs from a `subject`. A host only executes single runs.

mod baseline_store;
mod detected;
mod execution;
mod gate;
mod history;
mod job;
mod limiter;
mod local_host;
mod outcome;
mod runner;
mod session;
mod subject;
mod verification;

pub use self::baseline_store::MeasurementGuard;
pub use self::detected::{DetectedChecks, Detection};
pub use self::job::{CheckHost, CheckJob, CheckPriority};
pub use self::limiter::{CheckLimiter, SpeculationGuard};
pub use self::local_host::LocalCheckHost;
pub use self::outcome::{CheckOutcome, CheckReport, CheckResult, CheckStatus};
pub use self::runner::CheckRunner;
pub use self::session::CheckConfig;
pub use self::subject::{CheckSubject, CommitKind, CommitSubject, DirectorySubject};
pub use self::verification::CheckRequest;
