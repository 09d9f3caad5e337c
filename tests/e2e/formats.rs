//! Opens the data that each release stored. `scripts/record-formats` records the samples.

use std::path::PathBuf;

use serde_json::Value;
use sha1::{Digest, Sha1};

use crate::test_project::*;

fn list_releases() -> Vec<PathBuf> {
    let dir = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats")).unwrap();
    dir.map(|release| release.unwrap().path()).collect()
}

/// Restores the sample `name` of each release that has it, and asserts that its report is unchanged.
fn restore_samples(name: &str) -> impl Iterator<Item = TestProject> {
    let mut releases = list_releases();
    releases.retain(|release| release.join(format!("{name}.txt")).exists());
    assert!(!releases.is_empty(), "no release has the sample {name}");
    releases.into_iter().map(move |release| {
        let sample = std::fs::read_to_string(release.join(format!("{name}.txt"))).unwrap();
        let project = TestProject::without_git("");
        let sample = sample
            .replace("/sample/project", project.directory.to_str().unwrap())
            .replace("/sample/home", project.home.to_str().unwrap());
        let parts: Vec<_> =
            sample.split("\n-- ").filter_map(|part| part.split_once(" --\n")).collect();
        unpack_sample(&project, &parts);

        let mut expected: Value = project.read_recording("report.json").parse().unwrap();
        expected.as_object_mut().unwrap().remove("at");
        let actual = project
            .run_tickoff("report --format json")
            .assert_exit_code(0)
            .parse_json_lines()
            .remove(0);
        assert_has_fields(&actual, &expected, &format!("{}/{name}", release.display()));
        project
    })
}

