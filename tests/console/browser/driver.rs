//! As much of WebDriver as the tests need.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

/// Only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The browser is in a static, which is never dropped. So a shell waits for this process to close
/// its input, however it ends, and then stops its own process group and clears up.
const KEEPER: &str = r#"
    files=$(mktemp -d) || exit
    TMPDIR=$files XDG_CONFIG_HOME=$files XDG_CACHE_HOME=$files chromedriver --port=0 &
    exec >&-
    read -r _
    trap '' TERM
    kill 0
    wait
    rm -rf "$files" || { sleep 1; rm -rf "$files"; }
"#;

pub struct Driver {
    agent: ureq::Agent,
    url: String,
    _keeper: Child,
}

impl Driver {
    pub fn start() -> Self {
        let mut keeper = Command::new("sh")
            .args(["-c", KEEPER])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(keeper.stdout.take().unwrap());
        let port: u16 = (&mut output)
            .lines()
            .map_while(Result::ok)
            .find_map(|line| {
                line.split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok()
            })
            .expect("chromedriver didn't start; use scripts/test, which installs it");
        std::thread::spawn(move || io::copy(&mut output, &mut io::sink()));

        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(2 * PATIENCE)).build().into();
        let mut driver = Self { agent, url: format!("http://127.0.0.1:{port}"), _keeper: keeper };
        let arguments = [
            "--headless",
            // The sandbox doesn't start for root, or in most containers.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            // With no toolbar to keep up to date.
            "--kiosk",
            "--screen-info={1100x800}",
            // Each of these would start processes that no test needs.
            "--disable-site-isolation-trials",
            "--disable-extensions",
            "--disable-features=BackForwardCache,ProactivelySwapBrowsingInstance,RenderDocument,SpareRendererForSitePerProcess",
            // It can reach nothing but the tests' own servers. A proxy's tests need a name for theirs,
            // since Chromium trusts a loopback address as it does HTTPS.
            "--no-proxy-server",
            "--host-resolver-rules=MAP *.example.com 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({
            "goog:chromeOptions": { "args": arguments },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let session = driver.post("session", json!({ "capabilities": { "alwaysMatch": wanted } }));
        let session = session.expect("Chromium didn't start; use scripts/test, which installs it");
        driver.url += &format!("/session/{}", session["sessionId"].as_str().unwrap());
        driver
    }

    pub fn post(&self, command: &str, body: Value) -> Result<Value, String> {
        let request = self.agent.post(format!("{}/{command}", self.url));
        let mut response = request.content_type("application/json").send(body.to_string()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        let value = serde_json::from_str::<Value>(&text).unwrap()["value"].take();
        if response.status().is_success() { Ok(value) } else { Err(value["message"].to_string()) }
    }
}
