//! Transfers code between a coordinator and its workers through temporary refs on the git remote.
//!
//! This module needs only git, so a run without `--nats`, and `tickoff clean`, can recover the work
//! that an earlier fleet run left on the remote.

mod batcher;
mod commit;
mod remote;
mod store;

pub use self::batcher::TransferDirection;
pub use self::commit::TransferCommit;
pub use self::remote::{RemoteClient, TRANSFER_REF_PREFIX};
pub use self::store::{TransferRef, TransferRefStore};
