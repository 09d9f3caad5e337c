//! `tickoff` without arguments.

use crate::test_project::*;

const STORIES: &str =
    r#"{"userStories": [{"id": "US-1", "title": "Add a flag", "passes": false}]}"#;

/// Returns the output of `tickoff` in `directory`, with each run of spaces reduced to one.
fn read_overview(project: &TestProject, directory: &str) -> String {
    project
        .add_tickoff_to_path()
        .run_shell(&format!("cd {directory} && tickoff >\"$OUT.txt\" && tr -s ' ' <\"$OUT.txt\""))
}

/// Returns the arguments of the suggested command that has `description`.
fn find_suggestion<'a>(overview: &'a str, description: &str) -> &'a str {
    let line = overview.lines().find_map(|line| line.strip_suffix(description)).expect(overview);
    line.trim().strip_prefix("tickoff ").unwrap()
}

#[test]
fn plans_and_trackers_are_listed_with_their_open_counts() {
    let project = TestProject::new("- [x] Add a flag\n- [ ] Test it\n");
    project
        .write_file(".gitignore", "/TODO.md\n/build\n")
        .write_file("TODO.md", "- [x] Add a flag\n")
        .write_file("README.md", "# Product\n")
        .write_file(".kiro/specs/login/deep/tasks.md", build_plan(3))
        .write_file("scripts/prd.json", STORIES)
        .write_file(".taskmaster/tasks/tasks.json", "{")
        .write_file(".beads/issues.jsonl", "")
        .write_file(
            "backlog/tasks/task-1 - Flag.md",
            "---\nid: task-1\ntitle: Flag\nstatus: To Do\n---\n- [ ] Works\n",
        )
        .install_stub("bd", "touch \"$REPO/started\"");
    let excluded_paths = [
        "build/a.md",
        "node_modules/x/a.md",
        ".github/a.md",
        "CONTRIBUTING.md",
        "pull_request_template.md",
        "clone/a.md",
    ];
    excluded_paths.iter().for_each(|path| _ = project.write_file(path, build_plan(1)));
    project.run_shell("git init -q clone && mkfifo pipe.md");

    let overview = read_overview(&project, ".");
    for line in [
        " plan.md 1 of 2 tasks open",
        " TODO.md finished",
        " .kiro/specs/login/deep/tasks.md 3 of 3 tasks open",
        " scripts/prd.json 1 of 1 task open",
        " backlog 1 of 1 task open",
        " .taskmaster cannot be read: ",
        " .beads Beads",
    ] {
        assert_contains(&overview, line);
    }
    excluded_paths
        .iter()
        .chain(&["README.md", "Flag.md"])
        .for_each(|path| assert_lacks(&overview, path));
    assert!(!project.has_path("started") && !project.has_path(".git/tickoff"));
}

#[test]
fn the_suggested_command_runs_from_a_subdirectory() {
    let project = TestProject::new("");
    project
        .write_file("my docs/plan $x.md", build_plan(1))
        .commit_file("src/notes.md", "- [ ] Read this\n");
    let overview = read_overview(&project, "src");
    assert_contains(&overview, " notes.md 1 of 1 task open");
    project.run_shell(&format!("cd src && tickoff {}", find_suggestion(&overview, "run it")));
    assert_contains(&read_overview(&project, "src"), "plan $x.md' finished");
}

#[test]
fn a_directory_without_a_plan_gets_instructions() {
    let project = TestProject::without_git("Only prose.\n");
    project
        .run_tickoff("")
        .assert_exit_code(0)
        .assert_output_contains("No plan was found in this directory")
        .assert_output_contains("tickoff demo")
        .assert_output_contains("not a git repository");
}

#[test]
fn a_long_list_is_truncated() {
    let project = TestProject::new(&build_plan(1));
    (0..12).for_each(|number| _ = project.write_file(&format!("{number}.md"), build_plan(1)));
    let overview = read_overview(&project, ".");
    assert_contains(&overview, "and 3 more");
    assert_eq!(find_suggestion(&overview, "run it"), "plan.md");
}

#[test]
fn an_active_run_is_shown() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"wait_until test -e "$OUT/go"; finish_task"#);
    let run = project.spawn_tickoff("plan.md");
    project.wait_for_status("Running");
    let overview = read_overview(&project, ".");
    assert_contains(&overview, "tickoff watch ");
    project.run_tickoff(find_suggestion(&overview, "show its tasks")).assert_exit_code(0);
    project.release_agent();
    run.wait().assert_exit_code(0);
    assert_lacks(&read_overview(&project, "."), "tickoff status");
}

#[test]
fn an_unfinished_run_is_shown_after_another_plan_has_run() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("other.md", "- [ ] X1 Add a flag\n");
    project.set_agent_script("emit_result 'OUTCOME: blocked: Which port?'");
    project.run_plan("").assert_exit_code(1);
    project.set_agent_script("finish_task").run_tickoff("other.md").assert_exit_code(0);

    let overview = read_overview(&project, ".");
    assert_contains(&overview, "tickoff continue --run ");
    project
        .run_tickoff(find_suggestion(&overview, "show 1 task waiting for you"))
        .assert_output_contains("Which port?");
    project.commit_file("plan.md", &build_plan(1).replace("[ ]", "[x]"));
    assert_lacks(&read_overview(&project, "."), "tickoff continue");
}
