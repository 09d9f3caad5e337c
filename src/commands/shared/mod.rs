//! Steps that several commands have in common.

pub mod control;
pub mod dry_run;
pub mod query;
