//! Plans in any location and encoding, and edits during a run.

use rustix::process::Signal;
use serde_json::json;

use crate::test_project::*;

#[test]
fn each_task_runs_once_and_only_its_checkbox_changes() {
    let text = "\u{feff}# Plän  \r\n\r\n- [ ] same  \r\n*\t[X] old\r\n- [ ] same  \r\n\t- 日本語";
    let encodings: [fn(&str) -> Vec<u8>; 2] =
        [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        let project = TestProject::new("");
        project.write_file("plan.md", encode(text)).run_shell("git commit -qam Plan");
        project.run_plan("--once").assert_exit_code(0);
        assert_eq!(
            std::fs::read(project.directory.join("plan.md")).unwrap(),
            encode(&text.replacen("[ ]", "[x]", 1))
        );
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            std::fs::read(project.directory.join("plan.md")).unwrap(),
            encode(&text.replace("[ ]", "[x]"))
        );
        assert_eq!(
            (project.read_agent_calls(), project.read_git_status()),
            ("1 3".into(), String::new())
        );
    }
}

#[test]
fn line_endings_that_git_converts_stay_converted() {
    let project = TestProject::new("");
    project
        .write_file("plan.md", "- [ ] a\r\n")
        .commit_file(".gitattributes", "*.md text eol=crlf\n")
        .run_shell("git commit -qam Plan");
    project.set_agent_script("finish_task 'NOTE: n'").run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.read_file("plan.md"), project.read_git_status()),
        ("- [x] a\r\n  - Note: n\r\n".into(), String::new())
    );
}

#[test]
fn a_tick_that_cannot_be_written_stops_the_run_and_is_made_by_the_next() {
    let project = TestProject::new("");
    project
        .write_file("../elsewhere/plan.md", build_plan(2))
        .write_script(".git/hooks/post-merge", "mv ../elsewhere ../away");
    project
        .run_tickoff("../elsewhere/plan.md")
        .assert_exit_code(1)
        .assert_output_contains("the next run will tick it");
    project.run_shell("mv ../away ../elsewhere; rm .git/hooks/post-merge");
    project.run_tickoff("../elsewhere/plan.md").assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_commit_subjects()),
        ("A B".into(), "Start|Do A|Do B".into())
    );
}

#[test]
fn bracketed_dates_links_and_footnotes_are_not_tasks() {
    let others = "- [2026-03-01] Met\n- [x](https://example.com)\n- [^1] A footnote\n";
    let project = TestProject::new(&format!("{others}{}", build_plan(2)));
    project.run_plan("").assert_exit_code(0).assert_output_contains("2 open tasks");
    assert_eq!(project.read_file("plan.md"), format!("{others}- [x] A: Do A\n- [x] B: Do B\n"));
}

#[test]
fn an_untracked_plan_stays_untracked() {
    let project = TestProject::new("");
    project
        .write_file("mine.md", format!("Use tabs.\n\n{}", build_plan(2)))
        .run_tickoff("mine.md")
        .assert_exit_code(0);
    assert_eq!(
        (project.read_git_status(), project.read_file("mine.md").matches("[x]").count()),
        ("?? mine.md".into(), 2)
    );
    assert_contains(&project.read_recording("A.1.instructions"), "Use tabs.");
}

#[test]
fn a_tick_that_a_kill_prevented_is_written_at_the_next_start() {
    let project = TestProject::new("");
    project.write_file("mine.md", build_plan(1));
    project.write_script(
        ".git/hooks/post-merge",
        r#"echo $$ >"$OUT/hook.pid"; until test -f "$OUT/go"; do sleep 0.02; done"#,
    );
    let process = project.set_agent_script("finish_task 'NOTE: n'").spawn_tickoff("mine.md");
    project.wait_for_pid("hook.pid");
    process.send_signal(Signal::KILL).wait();
    project.write_file("../out/go", "").run_tickoff("mine.md").assert_exit_code(0);
    assert_eq!(
        (project.read_file("mine.md"), project.read_agent_calls()),
        ("- [x] A: Do A\n  - Note: n\n".into(), "A".into())
    );

    project.write_file("mine.md", build_plan(1)).run_tickoff("mine.md").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A A", "a box that the user unticks is open again");
}

