//! Validates the server's address and credentials, without I/O. Anyone who can publish on the
//! server can run code on the workers.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Result;
use async_nats::ServerAddr;
use tickoff_util::diagnostic::error_with_hint;

pub const TRUST_NETWORK_HINT: &str = "or pass --trust-network if only you can access that network";

/// The user's connection options. It does not implement `Debug`, because `token` is a secret.
pub struct NatsConfig {
    pub url: String,
    pub token: Option<String>,
    pub credentials_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub trusts_network: bool,
}

pub(super) struct ValidatedAddress {
    pub address: ServerAddr,
    /// Whether the network is untrusted, so that the server must use TLS and authentication.
    pub is_exposed: bool,
}

impl NatsConfig {
    /// Parses `url`, and fails if it is unsafe to use. No error includes `url`, because it may contain
    /// a password.
    pub(super) fn validate_address(&self) -> Result<ValidatedAddress> {
        let address = match self.url.parse::<ServerAddr>() {
            Ok(address) if !address.is_websocket() && !address.host().is_empty() => address,
            _ => {
                return Err(error_with_hint(
                    "--nats is not a valid server URL",
                    "use a URL such as tls://nats.example.com:4222",
                ));
            }
        };
        if address.has_user_pass() {
            return Err(error_with_hint(
                "the --nats URL contains credentials, which logs and process lists would expose",
                "set TICKOFF_NATS_TOKEN, or pass a credentials file with --nats-creds",
            ));
        }
        let host = address.host().trim_matches(['[', ']']);
        let is_loopback =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        let is_exposed = !is_loopback && !self.trusts_network;
        if is_exposed && self.token.is_none() && self.credentials_file.is_none() {
            return Err(error_with_hint(
                format!(
                    "without authentication, anyone who can connect to {host} could run code on the workers"
                ),
                format!("set TICKOFF_NATS_TOKEN or pass --nats-creds, {TRUST_NETWORK_HINT}"),
            ));
        }
        Ok(ValidatedAddress { address, is_exposed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_exposed(url: &str, token: Option<&str>, trusts_network: bool) -> Result<bool, String> {
        let config = NatsConfig {
            url: url.into(),
            token: token.map(Into::into),
            credentials_file: None,
            ca_file: None,
            trusts_network,
        };
        let validated = config.validate_address().map_err(|error| error.to_string())?;
        Ok(validated.is_exposed)
    }

    #[test]
    fn only_loopback_and_trusted_networks_need_no_credentials() {
        for url in ["localhost", "nats://127.0.0.1:4222", "tls://[::1]:1"] {
            assert_eq!(is_exposed(url, None, false), Ok(false));
        }
        for url in ["nats://hub.invalid", "localhost.invalid:4222", "nats://127.0.0.1.invalid"] {
            assert!(is_exposed(url, None, false).unwrap_err().contains("without authentication"));
            assert_eq!(is_exposed(url, Some("t"), false), Ok(true));
            assert_eq!(is_exposed(url, None, true), Ok(false));
        }
    }

    #[test]
    fn credentials_in_url_are_rejected_and_not_printed() {
        for url in
            ["nats://s3cret@localhost", "nats://me:s3cret@localhost", "http://me:s3cret@localhost"]
        {
            assert!(!is_exposed(url, None, true).unwrap_err().contains("s3cret"));
        }
    }
}