fn unpack_sample(project: &TestProject, parts: &[(&str, &str)]) {
    let digest = format!("{:x}", Sha1::digest(project.directory.to_str().unwrap()));
    let mut state = format!("../home/.local/state/tickoff/{digest:.10}");
    for (name, content) in parts {
        if let Some(path) = name.strip_prefix("files/") {
            if path.starts_with(".tickoff/") && !project.has_path(".tickoff") {
                project.run_shell(
                    "git worktree add -q --detach .tickoff/slot-1; echo '*' >.tickoff/.gitignore",
                );
            }
            project.write_file(path, content);
        } else if let Some(path) = name.strip_prefix("slot/") {
            project.write_file(&format!("../my project-tickoff-1/{path}"), content);
        } else if let Some(path) = name.strip_prefix("state/") {
            project.write_file(&format!("{state}/{path}"), content);
        } else {
            project.write_file(&format!("../out/{name}"), content);
        }
        if *name == "remote" {
            project.run_shell(
                r#"git init -q --bare ../origin.git; git remote add origin ../origin.git
                git -C ../origin.git fast-import --quiet <"$OUT/remote""#,
            );
        }
        if *name == "history" {
            project.run_shell(r#"git init -q -b main; git fast-import --quiet <"$OUT/history"; git reset -q --hard"#);
            state = ".git/tickoff".into();
        }
    }
    // A plan that is newer than the journal would count as edited after the run.
    project.run_shell("touch -t 200001010000 plan.md");
}

/// Asserts that `actual` has every field of `expected`. A later release may add fields.
#[track_caller]
fn assert_has_fields(actual: &Value, expected: &Value, location: &str) {
    match (actual, expected) {
        (_, Value::Object(fields)) => {
            for (name, field) in fields {
                assert_has_fields(&actual[name], field, &format!("{location}.{name}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            actual
                .iter()
                .zip(expected)
                .for_each(|(actual, expected)| assert_has_fields(actual, expected, location));
        }
        _ => assert_eq!(actual, expected, "{location}"),
    }
}

#[test]
fn an_unfinished_plan_resumes_with_its_saved_work_messages_skips_and_dependencies() {
    for project in restore_samples("unfinished") {
        project
            .run_tickoff("graph plan.md --no-infer --order free")
            .assert_exit_code(0)
            .assert_output_contains("after C");
        project
            .set_agent_script("rm -f broken; finish_task")
            .run_plan("--keep-going")
            .assert_output_contains("you have skipped B");
        assert_eq!(
            (project.read_agent_calls(), project.read_checkboxes()),
            ("C D F".into(), "x_xxxx".into())
        );
        assert_eq!(
            (project.read_file("C.txt"), project.read_file("E.txt")),
            ("half\nC\n".into(), "test\n".into())
        );
        for expected_text in ["take blue", "which colour?", "use port 8080"] {
            assert_contains(&project.read_recording("C.1.prompt"), expected_text);
        }
        assert_contains(&project.read_file("plan.md"), "Note: half is done");
        assert_eq!(project.list_saved_refs(), "");
    }
}

#[test]
fn pending_work_lands_after_its_approval_without_an_agent() {
    for project in restore_samples("pending") {
        project.run_tickoff("approve --all").assert_exit_code(0);
        assert_eq!(
            (project.read_agent_calls(), project.read_checkboxes()),
            ("".into(), "xx".into())
        );
        assert_eq!(project.read_file("B.txt"), "B\n");
    }
}

#[test]
fn a_landed_task_is_undone_by_its_trailer_with_the_recorded_check() {
    for project in restore_samples("unfinished") {
        project
            .commit_file("broken", "")
            .run_tickoff("undo A")
            .assert_exit_code(1)
            .assert_output_contains("the check failed");
        project.run_shell("git rm -q broken; git commit -qm Mend");
        project.run_tickoff("undo A").assert_exit_code(0);
        assert_eq!(
            (project.read_checkboxes(), project.has_path("A.txt")),
            ("______".into(), false)
        );
    }
}

#[test]
fn a_stored_graph_is_reused_unless_it_assumed_that_headings_are_barriers() {
    for project in restore_samples("graph") {
        if project.run_shell("cat .git/tickoff/plans/*/hints.json").contains("fingerprint") {
            project
                .run_tickoff("graph plan.md --no-infer")
                .assert_exit_code(0)
                .assert_output_contains("C Do C\n    after B: file order");
            let response = r#"{"tasks": [{"id": "A", "after": [], "files": ["a"], "minutes": 7},
                {"id": "B", "after": []}, {"id": "C", "after": [{"id": "A", "why": "uses its parser"}]}]}"#;
            let response = response.replace('"', "\\\"").replace('\n', "");
            project.set_role_script("planner", &format!("emit_result '{response}'"));
            project.run_tickoff("graph plan.md").assert_exit_code(0);
        }
        let previous_calls = project.read_agent_calls();
        let graph = project.run_tickoff("graph plan.md").assert_exit_code(0);
        graph
            .assert_output_contains("(7 min; a)")
            .assert_output_contains("uses its parser")
            .assert_output_contains("B Do B  (1 min)\n    after A");
        assert_eq!(project.read_agent_calls(), previous_calls);
    }
}

#[test]
fn a_stored_pause_still_applies() {
    for project in restore_samples("paused") {
        // Moves the end of the pause a century later, so that it has not expired.
        project.run_shell(
            r#"for file in .git/tickoff/pauses/*; do
            sed 's/"until":"20/"until":"21/' "$file" >../pause; mv ../pause "$file"; done"#,
        );
        project.spawn_tickoff("plan.md").wait_for_output("the usage limit is reached");
        assert_eq!(project.read_agent_calls(), "");
    }
}

#[test]
fn a_killed_agents_work_is_recovered_from_its_slot() {
    for project in restore_samples("killed-at-work") {
        project.run_plan("").assert_exit_code(0);
        assert_eq!(project.read_file("A.txt"), "half\nA\n");
    }
}

#[test]
fn a_killed_landing_is_finished_without_an_agent() {
    for project in restore_samples("killed-in-landing") {
        project.run_plan("").assert_exit_code(0);
        assert_eq!(project.read_file("plan.md"), "- [x] A: Do A\n  - Note: from the record\n");
        assert_eq!(
            (project.read_agent_calls(), project.list_saved_refs()),
            (String::new(), String::new())
        );
    }
}

#[test]
fn a_killed_fleets_work_is_fetched_from_the_remote() {
    for project in restore_samples("killed-in-a-fleet") {
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (project.read_agent_calls(), project.read_file("B.txt")),
            ("B".into(), "half\nB\n".into())
        );
        assert_eq!(project.run_shell("git ls-remote origin 'refs/tickoff/*'"), "");
    }
}

#[test]
fn a_killed_run_in_place_keeps_its_notes() {
    for project in restore_samples("killed-in-place") {
        project.run_plan("").assert_exit_code(0);
        assert_eq!(project.read_file("plan.md"), "- [x] A: Do A\n  - Note: from the record\n");
    }
}

#[test]
fn status_shows_a_stored_loop() {
    for project in restore_samples("loop") {
        project
            .run_tickoff("status")
            .assert_exit_code(0)
            .assert_output_contains("finished: loop, round 2 of 20");
    }
}

#[test]
fn every_released_setting_is_still_accepted() {
    for release in list_releases() {
        let read = |name| std::fs::read_to_string(release.join(name)).unwrap();
        let project = TestProject::new(&build_plan(2));
        let actual = project
            .write_file("tickoff.toml", read("tickoff.toml"))
            .run_plan("")
            .assert_exit_code(0)
            .parse_json_lines();
        let mut expected: Value = read("dry-run.json").parse().unwrap();
        // The name of the prompt file is a digest of its content, which may change.
        expected["command"][2] = actual[0]["command"][2].clone();
        assert_has_fields(&actual[0], &expected, "dry-run.json");
    }
}
