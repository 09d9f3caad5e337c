//! Connects to the NATS server, and repeats operations across reconnections.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::{ErrorCode, stream};
use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions, Event, jetstream};
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::error_with_hint;
use tokio::sync::watch;

use super::config::{NatsConfig, TRUST_NETWORK_HINT, ValidatedAddress};

const RETRY_DELAY: Duration = Duration::from_millis(250);
/// Two unanswered pings close the connection, which detects a network partition.
const PING_INTERVAL: Duration = Duration::from_secs(5);

pub struct NatsConnection {
    /// The server's `host:port`, for display.
    pub name: String,
    pub jetstream: jetstream::Context,
    /// Identifies the repository in the names of subjects and streams.
    pub project_id: String,
    /// The maximum size of one message, including its headers.
    pub max_payload_bytes: usize,
    pub is_connected: watch::Receiver<bool>,
}

impl NatsConnection {
    pub async fn connect(config: &NatsConfig, repo: &Repo) -> Result<Rc<Self>> {
        let ValidatedAddress { address, is_exposed } = config.validate_address()?;
        let project_id = read_project_id(repo).await?;
        let name = format!("{}:{}", address.host(), address.port());
        let (state_sender, is_connected) = watch::channel(true);
        let mut options = build_anonymous_options(config, is_exposed)?
            .ping_interval(PING_INTERVAL)
            .reconnect_delay_callback(|count| RETRY_DELAY * count.saturating_sub(1).min(8) as u32)
            .event_callback(move |event| {
                if matches!(event, Event::Connected | Event::Disconnected) {
                    let new_state = event == Event::Connected;
                    state_sender
                        .send_if_modified(|state| std::mem::replace(state, new_state) != new_state);
                }
                std::future::ready(())
            });
        if let Some(token) = &config.token {
            options = options.token(token.clone());
        }
        if let Some(path) = &config.credentials_file {
            options = options
                .credentials_file(path)
                .await
                .with_context(|| format!("cannot read the credentials in {}", path.display()))?;
        }
        let client = options
            .connect(address.clone())
            .await
            .map_err(|error| describe_connect_error(&error, &name, is_exposed))?;
        let info = client.server_info();
        // A server with only the system account claims to require authentication, but accepts
        // anonymous clients. Only a connection attempt detects that.
        if is_exposed && build_anonymous_options(config, true)?.connect(address).await.is_ok() {
            return Err(error_with_hint(
                format!(
                    "{name} requires no authentication, so anyone who can connect to it could run code on the workers"
                ),
                format!("configure a token on the server, {TRUST_NETWORK_HINT}"),
            ));
        }
        if !info.jetstream {
            return Err(error_with_hint(
                format!("{name} has JetStream disabled"),
                "start nats-server with -js",
            ));
        }
        tracing::debug!(server = name, version = info.version, project_id, "connected to NATS");
        Ok(Rc::new(Self {
            name,
            jetstream: jetstream::new(client),
            project_id,
            max_payload_bytes: info.max_payload,
            is_connected,
        }))
    }

    /// Runs `operation` until it succeeds. Restarts it after each error and each reconnection,
    /// because the server may have lost its state.
    pub async fn retry_until_success(&self, mut operation: impl AsyncFnMut() -> Result<()>) {
        let mut is_connected = self.is_connected.clone();
        loop {
            _ = is_connected.wait_for(|&is_connected| is_connected).await;
            tokio::select! {
                result = operation() => {
                    let Err(error) = result else { return };
                    tracing::debug!(%error, "retrying a NATS operation");
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                Ok(()) = is_connected.changed() => {}
            }
        }
    }

    /// Opens or creates the stream `config`. Applies `max_bytes` only if the account requires a limit,
    /// because the server reserves that much storage.
    pub async fn get_or_create_stream(
        &self,
        config: stream::Config,
        max_bytes: i64,
    ) -> Result<stream::Stream> {
        match self.jetstream.get_or_create_stream(config.clone()).await {
            Err(error) if is_size_limit_required(&error) => {
                let config = stream::Config { max_bytes, ..config };
                Ok(self.jetstream.get_or_create_stream(config).await?)
            }
            result => Ok(result?),
        }
    }

    pub fn describe_stream_error(&self, error: impl std::fmt::Display) -> anyhow::Error {
        error_with_hint(
            format!("cannot create JetStream streams on {}: {error}", self.name),
            "check that the account has JetStream and disk space, and may publish to `tickoff.>`, `$JS.>` and `$KV.>` and subscribe to `_INBOX.>`",
        )
    }
}

fn is_size_limit_required(error: &CreateStreamError) -> bool {
    let CreateStreamErrorKind::JetStream(cause) = error.kind() else { return false };
    cause.error_code() == ErrorCode::STREAM_MAX_BYTES_REQUIRED
}

fn build_anonymous_options(config: &NatsConfig, is_exposed: bool) -> Result<ConnectOptions> {
    let options = ConnectOptions::new()
        .name("tickoff")
        .require_tls(is_exposed || config.ca_file.is_some())
        // Credentials must be sent only to the address that was validated.
        .ignore_discovered_servers();
    let Some(path) = &config.ca_file else { return Ok(options) };
    // A missing file is reported with its path, and not as a connection error.
    fs_err::metadata(path)?;
    Ok(options.add_root_certificates(path.clone()))
}

fn describe_connect_error(error: &ConnectError, name: &str, is_exposed: bool) -> anyhow::Error {
    if let ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication =
        error.kind()
    {
        return error_with_hint(
            format!("the NATS server at {name} rejected the credentials"),
            "check that TICKOFF_NATS_TOKEN or --nats-creds matches the server's configuration",
        );
    }
    let ca_hint = "for a private certificate authority, pass its certificate with --nats-ca";
    let hint = match is_exposed {
        true => format!("check that it is running, with TLS, {TRUST_NETWORK_HINT}; {ca_hint}"),
        false => format!("check that it is running; {ca_hint}"),
    };
    error_with_hint(format!("cannot connect to the NATS server at {name}: {error}"), hint)
}

/// Returns the abbreviated root commit, which all clones share whatever their remote's URL is.
async fn read_project_id(repo: &Repo) -> Result<String> {
    if repo.common_dir.join("shallow").exists() {
        return Err(error_with_hint(
            "this clone is shallow, but a fleet identifies its repository by the root commit",
            "run `git fetch --unshallow`",
        ));
    }
    let list_root_commit = repo.git.command([
        "--no-replace-objects",
        "rev-list",
        "--first-parent",
        "--max-parents=0",
        &repo.branch_ref,
        "--",
    ]);
    Ok(format!("{:.16}", list_root_commit.read_text().await?))
}
