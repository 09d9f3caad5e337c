//! The dashboard's URLs and their handlers.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;
use tickoff_engine::status::diff::{DiffRequest, read_task_diff};
use tickoff_engine::status::transcript::{self, RangeSelector, TranscriptRange};
use tickoff_engine::status::{StatusReport, TaskView};
use tickoff_util::program::qualify_commands;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use super::action::Action;
use super::authorization::authorize_request;
use super::monitor::ReportReceiver;
use super::page::{self, DiffQuery, PageContext, TaskPageQuery};
use super::submissions::{ResultSender, SubmissionLog};
use super::task_list::TaskQuery;

/// The page reports that it is disconnected after three times this interval without an event.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// The URL of an asset contains the token, so it changes with every start of the server.
const ASSET_CACHE_CONTROL: &str = "private, max-age=86400, immutable";
const LIMIT_HEADER: &str = "tickoff-limit-reached";
const MAX_DIFF_BYTES: usize = 16 << 20;
const TRANSCRIPT_RANGE_BYTES: u64 = 128 << 10;

pub type QueuedAction = (Action, ResultSender);

pub struct ServerState {
    /// The path of the task list, which contains the token and is a prefix of every other path.
    pub base_url: String,
    reports: ReportReceiver,
    submissions: Mutex<SubmissionLog>,
    actions: mpsc::UnboundedSender<QueuedAction>,
}

type StateExtractor = State<Arc<ServerState>>;
type HandlerResult<T> = Result<T, (StatusCode, String)>;

#[derive(Deserialize)]
struct TaskPath {
    task: String,
}

#[derive(Deserialize)]
struct NamePath {
    name: String,
}

#[derive(Deserialize)]
struct TranscriptQuery {
    before: Option<u64>,
    after: Option<u64>,
}

pub fn build_router(state: ServerState, token: String) -> Router {
    // The token is a parameter, because the router's comparisons do not take constant time.
    Router::new()
        .route("/{token}", get(redirect_to_task_list))
        .route("/{token}/", get(get_task_list))
        .route("/{token}/insights", get(get_insights))
        .route("/{token}/tasks/{task}", get(get_task))
        .route("/{token}/tasks/{task}/text", get(get_task_text))
        .route("/{token}/tasks/{task}/diff", get(get_diff))
        .route("/{token}/tasks/{task}/transcript", get(get_transcript))
        .route("/{token}/tasks/{task}/logs/{name}", get(get_log))
        .route("/{token}/tasks/{task}/check-log", get(get_check_log))
        .route("/{token}/assets/{name}", get(get_asset))
        .route("/{token}/events", get(stream_events))
        .route("/{token}/act", post(post_action))
        .layer(middleware::from_fn_with_state(Arc::<str>::from(token), authorize_request))
        .with_state(Arc::new(state))
}

impl ServerState {
    pub fn new(
        token: &str,
        reports: ReportReceiver,
        actions: mpsc::UnboundedSender<QueuedAction>,
    ) -> Self {
        Self { base_url: format!("/{token}/"), reports, submissions: Mutex::default(), actions }
    }

    fn get_report(&self) -> Arc<StatusReport> {
        self.reports.borrow().clone()
    }

    /// Calls `handler` with the latest report on another thread, so that rendering and reading
    /// files delay no other request.
    async fn spawn_handler<T: Send + 'static>(
        &self,
        handler: impl FnOnce(&StatusReport) -> HandlerResult<T> + Send + 'static,
    ) -> HandlerResult<T> {
        let report = self.get_report();
        let result = tokio::task::spawn_blocking(move || handler(&report)).await;
        result.or_status(StatusCode::INTERNAL_SERVER_ERROR)?
    }

    async fn render_page(
        &self,
        render: impl FnOnce(PageContext) -> anyhow::Result<String> + Send + 'static,
    ) -> HandlerResult<Html<String>> {
        let base_url = self.base_url.clone();
        let handler = move |report: &StatusReport| {
            let html = render(PageContext { report, base_url: Some(&base_url) });
            html.map(Html).or_status(StatusCode::INTERNAL_SERVER_ERROR)
        };
        self.spawn_handler(handler).await
    }
}

trait OrStatus<T> {
    /// Converts an error to a plain text response with `status`.
    fn or_status(self, status: StatusCode) -> HandlerResult<T>;
}

impl<T, E: Into<anyhow::Error>> OrStatus<T> for Result<T, E> {
    fn or_status(self, status: StatusCode) -> HandlerResult<T> {
        self.map_err(|error| {
            (status, qualify_commands(&format!("{:#}", error.into())).into_owned())
        })
    }
}

impl TaskPath {
    fn find_task<'a>(&self, report: &'a StatusReport) -> HandlerResult<&'a TaskView> {
        report.find_task(&self.task).or_status(StatusCode::NOT_FOUND)
    }
}

async fn redirect_to_task_list(State(server): StateExtractor) -> Redirect {
    Redirect::temporary(&server.base_url)
}

async fn get_task_list(
    State(server): StateExtractor,
    Query(query): Query<TaskQuery>,
) -> HandlerResult<Html<String>> {
    server.render_page(move |context| page::render_task_list(context, &query)).await
}

async fn get_insights(State(server): StateExtractor) -> HandlerResult<Html<String>> {
    server.render_page(page::render_insights).await
}

async fn get_task(
    State(server): StateExtractor,
    Path(path): Path<TaskPath>,
    Query(query): Query<TaskPageQuery>,
) -> HandlerResult<(StatusCode, Html<String>)> {
    if path.find_task(&server.get_report()).is_err() {
        return Ok((StatusCode::NOT_FOUND, server.render_page(page::render_not_found).await?));
    }
    let render = move |context: PageContext| {
        let task = context.report.find_task(&path.task)?;
        let logs = transcript::list_logs(context.report, task);
        let log_names: Vec<_> = logs.into_iter().map(|log| log.name).collect();
        page::render_task(context, task, &query, &log_names)
    };
    Ok((StatusCode::OK, server.render_page(render).await?))
}

