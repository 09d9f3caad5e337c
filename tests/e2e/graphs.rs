//! The inferred graph, `needs`, and the commands `graph` and `plan`.

use serde_json::json;

use crate::conflicts::wait_for_agents;
use crate::test_project::*;

/// Sets the planner's response. Each entry is an id, its dependencies, a file and minutes.
fn set_planner_graph(project: &TestProject, entries: &[(&str, &[&str], &str, u32)]) {
    let entry = |(id, after, file, minutes): &(&str, &[&str], &str, u32)| {
        let after: Vec<_> =
            after.iter().map(|id| json!({"id": id, "why": format!("uses \"{id}\"")})).collect();
        json!({"id": id, "after": after, "files": [file], "minutes": minutes})
    };
    let answer = json!({"tasks": entries.iter().map(entry).collect::<Vec<_>>()});
    set_planner_response(project, &format!("Here {{it}} is:\n```json\n{answer:#}\n```"));
}

fn set_planner_response(project: &TestProject, message: &str) {
    let text = json!(message).to_string();
    project.write_file("../out/answer", &text[1..text.len() - 1]);
    project.set_role_script("planner", r#"touch vandalism; emit_result "$(cat "$OUT/answer")""#);
}

fn list_task_calls(project: &TestProject) -> String {
    project
        .read_agent_calls()
        .replace("planner", "")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn count_planner_calls(project: &TestProject) -> usize {
    project.read_agent_calls().matches("planner").count()
}

/// Makes the planner answer each `<task>` of its prompt with no dependencies.
fn set_planner_without_edges(project: &TestProject) {
    project.set_role_script(
        "planner",
        r#"entries=$(grep -Eo '<task id=.?"[A-Z0-9]*' "$OUT/planner.1.prompt" | sed 's/.*"\(.*\)/{\\"id\\":\\"\1\\",\\"after\\":[]}/')
        echo "$entries" | wc -l >>"$OUT/batch_sizes"
        emit_result "{\\\"tasks\\\":[$(echo "$entries" | paste -sd, -)]}""#,
    );
}

fn read_batch_sizes(project: &TestProject) -> String {
    Vec::from_iter(project.read_recording("batch_sizes").split_whitespace()).join(" ")
}

const THREE_SECTIONS: &str =
    "## One\n- [ ] A: Do A\n## Two\n- [ ] B: Do B\n## Three\n- [ ] C: Do C\n";

/// Returns a project with `THREE_SECTIONS` and a stored graph, whose only edge is a gate before C.
fn create_project_with_gate() -> TestProject {
    let project = TestProject::new(THREE_SECTIONS);
    let tasks =
        ["A", "B", "C"].map(|id| json!({"id": id, "after": [], "files": [id], "minutes": 2}));
    let response = json!({"tasks": tasks, "gates": [{"id": "S3", "why": "a freeze"}]});
    set_planner_response(&project, &response.to_string());
    project.run_tickoff("graph plan.md").assert_output_contains("after B: a gate: a freeze");
    project
}

const WAIT_FOR_GRAPH: &str = r#"wait_until sh -c 'ls "$REPO"/.git/tickoff/plans/*/hints.json'"#;

#[test]
fn a_plain_plan_runs_the_longest_chain_first_and_serializes_tasks_that_share_files() {
    let project = TestProject::new(&build_plan(5));
    set_planner_graph(
        &project,
        &[
            ("A", &[], "a", 1),
            ("B", &[], "b", 5),
            ("C", &[], "c", 2),
            ("D", &["C"], "d", 9),
            ("E", &[], "a", 30),
        ],
    );
    // The first task runs until the only other agent has finished every task that is ready.
    project.set_agent_script("[ $id = A ] && wait_until has_landed B.txt; finish_task");
    project
        .run_plan("-j 2")
        .assert_exit_code(0)
        .assert_output_contains("inferred the dependencies of 5 tasks");
    assert_eq!((list_task_calls(&project), count_planner_calls(&project)), ("A C D B E".into(), 1));
    assert_contains(&project.read_recording("planner.1.args"), "--tools\nRead,Grep,Glob\n");
    assert_contains(
        &project.read_recording("C.1.prompt"),
        r"end with `needs`, not `blocked`:\n- B (line 2): Do B\n- A (line 1): Do A",
    );
    assert!(!project.has_path("vandalism") && !project.has_path(".tickoff"));
}

#[test]
fn the_graph_stays_cached_through_ticks_and_notes_until_a_task_changes() {
    let project = TestProject::new(&build_plan(6));
    set_planner_graph(&project, &["A", "B", "C", "D", "E", "F"].map(|id| (id, &[][..], id, 1)));
    project.set_agent_script(&format!("{WAIT_FOR_GRAPH}; finish_task 'NOTE: so'"));
    project.run_plan("-j 2 -n 2").assert_exit_code(0);
    project.run_tickoff("graph plan.md").assert_exit_code(0).assert_output_contains("-j 4: 4.0x");
    assert_eq!(count_planner_calls(&project), 1);
    project.write_file("plan.md", project.read_file("plan.md").replace("Do F", "Do more"));
    project.run_tickoff("graph plan.md --no-infer").assert_output_contains("after E: file order");
    project.run_tickoff("graph plan.md").assert_output_lacks("file order");
    assert_eq!(count_planner_calls(&project), 2);
}

#[test]
fn tasks_under_later_headings_start_while_the_first_runs() {
    let project = TestProject::new(THREE_SECTIONS);
    set_planner_without_edges(&project);
    project.set_agent_script("[ $id = A ] && wait_until has_landed C.txt; finish_task");
    project.run_plan("-j 2").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do B|Do C|Do A");
    assert_contains(&project.read_recording("C.1.prompt"), "- A (line 2): Do A");
}

#[test]
fn a_gate_holds_even_with_keep_going() {
    let project = create_project_with_gate();
    project.set_agent_script(
        "if [ $id = A ]; then wait_until has_landed B.txt; emit_result 'OUTCOME: blocked: no'; else finish_task; fi",
    );
    project.run_plan("-j 3 -k").assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "_x_");
    assert_lacks(&project.read_agent_calls(), "C");
}

#[test]
fn the_graph_is_printed_as_json() {
    let output = create_project_with_gate().run_tickoff("graph plan.md --format json");
    let graph: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    let create_edge = |index: usize| {
        let task = &graph["tasks"][index];
        json!({"id": task["id"], "key": task["key"], "kind": "gate", "why": "a freeze", "includes_earlier": false})
    };
    let expected_task = json!({
        "id": "C", "key": "c-do-c-3369cfb88e", "title": "C: Do C", "line": 6, "manual": false, "inferred": true,
        "minutes": 2, "critical_path_minutes": 2, "files": ["C"], "after": [create_edge(0), create_edge(1)],
    });
    assert_eq!(graph["tasks"][2], expected_task);
    assert_eq!(graph["gates"], json!([{"before": "C", "why": "a freeze"}]));
    assert_eq!(graph["forecast"][0], json!({"jobs": 2, "speedup": 1.5}));
}

#[test]
fn a_task_that_started_too_early_under_another_heading_runs_again() {
    for reply in ["needs: A", "unchanged: no A"] {
        let project = TestProject::new(THREE_SECTIONS);
        set_planner_without_edges(&project);
        project.set_agent_script(&format!(
            r#"[ $id = A ] && wait_until grep -q deferred "$REPO"/.git/tickoff/runs/*/journal.jsonl
            if [ $id = C -a ! -f A.txt ]; then emit_result 'OUTCOME: {reply}'; else finish_task; fi"#
        ));
        project.run_plan("-j 3").assert_exit_code(0).assert_output_contains("deferred C");
        assert!(project.has_path("C.txt"), "{reply}");
    }
}

#[test]
fn a_task_waits_for_a_later_task_that_the_planner_names() {
    let project = TestProject::new(THREE_SECTIONS);
    set_planner_graph(&project, &[("A", &[], "a", 1), ("B", &["C"], "b", 1), ("C", &[], "c", 1)]);
    project.set_agent_script(
        "case $id in A) wait_until has_landed B.txt ;; B) ls C.txt ;; esac && finish_task",
    );
    project.run_plan("-j 3").assert_exit_code(0);
    assert_eq!(list_task_calls(&project), "A C B");
}

#[test]
fn a_long_plan_is_inferred_in_batches_and_an_added_task_alone() {
    let plan: String = (1..=250).map(|number| format!("- [ ] T{number}: Work\n")).collect();
    let project = TestProject::new(&plan);
    set_planner_without_edges(&project);
    project.run_tickoff("graph plan.md").assert_exit_code(0).assert_output_lacks("file order");
    assert_eq!(read_batch_sizes(&project), "50 50 50 50 50");
    assert_eq!(project.run_shell("ls .git/tickoff/runs/*/graph*.jsonl").lines().count(), 5);

    project.write_file("plan.md", format!("- [ ] N: New\n{plan}"));
    project.run_tickoff("graph plan.md").assert_exit_code(0).assert_output_lacks("file order");
    assert_eq!(read_batch_sizes(&project), "50 50 50 50 50 1");
}

#[test]
fn every_task_that_is_added_during_a_run_is_inferred() {
    let project = TestProject::new(&build_plan(3));
    set_planner_without_edges(&project);
    project
        .set_agent_script(&format!("case $id in A | B) {WAIT_FOR_RELEASE} ;; esac; finish_task"));
    let process = project.spawn_tickoff("plan.md -j 3");
    process.wait_for_output("landed C");
    for id in ["D", "E", "F", "G"] {
        project.run_shell(&format!("echo '- [ ] {id}: Do {id}' >>plan.md"));
        process.wait_for_output(&format!("landed {id}"));
    }
    project.release_agent();
    process.wait().assert_exit_code(0);
    assert_eq!(read_batch_sizes(&project), "3 1 1 1 1");
}

#[test]
fn a_refresh_that_fails_keeps_the_previous_graph() {
    let project = create_project_with_gate();
    set_planner_response(&project, "They are all independent.");
    project
        .run_tickoff("graph plan.md --refresh")
        .assert_output_contains("keeping the previous graph")
        .assert_output_contains("after B: a gate: a freeze");
}

#[test]
fn the_planner_does_not_see_the_tasks_that_a_tracker_excludes() {
    let project = TestProject::new(&build_plan(1));
    let stories = [("A", "open"), ("X", "deferred"), ("B", "open"), ("C", "open")]
        .map(|(id, status)| json!({"id": id, "title": format!("Do {id}"), "status": status, "passes": false}));
    project.commit_file("prd.json", &json!({"userStories": stories}).to_string());
    set_planner_without_edges(&project);
    project.set_agent_script("[ $id = A ] && wait_until has_landed C.txt; finish_task");
    project.run_tickoff("prd.json -j 3").assert_exit_code(1).assert_output_contains("landed A");
    project.run_tickoff("graph prd.json").assert_exit_code(0);
    assert_eq!(read_batch_sizes(&project), "3");
    assert_lacks(&project.read_recording("planner.1.prompt"), "Do X");
}

#[test]
fn tasks_that_are_added_to_a_waiting_run_run_in_parallel() {
    let project = TestProject::new(&build_plan(1));
    set_planner_without_edges(&project);
    project.set_agent_script("[ $id = T1 ] && wait_until has_landed T3.txt; finish_task");
    let process = project.spawn_tickoff("plan.md -j 3 --wait -n 4");
    process.wait_for_output("landed A");
    for id in ["T1", "T2", "T3"] {
        project.run_tickoff(&format!("add '{id}: Work'")).assert_exit_code(0);
    }
    process.wait().assert_exit_code(0);
    assert_eq!(read_batch_sizes(&project), "3");
}

#[test]
fn a_written_graph_crosses_headings_without_another_planner() {
    let project = create_project_with_gate();
    project.run_tickoff("graph plan.md --write").assert_exit_code(0);
    assert_contains(&project.read_file("plan.md"), "C: Do C\n  - _Depends: A, B_\n");
    project.set_agent_script("[ $id = A ] && wait_until has_landed B.txt; finish_task");
    project.run_plan("-j 3").assert_exit_code(0);
    assert_eq!(count_planner_calls(&project), 1);
}

#[test]
fn two_terminals_share_one_planner_session() {
    let project = TestProject::new(&build_plan(3));
    set_planner_graph(&project, &["A", "B", "C"].map(|id| (id, &[][..], id, 1)));
    project.set_agent_script("[ $id = A ] && wait_until has_landed C.txt; finish_task");
    for terminal in [(); 3].map(|()| project.spawn_tickoff("plan.md")) {
        terminal.wait().assert_exit_code(0);
    }
    assert_eq!(count_planner_calls(&project), 1);
}

#[test]
fn no_planner_starts_if_it_could_not_change_the_order() {
    let declared = "- [ ] A: a\n- [ ] B: b _Depends: A_\n- [ ] C: c _Depends: none_\n";
    let phases = "## One\n- [ ] a\n## Two\n- [ ] b\n## Three\n- [ ] c\n";
    for (plan, arguments) in [
        (&*build_plan(4), ""),
        (&build_plan(4), "-j 4 --order file"),
        (&build_plan(2), "-j 4"),
        (declared, "-j 4"),
        (phases, "-j 4 --order phases"),
    ] {
        let project = TestProject::new(plan);
        project.run_plan(arguments).assert_exit_code(0);
        assert_eq!(count_planner_calls(&project), 0, "{plan}");
    }
}

#[test]
fn a_planner_that_is_no_longer_needed_is_terminated() {
    let project = TestProject::new(&build_plan(3));
    project
        .set_role_script("planner", "block_forever")
        .set_agent_script(r#"wait_until test -s "$OUT/planner.pid"; finish_task"#);
    project.run_plan("-j 2").assert_exit_code(0);
    assert!(!is_alive(project.wait_for_pid("planner.pid")));
}

#[test]
fn a_cyclic_unknown_or_unparsable_response_falls_back_to_file_order() {
    for answer in [
        r#"{"tasks": [{"id": "A", "after": ["C"]}, {"id": "B", "after": ["B"]}, {"id": "C", "after": ["A"]}]}"#,
        r#"{"tasks": [{"id": "A", "after": []}, {"id": "B", "after": ["Z"]}, {"id": "C", "after": []}]}"#,
        r#"{"tasks": [{"id": "A", "after": []}, {"id": "B"}, {"id": "C", "after": []}, {"id": "C", "after": []}]}"#,
        "They are all independent.",
    ] {
        let project = TestProject::new(&build_plan(3));
        set_planner_response(&project, answer);
        project.set_agent_script(&format!(
            "{WAIT_FOR_GRAPH}; case $id in B) ls A.txt ;; C) ls B.txt ;; esac && finish_task"
        ));
        project.run_plan("-j 3").assert_exit_code(0);
        assert_eq!(list_task_calls(&project), "A B C", "{answer}");
    }
    let project = TestProject::new(&build_plan(3));
    project
        .set_role_script("planner", "exit 1")
        .run_tickoff("graph plan.md")
        .assert_output_contains("using file order")
        .assert_output_contains("after B: file order");
}

#[test]
fn a_task_with_a_missing_edge_is_deferred_and_then_lands_for_every_agent_outcome() {
    for too_early in [
        "emit_result 'OUTCOME: needs: A'",
        "emit_result 'OUTCOME: blocked: no A'",
        "emit_result 'OUTCOME: unchanged: no A'",
        "finish_task",
    ] {
        let project = TestProject::new(&build_plan(3));
        set_planner_graph(&project, &["A", "B", "C"].map(|id| (id, &[][..], id, 1)));
        project.set_agent_script(&format!(
            r#"[ $id = A ] && wait_until grep -q deferred "$REPO"/.git/tickoff/runs/*/journal.jsonl
            if [ $id = B -a ! -f A.txt ]; then {too_early}; else finish_task; fi"#
        ));
        project
            .run_plan("-j 3 --repairs 0 --check 'test ! -f B.txt -o -f A.txt'")
            .assert_exit_code(0)
            .assert_output_contains("deferred B");
        assert_eq!(
            (project.has_path("B.txt"), project.read_file("plan.md").contains("Note")),
            (true, false),
            "{too_early}"
        );
    }
}

#[test]
fn a_question_from_a_task_ahead_of_file_order_is_shown_at_once_and_asked_once() {
    for (reply, expected_calls) in
        [("OUTCOME: blocked: 5.0 or 6.0?", "A B C"), ("Is it 5.0 or 6.0?", "A B B C")]
    {
        let project = TestProject::new(&build_plan(3));
        set_planner_graph(&project, &["A", "B", "C"].map(|id| (id, &[][..], id, 1)));
        project.set_agent_script(&format!(
            "case $id in A) {WAIT_FOR_RELEASE}; finish_task ;; B) emit_result '{reply}' ;; *) finish_task ;; esac"
        ));
        let process = project.spawn_tickoff("plan.md -j 2");
        process.wait_for_output("landed C");
        let status =
            project.run_tickoff("status").assert_output_contains("Needs you (1)\n  blocked B");
        status.assert_output_contains("5.0 or 6.0?");
        project.release_agent();
        process.wait().assert_exit_code(1);
        assert_eq!(
            (list_task_calls(&project), project.read_checkboxes()),
            (expected_calls.into(), "x_x".into())
        );
    }
}

#[test]
fn the_blocking_reason_of_a_task_ahead_of_file_order_is_shown_until_it_runs_again() {
    let project = TestProject::new(&build_plan(3));
    set_planner_graph(&project, &["A", "B", "C"].map(|id| (id, &[][..], id, 1)));
    project.set_agent_script(&format!(
        r#"[ $id = A ] && {{ {WAIT_FOR_RELEASE}; }}
        if [ $id = B -a ! -f A.txt ]; then emit_result 'OUTCOME: blocked: I need a key'; else finish_task; fi"#
    ));
    let process = project.spawn_tickoff("plan.md -j 2");
    process.wait_for_output("deferred B");
    project
        .run_tickoff("status")
        .assert_output_contains("Needs you (1)\n  deferred B Do B\n    I need a key")
        .assert_output_contains("tickoff say B");
    project.run_tickoff("status --brief").assert_output_lacks("I need a key");
    project.release_agent();
    process.wait().assert_exit_code(0);
    project.run_tickoff("status").assert_output_lacks("Needs you");
}

#[test]
fn a_fresh_repair_session_does_not_list_a_landed_task_as_open() {
    let project = TestProject::new(&build_plan(3));
    set_planner_graph(&project, &["A", "B", "C"].map(|id| (id, &[][..], id, 1)));
    project.set_agent_script(
        r#"case $id$attempt in
          A1) wait_until test -f "$OUT/B.1.prompt" ;;
          B1) wait_until has_landed A.txt; emit_tool_call Write 170000 ;;
          B2) touch fixed ;;
        esac; finish_task"#,
    );
    project.run_plan("-j 2 --check 'test ! -f B.txt -o -f fixed'").assert_exit_code(0);
    assert_contains(&project.read_recording("B.1.prompt"), "A (line 1)");
    assert_contains(&project.read_recording("B.2.prompt"), "Your task (B");
    assert_lacks(&project.read_recording("B.2.prompt"), "A (line 1)");
}

