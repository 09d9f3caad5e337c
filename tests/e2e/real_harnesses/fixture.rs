//! A project whose real agent CLIs are configured for a dedicated mock model server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::sealed::use_real_agents;
use crate::test_project::*;

const CHECK: &str = "test -f fixed -o ! -f A.txt || { echo 'MOCK-BASH touch fixed'; echo 'MOCK-SAY OUTCOME: done'; exit 1; }";
/// Two ACP agents, and a plain command for which a test can install a stub.
const CUSTOM_HARNESSES: &str = "[harnesses.oc]\ncommand = 'opencode acp'\nprotocol = 'acp'\n\
    [harnesses.gm]\ncommand = 'gemini --acp --skip-trust'\nprotocol = 'acp'\n\
    [harnesses.mine]\ncommand = 'mine'\n";
/// `mock_models.py` reports this many input tokens for every request.
const INPUT_TOKENS_PER_REQUEST: u64 = 1000;

pub struct MockServerProject {
    pub project: TestProject,
    server: Child,
}

impl MockServerProject {
    /// Serves every CLI except Claude Code.
    pub fn new(plan: &str) -> Self {
        Self::with_retry_delay(plan, 3600)
    }

    /// A rate limit asks the CLI to retry after `seconds`.
    pub fn with_retry_delay(plan: &str, seconds: u32) -> Self {
        let (mut mock_project, url) =
            Self::start(plan, "mock_models.py", &["--retry-after", &seconds.to_string()]);
        let project = &mut mock_project.project;
        for configure in [
            configure_codex,
            configure_copilot,
            configure_droid,
            configure_gemini,
            configure_opencode,
            configure_pi,
            configure_qwen,
        ] {
            configure(project, &url);
        }
        mock_project
    }

    pub fn for_claude(plan: &str) -> Self {
        let (mut mock_project, url) = Self::start(plan, "mock_anthropic.py", &[]);
        mock_project
            .project
            .set_env("ANTHROPIC_BASE_URL", url)
            .set_env("ANTHROPIC_API_KEY", "dummy");
        mock_project
    }

    /// Returns the project and the server's URL.
    fn start(plan: &str, server_script: &str, arguments: &[&str]) -> (Self, String) {
        let project = TestProject::new(plan);
        use_real_agents(&project);
        project.commit_file("test.sh", CHECK).commit_file("tickoff.toml", CUSTOM_HARNESSES);
        project.write_file("../out/requests", "");
        let mut command = project.build_command("python3");
        command.arg(format!("{}/tests/support/{server_script}", env!("CARGO_MANIFEST_DIR")));
        command.args(arguments).arg("--log").arg(project.output_directory.join("requests"));
        // `list_processes` finds every process that has this variable.
        command.env_remove("OUT");
        let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (Self { project, server }, format!("http://127.0.0.1:{port}"))
    }

    /// Puts `program` from the second installation on `PATH`, which has its own newer Node.js.
    pub fn use_newer_agent(&self, program: &str) -> &Self {
        let root = std::env::var("REAL_NEWER_AGENTS").expect("scripts/test sets REAL_NEWER_AGENTS");
        let script = format!(
            "PATH='{root}/node/bin':$PATH exec '{root}/node_modules/.bin/{program}' \"$@\""
        );
        self.project.install_stub(program, &script);
        self
    }

