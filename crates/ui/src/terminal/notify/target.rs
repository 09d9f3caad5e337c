//! Parses a value of `--notify`, and delivers one notification to that target.

use std::fmt;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use tickoff_sys::process::{
    CancelToken, CurrentPlatform, Platform, ProcessExit, ProcessTree, SpawnContext, StdioStreams,
    build_shell_command,
};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::truncate_line;
use ureq::http::Uri;

use super::notification::Notification;
use crate::escape::{escape_markdown, escape_markup};

/// Escaping can double the length, and Discord accepts 2,000 characters.
const MAX_DISCORD_CHARS: usize = 1_000;
/// The timeout for one notification.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum NotificationTarget {
    Desktop,
    /// A shell command.
    Command(String),
    Webhook {
        format: WebhookFormat,
        url: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WebhookFormat {
    Json,
    Slack,
    Discord,
    Ntfy,
}

/// Omits the command and the URL, which can contain secrets.
impl fmt::Debug for NotificationTarget {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Desktop => "the desktop",
            Self::Command(_) => "the command",
            Self::Webhook { .. } => "the webhook",
        })
    }
}

impl NotificationTarget {
    /// Parses `desktop`, `command:CMD`, `URL` or `FORMAT+URL`.
    pub fn parse(text: &str) -> Result<Self> {
        if text == "desktop" {
            return Ok(Self::Desktop);
        }
        if let Some(command) = text.strip_prefix("command:") {
            return Ok(Self::Command(command.into()));
        }
        let (format_name, url) = match text.split_once('+') {
            Some((format_name, url)) if !format_name.contains(':') => (format_name, url),
            _ => ("", text),
        };
        match WebhookFormat::from_name_or_host(format_name, url) {
            Some(format) => Ok(Self::Webhook { format, url: url.into() }),
            None => Err(error_with_hint(
                "invalid value for --notify (not shown, because it may be a secret)",
                "use `desktop`, `command:CMD` or an https URL; prefix the URL with `slack+`, \
                 `discord+` or `ntfy+` to select a format",
            )),
        }
    }

    pub(super) async fn deliver(&self, notification: &Notification) -> Result<()> {
        match self {
            Self::Desktop => {
                let message = &notification.message;
                let command =
                    CurrentPlatform::build_desktop_notification(message, &escape_markup(message));
                run_command(command, notification).await
            }
            Self::Command(script) => run_command(build_shell_command(script), notification).await,
            Self::Webhook { format, url } => {
                let url = url.clone();
                let (content_type, body) = format.format_body(notification);
                tokio::task::spawn_blocking(move || post_webhook(&url, content_type, &body)).await?
            }
        }
    }
}

impl WebhookFormat {
    /// Returns the format called `name`, or if `name` is empty, the one for the host of `url`.
    /// Returns `None` if `name` is unknown or `url` is not an HTTP URL.
    fn from_name_or_host(name: &str, url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        if !matches!(uri.scheme_str(), Some("http" | "https")) {
            return None;
        }
        match (name, uri.host()?) {
            ("slack", _) | ("", "hooks.slack.com") => Some(Self::Slack),
            ("discord", _) | ("", "discord.com" | "discordapp.com") => Some(Self::Discord),
            ("ntfy", _) | ("", "ntfy.sh") => Some(Self::Ntfy),
            ("json" | "", _) => Some(Self::Json),
            _ => None,
        }
    }

    /// Returns the content type and the body. Text from a task must not become markup or a mention.
    fn format_body(self, notification: &Notification) -> (&'static str, String) {
        let message = &notification.message;
        let body = match self {
            Self::Ntfy => return ("text/plain; charset=utf-8", message.clone()),
            Self::Json => json!(notification),
            Self::Slack => json!({"text": escape_markup(message), "mrkdwn": false}),
            Self::Discord => {
                let content = escape_markdown(&truncate_line(message, MAX_DISCORD_CHARS));
                json!({"content": content, "allowed_mentions": {"parse": []}})
            }
        };
        ("application/json", body.to_string())
    }
}

/// Runs `command` with `notification` in its environment and, as JSON, on its standard input.
async fn run_command(mut command: Command, notification: &Notification) -> Result<()> {
    command.env("TICKOFF_EVENT", notification.event);
    command.env("TICKOFF_MESSAGE", &notification.message);
    let mut input = tempfile::tempfile()?;
    writeln!(input, "{}", json!(notification))?;
    input.rewind()?;
    let streams =
        StdioStreams { stdin: input.into(), stdout: Stdio::null(), stderr: Stdio::null() };
    let spawn_context =
        SpawnContext { directory: std::env::current_dir()?, ..SpawnContext::default() };
    let mut process_tree = ProcessTree::spawn(&command, &spawn_context, streams)?;
    let cancel_token = CancelToken::never();
    match process_tree.wait(DELIVERY_TIMEOUT, &cancel_token, std::future::pending()).await? {
        ProcessExit::Code(0) => Ok(()),
        ProcessExit::Code(code) => bail!("exit code {code}"),
        _ => bail!("timed out"),
    }
}

fn post_webhook(url: &str, content_type: &str, body: &str) -> Result<()> {
    #[expect(
        deprecated,
        reason = "the provider with post-quantum key exchange takes a large C build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if an earlier delivery has installed the provider.
    _ = provider.install_default();
    let config =
        ureq::Agent::config_builder().timeout_global(Some(DELIVERY_TIMEOUT)).max_redirects(0);
    match config.build().new_agent().post(url).content_type(content_type).send(body) {
        Ok(response) if response.status().is_success() => Ok(()),
        // Following a redirect would turn the request into a GET, or send it to another host.
        Ok(response) => {
            bail!(
                "status {}; redirects are not followed, so use the final URL",
                response.status().as_u16()
            )
        }
        Err(ureq::Error::StatusCode(status)) => bail!("status {status}"),
        // The text of other errors can contain the URL.
        Err(_) => bail!("no response"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_format_comes_from_the_prefix_or_the_host() {
        for (text, expected) in [
            ("https://hooks.slack.com/a", Some(WebhookFormat::Slack)),
            ("json+https://hooks.slack.com/a", Some(WebhookFormat::Json)),
            ("ntfy+https://example.com/a", Some(WebhookFormat::Ntfy)),
            ("https://example.com/a+b", Some(WebhookFormat::Json)),
            ("unknown+https://example.com/a", None),
            ("ftp://example.com/a", None),
        ] {
            let format = match NotificationTarget::parse(text) {
                Ok(NotificationTarget::Webhook { format, .. }) => Some(format),
                _ => None,
            };
            assert_eq!(format, expected, "{text}");
        }
    }
}
