//! The workspace of a run in place: tasks work one at a time in the user's own directory, and
//! tickoff never runs git.

mod directory;
mod record;
mod task_work;

pub use self::directory::{InPlaceConfig, InPlaceWorkspace};
pub use self::task_work::InPlaceTaskWork;
