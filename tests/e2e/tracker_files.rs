//! Plans in Task Master, ralph and Backlog.md files.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::test_project::{
    ProcessOutput, TestProject, WAIT_FOR_RELEASE, assert_contains, assert_lacks,
};

pub const TASK_MASTER_PATH: &str = ".taskmaster/tasks/tasks.json";
const BACKLOG_CONFIG: &str = "project_name: \"Shop\"\ndefault_status: \"To Do\"\n\
    statuses: [\"To Do\", \"In Progress\", \"Done\"]\nremote_operations: false\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    TaskMaster,
    Ralph,
    Backlog,
}

pub const FORMATS: [Format; 3] = [Format::TaskMaster, Format::Ralph, Format::Backlog];

/// An open task: its number, its priority from 0 to 2, and the numbers of its dependencies.
pub type TaskSpec<'a> = (usize, usize, &'a [usize]);

pub const TWO_TASKS: &[TaskSpec] = &[(1, 1, &[]), (2, 1, &[1])];

impl Format {
    pub fn get_argument(self) -> &'static str {
        match self {
            Self::TaskMaster => TASK_MASTER_PATH,
            Self::Ralph => "prd.json",
            Self::Backlog => "backlog",
        }
    }

    fn format_id(self, number: usize) -> String {
        match self {
            Self::TaskMaster => number.to_string(),
            Self::Ralph => format!("US-{number:03}"),
            Self::Backlog => format!("task-{number}"),
        }
    }

    fn format_ids(self, numbers: &[usize]) -> String {
        Vec::from_iter(numbers.iter().map(|&number| self.format_id(number))).join(" ")
    }

    /// Returns the file that holds the task `number`.
    fn get_task_path(self, number: usize) -> String {
        match self {
            Self::Backlog => format!("backlog/tasks/task-{number} - Step.md"),
            _ => self.get_argument().to_owned(),
        }
    }

    /// Returns the spelling of an open status and of a done status.
    fn get_statuses(self) -> [&'static str; 2] {
        match self {
            Self::TaskMaster => ["pending", "done"],
            Self::Ralph => ["false", "true"],
            Self::Backlog => ["To Do", "Done"],
        }
    }

    /// Returns the script of an agent that completes every task in the file of the task `number`.
    pub fn build_ticking_script(self, number: usize) -> String {
        let [open, done] = self.get_statuses();
        let path = self.get_task_path(number);
        format!(
            "sed 's/{open}/{done}/' '{path}' >\"$OUT/new\"; cp \"$OUT/new\" '{path}'; finish_task"
        )
    }

    fn write_tasks(self, project: &TestProject, tasks: &[TaskSpec]) {
        let mut objects = Vec::new();
        for &(number, priority, dependencies) in tasks {
            let title = format!("Step {number}");
            let id = self.format_id(number);
            let ids = Vec::from_iter(dependencies.iter().map(|&number| self.format_id(number)));
            let priority_name = ["high", "medium", "low"][priority];
            match self {
                Self::TaskMaster => objects.push(json!({
                    "id": number, "title": title, "description": "Write it", "details": "",
                    "status": "pending", "priority": priority_name, "dependencies": dependencies,
                })),
                Self::Ralph => objects.push(json!({
                    "id": id, "title": title, "description": "Write it", "notes": "",
                    "passes": false, "priority": priority, "dependsOn": ids,
                })),
                Self::Backlog => {
                    let text = format!(
                        "---\nid: {id}\ntitle: {title}\nstatus: To Do\nassignee: []\n\
                         created_date: '2000-01-01'\ndependencies: {ids:?}\n\
                         priority: {priority_name}\n---\n\n## Description\n\nWrite it\n"
                    );
                    project.write_file(&self.get_task_path(number), text);
                }
            }
        }
        let (path, text) = match self {
            Self::TaskMaster => {
                (TASK_MASTER_PATH, format!("{:#}", json!({"master": {"tasks": objects}})))
            }
            Self::Ralph => ("prd.json", format!("{:#}\n", json!({"userStories": objects}))),
            Self::Backlog => ("backlog/config.yml", BACKLOG_CONFIG.to_owned()),
        };
        project.write_file(path, text);
    }

    /// Creates a repository in which `tasks` are committed.
    pub fn create_project(self, tasks: &[TaskSpec]) -> TestProject {
        let project = TestProject::new("");
        self.write_tasks(&project, tasks);
        project.run_shell("git add -A && git commit -qm 'Add the tasks'");
        project
    }

    pub fn run_plan(self, project: &TestProject, arguments: &str) -> ProcessOutput {
        project.run_tickoff(&format!("{} {arguments}", self.get_argument()))
    }

    /// Returns the status of each task, such as `x_` if only the first of two is done.
    pub fn read_statuses(self, project: &TestProject) -> String {
        let output = self.run_plan(project, "--dry-run --json").assert_exit_code(0);
        let dry_run: Value = serde_json::from_str(&output.stdout).unwrap();
        let tasks = dry_run["tasks"].as_array().unwrap().iter();
        tasks.map(|task| if task["done"] == true { 'x' } else { '_' }).collect()
    }
}

