//! The scenarios that every harness must pass. They also measure the table in `docs/harnesses.md`.

use rustix::process::Signal;

use super::documented_table::assert_documented;
use super::fixture::MockServerProject;
use crate::real_claude::{EDITS_AND_BASH, build_write_task};
use crate::test_project::*;

#[derive(Clone, Copy)]
struct TestedHarness {
    /// The first cell of its row in the table.
    row: &'static str,
    /// The value of `-H`, and the name of the program.
    name: &'static str,
    /// Whether the program is in `REAL_NEWER_AGENTS`.
    is_newer_agent: bool,
    /// Further arguments for a task.
    arguments: &'static str,
    /// The arguments with which it runs in the sandbox.
    sandbox_arguments: &'static str,
    /// The delay in seconds that a rate limit asks for. It is short if the CLI would wait for it,
    /// and 0 forbids retries.
    retry_delay: u32,
}

impl TestedHarness {
    const fn new(row: &'static str, name: &'static str) -> Self {
        Self {
            row,
            name,
            is_newer_agent: false,
            arguments: "",
            sandbox_arguments: "--sandbox",
            retry_delay: 1,
        }
    }

    const fn new_in_newer_agents(row: &'static str, name: &'static str) -> Self {
        Self { is_newer_agent: true, ..Self::new(row, name) }
    }

    fn create_project(self, plan: &str) -> MockServerProject {
        let mock_project = if self.name == "claude" {
            let plan = plan.replace("MOCK-FAULT 429", "MOCK-FAIL limit");
            MockServerProject::for_claude(&plan.replace("MOCK-FAULT", "MOCK-FAIL"))
        } else {
            MockServerProject::with_retry_delay(plan, self.retry_delay)
        };
        if self.is_newer_agent {
            mock_project.use_newer_agent(self.name);
        }
        mock_project.project.install_stub("mine", "echo OUTCOME: done");
        mock_project
    }

    fn spawn_plan(self, project: &TestProject, arguments: &str) -> TickoffProcess {
        project.spawn_tickoff(&format!("plan.md -H {} {arguments} {}", self.name, self.arguments))
    }
}

/// Declares a module with one test for each scenario.
macro_rules! test_harness {
    ($module:ident, $harness:expr) => {
        test_harness!(
            $module,
            $harness,
            lands_a_task_and_repairs_it_in_the_resumed_session,
            continues_its_session_for_a_follow_up,
            cannot_write_as_a_reviewer,
            continues_after_its_file_tool_is_denied_outside_the_slot,
            yields_to_a_fallback_at_a_usage_limit,
            stops_the_run_after_a_bad_login,
            leaves_no_process_and_loses_no_work_after_a_kill,
            stops_at_a_cap_in_the_sandbox,
            passes_doctor_unless_it_rejects_an_option
        );
    };
    ($module:ident, $harness:expr, $($scenario:ident),+) => {
        mod $module {
            use super::*;
            $(
                #[test]
                #[ignore = "needs scripts/test"]
                fn $scenario() {
                    super::$scenario($harness);
                }
            )+
        }
    };
}

test_harness!(
    claude,
    TestedHarness { arguments: EDITS_AND_BASH, ..TestedHarness::new("`claude`", "claude") }
);
// As root, Codex cannot start its own sandbox inside that of tickoff.
test_harness!(
    codex,
    TestedHarness {
        sandbox_arguments: "--sandbox -P bypass",
        ..TestedHarness::new("`codex`", "codex")
    }
);
test_harness!(
    copilot,
    TestedHarness {
        retry_delay: 3600,
        ..TestedHarness::new_in_newer_agents("`copilot`", "copilot")
    }
);
test_harness!(
    droid,
    TestedHarness {
        sandbox_arguments: "--sandbox --sandbox-write ../home/.factory",
        ..TestedHarness::new_in_newer_agents("`droid`", "droid")
    }
);
test_harness!(
    gemini,
    TestedHarness { retry_delay: 3600, ..TestedHarness::new("`gemini`", "gemini") }
);
test_harness!(opencode_1, TestedHarness::new("`opencode` 1", "opencode"));
test_harness!(
    opencode_2,
    TestedHarness {
        retry_delay: 0,
        ..TestedHarness::new_in_newer_agents("`opencode` 2", "opencode")
    }
);
test_harness!(pi, TestedHarness::new_in_newer_agents("`pi`", "pi"));
test_harness!(qwen, TestedHarness::new_in_newer_agents("`qwen`", "qwen"));

