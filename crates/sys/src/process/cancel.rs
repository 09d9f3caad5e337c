//! Cancellation: a source that requests it, and tokens that observe it.
//!
//! The user's first request lets commands exit gracefully, and the second kills them. A cancellation
//! that tickoff starts itself, such as for a skipped task, does not count as one of those requests.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use tokio::sync::watch;

/// The cause of a cancellation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CancelReason {
    /// SIGINT (Ctrl-C), or `tickoff stop`.
    Interrupt,
    /// SIGTERM.
    Terminate,
    /// SIGHUP: the terminal was closed.
    Hangup,
    /// A call of [`CancelSource::cancel_gracefully`]. Commands receive it as an interrupt.
    Internal,
}

impl CancelReason {
    /// Returns the exit code with which a shell reports the corresponding signal.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Hangup => 129,
            Self::Interrupt | Self::Internal => 130,
            Self::Terminate => 143,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct CancelState {
    /// The reason of the user's first request, or else `Internal`. `None` until it is cancelled.
    reason: Option<CancelReason>,
    /// Whether the user has made a second request.
    is_forced: bool,
}

impl CancelState {
    fn apply_request(&mut self, reason: CancelReason) {
        match self.reason {
            None | Some(CancelReason::Internal) => self.reason = Some(reason),
            Some(_) => self.is_forced |= reason != CancelReason::Internal,
        }
    }
}

/// Requests the cancellation of its tokens and of its child sources.
#[derive(Default)]
pub struct CancelSource {
    state: watch::Sender<CancelState>,
    children: RefCell<Vec<Weak<Self>>>,
}

impl CancelSource {
    pub fn create_token(&self) -> CancelToken {
        CancelToken { state: self.state.subscribe(), ignores_first_request: false }
    }

    /// Returns a source that is cancelled with this one, and that can also be cancelled alone.
    pub fn create_child(&self) -> Rc<Self> {
        let child = Rc::new(Self {
            state: watch::Sender::new(*self.state.borrow()),
            children: RefCell::default(),
        });
        let mut children = self.children.borrow_mut();
        children.retain(|other| other.strong_count() > 0);
        children.push(Rc::downgrade(&child));
        child
    }

    /// Applies a request from the user. The first asks each process tree to exit, and the second kills it.
    pub fn cancel(&self, reason: CancelReason) {
        self.state.send_modify(|state| state.apply_request(reason));
        for child in self.children.borrow().iter().filter_map(Weak::upgrade) {
            child.cancel(reason);
        }
    }

    /// Asks each process tree to exit. This never kills one, and does not count as a request from the user.
    pub fn cancel_gracefully(&self) {
        self.cancel(CancelReason::Internal);
    }
}

/// Observes a [`CancelSource`]. Its state no longer changes once the source is dropped.
#[derive(Clone)]
pub struct CancelToken {
    state: watch::Receiver<CancelState>,
    ignores_first_request: bool,
}

impl CancelToken {
    /// Returns a token that is never cancelled.
    pub fn never() -> Self {
        CancelSource::default().create_token()
    }

    /// Returns a token that only the user's second request cancels, for a short step that should finish.
    pub fn ignoring_first_request(&self) -> Self {
        Self { ignores_first_request: true, ..self.clone() }
    }

    pub fn is_cancelled(&self) -> bool {
        self.reason().is_some()
    }

    /// Returns the reason, or `None` if the token is not cancelled.
    pub fn reason(&self) -> Option<CancelReason> {
        self.get_effective_reason(*self.state.borrow())
    }

    /// Returns the exit code for the reason, or `None` if the token is not cancelled.
    pub fn get_exit_code(&self) -> Option<u8> {
        self.reason().map(CancelReason::exit_code)
    }

    /// Waits until the token is cancelled.
    pub async fn cancelled(&self) -> CancelReason {
        self.wait_for_state(|state| self.get_effective_reason(state)).await
    }

    /// Waits for the user's second request.
    pub(super) async fn wait_until_forced(&self) {
        self.wait_for_state(|state| state.is_forced.then_some(())).await;
    }

