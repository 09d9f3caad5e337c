//! What `report` and `status --json` tell a user who reviews a run.

use serde_json::json;

use crate::pty_session::PtySession;
use crate::test_project::*;

const REPORT_COMMANDS: [&str; 2] = ["report", "report --format markdown"];

/// Returns the output of `command`, without Markdown's escapes.
fn read_report(project: &TestProject, command: &str) -> String {
    project.run_tickoff(command).assert_exit_code(0).stdout.replace('\\', "")
}

#[test]
fn report_has_whole_titles_sections_diffstats_and_new_packages() {
    let title = format!("A: Add {}at last", "another word, ".repeat(100));
    let project = TestProject::new(&format!("## Storage\n\n- [ ] {title}\n"));
    project
        .commit_file("package.json", r#"{"dependencies":{"left-pad":"1"}}"#)
        .commit_file("old.txt", "one\ntwo\nthree\n")
        .set_agent_script(
            r#"echo '{"dependencies":{"left-pad":"2","zod":"3"}}' >package.json
            mv old.txt 'new name.txt'; printf '\0' >logo.bin
            finish_task 'SUMMARY: It uses zod.'"#,
        )
        .run_plan("--name fern --check true --setup true")
        .assert_exit_code(0);
    let year = jiff::Timestamp::now().strftime(" %Y-").to_string();
    for command in REPORT_COMMANDS {
        let text = read_report(&project, command);
        let facts = ["It uses zod.", "4 files, +2 -1", "zod (package.json)", "Storage", "$0.25"];
        for expected in facts.into_iter().chain([&title[3..], "fern", &year]) {
            assert_contains(&text, expected);
        }
        assert_lacks(&text, "left-pad");
    }
    let changes = &project.read_json_report()["tasks"][0]["changes"];
    assert_eq!(changes["new_dependencies"], json!([{"manifest": "package.json", "name": "zod"}]));
    assert_eq!(changes["files"][1], json!({"path": "logo.bin", "added": null, "deleted": null}));
    assert_eq!(changes["files"][2], json!({"path": "new name.txt", "added": 0, "deleted": 0}));
}

#[test]
fn questions_precede_failures_and_unproved_work_and_waiting_tasks_have_reasons() {
    let project = TestProject::new(
        "- [ ] A: Do A\n- [ ] B: Do B\n- [ ] C: Do C\n- [ ] D: Do D (depends on C)\n- [ ] E: Do E (depends on D)\n",
    );
    project
        .set_agent_script("if [ $id = C ]; then emit_result 'OUTCOME: blocked: Which port?'; else finish_task; fi")
        .run_plan("--order free --repairs 0 --check 'test ! -f B.txt'")
        .assert_exit_code(1);
    for command in REPORT_COMMANDS {
        let text = read_report(&project, command);
        let parts = ["Questions", "Which port?", "Failures", "check failed", "Unproved", "Tasks"];
        assert!(parts.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    }
    for command in ["status", "report", "report --format markdown"] {
        let text = read_report(&project, command);
        assert_contains(&text, "waits for C, which has a question");
        assert_contains(&text, "waits for D; C has a question");
    }
}

#[test]
fn answers_stay_with_their_questions_after_the_plan_is_finished() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("emit_result 'OUTCOME: blocked: Which port?'").run_plan("");
    project.run_tickoff("say A 'Use 8080.'").assert_exit_code(0);
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    let answers = &project.read_json_report()["tasks"][0]["answers"];
    assert_eq!(*answers, json!([{"question": "Which port?", "text": "Use 8080."}]));
    for command in REPORT_COMMANDS {
        let text = read_report(&project, command);
        assert!(text.find("Which port?").unwrap() < text.find("Use 8080.").unwrap(), "{text}");
    }
}

#[test]
fn status_prints_the_json_report_or_nothing() {
    let project = TestProject::new(&build_plan(1));
    assert_eq!(project.run_tickoff("status --json").assert_exit_code(0).stdout, "");
    project.run_plan("").assert_exit_code(0);
    let lines = project.run_tickoff("status --json").assert_exit_code(0).parse_json_lines();
    assert_eq!(lines, [project.read_json_report()]);
}

#[test]
fn report_is_complete_without_the_commits_that_it_names() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    project.run_shell(
        "git commit -q --amend -m Rewritten && git reflog expire --expire=now --all && git gc -q --prune=now",
    );
    assert_eq!(project.read_json_report()["tasks"][0]["changes"], json!(null));
    project.run_tickoff("diff A").assert_exit_code(2).assert_output_contains("no longer has");
}