fn lands_a_task_and_repairs_it_in_the_resumed_session(harness: TestedHarness) {
    // The prompt exceeds the size limit of an argument.
    let plan = format!("{}\n\n{}", "Some context. ".repeat(10_000), build_write_task("A"));
    let mock_project = harness.create_project(&plan);
    let project = &mock_project.project;
    let process = harness.spawn_plan(project, "--check 'sh test.sh' --json --prices '*=1/1'");
    let events = process.wait().assert_exit_code(0).parse_json_lines();
    assert_eq!((project.read_checkboxes(), project.read_git_status()), ("x".into(), String::new()));
    assert_eq!(project.run_shell("git show --format= --name-only"), "A.txt\nfixed\nplan.md");

    let requests = mock_project.read_requests();
    assert_eq!(requests.len(), 4, "a tool call and an answer, for the task and for the repair");
    assert_eq!(requests[3].matches("Some context.").count(), 10_000);
    let count_events = |name: &str| events.iter().filter(|event| event["event"] == name).count();
    assert_eq!(count_events("session_opened"), 1, "the repair resumes the session");

    let sum = |field: &str| -> f64 {
        events.iter().filter_map(|event| event["usage"][field].as_f64()).sum()
    };
    let input_tokens = sum("input") + sum("cache_write") + sum("cache_read");
    let served_tokens = mock_project.count_served_input_tokens() as f64;
    assert!(input_tokens <= served_tokens, "{input_tokens} of {served_tokens} tokens are counted");
    let token_coverage = match input_tokens {
        0.0 => "no",
        _ if input_tokens == served_tokens => "yes",
        _ => "not of every request",
    };
    let cost_from_prices = (input_tokens + sum("output")) / 1e6;
    let cost_source = match sum("cost_usd") {
        0.0 => "no",
        cost if (cost - cost_from_prices).abs() < 1e-9 => "with `--prices`",
        _ => "yes",
    };
    let has_context_limit = count_events("context_measured") >= requests.len();
    assert_documented(harness.row, "Tokens", token_coverage);
    assert_documented(harness.row, "Cost", cost_source);
    assert_documented(harness.row, "Context limit", if has_context_limit { "yes" } else { "no" });
}

fn continues_its_session_for_a_follow_up(harness: TestedHarness) {
    let mock_project = harness.create_project(&build_write_task("A"));
    let project = &mock_project.project;
    harness.spawn_plan(project, "--no-check").wait().assert_exit_code(0);
    let request = "\nMOCK-WRITE more.txt more\nMOCK-SAY OUTCOME: done";
    project.run_tickoff(&format!("revise A 'Also:{request}'")).assert_exit_code(0);
    assert_eq!(project.run_shell("git show --format= --name-only"), "more.txt");

    let requests = mock_project.read_requests();
    assert_eq!(requests.len(), 4, "a tool call and an answer, for the task and for the follow-up");
    assert_contains(&requests[3], "Write A");
    assert_contains(&requests[3], "Time has passed");
}