    /// Returns the output of `future`, or `None` if the token is cancelled first.
    pub async fn run_until_cancelled<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.cancelled() => None,
            output = future => Some(output),
        }
    }

    /// Runs `work` with a token that is cancelled with this one, and also when `event` completes.
    pub async fn run_with_cancel_event<T>(
        &self,
        event: impl Future,
        work: impl AsyncFnOnce(&Self) -> T,
    ) -> T {
        self.run_with_event(event, false, work).await
    }

    /// Like [`Self::run_with_cancel_event`], but `event` kills the process trees of `work` at once.
    pub async fn run_with_kill_event<T>(
        &self,
        event: impl Future,
        work: impl AsyncFnOnce(&Self) -> T,
    ) -> T {
        self.run_with_event(event, true, work).await
    }

    async fn run_with_event<T>(
        &self,
        event: impl Future,
        is_event_forced: bool,
        work: impl AsyncFnOnce(&Self) -> T,
    ) -> T {
        let source = CancelSource::default();
        let forward_requests = async {
            let has_occurred = self.run_until_cancelled(event).await.is_some();
            source.cancel(self.reason().unwrap_or(CancelReason::Internal));
            if !(has_occurred && is_event_forced) {
                self.wait_until_forced().await;
            }
            source.state.send_modify(|state| state.is_forced = true);
            std::future::pending().await
        };
        let cancel_token = source.create_token();
        tokio::select! {
            biased;
            never = forward_requests => never,
            output = work(&cancel_token) => output,
        }
    }

    fn get_effective_reason(&self, state: CancelState) -> Option<CancelReason> {
        if self.ignores_first_request && !state.is_forced { None } else { state.reason }
    }

    /// Waits until `select` returns a value for the current state.
    async fn wait_for_state<T>(&self, select: impl Fn(CancelState) -> Option<T>) -> T {
        let mut receiver = self.state.clone();
        loop {
            let state = *receiver.borrow_and_update();
            if let Some(value) = select(state) {
                return value;
            }
            let is_source_dropped = receiver.changed().await.is_err();
            if is_source_dropped {
                return std::future::pending().await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_forced(source: &CancelSource) -> bool {
        source.create_token().ignoring_first_request().is_cancelled()
    }

    #[test]
    fn first_interrupt_after_a_skip_does_not_kill_the_skipped_task() {
        let run = CancelSource::default();
        let task = run.create_child();
        task.cancel_gracefully();
        assert_eq!(task.create_token().reason(), Some(CancelReason::Internal));
        assert!(!run.create_token().is_cancelled());

        run.cancel(CancelReason::Interrupt);
        assert!(!is_forced(&task));

        run.cancel(CancelReason::Interrupt);
        assert!(is_forced(&task));
    }

    #[test]
    fn graceful_cancellation_never_forces() {
        let parent = CancelSource::default();
        let child = parent.create_child();
        child.cancel(CancelReason::Terminate);
        parent.cancel_gracefully();
        parent.cancel_gracefully();
        assert!(!is_forced(&parent));
        assert!(!is_forced(&child));
    }

    #[test]
    fn first_user_request_determines_the_exit_code() {
        let source = CancelSource::default();
        assert_eq!(source.create_token().get_exit_code(), None);
        source.cancel_gracefully();
        source.cancel(CancelReason::Terminate);
        source.cancel(CancelReason::Interrupt);
        assert_eq!(source.create_token().get_exit_code(), Some(143));
        assert_eq!(source.create_child().create_token().get_exit_code(), Some(143));
    }

    #[tokio::test]
    async fn cancel_event_is_forced_only_by_the_second_user_request() {
        let source = CancelSource::default();
        let work = async |token: &CancelToken| {
            assert_eq!(token.cancelled().await, CancelReason::Internal);
            source.cancel(CancelReason::Interrupt);
            tokio::task::yield_now().await;
            assert!(!token.ignoring_first_request().is_cancelled());
            source.cancel(CancelReason::Interrupt);
            token.wait_until_forced().await;
        };
        source.create_token().run_with_cancel_event(std::future::ready(()), work).await;
    }
}
