//! Coordinates the runners that work on one project, in any number of terminals and without a daemon.

mod budget_share;
mod inbox;
mod pauses;
mod peer_runner;
mod plan_state;
mod registry;
mod runner_name;
mod runner_record;
mod wakeup;

pub use self::budget_share::ReservationRequest;
pub use self::pauses::PauseStore;
pub use self::peer_runner::PeerRunner;
pub use self::plan_state::{PlanStateStore, UserOverrides};
pub use self::registry::{IN_PLACE_RUNNER_SCOPE, Reservation, RunnerRegistry};
