//! Decides whether a request may use the server, which can control the run, and limits what a
//! browser may do with the response.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tickoff_util::program::qualify_commands;
use tracing::debug;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

const SECURITY_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    // The token is in the URL. With `no-referrer`, a browser may send `Origin: null` to this server.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

const REJECTION_MESSAGE: &str =
    "Open the URL that `tickoff web` has printed. It changes whenever the server starts.\n";

/// Rejects an unauthorized request, and adds each security header that a response lacks.
pub async fn authorize_request(
    State(token): State<Arc<str>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = if is_authorized(&request, &token) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, qualify_commands(REJECTION_MESSAGE)).into_response()
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Returns whether the path of `request` starts with `token`, and no other site has sent it.
fn is_authorized(request: &Request, token: &str) -> bool {
    let candidate = request.uri().path().split('/').nth(1).unwrap_or_default();
    let has_token = is_equal_in_constant_time(candidate, token);
    let is_local = is_local_request(request.headers());
    let is_cross_origin = is_cross_origin_request(request);
    if has_token && is_local && !is_cross_origin {
        return true;
    }
    // The path is not logged, because it may contain the token.
    debug!(has_token, is_local, is_cross_origin, "rejecting a web request");
    false
}

/// Compares without an early exit, so that timing does not reveal how much of `candidate` matches.
fn is_equal_in_constant_time(candidate: &str, token: &str) -> bool {
    candidate.len() == token.len()
        && candidate.bytes().zip(token.bytes()).fold(0, |difference, (a, b)| difference | (a ^ b))
            == 0
}

/// Checks the `Host` and `Origin` headers. Any port is accepted, because an SSH tunnel may change it.
fn is_local_request(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost" | "[::1]")
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

/// Checks the fetch metadata, which a browser also sends where it omits `Origin`. Another origin
/// may only link to a page.
fn is_cross_origin_request(request: &Request) -> bool {
    let get_header = |name: &str| request.headers().get(name);
    let is_link = request.method() == Method::GET
        && get_header("sec-fetch-dest").is_some_and(|destination| destination == "document");
    !is_link
        && get_header("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
}
