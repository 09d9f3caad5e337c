//! An answer from `tickoff clarify`, as its task gets it.

use serde::{Deserialize, Serialize};

/// A question that the user has answered before a task started.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Decision {
    pub question: String,
    pub answer: String,
}
