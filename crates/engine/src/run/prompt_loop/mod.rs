//! `tickoff loop`: sends the user's prompts in rotation, each to a new session, in the user's own
//! directory.

mod definition;
mod driver;
mod iteration;

pub use self::definition::{LoopPrompt, PromptLoop, PromptSource};
pub use self::driver::run_prompt_loop;
