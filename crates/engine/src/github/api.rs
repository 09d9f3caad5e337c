//! Makes requests to one repository with `gh api`, and obeys GitHub's rate limits. Only `gh` sees the token.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickoff_core::github::{RateLimit, Repository, RepositoryName, Response};
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::Oid;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{format_duration, truncate_line};
use tokio::time::Instant;

use crate::service::{Outage, capture_output, capture_to_file, format_error};

const API_VERSION_HEADER: &str = "--header=X-GitHub-Api-Version: 2022-11-28";
/// Newer versions of `gh` print no text with colours without this option, and older ones reject it.
const ESCAPE_SEQUENCES_OPTION: &str = "--allow-escape-sequences";
/// The exit code of `gh` without a login.
const UNAUTHENTICATED_EXIT_CODE: i32 = 4;
const LOGIN_HINT: &str = "run `gh auth login`";
/// GitHub asks for both of these delays. The second doubles while the limit lasts.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
const SECONDARY_LIMIT_DELAY: Duration = Duration::from_mins(1);
const MAX_DOUBLINGS: u32 = 5;
/// Used unless a response has an `X-Poll-Interval` header.
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(30);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_MESSAGE_CHARACTERS: usize = 300;
const ESCAPED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct GitHubApi {
    host: String,
    owner: String,
    name: String,
    /// The entity tag and the value of the last response for each path that is polled.
    cache: RefCell<HashMap<String, (String, Value)>>,
    limited_until: Cell<Instant>,
    /// The number of consecutive responses with [`RateLimit::Untimed`].
    untimed_limit_count: Cell<u32>,
    next_write_time: Cell<Instant>,
    poll_interval: Cell<Duration>,
    /// GitHub asks for one write at a time.
    write_lock: tokio::sync::Mutex<()>,
}

#[derive(Deserialize, Serialize)]
struct Reference {
    #[serde(rename = "ref")]
    name: String,
    object: Object,
}

#[derive(Deserialize, Serialize)]
struct Object {
    sha: Oid,
}

/// Returns a `gh` command that never prompts, and prints plain output.
fn build_gh_command() -> Command {
    let mut command = Command::new("gh");
    command.env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1");
    // The first two make `gh` format its JSON for a terminal.
    command.env_remove("GH_FORCE_TTY").env_remove("CLICOLOR_FORCE").env_remove("GH_DEBUG");
    command
}

pub fn encode_component(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED_CHARACTERS).to_string()
}

impl GitHubApi {
    /// Selects the repository that `gh` itself uses in `root`.
    pub async fn connect(root: &Path) -> Result<Self> {
        if which::which("gh").is_err() {
            let hint = format!("install the GitHub CLI and {LOGIN_HINT}");
            return Err(error_with_hint("it requires `gh`, which is not on PATH", hint));
        }
        let mut command = build_gh_command();
        command.args(["repo", "view", "--json=url", "--jq=.url"]).current_dir(root);
        let output = capture_output(command, None).await?;
        let url = String::from_utf8_lossy(&output.stdout);
        let segments: Vec<_> = url.trim().split('/').collect();
        let [_scheme, "", host, owner, name] = segments[..] else {
            let error = format_error(&output);
            let message = format!("`gh repo view` failed: {error}");
            let has_no_login = output.status.code() == Some(UNAUTHENTICATED_EXIT_CODE);
            return Err(if has_no_login || error.contains("HTTP 401") {
                error_with_hint("`gh` is not logged in, or its token is not valid", LOGIN_HINT)
            } else if error.contains("HTTP 5") {
                Outage { message, duration: Duration::ZERO }.into()
            } else {
                error_with_hint(message, "check `gh auth status` and `gh repo set-default --view`")
            });
        };
        Ok(Self {
            host: host.into(),
            owner: owner.into(),
            name: name.into(),
            cache: RefCell::default(),
            limited_until: Cell::new(Instant::now()),
            untimed_limit_count: Cell::new(0),
            next_write_time: Cell::new(Instant::now()),
            poll_interval: Cell::new(DEFAULT_POLL_INTERVAL),
            write_lock: tokio::sync::Mutex::default(),
        })
    }

    pub fn get_poll_interval(&self) -> Duration {
        self.poll_interval.get()
    }

    pub async fn read_repository(&self) -> Result<Repository> {
        self.get("").await?.context("the repository does not exist")
    }

