//! Runs the manual's examples as they are written, and verifies its links.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::fleet::{TestFleet, create_certificates};
use crate::test_project::*;

fn read_pages() -> impl Iterator<Item = (PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all = ["README.md", "CHANGELOG.md"].map(|name| root.join(name)).into_iter().chain(docs);
    all.filter(|path| path.extension().unwrap() == "md")
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

pub fn parse_code_blocks(page: &str, language: &str) -> Vec<String> {
    let mut blocks: Vec<String> = Vec::new();
    let mut is_inside = false;
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) if *name == *language => {
                is_inside = true;
                blocks.push(String::new());
            }
            Event::Text(text) if is_inside => *blocks.last_mut().unwrap() += &text,
            _ => is_inside = false,
        }
    }
    blocks
}

/// Returns the manual's code blocks in `language`, starting with those of the README.
fn read_code_blocks(language: &str) -> Vec<String> {
    let blocks: Vec<_> =
        read_pages().flat_map(|(_, page)| parse_code_blocks(&page, language)).collect();
    assert!(!blocks.is_empty(), "no example in {language}");
    blocks
}

/// Returns the arguments of the tickoff commands that `is_selected` accepts, grouped by example.
fn find_example_commands(is_selected: impl Fn(&str) -> bool) -> Vec<Vec<String>> {
    let prefixes = ["tickoff ", "ExecStart=/usr/bin/tickoff ", "- run: tickoff "];
    let find_commands = |block: String| {
        let calls = block
            .lines()
            .filter_map(|line| prefixes.iter().find_map(|prefix| line.trim().strip_prefix(prefix)));
        Some(Vec::from_iter(calls.filter(|call| is_selected(call)).map(String::from)))
            .filter(|calls| !calls.is_empty())
    };
    let all: Vec<_> = ["sh", "ini", "yaml"]
        .into_iter()
        .flat_map(read_code_blocks)
        .filter_map(find_commands)
        .collect();
    assert!(!all.is_empty());
    all
}

/// Installs the scripted agent behind a wrapper that also answers `tickoff doctor`.
pub fn install_logged_in_agent(project: &TestProject) {
    // Only `doctor` starts the harness without a role.
    let doctor_responses = r#"case $* in
        --version) echo 2.1.358;;
        auth*) echo '{"loggedIn":true,"authMethod":"claude.ai"}';;
        *) echo '{"response":{"response":{"current_permission_mode":"auto"}}}';;
    esac"#;
    let stub = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/bin/claude");
    project.install_stub(
        "claude",
        &format!("[ -z \"$TICKOFF_ROLE\" ] || exec '{stub}' \"$@\"\n{doctor_responses}"),
    );
}

/// Creates a project with the README's plan and every file and program that the examples use.
fn create_project() -> TestProject {
    let project = TestProject::new(&read_code_blocks("markdown")[0]);
    project
        .set_agent_script(
            r#"echo x >>"${id}.txt"; emit_result 'REVIEWED\nALL DONE\nOUTCOME: done'"#,
        )
        .set_role_script("planner", r#"emit_result '{\"findings\": []}'"#);
    install_logged_in_agent(&project);
    project.install_stub("codex", "").install_stub("cargo", "");
    ["PROMPT.md", "WRITE.md", "REVIEW.md"]
        .iter()
        .for_each(|name| _ = project.write_file(name, "Work"));
    project
}

#[test]
fn every_example_plan_and_settings_file_is_accepted() {
    for plan in read_code_blocks("markdown") {
        TestProject::new(&plan)
            .run_plan("--dry-run --json")
            .assert_exit_code(0)
            .assert_output_contains(r#""problems":[]"#)
            .assert_output_contains(r#""ignored":[]"#);
    }
    for settings in read_code_blocks("toml") {
        TestProject::new(&build_plan(1))
            .write_file("tickoff.toml", settings)
            .run_plan("--dry-run")
            .assert_exit_code(0);
    }
}

#[test]
fn every_command_succeeds() {
    for example in
        find_example_commands(|call| !call.contains("--nats") && !call.contains("--sandbox"))
    {
        let project = create_project();
        for call in example {
            println!("tickoff {call}");
            project.run_tickoff(&call).assert_exit_code(0);
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn every_command_with_a_sandbox_succeeds() {
    for call in find_example_commands(|call| call.contains("--sandbox")).concat() {
        let mut project = create_project();
        project.set_env("TICKOFF_SANDBOX_WRITE", "../out").run_tickoff(&call).assert_exit_code(0);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn the_fleets_server_workers_and_run_work_together() {
    let mut project = create_project();
    let out = project.output_directory.display().to_string();
    create_certificates(&project);
    // The test's own address and directory replace the first two lines.
    let config: String = read_code_blocks("conf")[0].split_inclusive('\n').skip(2).collect();
    project
        .set_env("TICKOFF_NATS_TOKEN", "YOUR_TOKEN")
        .set_env("TICKOFF_NATS_CA", format!("{out}/ca.pem"));
    let fleet = TestFleet::with_server(project, &config.replace("/etc/nats", &out));
    let calls = find_example_commands(|call| call.contains("--nats")).concat();
    let calls = calls
        .iter()
        .map(|call| call.replace("hub.example.com", &format!("0.0.0.0:{}", fleet.port)));
    let (workers, runs): (Vec<_>, Vec<_>) = calls.partition(|call| call.starts_with("worker"));
    let workers: Vec<_> = workers
        .iter()
        .enumerate()
        .map(|(number, call)| fleet.spawn_in_clone(&format!("clone-{number}"), call))
        .collect();
    workers.iter().for_each(|worker| worker.wait_for_output("is ready"));
    fleet.run_tickoff(&runs[0]).assert_exit_code(0).assert_output_contains("3 workers");
}

#[test]
fn every_link_resolves_to_a_file_and_a_heading() {
    let to_anchor = |heading: &str| {
        let characters = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|c| c.is_alphanumeric() || " -".contains(*c));
        characters.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (page, text) in read_pages() {
        for event in Parser::new(&text) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) =
                event
            else {
                continue;
            };
            let (file, fragment) = link.split_once('#').unwrap_or((&link, ""));
            let target = std::fs::read(if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            });
            let has_heading = |bytes: Vec<u8>| {
                fragment.is_empty()
                    || String::from_utf8_lossy(&bytes)
                        .lines()
                        .any(|line| line.starts_with('#') && to_anchor(line) == fragment)
            };
            assert!(
                link.starts_with("https://") || target.is_ok_and(has_heading),
                "{}: {link}",
                page.display()
            );
        }
    }
}
