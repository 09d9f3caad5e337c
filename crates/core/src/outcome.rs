//! The results of an agent attempt, a landing and a task. The engine produces them, the state
//! machine decides on them, and the journal stores them.

mod answer;
mod attempt;
mod changes;
mod concern;
mod decision;
mod evidence;
mod landing;
mod landing_details;
mod task_result;
mod usage;

pub use self::answer::Answer;
pub use self::attempt::{AgentError, AgentQuestion, AgentResponse, AttemptResult, ReportedOutcome};
pub use self::changes::{ChangeSummary, WorkLoss};
pub use self::concern::Concern;
pub use self::decision::Decision;
pub use self::evidence::{Evidence, EvidenceStatus};
pub use self::landing::{LandingResult, Rejection};
pub use self::landing_details::LandingDetails;
pub use self::task_result::{IncompleteReason, TaskResult};
pub(crate) use self::usage::COST_TOLERANCE_USD;
pub use self::usage::{Usage, UsageTotals};
