//! Drives the scheduler, the task state machine and the budget through random plans, failures,
//! kills and event orders, with several runners, speculative starts and batched checks, and
//! asserts the invariants at every step.

mod approval;
mod environment;
mod merge_queue;
mod random_plan;
mod run;
mod runner;
mod tests;
mod token_cost;
