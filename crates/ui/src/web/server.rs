//! The process of `tickoff web`: an HTTP server, a monitor of the runs and an executor of actions.
//!
//! axum requires `Send` handlers, and the engine's futures are not. Handlers therefore receive reports
//! and send actions through channels, whose other ends are in local tasks.

use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::Result;
use tickoff_engine::ops::startup::register_project_secrets;
use tickoff_engine::status::RunHistory;
use tickoff_util::diagnostic::error_with_hint;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::monitor::HistoryMonitor;
use super::routes::{QueuedAction, ServerState, build_router};
use crate::terminal;

/// Serves the dashboard on `port` of the loopback interface until the process is terminated.
pub async fn serve(history: RunHistory, port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
        error_with_hint(
            format!("cannot listen on port {port}: {error}"),
            "choose another --port, or omit it to use a free port",
        )
    })?;
    register_project_secrets(&history.root);
    let monitor = Rc::new(HistoryMonitor::new(history).await);
    let (action_sender, action_receiver) = mpsc::unbounded_channel();
    let token = uuid::Uuid::new_v4().simple().to_string();
    let state = ServerState::new(&token, monitor.subscribe(), action_sender);

    terminal::print(&format!("http://{}{}\n", listener.local_addr()?, state.base_url));
    terminal::print_stderr(
        "Anyone with this URL can control the run. Ctrl-C stops the web server, not the run.\n",
    );
    tokio::task::spawn_local(execute_actions(monitor.clone(), action_receiver));
    tokio::task::spawn_local(async move { monitor.poll_history().await });
    Ok(axum::serve(listener, build_router(state, token)).await?)
}

/// Executes each action in its own task, which neither a slow action nor a closed connection affects.
async fn execute_actions(
    monitor: Rc<HistoryMonitor>,
    mut actions: mpsc::UnboundedReceiver<QueuedAction>,
) {
    while let Some((action, result_sender)) = actions.recv().await {
        let monitor = monitor.clone();
        tokio::task::spawn_local(async move {
            let result = action.execute(&monitor).await;
            // A page that is loaded after the response shows the action's effect.
            drop(monitor.refresh().await);
            result_sender.send_replace(Some(result.into()));
        });
    }
}
