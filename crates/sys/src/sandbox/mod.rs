//! The access that `--sandbox` grants to agents, checks, setup commands and hooks. `docs/security.md`
//! has the reasons.
//!
//! Nothing that tickoff later reads as an instruction may be writable. That includes the whole git
//! directory: even an index can name files outside the work tree, which the next reset would delete.

mod caches;
mod policy;
mod requirements;
mod secrets;

pub use self::policy::{SandboxAllowlist, SandboxPolicy};
pub use self::requirements::SandboxRequirements;