/// Returns the lines that `git diff` with `arguments` adds or removes, except Backlog.md's date.
fn list_changed_lines(project: &TestProject, arguments: &str) -> Vec<String> {
    let diff = project.run_shell(&format!("git diff -U0 {arguments}"));
    let lines = diff.lines().filter(|line| line.starts_with(['+', '-']));
    let lines = lines.filter(|line| !line.starts_with("+++") && !line.starts_with("---"));
    lines.filter(|line| !line.contains("updated_date")).map(String::from).collect()
}

/// Returns a Task Master project whose task 1 has two subtasks, and whose task 2 depends on it.
pub fn create_subtask_project() -> TestProject {
    let create_task = |id: usize, dependencies: &[usize], subtasks: Value| {
        json!({
            "id": id, "title": format!("Step {id}"), "description": "Write it", "details": "",
            "status": "pending", "priority": "high", "dependencies": dependencies,
            "subtasks": subtasks,
        })
    };
    let subtasks = json!([create_task(1, &[], json!([])), create_task(2, &[1], json!([]))]);
    let tasks = [create_task(1, &[], subtasks), create_task(2, &[1], json!([]))];
    let project = TestProject::new("");
    project.commit_file(TASK_MASTER_PATH, &format!("{:#}", json!({"master": {"tasks": tasks}})));
    project
}

#[test]
fn tasks_run_by_priority_and_each_commit_changes_one_status() {
    for format in FORMATS {
        let project = format.create_project(&[(1, 2, &[]), (2, 0, &[1]), (3, 1, &[])]);
        format.run_plan(&project, "").assert_exit_code(0).assert_output_contains("none is left");
        assert_eq!(project.read_agent_calls(), format.format_ids(&[3, 1, 2]));
        assert_eq!(project.read_git_status(), "");
        let lines = list_changed_lines(&project, &format!("HEAD^ -- {}", format.get_argument()));
        let [open, done] = format.get_statuses();
        assert_eq!(lines.len(), 2, "{lines:?}");
        assert_eq!(lines[0][1..].replace(open, done), lines[1][1..]);
    }
}

#[test]
fn a_report_keeps_the_dependencies_of_done_tasks() {
    let project = Format::Backlog.create_project(TWO_TASKS);
    Format::Backlog.run_plan(&project, "").assert_exit_code(0);
    assert_eq!(project.read_json_report()["tasks"][1]["after"], json!([0]));
}

#[test]
fn parallel_jobs_start_the_tasks_with_the_highest_priority() {
    for format in FORMATS {
        let project = format.create_project(&[(1, 2, &[]), (2, 0, &[]), (3, 0, &[])]);
        project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
        let process = project.spawn_tickoff(&format!("{} -j2", format.get_argument()));
        for number in [2, 3] {
            project.wait_for_pid(&format!("{}.pid", format.format_id(number)));
        }
        project.release_agent();
        process.wait().assert_exit_code(0);
        assert!(project.read_agent_calls().ends_with(&format.format_id(1)));
        assert_eq!(format.read_statuses(&project), "xxx");
        assert_eq!(project.read_git_status(), "");
    }
}

