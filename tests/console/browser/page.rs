//! The browser's one tab, used as a person would: by what things are called.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::driver::{Driver, PATIENCE};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const RIGHT: &str = "\u{e014}";
/// Control and A, and then no key held.
const SELECT_ALL: &str = "\u{e009}a\u{e000}";

const FIND_CONTROL: &str = r#"
    const scope = document.querySelector("dialog[open]") ?? document;
    const name = (own) => own.ariaLabel ?? (own.labels?.[0] ?? own).innerText?.split("\n")[0].trim();
    return [...scope.querySelectorAll("a, button, input, select, textarea, summary, [role=button]")]
        .find((own) => own.ariaDisabled !== "true" && name(own) === arguments[0]);
"#;

/// Starting a browser takes longer than most tests do, so they take turns with one.
static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| Mutex::new(Driver::start()));

pub struct Page(MutexGuard<'static, Driver>);

impl Page {
    pub fn open(url: &str) -> Self {
        let page = Self(DRIVER.lock());
        page.visit(url);
        page
    }

    pub fn visit(&self, url: &str) {
        self.0.post("url", json!({ "url": url })).unwrap();
    }

    pub fn reload(&self) {
        self.0.post("refresh", json!({})).unwrap();
    }

    pub fn back(&self) {
        self.0.post("back", json!({})).unwrap();
    }

    pub fn forward(&self) {
        self.0.post("forward", json!({})).unwrap();
    }

    /// What the window shows, as a PNG in base 64.
    pub fn screenshot(&self) -> String {
        let command = json!({ "cmd": "Page.captureScreenshot", "params": {} });
        self.0.post("goog/cdp/execute", command).unwrap()["data"].as_str().unwrap().to_owned()
    }

    pub fn devtools(&self, command: &str, params: Value) {
        self.0.post("goog/cdp/execute", json!({ "cmd": command, "params": params })).unwrap();
    }

    /// The value of an expression, or of its promise.
    pub fn eval(&self, expression: &str) -> Value {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        self.0.post("execute/sync", script).unwrap()
    }

    pub fn text(&self) -> String {
        self.eval("document.body.innerText").as_str().unwrap().to_owned()
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    #[track_caller]
    fn retry(&self, mut attempt: impl FnMut() -> Result<(), String>) {
        let deadline = Instant::now() + PATIENCE;
        while let Err(why) = attempt() {
            assert!(Instant::now() < deadline, "{why}\nThe page says:\n{}", self.text());
            thread::sleep(Duration::from_millis(25));
        }
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        // Asking again from here would cost the browser far more than looking again does.
        let script = format!(
            "for (let tries = 0; !({condition}); tries++) {{
                if (tries === 50) throw new Error('it is not so');
                await new Promise((resolve) => setTimeout(resolve, 20));
            }}"
        );
        self.retry(|| {
            let result = self.0.post("execute/sync", json!({ "script": script, "args": [] }));
            result.map(drop).map_err(|why| format!("{condition}: {why}"))
        });
    }

    /// Waits for something outside the browser.
    #[track_caller]
    pub fn wait_for(&self, what: &str, mut is_so: impl FnMut() -> bool) {
        self.retry(|| if is_so() { Ok(()) } else { Err(format!("still waiting for {what}")) });
    }

    #[track_caller]
    pub fn sees(&self, text: &str) {
        self.sees_in("body", text);
    }

    #[track_caller]
    pub fn sees_in(&self, selector: &str, text: &str) {
        self.until(&format!("document.querySelector({selector:?})?.innerText.includes({text:?})"));
    }

    #[track_caller]
    pub fn has(&self, count: u64, selector: &str) {
        self.until(&format!("document.querySelectorAll({selector:?}).length === {count}"));
    }

    #[track_caller]
    fn operate(&self, name: &str, command: &str, body: Value) {
        self.retry(|| {
            let found =
                self.0.post("execute/sync", json!({ "script": FIND_CONTROL, "args": [name] }))?;
            let id = found.as_object().and_then(|own| own.values().next()?.as_str());
            let id = id.ok_or_else(|| format!("no control is called {name:?}"))?;
            self.0.post(&format!("element/{id}/{command}"), body.clone()).map(drop)
        });
    }

    #[track_caller]
    pub fn click(&self, name: &str) {
        self.operate(name, "click", json!({}));
    }

    /// Types over what the field holds.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        self.operate(name, "value", json!({ "text": format!("{SELECT_ALL}{text}") }));
    }

    /// Presses keys, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = |key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let actions: Vec<_> = keys.chars().flat_map(strokes).collect();
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": actions });
        self.0.post("actions", json!({ "actions": [keyboard] })).unwrap();
    }

    /// What the element with the focus is called.
    pub fn focused(&self) -> Value {
        self.eval("document.activeElement.ariaLabel ?? document.activeElement.textContent")
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.devtools("Emulation.clearDeviceMetricsOverride", json!({}));
        self.visit("about:blank");
        let log = self.0.post("se/log", json!({ "type": "browser" })).unwrap();
        // The browser logs the API's refusals too, and tests ask for those. The icon is one that it
        // guesses at, for an answer that isn't the page.
        let is_refusal = |entry: &Value| {
            let message = entry["message"].to_string();
            entry["source"] == "network"
                && (message.contains("/api/") || message.contains("/favicon.ico"))
        };
        let faults: Vec<_> =
            log.as_array().unwrap().iter().filter(|own| !is_refusal(own)).collect();
        if thread::panicking() {
            eprintln!("the browser logged {faults:#?}");
        } else {
            assert!(faults.is_empty(), "the browser logged {faults:#?}");
        }
    }
}