    /// Returns any repository of the host, also under a name that it had before.
    pub async fn find_repository(&self, repository: &RepositoryName) -> Result<Option<Repository>> {
        let [owner, name] =
            [&repository.owner, &repository.name].map(|text| encode_component(text));
        self.get_endpoint(&format!("repos/{owner}/{name}")).await
    }

    /// Unlike `git/ref`, `git/matching-refs` has an entity tag even if the branch does not exist.
    pub async fn find_branch_tip(&self, branch: &str) -> Result<Option<Oid>> {
        let segments: Vec<_> = branch.split('/').map(encode_component).collect();
        let path = format!("/git/matching-refs/heads/{}", segments.join("/"));
        let references: Vec<Reference> = self.poll(&path).await?;
        let name = format!("refs/heads/{branch}");
        let reference = references.into_iter().find(|reference| reference.name == name);
        Ok(reference.map(|reference| reference.object.sha))
    }

    /// Returns the resource at `path`, which follows the repository's path, or `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.get_endpoint(&self.format_endpoint(path)).await
    }

    async fn get_endpoint<T: DeserializeOwned>(&self, endpoint: &str) -> Result<Option<T>> {
        let response = self.send_request(endpoint, Vec::new(), None).await?;
        if response.status == 404 { Ok(None) } else { parse_body(&response).map(Some) }
    }

    /// Like [`Self::get`] for a resource that must exist. The request is conditional, so it does not
    /// count against the rate limit unless the resource has changed.
    pub async fn poll<T: DeserializeOwned + Serialize>(&self, path: &str) -> Result<T> {
        let format_condition =
            |(tag, _): &(String, Value)| format!("--header=If-None-Match: {tag}");
        let options = Vec::from_iter(self.cache.borrow().get(path).map(format_condition));
        let response = self.send_request(&self.format_endpoint(path), options, None).await?;
        let mut cache = self.cache.borrow_mut();
        if let Some((_, value)) = cache.get(path).filter(|_| response.status == 304) {
            return Ok(T::deserialize(value)?);
        }
        let resource: T = parse_body(&response)?;
        if let Some(tag) = response.get_header("etag") {
            // This keeps only the fields of `T`.
            cache.insert(path.into(), (tag.into(), serde_json::to_value(&resource)?));
        }
        Ok(resource)
    }

    /// Runs the GraphQL `query`, whose variables are `$owner`, `$name` and those in `variables`.
    /// Returns its `repository` field.
    pub async fn query<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: &[(&str, &str)],
    ) -> Result<T> {
        let fields = [("query", query), ("owner", &self.owner), ("name", &self.name)];
        let options = fields
            .iter()
            .chain(variables)
            .map(|(name, text)| format_raw_field(name, text))
            .collect();
        let response = self.send_request("graphql", options, None).await?;
        ensure_success(&response)?;
        T::deserialize(&response.body["data"]["repository"])
            .context("cannot parse GitHub's response")
    }

    /// Sends the members of the object `fields` that are not null to `path` with `method`. Returns
    /// the response's body.
    pub async fn write(
        &self,
        method: &str,
        path: &str,
        fields: &Value,
        lock: Option<&FileLock>,
    ) -> Result<Value> {
        self.write_endpoint(method, &self.format_endpoint(path), fields, lock).await
    }

    /// Runs the GraphQL `mutation`, whose only variable is `$id`.
    pub async fn mutate(&self, mutation: &str, id: &str) -> Result<()> {
        let fields = serde_json::json!({"query": mutation, "id": id});
        self.write_endpoint("POST", "graphql", &fields, None).await.map(drop)
    }

    async fn write_endpoint(
        &self,
        method: &str,
        endpoint: &str,
        fields: &Value,
        lock: Option<&FileLock>,
    ) -> Result<Value> {
        let _write_lock = self.write_lock.lock().await;
        tokio::time::sleep_until(self.next_write_time.get()).await;
        let fields = fields.as_object().into_iter().flatten();
        let options = fields.filter_map(|(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some(format_raw_field(name, text)),
            _ => Some(format!("--field={name}={value}")),
        });
        let options = options.chain([format!("--method={method}")]).collect();
        let response = self.send_request(endpoint, options, lock).await;
        self.next_write_time.set(Instant::now() + WRITE_INTERVAL);
        parse_body(&response?)
    }

    /// Downloads the text at `path` to a temporary file, because it can be larger than the memory.
    /// Returns `None` if it does not exist or has expired.
    pub async fn download(&self, path: &str) -> Result<Option<BufReader<File>>> {
        self.ensure_not_limited()?;
        let endpoint = self.format_endpoint(path);
        let mut file = tempfile::tempfile()?;
        let options = vec![ESCAPE_SEQUENCES_OPTION.into()];
        let mut output = capture_to_file(self.build_request(&endpoint, options), &file).await?;
        if format_error(&output).contains("unknown flag") {
            output = capture_to_file(self.build_request(&endpoint, Vec::new()), &file).await?;
        }
        file.rewind()?;
        let mut reader = BufReader::new(file);
        let mut head = String::new();
        while reader.read_line(&mut head)? > "\r\n".len() {}
        if output.status.success() {
            return Ok(Some(reader));
        }
        let text = head + &String::from_utf8_lossy(reader.fill_buf()?);
        let response = self.accept_response(&endpoint, &text, &output)?;
        if !matches!(response.status, 404 | 410) {
            ensure_success(&response)?;
        }
        Ok(None)
    }

    fn format_endpoint(&self, path: &str) -> String {
        format!("repos/{}/{}{path}", self.owner, self.name)
    }

    /// Fails with an [`Outage`] if the request should be repeated later.
    async fn send_request(
        &self,
        endpoint: &str,
        options: Vec<String>,
        lock: Option<&FileLock>,
    ) -> Result<Response> {
        self.ensure_not_limited()?;
        let output = capture_output(self.build_request(endpoint, options), lock).await?;
        self.accept_response(endpoint, &String::from_utf8_lossy(&output.stdout), &output)
    }

    fn build_request(&self, endpoint: &str, options: Vec<String>) -> Command {
        let mut command = build_gh_command();
        command.args(["api", "--include", "--hostname", &self.host, API_VERSION_HEADER]);
        command.args(options).arg(endpoint);
        command
    }

    /// Parses `text`, which the `gh` with this `output` has printed, and records its limits.
    fn accept_response(&self, endpoint: &str, text: &str, output: &Output) -> Result<Response> {
        let response = Response::parse(text);
        tracing::debug!(
            endpoint,
            status = response.as_ref().map(|response| response.status),
            "GitHub request"
        );
        let Some(response) = response.filter(|response| !response.is_incomplete()) else {
            let message = format!("GitHub is unavailable: {}", format_error(output));
            return Err(Outage { message, duration: Duration::ZERO }.into());
        };
        if let Some(interval) = response.get_duration("x-poll-interval") {
            self.poll_interval.set(interval.max(MIN_POLL_INTERVAL));
        }
        self.record_rate_limit(&response);
        if response.is_rate_limited() {
            return Err(self.describe_rate_limit().into());
        }
        Ok(response)
    }

    fn record_rate_limit(&self, response: &Response) {
        let previous_count = self.untimed_limit_count.take();
        let delay = match response.find_rate_limit(Timestamp::now()) {
            None => return,
            Some(RateLimit::Timed(delay)) => delay,
            Some(RateLimit::Untimed) => {
                self.untimed_limit_count.set(previous_count + 1);
                SECONDARY_LIMIT_DELAY * 2u32.pow(previous_count.min(MAX_DOUBLINGS))
            }
        };
        self.limited_until.set(Instant::now() + delay);
    }

    fn ensure_not_limited(&self) -> Result<(), Outage> {
        if self.limited_until.get() > Instant::now() {
            Err(self.describe_rate_limit())
        } else {
            Ok(())
        }
    }

    fn describe_rate_limit(&self) -> Outage {
        let duration = self.limited_until.get().saturating_duration_since(Instant::now());
        let message =
            format!("GitHub's rate limit is reached, and ends in {}", format_duration(duration));
        Outage { message, duration }
    }
}

/// A raw field is sent as it is, whereas `--field` would read a file for a leading `@`.
fn format_raw_field(name: &str, value: &str) -> String {
    format!("--raw-field={name}={value}")
}

fn parse_body<T: DeserializeOwned>(response: &Response) -> Result<T> {
    ensure_success(response)?;
    T::deserialize(&response.body).context("cannot parse GitHub's response")
}

fn ensure_success(response: &Response) -> Result<()> {
    let errors = response.list_errors();
    if response.status < 300 && errors.is_empty() {
        return Ok(());
    }
    let details = truncate_line(&errors.join("; "), MAX_MESSAGE_CHARACTERS);
    let message = format!("GitHub responded with status {}: {details}", response.status);
    match response.status {
        401 => Err(error_with_hint(message, LOGIN_HINT)),
        403 | 404 => Err(error_with_hint(
            message,
            "log `gh` in as a user with write access to the repository",
        )),
        _ => bail!(message),
    }
}