#[test]
fn watch_follows_a_new_run_of_a_finished_plan() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    let screen = PtySession::open(&project, "tickoff watch");
    screen.wait_for_text("1/1 done");
    project.commit_file("plan.md", "- [x] A: Do A\n- [ ] B: Do B\n");
    project.run_plan("").assert_exit_code(0);
    screen.wait_for_text("2/2 done").wait_for_text("unchecked B Do B").send_keys("q");
}

#[test]
#[ignore = "needs scripts/test"]
fn one_failure_among_300_node_tests_keeps_its_message_location_and_log() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("limit", "300").commit_file(
        "a.test.js",
        "const { test } = require('node:test');
const limit = Number(require('node:fs').readFileSync('limit', 'utf8'));
for (let n = 1; n <= 300; n++) test(`case ${n}`, () => {
  require('node:assert').ok(n !== 151 || limit === 300, 'the limit changed\\nsecond line');
});
",
    );
    project
        .set_agent_script("echo 7 >limit; finish_task")
        .run_plan("--repairs 0 --check 'node --test'")
        .assert_exit_code(1);
    for command in ["status", "report", "report --format markdown", "log A"] {
        let text = read_report(&project, command);
        for expected in ["case 151 failed at a.test.js:4", "the limit changed", "second line"] {
            assert_contains(&text, expected);
        }
    }
    let report = project.read_json_report();
    let log_path = report["tasks"][0]["failure"]["log"].as_str().unwrap();
    assert_contains(&read_report(&project, "report"), log_path);
    let log = std::fs::read_to_string(log_path).unwrap();
    assert!(["case 150", "the limit changed", "case 300"].iter().all(|text| log.contains(text)));
}

#[test]
fn runs_that_start_in_the_same_second_are_reported_in_order() {
    let project = TestProject::new(&build_plan(8));
    for _ in 0..8 {
        project.run_plan("--once").assert_exit_code(0);
    }
    let report = project.read_json_report();
    for (index, task) in report["tasks"].as_array().unwrap().iter().enumerate() {
        assert_eq!(task["spans"][0]["runner"], index);
    }
}

#[test]
fn diffstat_omits_a_plan_directory_and_is_empty_for_a_commit_with_only_a_tick() {
    let project = TestProject::new("");
    for number in 1..=2 {
        let content = format!("---\nid: task-{number}\ntitle: Part {number}\nstatus: To Do\n---\n");
        project.commit_file(&format!("backlog/tasks/task-{number}.md"), &content);
    }
    project
        .set_agent_script(
            r#"if [ -e backlog.txt ]; then emit_result 'OUTCOME: unchanged: it exists'
            else echo one >backlog.txt; emit_result 'OUTCOME: done'; fi"#,
        )
        .run_tickoff("backlog --order file --no-check")
        .assert_exit_code(0);
    let tasks = &project.read_json_report()["tasks"];
    let expected = json!([{"path": "backlog.txt", "added": 1, "deleted": 0}]);
    assert_eq!(tasks[0]["changes"]["files"], expected);
    assert_eq!(tasks[1]["changes"]["file_count"], 0);
}

#[test]
fn a_change_of_the_time_zone_does_not_reorder_runs() {
    let mut project = TestProject::new(&build_plan(2));
    for (time_zone, name) in [("EAST-12", "first"), ("WEST12", "second")] {
        project.set_env("TZ", time_zone);
        project.run_plan(&format!("--once --name {name}")).assert_exit_code(0);
    }
    assert_eq!(project.read_json_report()["name"], "second");
}

#[test]
fn a_run_directory_with_a_later_local_time_precedes_newer_runs() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--once --name first").assert_exit_code(0);
    project.run_shell(
        r#"cd .git/tickoff/runs; name=$(ls); mv "$name" "9$name"
        second=$(date +%s); while [ "$(date +%s)" = "$second" ]; do sleep 0.05; done"#,
    );
    project.run_plan("--once --name second").assert_exit_code(0);
    assert_eq!(project.read_json_report()["name"], "second");
}