#[test]
fn needs_overrides_file_order_and_persists_across_runs() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script("[ $id = C ] && exit 1; if [ $id = A ]; then echo half >>A.txt; emit_result 'OUTCOME: needs: Task C, for its table'; else finish_task; fi");
    project
        .run_plan("--retries 0")
        .assert_exit_code(1)
        .assert_output_contains("deferred A it needs Task C");
    project
        .run_tickoff("graph plan.md --no-infer")
        .assert_output_contains("after C: an agent found that it has to wait");
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_file("A.txt")),
        ("A B C C A".into(), "half\nA\n".into())
    );
}

#[test]
fn an_unsatisfiable_need_blocks_the_task() {
    for (need, calls) in [("Z", "A"), ("A", "A"), ("B", "A"), ("line 3", "A A")] {
        let project = TestProject::new("- [ ] A: a\n- [ ] B: b (depends on A)\n- [x] C: c\n");
        project
            .set_agent_script(&format!("emit_result 'OUTCOME: needs: {need}'"))
            .run_plan("")
            .assert_exit_code(1)
            .assert_output_contains("not a task that it can wait for");
        assert_eq!(project.read_agent_calls(), calls, "{need}");
    }
}

#[test]
fn the_graph_is_drawn_with_its_reasons_and_keeps_phases_and_declared_dependencies() {
    let project = TestProject::new(
        "- [ ] A: a\n- [ ] B: \"b\"]<i>\\\n- [ ] C: c _Depends: A_\n\n## Then\n\n- [ ] D: d\n",
    );
    set_planner_graph(
        &project,
        &[("A", &[], "a", 2), ("B", &["A"], "b", 2), ("C", &["B"], "c", 2), ("D", &[], "d", 2)],
    );
    assert_eq!(
        project
            .run_tickoff("graph plan.md --order phases")
            .assert_exit_code(0)
            .assert_output_contains("$0.25")
            .stdout,
        "plan.md: 4 open tasks\nA a  (2 min; a)\nB \"b\"]<i>\\  (2 min; b)\n    after A: inferred: uses \"A\"\n\
         C c  (2 min; c)\n    after A: stated in the plan\n    after B: inferred: uses \"B\"\n\
         D d  (2 min; d)\n    after A: an earlier phase\n    after B: an earlier phase\n    after C: an earlier phase\n\n\
         Speed-up to expect, with the estimated sizes: -j 2: 1.0x, -j 3: 1.0x, -j 4: 1.0x, -j 8: 1.0x, -j 16: 1.0x\n"
    );
    project
        .run_tickoff("graph plan.md --format mermaid")
        .assert_output_contains("t1[\"B #34;b#34;#93;#60;i#62;#92;\"]")
        .assert_output_contains("t0 -->|\"stated in the plan\"| t2");
    project
        .run_tickoff("graph plan.md --format dot")
        .assert_output_contains(r#"t1 [label="B \"b\"]<i>\\"];"#)
        .assert_output_contains("t0 -> t2 [label=");
    assert_eq!(
        (count_planner_calls(&project), project.read_git_status(), project.has_path(".tickoff")),
        (1, String::new(), false)
    );
}

#[test]
fn written_dependencies_count_as_declared_dependencies() {
    let project = TestProject::new(
        "\u{feff}- [x] Zero\r\n- [ ] One\r\n- [ ] Two\r\n\t- Detail\r\n- [ ] Three\r\n",
    );
    set_planner_graph(
        &project,
        &[("2", &["1"], "a", 4), ("3", &[], "b", 1), ("4", &["3"], "c", 1)],
    );
    project
        .run_tickoff("graph plan.md --write")
        .assert_exit_code(0)
        .assert_output_contains("declares the dependencies of 3 tasks");
    assert_eq!(
        project.read_file("plan.md"),
        "\u{feff}- [x] Zero\r\n- [ ] T2: One\r\n  - _Depends: none_\r\n- [ ] T3: Two\r\n\t- Detail\r\n\t- _Depends: none_\r\n- [ ] T4: Three\r\n  - _Depends: T3_\r\n"
    );
    project
        .run_tickoff("graph plan.md --write")
        .assert_exit_code(0)
        .assert_output_contains("after T3: stated")
        .assert_output_contains("4 min")
        .assert_output_contains("the plan is unchanged");
    project.run_plan("-j 2").assert_exit_code(0);
    assert_eq!(
        (count_planner_calls(&project), project.run_shell("git log -1 --format=%s -- T2.txt")),
        (1, "One".into())
    );
}

#[test]
fn dependencies_are_not_written_while_saved_work_exists() {
    let project = TestProject::new("- [ ] a\n- [ ] b\n");
    set_planner_graph(&project, &[("1", &[], "a", 1), ("2", &[], "b", 1)]);
    project
        .set_agent_script("touch half; emit_result 'OUTCOME: blocked: no'")
        .run_plan("")
        .assert_exit_code(1);
    project
        .run_tickoff("graph plan.md --write")
        .assert_exit_code(2)
        .assert_output_contains("are running or have saved work");
    assert_eq!(project.read_git_status(), "");
}

#[test]
fn a_plan_is_written_for_a_goal_and_never_over_a_file() {
    let project = TestProject::new(&build_plan(1));
    project
        .run_tickoff("plan 'Add sums'")
        .assert_exit_code(2)
        .assert_output_contains("plan.md exists");
    project
        .run_tickoff("plan 'Add sums' -o none/new.md")
        .assert_exit_code(2)
        .assert_output_contains("cannot write");
    let draft = |first: &str| {
        format!(
            r"emit_result 'Sure.\n<plan>\n# Sums\n\n- [ ] T1: Add _Depends: {first}_\n- [ ] T2: Test\n</plan>'"
        )
    };
    project
        .set_role_script("planner", &draft("T9"))
        .run_tickoff("plan 'Add sums' -o new.md")
        .assert_exit_code(1)
        .assert_output_contains("no plan was written");
    project.set_role_script(
        "planner",
        &format!("if [ $attempt = 1 ]; then {}; else {}; fi", draft("T9"), draft("none")),
    );
    project
        .run_tickoff("plan 'Add sums' -o new.md")
        .assert_exit_code(0)
        .assert_output_contains("Wrote new.md, with 2 tasks");
    assert_contains(&project.read_recording("planner.1.prompt"), "Add sums");
    assert_contains(&project.read_recording("planner.2.prompt"), "T9, which is not an id");
    assert_eq!(
        project.read_file("new.md"),
        "# Sums\n\n- [ ] T1: Add _Depends: none_\n- [ ] T2: Test\n"
    );

    project
        .set_role_script("planner", &format!(r#"echo mine >"$REPO/late.md"; {}"#, draft("none")));
    project
        .run_tickoff("plan Sums -o late.md")
        .assert_exit_code(1)
        .assert_output_contains("- [ ] T2: Test");
    assert_eq!(project.read_file("late.md"), "mine\n");
}

#[test]
fn a_written_graph_keeps_a_checkpoint() {
    let project = TestProject::new(
        "- [ ] T1: One\n- [ ] T2: Two\n- [ ] T3: Approve [manual]\n- [ ] T4: Four\n- [ ] T5: Five\n",
    );
    set_planner_graph(
        &project,
        &[("T1", &[], "a", 1), ("T2", &[], "b", 1), ("T4", &["T1"], "c", 1)],
    );
    project
        .run_tickoff("graph plan.md --write")
        .assert_exit_code(0)
        .assert_output_contains("of 2 tasks");
    project.run_plan("-k").assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "xx___");
}

#[test]
fn a_deferred_task_runs_again_although_the_earlier_task_is_blocked() {
    let project = TestProject::new(&build_plan(3));
    set_planner_graph(&project, &[("A", &[], "a", 1), ("B", &[], "b", 1), ("C", &["B"], "c", 1)]);
    project.set_agent_script(&format!(
        r#"case $id in
        A) {WAIT_FOR_RELEASE}; emit_result 'OUTCOME: blocked: no' ;;
        B) [ -f "$OUT/go" ] && finish_task || emit_result 'OUTCOME: unchanged' ;;
        *) finish_task ;; esac"#
    ));
    let run = project.spawn_tickoff("plan.md -j 2 -k");
    run.wait_for_output("deferred B");
    project.release_agent();
    run.wait().assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "_xx");
}

