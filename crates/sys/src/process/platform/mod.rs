//! All differences between Linux and macOS. No other module of this crate checks the target system.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(not(target_os = "linux"))]
mod darwin;
mod interface;
#[cfg(target_os = "linux")]
mod linux;
// The module is portable, so that tests on Linux compile it too.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod macos;
mod marker;
mod portable;
#[cfg(target_os = "linux")]
mod procfs;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

#[cfg(not(target_os = "linux"))]
use self::darwin as kernel;
pub use self::interface::Platform;
use self::interface::ProcessApi;
pub(super) use self::kernel::{ForkWatcher, list_pids, read_process};
#[cfg(target_os = "linux")]
pub use self::linux::Linux as CurrentPlatform;
#[cfg(not(target_os = "linux"))]
pub use self::macos::MacOs as CurrentPlatform;
pub(super) use self::marker::has_marker;
#[cfg(target_os = "linux")]
use self::procfs as kernel;

pub(super) fn get_process_api() -> &'static dyn ProcessApi {
    CurrentPlatform::get_process_api()
}
