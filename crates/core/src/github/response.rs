//! An HTTP response as `gh api --include` prints it, and the rate limit that it reports.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

/// No documented limit lasts longer, whatever the local clock says.
const MAX_DELAY: Duration = Duration::from_hours(1);
const GRAPHQL_TIMEOUT_PREFIX: &str = "Something went wrong";

pub struct Response {
    pub status: u16,
    /// The names are in lower case.
    headers: HashMap<String, String>,
    /// `Null` if the body is not JSON.
    pub body: Value,
}

#[derive(Debug, PartialEq)]
pub enum RateLimit {
    /// No request may be made for this long.
    Timed(Duration),
    /// A secondary limit without a stated end.
    Untimed,
}

impl Response {
    /// Returns `None` if `output` has no response, as after a connection error.
    pub fn parse(output: &str) -> Option<Self> {
        let (head, body) = output.split_once("\n\r\n").or_else(|| output.split_once("\n\n"))?;
        let mut lines = head.lines();
        let status = lines.next()?.strip_prefix("HTTP/")?.split(' ').nth(1)?.parse().ok()?;
        let headers = lines
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned()));
        let body = serde_json::from_str(body).unwrap_or_default();
        Some(Self { status, headers: headers.collect(), body })
    }

    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// Returns the value of the header `name`, which is a number of seconds.
    pub fn get_duration(&self, name: &str) -> Option<Duration> {
        Some(Duration::from_secs(self.get_header(name)?.parse().ok()?).min(MAX_DELAY))
    }

    /// Returns whether the server has failed, or the connection was lost before the end of the body.
    pub fn is_incomplete(&self) -> bool {
        self.status >= 500
            || matches!(self.status, 200 | 201) && self.body.is_null()
            || self.list_errors().iter().any(|message| message.starts_with(GRAPHQL_TIMEOUT_PREFIX))
    }

    /// Returns the messages of a REST error, or of the GraphQL errors. A missing object, an
    /// unreadable related issue and an unreadable check are not errors, but null values.
    pub fn list_errors(&self) -> Vec<&str> {
        let errors = self.body["errors"].as_array().into_iter().flatten();
        let is_null_value = |error: &Value| {
            let is_relation =
                matches!(error["path"][2].as_str(), Some("parent" | "subIssues" | "blockedBy"));
            let mut path = error["path"].as_array().into_iter().flatten();
            let is_check = path.any(|field| field == "statusCheckRollup");
            error["type"] == "NOT_FOUND"
                || error["type"] == "FORBIDDEN" && (is_relation || is_check)
        };
        let errors = errors.filter(|error| !is_null_value(error));
        let rest_error = Some(&self.body).filter(|_| self.status >= 400);
        rest_error.into_iter().chain(errors).filter_map(|error| error["message"].as_str()).collect()
    }

    /// Returns whether the request was refused because of a rate limit. GraphQL does so with status 200.
    pub fn is_rate_limited(&self) -> bool {
        self.status == 429
            || self.status == 403 && self.get_header("retry-after").is_some()
            || self.list_errors().iter().any(|message| message.contains("rate limit"))
    }

    /// Returns the limit on further requests, which a successful response can also report.
    pub fn find_rate_limit(&self, now: Timestamp) -> Option<RateLimit> {
        let get_time_until_reset = || {
            self.get_header("x-ratelimit-remaining").filter(|&count| count == "0")?;
            let reset: i64 = self.get_header("x-ratelimit-reset")?.parse().ok()?;
            let seconds = reset.saturating_sub(now.as_second()).max(0).unsigned_abs();
            // The next request must come after the reset time, not at it.
            Some(Duration::from_secs(seconds + 1).min(MAX_DELAY))
        };
        match self.get_duration("retry-after").or_else(get_time_until_reset) {
            Some(delay) => Some(RateLimit::Timed(delay)),
            None => self.is_rate_limited().then_some(RateLimit::Untimed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rate_limits_are_read_from_the_headers_and_then_from_the_message() {
        let timed = |seconds| Some(RateLimit::Timed(Duration::from_secs(seconds)));
        let exhausted = "X-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 30";
        let available = "X-Ratelimit-Remaining: 9\r\nX-Ratelimit-Reset: 30";
        let secondary = r#"{"message":"You have exceeded a secondary rate limit."}"#;
        let graphql = r#"{"errors":[{"type":"RATE_LIMITED","message":"API rate limit exceeded"}]}"#;
        for (status, headers, body, is_refused, expected) in [
            (200, available, "[]", false, None),
            (200, available, r#"{"message":"Fix the rate limit"}"#, false, None),
            (200, exhausted, "[]", false, timed(31)),
            (200, exhausted, graphql, true, timed(31)),
            (403, "Retry-After: 7", secondary, true, timed(7)),
            (403, available, secondary, true, Some(RateLimit::Untimed)),
            (429, available, "", true, Some(RateLimit::Untimed)),
            (403, available, r#"{"message":"Must have push access"}"#, false, None),
        ] {
            let output = format!("HTTP/2.0 {status} Reason\n{headers}\r\n\r\n{body}");
            let response = Response::parse(&output).unwrap();
            let actual =
                (response.is_rate_limited(), response.find_rate_limit(Timestamp::UNIX_EPOCH));
            assert_eq!(actual, (is_refused, expected), "{output}");
        }
    }
}
