//! Runs a scenario in each browser at each width, and provides the operations of a user.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::driver::{BrowserKind, Session};
use crate::test_project::{TestProject, TickoffProcess};

/// The name, the width and the height of each window.
const WINDOWS: [(&str, u32, u32); 2] = [("desktop", 1280, 900), ("phone", 375, 740)];
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Sessions are reused, because starting one takes longer than a scenario. Each server has its own
/// origin, so scenarios share no storage.
static IDLE_SESSIONS: Mutex<Vec<Session>> = Mutex::new(Vec::new());

/// Runs `scenario` in Chromium and Firefox, at the widths of a desktop and a phone.
///
/// `TICKOFF_TEST_BROWSER` selects combinations by a part of a name such as `firefox-phone`.
pub fn run_in_each_browser(scenario: impl Fn(&Browser)) {
    let name_filter = std::env::var("TICKOFF_TEST_BROWSER").unwrap_or_default();
    let mut run_count = 0;
    for kind in [BrowserKind::Chromium, BrowserKind::Firefox] {
        for (window_name, width, height) in WINDOWS {
            let name = format!("{kind:?}-{window_name}").to_lowercase();
            if !name.contains(&name_filter) {
                continue;
            }
            eprintln!("running in {name}");
            let browser = Browser { session: take_session(kind) };
            browser.session.set_window_size(width, height);
            assert_eq!(browser.open("about:blank").evaluate("innerWidth"), width);
            scenario(&browser);
            browser.assert_page_fits_window().open("about:blank");
            IDLE_SESSIONS.lock().unwrap().push(browser.session);
            run_count += 1;
        }
    }
    assert!(run_count > 0, "TICKOFF_TEST_BROWSER={name_filter} selects no browser");
}

fn take_session(kind: BrowserKind) -> Session {
    let idle_session =
        IDLE_SESSIONS.lock().unwrap().extract_if(.., |session| session.kind == kind).next();
    idle_session.unwrap_or_else(|| Session::start(kind))
}

/// The WebDriver code of the Enter key.
pub const ENTER: &str = "\u{e007}";

/// A running `tickoff web`.
pub struct Dashboard {
    pub url: String,
    pub process: TickoffProcess,
}

pub struct Browser {
    session: Session,
}

impl Browser {
    /// Starts `tickoff web` in `project`, and opens `path` relative to the URL that it prints.
    #[must_use = "the server is terminated when it is dropped"]
    pub fn open_dashboard(&self, project: &TestProject, path: &str) -> Dashboard {
        let process = project.spawn_tickoff("web");
        let url = process.read_first_line();
        self.open(&format!("{url}{path}"));
        Dashboard { url, process }
    }

    pub fn open(&self, url: &str) -> &Self {
        self.session.call("/url", json!({"url": url}));
        self
    }

    pub fn reload(&self) -> &Self {
        self.session.call("/refresh", json!({}));
        self
    }

    pub fn go_back(&self) -> &Self {
        self.session.call("/back", json!({}));
        self
    }

    /// Returns the value of a JavaScript `expression`, which is awaited. `$` is `querySelector`.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.session.call("/execute/sync", build_script(expression))
    }

    #[track_caller]
    pub fn count_elements(&self, selector: &str) -> u64 {
        let expression = format!("document.querySelectorAll({}).length", json!(selector));
        self.evaluate(&expression).as_u64().unwrap()
    }

    /// Returns the names of the actions that the page offers for a task, sorted.
    #[track_caller]
    pub fn list_task_actions(&self) -> String {
        let forms = "[...document.querySelectorAll('form[data-action]:has([name=task])')]";
        let names = format!("[...new Set({forms}.map(form => form.dataset.action))]");
        self.evaluate(&format!("{names}.sort().join(' ')")).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for_condition(&self, expression: &str) -> &Self {
        self.retry_until_ok(expression, || {
            let value = self.session.try_call("/execute/sync", build_script(expression))?;
            if value == true { Ok(()) } else { Err(format!("it is {value}")) }
        })
    }

    /// Waits until a visible element that matches `selector` contains `text`, in any case.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) -> &Self {
        self.wait_for_condition(&format!(
            "[...document.querySelectorAll({})].some(element => element.checkVisibility() \
             && element.innerText.toLowerCase().includes({}))",
            json!(selector),
            json!(text.to_lowercase())
        ))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) -> &Self {
        self.assert_page_fits_window().call_on_element(selector, "click", json!({}))
    }

    /// Types `text` into the element at `selector`. WebDriver's key codes can be part of it.
    #[track_caller]
    pub fn type_text(&self, selector: &str, text: &str) -> &Self {
        self.call_on_element(selector, "value", json!({"text": text}))
    }

    /// Clicks the link of the task `id` in the task list.
    #[track_caller]
    pub fn open_task(&self, id: &str) -> &Self {
        self.click(&format!(".task-row[data-task^='{id}-' i] a.task-title"))
            .wait_for_text("h1", id)
            .wait_for_condition(
                "location.pathname.includes('/tasks/') && document.readyState === 'complete'",
            )
    }

    #[track_caller]
    pub fn click_action(&self, action: &str) -> &Self {
        self.click(&format!("form[data-action={action}] button:not([type=button]):enabled"))
    }

    /// Clicks the button of `action`, and accepts the dialog that asks for confirmation.
    #[track_caller]
    pub fn confirm_action(&self, action: &str) -> &Self {
        self.click_action(action).click("#confirm-accept")
    }

    /// Types `text` into the form of `action`, and submits it.
    #[track_caller]
    pub fn submit_text(&self, action: &str, text: &str) -> &Self {
        self.type_text(&format!("form[data-action={action}] textarea"), text).click_action(action)
    }

    #[track_caller]
    fn assert_page_fits_window(&self) -> &Self {
        self.wait_for_condition("document.documentElement.scrollWidth <= innerWidth")
    }

    /// Sends `command` to the element at `selector`, as soon as it exists and accepts input.
    #[track_caller]
    fn call_on_element(&self, selector: &str, command: &str, body: Value) -> &Self {
        // A driver scrolls the element only to the window's edge, where a sticky bar can cover it.
        let scroll = format!("$({}).scrollIntoView({{block: 'center'}})", json!(selector));
        self.retry_until_ok(selector, || {
            self.session.try_call("/execute/sync", build_script(&scroll))?;
            let query = json!({"using": "css selector", "value": selector});
            let element = self.session.try_call("/element", query)?;
            let id = element.as_object().and_then(|fields| fields.values().next()?.as_str());
            let path = format!("/element/{}/{command}", id.unwrap());
            self.session.try_call(&path, body.clone()).map(drop)
        })
    }

    /// Repeats `attempt` until it succeeds. After a timeout, fails with its error and the page's text.
    #[track_caller]
    fn retry_until_ok(&self, description: &str, attempt: impl Fn() -> Result<(), String>) -> &Self {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while let Err(error) = attempt() {
            if Instant::now() > deadline {
                let page =
                    self.evaluate("`${location}\n${document.body.innerText.slice(0, 3000)}`");
                panic!("timed out waiting for {description}: {error}\n{}", page.as_str().unwrap());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        self
    }
}

fn build_script(expression: &str) -> Value {
    let script = format!("const $ = query => document.querySelector(query); return {expression}");
    json!({"script": script, "args": []})
}
