//! Cancels the command on SIGINT, SIGTERM and SIGHUP, and suspends its processes on SIGTSTP.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use tickoff_sys::process::{CancelSignals, CancelSource, listen_for_suspension};

use crate::launcher::has_launcher;

/// A signal to the process group, such as Ctrl-C, arrives again from a launcher that forwards it.
/// That copy must not count as the second signal, which ends the agents' grace period.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_secs(1);

/// Returns the source that each of those signals cancels.
pub fn install_signal_handlers() -> Result<Rc<CancelSource>> {
    let cancel_source = listen_for_cancellation()?;
    listen_for_suspension()?;
    Ok(cancel_source)
}

/// Like [`install_signal_handlers`], for a command that has no processes to suspend.
pub fn listen_for_cancellation() -> Result<Rc<CancelSource>> {
    let cancel_source = Rc::new(CancelSource::default());
    let mut signals = CancelSignals::listen()?;
    let source = cancel_source.clone();
    let has_duplicates = has_launcher();
    tokio::task::spawn_local(async move {
        source.cancel(signals.recv().await);
        let first_signal_time = Instant::now();
        loop {
            let reason = signals.recv().await;
            if !has_duplicates || first_signal_time.elapsed() > DUPLICATE_SIGNAL_WINDOW {
                source.cancel(reason);
            }
        }
    });
    Ok(cancel_source)
}