    /// Returns the agents' requests, without auxiliary requests.
    pub fn read_requests(&self) -> Vec<String> {
        let all = self.project.read_recording("requests");
        let offers_tools = |line: &&str| line.contains(r#""tools": [{"#);
        all.lines().filter(offers_tools).map(str::to_owned).collect()
    }

    /// Returns the input tokens of all requests, including cached tokens and auxiliary requests.
    pub fn count_served_input_tokens(&self) -> u64 {
        let count_tokens = |line: &str| {
            let usage = &serde_json::from_str::<Value>(line).unwrap()["usage"];
            let fields = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
            let count: Option<u64> = fields.iter().map(|field| usage[field].as_u64()).sum();
            count.unwrap_or(INPUT_TOKENS_PER_REQUEST)
        };
        self.project.read_recording("requests").lines().map(count_tokens).sum()
    }

    /// Returns the command line of tickoff and of each process that descends from it.
    pub fn list_processes(&self) -> Vec<String> {
        let variable = format!("OUT={}\0", self.project.output_directory.display());
        let read_command_line = |entry: std::fs::DirEntry| {
            let read = |name| std::fs::read(entry.path().join(name)).ok();
            String::from_utf8_lossy(&read("environ")?).contains(&variable).then_some(())?;
            Some(String::from_utf8_lossy(&read("cmdline")?).replace('\0', " "))
        };
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(read_command_line).collect()
    }
}

impl Drop for MockServerProject {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

fn configure_codex(project: &mut TestProject, url: &str) {
    // By default, its sandbox permits writes to `/tmp`, which contains the project.
    let config = format!(
        "model_provider = 'mock'\nanalytics.enabled = false\n\
         sandbox_workspace_write.exclude_slash_tmp = true\n\
         model_providers.mock = {{ name = 'mock', base_url = '{url}/v1', env_key = 'MOCK_API_KEY' }}"
    );
    project.write_file("../home/.codex/config.toml", config);
    // With an older bubblewrap, Codex needs helpers that it refuses to put in a temporary directory.
    let temporary = project.write_file("../home/tmp/.keep", "").home.join("tmp");
    project.set_env("MOCK_API_KEY", "dummy").set_env("TMPDIR", temporary);
}

fn configure_copilot(project: &mut TestProject, url: &str) {
    project.set_env("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1"));
    project.set_env("COPILOT_MODEL", "m").set_env("COPILOT_OFFLINE", "true");
}

fn configure_droid(project: &mut TestProject, url: &str) {
    let model = json!({
        "model": "m",
        "displayName": "m",
        "provider": "generic-chat-completion-api",
        "baseUrl": format!("{url}/v1"),
        "apiKey": "dummy",
    });
    let settings =
        json!({"sessionDefaultSettings": {"model": "custom:m-0"}, "customModels": [model]});
    project.write_file("../home/.factory/settings.json", settings.to_string());
    project.set_env("FACTORY_API_KEY", "dummy");
}

fn configure_gemini(project: &mut TestProject, url: &str) {
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
        "model": {"name": "mock"},
    });
    project.write_file("../home/.gemini/settings.json", settings.to_string());
    project.set_env("GEMINI_API_KEY", "dummy").set_env("GOOGLE_GEMINI_BASE_URL", url);
}

fn configure_opencode(project: &mut TestProject, url: &str) {
    let model = json!({"cost": {"input": 3, "output": 15}});
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "models": {"m": model, "other": model},
        "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy"},
    });
    let config = json!({"model": "mock/m", "provider": {"mock": provider}});
    project.write_file("../home/.config/opencode/opencode.json", config.to_string());
    project
        .set_env("OPENCODE_DISABLE_MODELS_FETCH", "1")
        .set_env("OPENCODE_DISABLE_AUTOUPDATE", "1");
}

fn configure_pi(project: &mut TestProject, url: &str) {
    let cost = json!({"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0});
    let provider = json!({
        "api": "openai-completions",
        "baseUrl": format!("{url}/v1"),
        "apiKey": "dummy",
        "models": [{"id": "m", "cost": cost}, {"id": "other"}],
    });
    let settings =
        json!({"defaultProvider": "mock", "defaultModel": "m", "retry": {"baseDelayMs": 1}});
    project
        .write_file(
            "../home/.pi/agent/models.json",
            json!({"providers": {"mock": provider}}).to_string(),
        )
        .write_file("../home/.pi/agent/settings.json", settings.to_string());
    project.set_env("PI_OFFLINE", "1");
}

/// The provider is in Qwen Code's own file, because other CLIs also read these variables.
fn configure_qwen(project: &mut TestProject, url: &str) {
    let variables = format!("OPENAI_BASE_URL={url}/v1\nOPENAI_API_KEY=dummy\nOPENAI_MODEL=m\n");
    project.write_file("../home/.qwen/.env", variables);
}
