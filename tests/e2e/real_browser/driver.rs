//! A WebDriver session of a headless browser.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::sealed::assert_sealed;
use crate::test_project::wait_until;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BrowserKind {
    Chromium,
    Firefox,
}

pub struct Session {
    pub kind: BrowserKind,
    url: String,
    client: ureq::Agent,
    driver: Child,
}

impl Session {
    pub fn start(kind: BrowserKind) -> Self {
        // `scripts/sealed` blocks the browsers' own requests, and removes their processes and files.
        assert_sealed();
        let (driver, port) = spawn_driver(kind);
        let client = ureq::Agent::config_builder().http_status_as_error(false).build().into();
        let mut session =
            Self { kind, url: format!("http://127.0.0.1:{port}/session"), client, driver };
        let capabilities = match kind {
            // Under `scripts/sealed` the user is root, for whom Chromium has no sandbox.
            BrowserKind::Chromium => json!({
                "goog:chromeOptions": {"args": ["--headless", "--no-sandbox", "--disable-dev-shm-usage"]},
            }),
            BrowserKind::Firefox => json!({"moz:firefoxOptions": {"args": ["-headless"]}}),
        };
        let response = session.call("", json!({"capabilities": {"alwaysMatch": capabilities}}));
        session.url += &format!("/{}", response["sessionId"].as_str().unwrap());
        if kind == BrowserKind::Firefox {
            // The window's minimum width of 500 pixels exceeds a phone's.
            let script = "document.documentElement.style.minWidth = '0'";
            session.call("/moz/context", json!({"context": "chrome"}));
            session.call("/execute/sync", json!({"script": script, "args": []}));
            session.call("/moz/context", json!({"context": "content"}));
        }
        session
    }

    pub fn set_window_size(&self, width: u32, height: u32) {
        match self.kind {
            BrowserKind::Chromium => {
                let params = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
                let command = "Emulation.setDeviceMetricsOverride";
                self.call("/goog/cdp/execute", json!({"cmd": command, "params": params}))
            }
            BrowserKind::Firefox => {
                self.call("/window/rect", json!({"width": width, "height": height}))
            }
        };
    }

    /// Sends the WebDriver command at `path`, and returns its value or the error's message.
    pub fn try_call(&self, path: &str, body: Value) -> Result<Value, String> {
        let request = self.client.post(format!("{}{path}", self.url));
        let mut response = request.content_type("application/json").send(body.to_string()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        let value = serde_json::from_str::<Value>(&text).unwrap()["value"].take();
        if response.status().is_success() { Ok(value) } else { Err(value["message"].to_string()) }
    }

    #[track_caller]
    pub fn call(&self, path: &str, body: Value) -> Value {
        match self.try_call(path, body) {
            Ok(value) => value,
            Err(message) => panic!("{:?} failed at {path}: {message}", self.kind),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.client.delete(&self.url).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}

/// Starts the WebDriver server of `kind` on a free port, and returns it with the port.
fn spawn_driver(kind: BrowserKind) -> (Child, u16) {
    let (program, arguments, port_prefix) = match kind {
        BrowserKind::Chromium => ("chromedriver", &[][..], "started successfully on port "),
        BrowserKind::Firefox => {
            ("geckodriver", &["--allow-system-access"][..], "Listening on 127.0.0.1:")
        }
    };
    let sealed_home = PathBuf::from(std::env::var_os("HOME").unwrap());
    let home = tempfile::tempdir_in(sealed_home).unwrap().keep();
    let log_path = home.join("driver.log");
    let mut command = Command::new(program);
    command.arg("--port=0").args(arguments).env("HOME", &home).env("TMPDIR", &home);
    command.stdout(File::create(&log_path).unwrap()).stderr(Stdio::null());
    let driver = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let read_port = || {
        let log = fs::read_to_string(&log_path).unwrap();
        let (port, _) = log.split_once(port_prefix)?.1.split_once(['.', '\n'])?;
        port.parse().ok()
    };
    wait_until(program, || read_port().is_some());
    (driver, read_port().unwrap())
}
