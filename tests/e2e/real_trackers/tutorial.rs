//! Runs the commands of `docs/tutorial.md` as they are written.

use super::github_project::GitHubProject;
use crate::audit::set_response;
use crate::examples::{install_logged_in_agent, parse_code_blocks};
use crate::test_project::*;

const AGENT_SCRIPT: &str = r#"
    if [ "$id" = T2 ] && ! grep -q 'on standard error' "$OUT/$id.$attempt.prompt"
    then emit_result 'OUTCOME: blocked: Where should errors be printed?'
    else finish_task; fi"#;

#[test]
#[ignore = "needs scripts/test"]
fn the_tutorial_leads_from_a_goal_to_a_merged_pull_request() {
    let page =
        fs_err::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md")).unwrap();
    let plan = &parse_code_blocks(&page, "markdown")[0];
    let project = TestProject::new("");
    project.run_shell("git rm -q plan.md");
    project
        .commit_file("Makefile", "test:\n\ttest -f Makefile\n")
        .set_agent_script(AGENT_SCRIPT)
        .set_role_script("planner", r#"emit_result "$(cat "$OUT/response")""#);
    install_logged_in_agent(&project);
    let github = GitHubProject::with_project(project);
    github.protect_branch("main");
    let project = &github.project;

    let mut is_answered = false;
    for line in parse_code_blocks(&page, "console").concat().lines() {
        println!("{line}");
        let command = line.strip_prefix("$ ").unwrap();
        let Some(arguments) = command.strip_prefix("tickoff ") else {
            project.run_shell(command);
            continue;
        };
        let subcommand = arguments.split(' ').next().unwrap();
        match subcommand {
            "plan" => set_response(project, &format!("<plan>\n{plan}</plan>")),
            "audit" => set_response(project, r#"{"findings": []}"#),
            "say" => is_answered = true,
            _ => {}
        }
        let is_blocked =
            subcommand == "plan.md" && !arguments.contains("--dry-run") && !is_answered;
        let output = project.run_tickoff(arguments).assert_exit_code(is_blocked.into());
        println!("{}", output.stdout);
        if is_blocked || subcommand == "status" {
            output.assert_output_contains("Where should errors be printed?");
        }
        if arguments.ends_with("--pr") {
            assert_contains(&github.read_pull_request_body(1), "3/3 done");
            github.merge_pull_request(1, "merge");
        }
    }

    assert_eq!(project.run_shell("git branch --show-current"), "main");
    assert_eq!(project.read_file("plan.md").matches("- [x]").count(), 3);
    assert_eq!(project.read_file("T3.txt"), "T3\nT3\n");
    assert_eq!(project.read_git_status(), "");
    assert!(!project.has_slots());
}