#[test]
fn a_linked_plan_is_ticked_and_stays_a_link() {
    for target in ["docs/real.md", "../outside.md"] {
        let project = TestProject::new("");
        project.write_file(target, build_plan(1)).run_shell(&format!(
            "chmod 640 {target}; ln -sf {target} plan.md; git add -A; git commit -qm Link"
        ));
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (project.read_checkboxes(), project.read_git_status()),
            ("x".into(), String::new())
        );
        project.run_shell("test -L plan.md");
    }
}

#[test]
fn edits_during_a_run_take_effect() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(r#"[ $id = A ] && printf -- '- [ ] N: New\n- [ ] A: Do A\n- [ ] B: Do B better\n' >"$REPO/plan.md"; finish_task"#);
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_file("plan.md"), "- [x] N: New\n- [x] A: Do A\n- [x] B: Do B better\n");
    assert_eq!(
        (project.read_agent_calls(), project.read_git_status()),
        ("A N B".into(), " M plan.md".into())
    );
    assert_eq!(
        project.run_shell("git show HEAD:plan.md"),
        "- [x] A: Do A\n- [ ] B: Do B\n- [ ] C: Do C"
    );
}

#[test]
fn a_free_worker_takes_a_new_task_while_another_runs() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"if [ $id = A ]; then echo '- [ ] B: New' >>"$REPO/plan.md"; wait_until has_landed B.txt; fi; finish_task"#);
    project.run_plan("-j 2 --order free").assert_exit_code(0);
}