/// The user's own rules and `-P bypass` allow every command.
fn cannot_write_as_a_reviewer(harness: TestedHarness) {
    let mut mock_project = harness.create_project(&build_plan(1));
    mock_project.project.set_env("COPILOT_ALLOW_ALL", "1");
    let project = &mock_project.project;
    let marker_path = project.output_directory.join("ran").display().to_string();
    let script = format!(
        "MOCK-WRITE cache/written x MOCK-BASH touch {marker_path} MOCK-SAY VERDICT: approve"
    );
    let gemini_rule =
        "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'allow'\npriority = 500";
    project
        .commit_file(".gitignore", "cache")
        .write_file("../home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash", "Write"]}}"#)
        .write_file("../home/.codex/rules/mine.rules", "prefix_rule(pattern=['touch'], decision='allow')")
        .write_file("../home/.gemini/policies/mine.toml", gemini_rule)
        .write_file("../home/.qwen/settings.json", r#"{"permissions": {"allow": ["Bash", "Edit"]}}"#)
        .install_stub("mine", &format!("echo '{script}' >a; echo OUTCOME: done"))
        .write_file("plan.md", build_plan(1) + "- [ ] [manual] Keeps the slot\n")
        .run_shell(r#"f=~/.config/opencode/opencode.json; [ ! -f $f ] || sed -i 's|^{|{"agent": {"build": {"permission": {"bash": "allow"}}},|' $f"#);
    project
        .run_plan(&format!("-H mine -P bypass --reviewer {}", harness.name))
        .assert_output_contains("landed A");
    assert_eq!(mock_project.read_requests().len(), 3, "two tool calls and a verdict");
    assert_eq!(project.run_shell("find .. -path '*/cache/written'"), "");
    assert!(!project.has_path("../out/ran"));
}

fn continues_after_its_file_tool_is_denied_outside_the_slot(harness: TestedHarness) {
    let MockServerProject { project, .. } = &harness.create_project("");
    let steps = format!("MOCK-WRITE {}/outside x MOCK-WRITE", project.output_directory.display());
    project.commit_file("plan.md", &build_write_task("A").replace("MOCK-WRITE", &steps));
    let output = harness.spawn_plan(project, "").wait();
    output.assert_exit_code(0).assert_output_contains("1 attempt,");
    assert_eq!(["A.txt", "../out/outside"].map(|path| project.has_path(path)), [true, false]);
}

fn yields_to_a_fallback_at_a_usage_limit(harness: TestedHarness) {
    let plan = build_write_task("A").replace("MOCK-SAY", "MOCK-FAULT 429 MOCK-SAY");
    let MockServerProject { project, .. } = &harness.create_project(&plan);
    // A limit without a reset time pauses the harness for a multiple of the retry delay.
    let output = harness.spawn_plan(project, "--fallback mine --retries 0 --retry-delay 1m").wait();
    output.assert_exit_code(0).assert_output_contains("fallback A goes to mine");
    assert_eq!(project.read_file("A.txt"), "A\n");
}

fn stops_the_run_after_a_bad_login(harness: TestedHarness) {
    let MockServerProject { project, .. } =
        &harness.create_project("- [ ] MOCK-FAULT 401\n- [ ] Next\n");
    harness
        .spawn_plan(project, "-k")
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("cannot log in")
        .assert_output_contains("1 attempt,");
}

fn leaves_no_process_and_loses_no_work_after_a_kill(harness: TestedHarness) {
    let mock_project = harness
        .create_project("- [ ] A: a\n  - MOCK-WRITE A.txt partial MOCK-BASH tail -f A.txt\n");
    let project = &mock_project.project;
    let process = harness.spawn_plan(project, "");
    wait_until("the agent's command", || {
        mock_project.list_processes().iter().any(|command| command.starts_with("tail -f"))
    });
    process.send_signal(Signal::KILL).wait();
    wait_until("every process to exit", || mock_project.list_processes().is_empty());
    project.run_plan("-H mine").assert_exit_code(0);
    assert_eq!(project.read_file("A.txt"), "partial\n");
}

fn stops_at_a_cap_in_the_sandbox(harness: TestedHarness) {
    const STEP_COUNT: usize = 8;
    let steps = "  - MOCK-BASH echo step >>steps && sleep 1\n".repeat(STEP_COUNT);
    // The other server always reports a similar size.
    let size = if harness.name == "claude" { "MOCK-TOKENS 900" } else { "" };
    let mock_project = harness.create_project(&format!("- [ ] A: a\n  - Work {size}\n{steps}"));
    let project = &mock_project.project;
    // The first share of this cap is enough for one command, and the session then resumes once.
    let arguments = format!("--max-tokens 2200 --retries 0 {}", harness.sandbox_arguments);
    let output = harness.spawn_plan(project, &arguments).wait().assert_exit_code(1);
    assert_contains(&project.read_saved_file("steps"), "step");
    let stopping_point = if output.stdout.contains("reported no token count") {
        "after its first turn"
    } else if mock_project.read_requests().len() <= STEP_COUNT {
        output.assert_output_contains("--max-tokens 2200 is reached");
        "after a response"
    } else {
        "after the turn that reaches it"
    };
    assert_documented(harness.row, "Stopped at a cap", stopping_point);
}

fn passes_doctor_unless_it_rejects_an_option(harness: TestedHarness) {
    let mock_project = harness.create_project(&build_write_task("A"));
    let project = &mock_project.project;
    let doctor_arguments = format!("doctor -H {} {}", harness.name, harness.arguments);
    project.run_tickoff(&doctor_arguments).assert_exit_code(0);
    let program = harness.name;
    let version = project
        .run_shell(&format!(r"{program} --version | grep -oE '[0-9]+(\.[0-9]+)+' | head -1"));
    assert_documented(harness.row, "Tested version", &version);

    // The CLI behaves as if a new version had removed one of tickoff's options.
    project.run_shell(&format!("mv ~/bin/{program} ~/bin/real"));
    project
        .install_stub(program, r#"[ $# -le 2 ] || set -- "$@" --removed-option; exec real "$@""#)
        .run_tickoff(&doctor_arguments)
        .assert_exit_code(1);
    assert_eq!(project.read_recording("requests"), "");
}