/// Returns a project with the tasks A, B and C, whose settings select the branch `work`. Its
/// planner answers that the tasks are independent.
fn create_project_with_branch_setting() -> TestProject {
    let project = TestProject::new(&build_plan(3));
    project.commit_file("tickoff.toml", "branch = \"work\"\n");
    let tasks = ["A", "B", "C"]
        .map(|id| serde_json::json!({"id": id, "after": [], "files": [id], "minutes": 1}));
    let answer = serde_json::json!({ "tasks": tasks }).to_string().replace('"', "\\\"");
    project.set_role_script("planner", &format!("emit_result '{answer}'"));
    project
}

#[test]
fn a_run_reuses_the_graph_that_was_inferred_before_its_branch_existed() {
    let project = create_project_with_branch_setting();
    project.run_tickoff("graph plan.md").assert_exit_code(0).assert_output_lacks("file order");
    assert_eq!(project.run_shell("git branch --list work"), "");

    // In file order, C could not start while A is running.
    project.set_agent_script(r#"[ $id = A ] && wait_until test -f "$OUT/C.1.prompt"; finish_task"#);
    project.run_plan("-j 3").assert_exit_code(0);
    assert_eq!(project.read_agent_calls().matches("planner").count(), 1);
}

#[test]
fn graph_reads_the_plan_from_the_configured_branch() {
    let project = create_project_with_branch_setting();
    project.run_plan("-n 1");
    project.run_tickoff("graph plan.md").assert_exit_code(0).assert_output_contains("2 open tasks");
    project
        .run_tickoff("graph plan.md --write")
        .assert_exit_code(2)
        .assert_output_contains("plan.md differs from its version on the branch work");
    assert_eq!(project.read_git_status(), "");
}

#[test]
fn graph_does_not_rewrite_a_plan_that_has_saved_work_for_the_configured_branch() {
    let project = create_project_with_branch_setting();
    project
        .set_agent_script("echo partial >A.txt; emit_result 'OUTCOME: blocked: needs a decision'");
    project.run_plan("").assert_exit_code(1);
    project
        .run_tickoff("graph plan.md --write")
        .assert_exit_code(2)
        .assert_output_contains("have saved work");
    assert_eq!(project.read_git_status(), "");
}

#[test]
fn a_dry_run_with_several_jobs_shows_the_cached_graph() {
    let project = TestProject::new(&build_plan(3));
    set_planner_graph(&project, &[("A", &[], "a", 2), ("B", &[], "b", 2), ("C", &["A"], "c", 2)]);
    project.run_plan("--dry-run -j 2").assert_output_contains("C Do C  (after B)");
    project
        .run_tickoff("graph plan.md --no-infer")
        .assert_output_contains("The planner has not seen 3 tasks yet");
    project.run_tickoff("graph plan.md").assert_exit_code(0);
    project.run_tickoff("graph plan.md --no-infer").assert_output_lacks("has not seen");
    project
        .run_plan("--dry-run -j 2")
        .assert_output_contains("C Do C  (after A)")
        .assert_output_contains("uses the inferred dependencies");
    project.run_plan("--dry-run").assert_output_contains("C Do C  (after B)");
    assert_eq!(count_planner_calls(&project), 1);
}

#[test]
fn an_early_task_that_was_repaired_with_all_earlier_work_does_not_run_again() {
    let project = TestProject::new(&build_plan(3));
    set_planner_graph(&project, &[("A", &[], "a", 2), ("B", &[], "b", 2), ("C", &[], "c", 2)]);
    project.run_tickoff("graph plan.md").assert_exit_code(0);
    project.set_agent_script(&format!(
        "{}; [ $id != C ] || {{ wait_until has_landed A.txt; wait_until has_landed B.txt; }}; finish_task",
        wait_for_agents("A B C")
    ));
    project
        .run_plan("-j 3 --repairs 1 --check 'test ! -f C.txt'")
        .assert_exit_code(1)
        .assert_output_lacks("too early");
    assert_eq!(project.read_agent_calls().matches('C').count(), 2);
}