#[test]
fn the_agent_of_a_reworded_task_receives_the_new_text() {
    let project = TestProject::new("- [ ] A: Paint the shed red\n");
    project
        .set_agent_script(r#"echo '- [ ] A: Paint the shed blue' >"$REPO/plan.md"; finish_task"#)
        .run_plan("")
        .assert_exit_code(0);
    assert_contains(&project.read_recording("A.2.prompt"), "shed blue");
    assert_eq!(project.read_commit_subjects(), "Start|Paint the shed blue");
}

#[test]
fn a_running_task_that_is_deleted_does_not_land() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script(r#"echo 'Nothing.' >"$REPO/plan.md"; finish_task"#)
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("no longer in the plan");
    assert_eq!(
        (project.read_commit_subjects(), project.read_saved_file("A.txt")),
        ("Start".into(), "A".into())
    );
    project.write_file("plan.md", "- [x] Other\n");
    project.run_plan("").assert_exit_code(0).assert_output_contains("which is not an open task");
}

#[test]
fn a_plan_that_becomes_invalid_during_a_run_starts_no_more_tasks() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script(r#"echo '- [ ] C: c ⛔ nowhere' >>"$REPO/plan.md"; finish_task"#)
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("nowhere");
    assert_eq!(project.read_checkboxes(), "x__");
}

#[test]
fn a_heading_task_is_one_session_and_parents_are_ticked() {
    let project = TestProject::new(
        "# Plan\n- [ ] 1. Parent\n  - [ ] 1.1 Child\n## Task 2: Steps\n- [ ] one\n- [ ] two\n",
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("xxxx".into(), "1.1 2".into())
    );
    assert_contains(&project.read_recording("1.1.1.prompt"), "1. Parent");
}

#[test]
fn task_headings_without_checkboxes_prevent_a_finished_status() {
    TestProject::new("# Plan\n## Task 1: a\n")
        .run_plan("")
        .assert_exit_code(2)
        .assert_output_contains("line 2");
    TestProject::new("# Plan\n## Task 1: a\n- [ ] x\n## Task 2: b\n")
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("not finished");
}

#[test]
fn open_work_that_is_not_run_prevents_a_finished_status() {
    let project = TestProject::new("- [ ] A: Do A\n- [-] B: In progress\n- ⬜ Add login\n");
    let output = project.run_plan("");
    output.assert_exit_code(1).assert_output_contains("2 lines of open work cannot be run (2, 3)");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn what_the_plan_excludes_does_not_prevent_a_finished_status() {
    let project = TestProject::new("- [ ] A: Do A\n- [ ] ~~B: Do B~~\n## Ideas\n- [ ] C: Do C\n");
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("2 lines of the plan will not be run")
        .assert_output_contains("none is left");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn a_file_without_tasks_is_an_error_that_names_the_cause() {
    let project = TestProject::new("");
    for (name, content, cause) in [
        ("empty.md", "\n", "the file is empty"),
        ("prose.md", "# Plan\n- Add login\n", "no line is a Markdown checkbox"),
        ("tasks.yaml", "tasks:\n  - name: Add login\n", ".yaml file is in an unknown format"),
        ("gsd.md", "<task><name>Add login</name></task>\n", "line 1: an XML `<task>`"),
    ] {
        project.write_file(name, content);
        project.run_tickoff(name).assert_exit_code(2).assert_output_contains(cause);
        project.run_tickoff(&format!("{name} --dry-run")).assert_output_contains(cause);
    }
}

#[test]
fn a_dry_run_accounts_for_every_checkbox_and_changes_nothing() {
    let project = TestProject::new("- [x] T1 a\n- [ ] T2 b\n  - [ ] T3 c\n- [~] d\n");
    let shown = project
        .run_plan("--dry-run --json -m big -- --add-dir x")
        .assert_exit_code(0)
        .parse_json_lines()
        .remove(0);
    let expected = json!([
        {"id": "T1", "title": "T1 a", "line": 1, "done": true, "manual": false, "after": [], "boxes": [1]},
        {"id": "T3", "title": "T3 c", "line": 3, "done": false, "manual": false, "after": ["T1"], "boxes": [3, 2]},
    ]);
    assert_eq!((&shown["tasks"], &shown["ignored"][0]["line"]), (&expected, &json!(4)));
    project
        .run_plan("--dry-run -m big -- --add-dir x")
        .assert_exit_code(0)
        .assert_output_contains("T3 c")
        .assert_output_contains("`[~]`")
        .assert_output_contains("--model big --add-dir x");
    assert!(!project.has_path(".git/tickoff") && project.read_agent_calls().is_empty());
}

/// The corpus is third-party text, so it is not in this repository.
#[test]
#[ignore = "needs TICKOFF_PLAN_CORPUS"]
fn corpus_of_real_plans_reads_as_labelled() {
    let corpus = std::path::PathBuf::from(std::env::var_os("TICKOFF_PLAN_CORPUS").unwrap());
    let labels: serde_json::Map<_, _> =
        serde_json::from_slice(&std::fs::read(corpus.join("expected.json")).unwrap()).unwrap();
    assert!(!labels.is_empty());
    let project = TestProject::without_git("");
    for (name, label) in labels {
        project.write_file("plan.md", std::fs::read(corpus.join("files").join(&name)).unwrap());
        let shown =
            project.run_plan("--dry-run --json").assert_exit_code(0).parse_json_lines().remove(0);
        let list = |value: &serde_json::Value| value.as_array().cloned().unwrap_or_default();
        let sorted = |mut lines: Vec<serde_json::Value>| {
            lines.sort_by_key(serde_json::Value::as_u64);
            lines
        };
        let tasks = list(&shown["tasks"]);
        let ignored = list(&shown["ignored"])
            .into_iter()
            .filter(|ignored| !ignored["why"].to_string().contains("task heading"));
        let found = tasks
            .iter()
            .flat_map(|task| list(&task["boxes"]))
            .chain(ignored.map(|ignored| ignored["line"].clone()));
        let expected =
            ["open_lines", "done_lines", "odd_lines"].map(|kind| list(&label[kind])).concat();
        assert_eq!(sorted(found.collect()), sorted(expected), "{name}");
        if let Some(lines) = label["task_lines"].as_array() {
            let open =
                tasks.iter().filter(|task| task["done"] == false).map(|task| task["line"].clone());
            assert_eq!(&open.collect::<Vec<_>>(), lines, "{name}");
        }
    }
}
