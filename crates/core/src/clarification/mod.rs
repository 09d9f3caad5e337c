//! The decisions that a plan leaves open, for `tickoff clarify`.

mod question;
mod record;
mod request;
#[cfg(test)]
mod tests;

pub use self::question::{Question, QuestionStatus};
pub use self::record::Clarification;
pub use self::request::ClarificationRequest;