#[test]
fn notes_reach_later_tasks_and_an_undo_restores_the_file() {
    for format in FORMATS {
        let project = format.create_project(TWO_TASKS);
        project.set_agent_script("finish_task 'NOTE: use the helper'");
        format.run_plan(&project, "").assert_exit_code(0);
        let second_id = format.format_id(2);
        assert_contains(
            &project.read_recording(&format!("{second_id}.1.prompt")),
            "use the helper",
        );
        let instructions = project.read_recording(&format!("{second_id}.1.instructions"));
        assert_contains(&instructions, "tickoff updates the tracker");

        project.run_tickoff(&format!("undo {second_id}")).assert_exit_code(0);
        assert_eq!(list_changed_lines(&project, "HEAD~2"), [""; 0]);
        assert_eq!(format.read_statuses(&project), "x_");
    }
}

#[test]
fn an_agents_edits_of_the_tracker_do_not_land() {
    for format in FORMATS {
        let project = format.create_project(TWO_TASKS);
        project.set_agent_script(&format.build_ticking_script(2));
        format.run_plan(&project, "-n 1").assert_exit_code(0).assert_output_contains("stay open");
        assert_eq!(format.read_statuses(&project), "x_");
    }
}

#[test]
fn a_backlog_agent_can_write_documents_but_cannot_move_or_create_tasks() {
    let project = Format::Backlog.create_project(&[(1, 1, &[])]);
    project.set_agent_script(
        "mkdir backlog/docs backlog/completed; echo text >backlog/docs/guide.md
         mv backlog/tasks/* backlog/completed; echo new >backlog/tasks/task-2.md; finish_task",
    );
    Format::Backlog.run_plan(&project, "").assert_exit_code(0);
    let expected = "backlog/config.yml\nbacklog/docs/guide.md\nbacklog/tasks/task-1 - Step.md";
    assert_eq!(project.run_shell("git ls-files backlog"), expected);
}

#[test]
fn uncommitted_edits_are_kept_and_not_committed() {
    for format in FORMATS {
        let project = format.create_project(TWO_TASKS);
        let path = format.get_task_path(1);
        project.write_file(&path, project.read_file(&path).replace("Step 1", "Staged"));
        project.run_shell("git add -A");
        project.write_file(&path, project.read_file(&path).replace("Staged", "Unstaged"));
        format.run_plan(&project, "").assert_exit_code(0);
        assert_eq!(format.read_statuses(&project), "xx");
        assert_lacks(&project.run_shell("git log -p --format="), "taged");
        for arguments in ["--cached --numstat", "--numstat"] {
            assert!(project.run_shell(&format!("git diff {arguments}")).starts_with("1\t1\t"));
        }
    }
}

#[test]
fn untracked_tasks_are_ticked_on_the_disk() {
    for format in FORMATS {
        let project = TestProject::new("");
        format.write_tasks(&project, TWO_TASKS);
        format.run_plan(&project, "").assert_exit_code(0).assert_output_lacks("warning");
        assert_eq!(format.read_statuses(&project), "xx");
        assert_eq!(project.run_shell(&format!("git ls-files {}", format.get_argument())), "");
    }
    let project = Format::Backlog.create_project(&TWO_TASKS[..1]);
    Format::Backlog.write_tasks(&project, TWO_TASKS);
    Format::Backlog.run_plan(&project, "").assert_exit_code(0);
    assert_eq!(Format::Backlog.read_statuses(&project), "xx");
    assert_eq!(project.read_git_status(), "?? \"backlog/tasks/task-2 - Step.md\"");
}

#[test]
fn ignored_tasks_are_ticked_on_the_disk_and_an_agent_cannot_commit_them() {
    for format in FORMATS {
        let project = TestProject::new("");
        project.commit_file(".gitignore", ".taskmaster\nprd.json\nbacklog\n");
        format.write_tasks(&project, TWO_TASKS);
        let path = format.get_task_path(2);
        project.set_agent_script(&format!(
            "mkdir -p \"$(dirname '{path}')\"; echo text >'{path}'; git add -f '{path}'; finish_task"
        ));
        format.run_plan(&project, "").assert_exit_code(0);
        assert_eq!(format.read_statuses(&project), "xx");
        project.run_tickoff(&format!("undo {}", format.format_id(2))).assert_exit_code(0);
        assert_eq!(format.read_statuses(&project), "x_");
        assert_eq!(project.run_shell(&format!("git ls-files {}", format.get_argument())), "");
    }
}

/// Runs a plan with one task, whose status the user sets to `status` while its agent is running.
fn run_with_status_edit(format: Format, status: &str) -> (TestProject, ProcessOutput) {
    let project = format.create_project(&TWO_TASKS[..1]);
    project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    let process = project.spawn_tickoff(format.get_argument());
    project.wait_for_pid(&format!("{}.pid", format.format_id(1)));
    let path = format.get_task_path(1);
    project.write_file(&path, project.read_file(&path).replace(format.get_statuses()[0], status));
    project.release_agent();
    let output = process.wait();
    (project, output)
}

#[test]
fn a_task_that_is_cancelled_while_it_runs_does_not_land() {
    for format in [Format::TaskMaster, Format::Backlog] {
        let (project, output) = run_with_status_edit(format, "cancelled");
        output.assert_output_contains("it was cancelled");
        assert_eq!(project.read_commit_subjects(), "Start|Add the tasks");
    }
}

#[test]
fn a_tick_that_the_user_has_also_made_is_not_reverted_in_the_index() {
    for format in FORMATS {
        let (project, output) = run_with_status_edit(format, format.get_statuses()[1]);
        output.assert_exit_code(0);
        assert_eq!(list_changed_lines(&project, "--cached"), [""; 0]);
    }
}

#[test]
fn a_run_in_place_reverts_the_agents_status_until_the_check_passes() {
    for format in FORMATS {
        let project = TestProject::without_git("");
        format.write_tasks(&project, &TWO_TASKS[..1]);
        project.set_agent_script(&format.build_ticking_script(1));
        let check = format!("--check 'test ! -f {}.txt'", format.format_id(1));
        format.run_plan(&project, &check).assert_exit_code(1);
        assert_eq!(format.read_statuses(&project), "_");
        project.run_tickoff("retry").assert_exit_code(0);
        format.run_plan(&project, "").assert_exit_code(0);
        assert_eq!(format.read_statuses(&project), "x");
    }
}

#[test]
fn a_branch_that_is_not_checked_out_has_its_own_statuses() {
    for format in FORMATS {
        let project = format.create_project(TWO_TASKS);
        format.run_plan(&project, "--branch work").assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), format.format_ids(&[1, 2]));
        assert_eq!(format.read_statuses(&project), "__");
        project.run_shell("git switch -q work");
        assert_eq!(format.read_statuses(&project), "xx");
    }
}

#[test]
fn saved_work_and_messages_survive_a_new_title() {
    for format in FORMATS {
        let project = format.create_project(&TWO_TASKS[..1]);
        let id = format.format_id(1);
        project.set_agent_script("echo partial >partial.txt; block_forever");
        let process = project.spawn_tickoff(format.get_argument());
        project.wait_for_pid(&format!("{id}.pid"));
        process.send_signal(Signal::KILL).wait();
        project.run_tickoff(&format!("say {id} 'use blue'")).assert_exit_code(0);

        let path = format.get_task_path(1);
        project.write_file(&path, project.read_file(&path).replace("Step 1", "Unrelated words"));
        project.set_agent_script("cat \"$OUT\"/*.prompt >prompts.txt; finish_task");
        format.run_plan(&project, "").assert_exit_code(0);
        assert_eq!(project.read_file("partial.txt"), "partial\n");
        assert_contains(&project.read_file("prompts.txt"), "use blue");
    }
}

/// Kills a run of `argument` after git has written the tick, and runs the shell `command` on that
/// `$file`. Asserts that the next run completes the landing.
fn assert_killed_landing_is_recovered(format: Format, argument: &str, command: &str) {
    let project = format.create_project(&TWO_TASKS[..1]);
    let git = project.run_shell("command -v git");
    let [_, done] = format.get_statuses();
    let path = format.get_task_path(1);
    project.install_stub(
        "git",
        &format!(
            r#"{git} "$@"; code=$?; file="$REPO/{path}"
            case "$*" in *read-tree*)
                grep -q {done} "$file" && {command} && kill -9 "$RUNNER" ;;
            esac
            exit $code"#
        ),
    );
    assert_eq!(project.spawn_killable_tickoff(argument).wait().code, None);
    project.run_shell("rm ../home/bin/git");
    project.run_tickoff(argument).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), format.format_id(1));
    assert_eq!(format.read_statuses(&project), "x");
    assert_eq!(project.read_git_status(), "");
}

#[test]
fn a_file_that_a_killed_landing_has_truncated_is_restored() {
    let command = r#"printf %.9s "$(cat "$file")" >"$OUT/start" && cp "$OUT/start" "$file""#;
    for format in FORMATS {
        assert_killed_landing_is_recovered(format, format.get_argument(), command);
    }
}

#[test]
fn a_file_that_a_killed_landing_has_removed_is_restored() {
    for (format, argument) in FORMATS.into_iter().zip([".taskmaster", "prd.json", "backlog"]) {
        assert_killed_landing_is_recovered(format, argument, r#"rm "$file""#);
    }
}

#[test]
fn added_tasks_and_audit_findings_are_appended_once_and_run() {
    let requirement = json!({"file": "spec.md", "line": 1});
    let findings =
        json!({"findings": [{"kind": "missing", "task": "Sort", "requirement": requirement}]});
    for format in FORMATS {
        let project = format.create_project(&TWO_TASKS[..1]);
        project.commit_file("spec.md", "Rows are sorted.\n");
        format.run_plan(&project, "").assert_exit_code(0);
        let response = findings.to_string().replace('"', "\\\"");
        project.set_role_script("planner", &format!("emit_result '{response}'"));
        for _ in 0..2 {
            let command = format!("audit {} --write", format.get_argument());
            project.run_tickoff(&command).assert_exit_code(0);
        }
        project.run_tickoff("add 'One more'").assert_exit_code(0);
        assert_eq!(format.read_statuses(&project).matches('_').count(), 2);
        format.run_plan(&project, "").assert_exit_code(0);
        assert_eq!(format.read_statuses(&project), "xxx");
    }
}

#[test]
fn a_deferred_task_blocks_only_its_dependents_and_the_plan_is_not_finished() {
    for format in [Format::TaskMaster, Format::Backlog] {
        let project = format.create_project(&[(1, 1, &[]), (2, 1, &[1]), (3, 1, &[])]);
        let path = format.get_task_path(1);
        let [open, _] = format.get_statuses();
        project.write_file(&path, project.read_file(&path).replacen(open, "deferred", 1));
        let id = format.format_id(1);
        format.run_plan(&project, "--dry-run").assert_output_contains("not run: its status is");
        format.run_plan(&project, "").assert_exit_code(1).assert_output_contains(&format!(
            "the plan is not finished: 1 open task cannot be run: {id} (its status is \"deferred\")"
        ));
        assert_eq!(project.read_agent_calls(), format.format_id(3));
        assert_eq!(project.read_json_report()["tasks"][0]["state"], "not_run");
        project.run_tickoff("status").assert_output_contains("Not run");
        project.run_tickoff(&format!("say {id} go")).assert_output_contains("no agent runs");
    }
}

#[test]
fn a_parent_is_done_in_the_commit_of_its_last_subtask() {
    let project = create_subtask_project();
    Format::TaskMaster.run_plan(&project, "-j2 --check true").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "1.1 1.2 2");
    assert_contains(&project.read_recording("1.2.1.prompt"), "1: Step 1");
    let lines = list_changed_lines(&project, "HEAD~2 HEAD^ -- .taskmaster");
    assert_eq!(lines.iter().filter(|line| line.contains("\"done\"")).count(), 2);
    project.run_tickoff("undo 1.2").assert_exit_code(0);
    assert_eq!(Format::TaskMaster.read_statuses(&project), "_x_x");
}

#[test]
fn the_tag_that_task_master_has_selected_is_run() {
    let project = TestProject::new("");
    let tag = json!({"tasks": [{"id": 1, "title": "Step", "status": "pending"}]});
    project.commit_file(TASK_MASTER_PATH, &json!({"feature": tag, "master": tag}).to_string());
    project.commit_file(".taskmaster/state.json", r#"{"currentTag": "feature"}"#);
    project.run_tickoff(".taskmaster").assert_exit_code(1).assert_output_contains("master:1");
    let file: Value = serde_json::from_str(&project.read_file(TASK_MASTER_PATH)).unwrap();
    let statuses = ["feature", "master"].map(|tag| file[tag]["tasks"][0]["status"].clone());
    assert_eq!(statuses, ["done", "pending"]);
}

#[test]
fn a_graph_is_shown_but_not_written() {
    for format in FORMATS {
        let project = format.create_project(TWO_TASKS);
        let command = format!("graph {}", format.get_argument());
        project.run_tickoff(&command).assert_exit_code(0).assert_output_contains("Step 2");
        project.run_tickoff(&format!("{command} --write")).assert_output_contains("is unchanged");
        assert_eq!(project.read_git_status(), "");
    }
}

#[test]
fn a_malformed_file_is_rejected_with_its_line_and_left_untouched() {
    let expected_errors = ["line 11,", "line 10,", "task-1 - Step.md: line 3:"];
    for (format, expected) in FORMATS.into_iter().zip(expected_errors) {
        let project = format.create_project(TWO_TASKS);
        let path = format.get_task_path(1);
        let text = project.read_file(&path).replace("Step 1", "Step\": \"1");
        project.write_file(&path, &text);
        format.run_plan(&project, "").assert_exit_code(2).assert_output_contains(expected);
        assert_eq!(project.read_file(&path), text);
        assert_eq!(project.read_agent_calls(), "");
    }
}

#[test]
fn an_unknown_format_is_rejected_with_its_cause() {
    let project = TestProject::new("");
    project.write_file("package.json", "{}").write_file("notes/idea.md", "");
    for (argument, expected) in [("package.json", "`userStories`"), ("notes", "`config.yml`")] {
        let output = project.run_tickoff(argument).assert_exit_code(2);
        output.assert_output_contains("unknown format").assert_output_contains(expected);
    }
}

#[test]
fn a_backlog_without_a_tasks_directory_is_reported_as_empty() {
    let project = Format::Backlog.create_project(&[]);
    Format::Backlog
        .run_plan(&project, "")
        .assert_exit_code(2)
        .assert_output_contains("has no tasks");
}

#[test]
fn a_dry_run_of_many_tasks_takes_linear_time() {
    let numbers: Vec<_> = (0..10_000).collect();
    let tasks = numbers.windows(2).map(|pair| (pair[1], pair[1] % 3, &pair[..pair[0].min(1)]));
    let tasks: Vec<_> = tasks.collect();
    for format in FORMATS {
        let project = TestProject::without_git("");
        format.write_tasks(&project, &tasks);
        let started_at = Instant::now();
        format.run_plan(&project, "--dry-run").assert_output_contains("9999 open tasks");
        // The limit allows for a debug build on a busy machine.
        assert!(started_at.elapsed() < Duration::from_secs(30), "{format:?}");
    }
}
