//! A candidate for a gate.

pub struct Gate {
    pub command: String,
    /// What `command` runs. The gate is omitted if other commands already run all of it.
    pub tools: Vec<String>,
}
