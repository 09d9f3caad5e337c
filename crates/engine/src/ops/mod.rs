//! The operations behind the commands. They print nothing: each returns values, or reports
//! [`finding::Finding`]s, which the command layer prints.

pub mod add;
pub mod audit;
pub mod clarify;
pub mod clean;
pub mod continuation;
pub mod control;
pub mod doctor;
pub mod draft;
pub mod finding;
pub mod graph;
pub mod init;
pub mod loop_setup;
pub mod overview;
pub mod plan_setup;
pub mod read_only;
mod recorded_landing;
mod retention;
pub mod review;
pub mod startup;
pub mod tick;
pub mod undo;
pub mod validation;