async fn get_task_text(
    State(server): StateExtractor,
    Path(path): Path<TaskPath>,
) -> HandlerResult<String> {
    let handler = move |report: &StatusReport| {
        Ok(transcript::read_task_text(report, path.find_task(report)?).unwrap_or_default())
    };
    server.spawn_handler(handler).await
}

async fn get_diff(
    State(server): StateExtractor,
    Path(path): Path<TaskPath>,
    Query(query): Query<DiffQuery>,
) -> HandlerResult<Html<String>> {
    let report = server.get_report();
    let request = DiffRequest::new(&report, path.find_task(&report)?, MAX_DIFF_BYTES);
    let diff = read_task_diff(&request).await.or_status(StatusCode::INTERNAL_SERVER_ERROR)?;
    server.render_page(move |_| page::render_diff(&diff, &query)).await
}

async fn get_transcript(
    State(server): StateExtractor,
    Path(path): Path<TaskPath>,
    Query(query): Query<TranscriptQuery>,
) -> HandlerResult<Json<TranscriptRange>> {
    let selector = match (query.before, query.after) {
        (None, None) => Ok(RangeSelector::Tail),
        (Some(offset), None) => Ok(RangeSelector::Before(offset)),
        (None, Some(offset)) => Ok(RangeSelector::After(offset)),
        (Some(_), Some(_)) => Err(anyhow!("specify either `before` or `after`, not both")),
    };
    let selector = selector.or_status(StatusCode::BAD_REQUEST)?;
    let handler = move |report: &StatusReport| {
        let files = report.list_transcripts(path.find_task(report)?);
        Ok(Json(transcript::read_range(&files, selector, TRANSCRIPT_RANGE_BYTES)))
    };
    server.spawn_handler(handler).await
}

async fn get_log(
    State(server): StateExtractor,
    Path(path): Path<TaskPath>,
    Path(NamePath { name }): Path<NamePath>,
) -> HandlerResult<String> {
    let handler = move |report: &StatusReport| {
        let task = path.find_task(report)?;
        // `name` only selects among the task's logs, and never becomes a part of a path.
        let log = transcript::list_logs(report, task).into_iter().find(|log| log.name == name);
        log.with_context(|| format!("{} has no log `{name}`", task.id))
            .and_then(|log| transcript::read_log(&log.path))
            .or_status(StatusCode::NOT_FOUND)
    };
    server.spawn_handler(handler).await
}

async fn get_check_log(
    State(server): StateExtractor,
    Path(path): Path<TaskPath>,
) -> HandlerResult<String> {
    let handler = move |report: &StatusReport| {
        let task = path.find_task(report)?;
        let log_path = task.failure.as_ref().and_then(|failure| failure.log_path.as_deref());
        log_path
            .with_context(|| format!("{} has no failed check", task.id))
            .and_then(transcript::read_log)
            .or_status(StatusCode::NOT_FOUND)
    };
    server.spawn_handler(handler).await
}

async fn get_asset(Path(NamePath { name }): Path<NamePath>) -> Response {
    match page::find_asset(&name) {
        Some(asset) => {
            let headers = [
                (header::CONTENT_TYPE, asset.content_type),
                (header::CACHE_CONTROL, ASSET_CACHE_CONTROL),
            ];
            (headers, asset.content).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Sends `update` at once and after each new report, upon which the page fetches itself again.
async fn stream_events(State(server): StateExtractor) -> impl IntoResponse {
    // A browser does not dispatch an event without data.
    let create_event = |name: &str| Event::default().event(name).data(name);
    let updates = WatchStream::new(server.reports.clone())
        .map(move |_| Ok::<_, Infallible>(create_event("update")));
    let heartbeat = KeepAlive::new().interval(HEARTBEAT_INTERVAL).event(create_event("heartbeat"));
    Sse::new(updates).keep_alive(heartbeat)
}

/// Executes an action at most once for each `Idempotency-Key`, and responds when it has ended.
///
/// A page of another origin cannot send that header or JSON without a preflight request, which fails.
async fn post_action(
    State(server): StateExtractor,
    headers: HeaderMap,
    Json(body): Json<serde_json::Value>,
) -> HandlerResult<Response> {
    let idempotency_key = (headers.get("idempotency-key").and_then(|key| key.to_str().ok()))
        .filter(|key| !key.is_empty())
        .context("the request needs an `Idempotency-Key` header with a unique value")
        .or_status(StatusCode::BAD_REQUEST)?;
    let action = Action::from_json(&body).or_status(StatusCode::BAD_REQUEST)?;
    let registration = (server.submissions.lock().unwrap_or_else(PoisonError::into_inner))
        .register(idempotency_key, &action)
        .or_status(StatusCode::UNPROCESSABLE_ENTITY)?;
    if registration.is_new {
        let queued_action = (action, registration.result.clone());
        server.actions.send(queued_action).or_status(StatusCode::INTERNAL_SERVER_ERROR)?;
    }
    let mut results = registration.result.subscribe();
    let result = results.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
    let result = result.expect("`registration` keeps the channel open until it has a result");
    let status = if result.has_failed { StatusCode::CONFLICT } else { StatusCode::OK };
    let limit_header = result.is_limit_reached.then_some([(LIMIT_HEADER, "true")]);
    Ok((status, limit_header, qualify_commands(&result.message).into_owned()).into_response())
}
