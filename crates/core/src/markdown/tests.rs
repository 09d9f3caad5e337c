use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{MarkdownPlan, parse_plan};
use crate::plan::{
    Graph, IgnoredKind, Plan, PlanEdit, PlanEditKind, StatusChange, StatusUpdate, TaskOrder,
    summarize_title,
};

fn parse_text(text: &str) -> Plan {
    parse_plan(text.as_bytes()).unwrap()
}

fn parse_markdown(text: &str) -> MarkdownPlan {
    MarkdownPlan::parse(text.as_bytes(), None).unwrap()
}

fn list_open_lines(text: &str) -> Vec<usize> {
    parse_text(text).iter_open_tasks().map(|task| task.line).collect()
}

fn list_ignored_lines(text: &str) -> Vec<usize> {
    parse_text(text).ignored_items.iter().map(|ignored| ignored.line).collect()
}

fn list_ids(text: &str) -> Vec<String> {
    parse_text(text).tasks.iter().map(|task| task.id.clone()).collect()
}

/// Formats each task as `id<predecessor ids`, in the order in which the tasks would start.
fn format_edges_in_order(order: TaskOrder, text: &str) -> String {
    let plan = parse_text(text);
    let graph = Graph::new(&plan, order);
    assert_eq!(graph.errors, [""; 0]);
    let get_id = |task: usize| plan.tasks[task].id.as_str();
    let nodes = graph.sequence.iter().map(|node| {
        let predecessor_ids: Vec<_> =
            graph.list_predecessors(node).into_iter().map(get_id).collect();
        format!("{}<{}", get_id(node.task_index), predecessor_ids.join(","))
    });
    nodes.collect::<Vec<_>>().join(" ")
}

fn format_edges(text: &str) -> String {
    format_edges_in_order(TaskOrder::Auto, text)
}

fn list_errors(text: &str) -> Vec<String> {
    Graph::new(&parse_text(text), TaskOrder::Auto).errors
}

fn tick_task(text: &str, task: usize, notes: &[&str]) -> String {
    let markdown = parse_markdown(text);
    let notes: Vec<_> = notes.iter().map(ToString::to_string).collect();
    let change = StatusChange::Complete { notes: &notes };
    String::from_utf8(markdown.apply_change(&markdown.plan.tasks[task], change).unwrap()).unwrap()
}

#[test]
fn any_list_marker_can_start_a_checkbox() {
    assert_eq!(
        list_open_lines("- [ ] a\n* [ ] b\n+ [X] c\n1. [ ] d\n1) [ ] e\n-\t[ ]\tf"),
        [1, 2, 4, 5, 6]
    );
}

#[test]
fn fences_comments_tables_and_front_matter_contain_no_checkboxes() {
    let text = "---\nx:\n- [ ] a\n---\n```\n## Task 1\n- [ ] b\n```\n<!--\n- [ ] c\n-->\n\n\
        | h |\n|---|\n| - [ ] d |\n\n- [ ] real\n";
    assert_eq!((list_open_lines(text), list_ignored_lines(text)), (vec![17], vec![]));
}

#[test]
fn checkboxes_between_thematic_breaks_are_not_front_matter() {
    assert_eq!(list_open_lines("---\n- [ ] a\n---\n- [ ] b: c\n---\n"), [2, 4]);
}

#[test]
fn a_checkbox_that_is_not_a_list_item_is_reported() {
    assert_eq!(
        list_ignored_lines("text\n\n    - [ ] code\n\n<details>\n- [ ] html\n</details>\n"),
        [3, 6]
    );
}

#[test]
fn a_task_heading_is_one_task() {
    let text = "# Task 9: title\n## Task 1: a\n- [x] x\n### Steps\n- [ ] y\n## [ ] US-2.1 b\n- [x] z\n\
        ## Iteration 3\n- [ ] w\n## US4: a section\n- [ ] v\n";
    assert_eq!(list_open_lines(text), [2, 8, 11]);
    assert_eq!(list_ids(text), ["1", "US-2.1", "3", "4"]);
    assert_eq!(list_open_lines("# Task 1\n- [ ] a\n- [ ] b\n# Task 2\n- [ ] c\n"), [1, 4]);
}

#[test]
fn a_numbered_heading_is_a_task_only_under_tasks_and_above_checkboxes_without_ids() {
    assert_eq!(list_open_lines("## Tasks\n### 1. A\n- [ ] x\n- [ ] y\n"), [2]);
    assert_eq!(list_open_lines("## Tasks\n### 1. A\n- [ ] 1.1 x\n- [ ] 1.2 y\n"), [3, 4]);
    assert_eq!(list_open_lines("## Work\n### 1. A\n- [ ] x\n- [ ] y\n"), [3, 4]);
}

#[test]
fn leaves_are_tasks_regardless_of_parent_state() {
    assert_eq!(
        list_open_lines(
            "- [x] a\n\t- [ ] b\n- [-] c\n  - plain\n    - [ ] d\n- [ ] e\n  - [ ]* f\n"
        ),
        [2, 5, 6]
    );
}

#[test]
fn dotted_ids_define_nesting() {
    assert_eq!(
        list_ids("- [ ] 1. a\n- [ ] 1.1 b\n- [ ] 1.10 c\n- [ ] 2.0 d\n- [ ] 2.1 e\n- [ ] 3. f\n"),
        ["1.1", "1.10", "2.1", "3"]
    );
}

#[test]
fn common_id_formats_are_parsed() {
    let text = "- [ ] **T001** a\n- [ ] SMTH-855 b\n- [ ] c 🆔 x-1\n- [ ] S3 upload\n- [ ] 404 page\n- [ ] A thing\n";
    assert_eq!(list_ids(text), ["T001", "SMTH-855", "x-1", "4", "5", "6"]);
    assert_eq!(list_ids("- [ ] first\n- [ ] 1: second\n"), ["#1", "1"]);
}

#[test]
fn malformed_and_quoted_checkboxes_are_reported() {
    let text = "- [ ]* a\n- [~] b\n- [P] legend\n- [ ]\n- [] c\n- [ ]d\n\n> - [ ] e\n";
    assert_eq!(
        (list_open_lines(text), list_ignored_lines(text)),
        (vec![], vec![1, 2, 3, 4, 5, 6, 8])
    );
}

#[test]
fn dates_links_and_footnotes_are_not_checkboxes() {
    let text = "- [2026-01-02] a\n- [x](http://example.com)\n- [^1] b\n- [a][b]\n";
    assert_eq!((parse_text(text).tasks.len(), list_ignored_lines(text)), (0, vec![]));
}

#[test]
fn criteria_and_optional_sections_are_not_run() {
    for heading in [
        "Success Criteria",
        "✅ Definition of Done",
        "P3 — Future",
        "Extras (optional)",
        "Low (Nice to Have)",
    ] {
        assert_eq!(
            list_ignored_lines(&format!("## {heading}\n### Sub\n- [ ] a\n## Next\n- [ ] b\n")),
            [3],
            "{heading}"
        );
    }
    for heading in [
        "## Add optional flags",
        "## Future-proofing",
        "## Story 2 - Optional login",
        "## Make email optional",
        "## Tests (OPTIONAL - only if tests requested)",
        "# Future work",
        "## Task 1\n### Success criteria",
    ] {
        assert_eq!(list_open_lines(&format!("{heading}\n- [ ] a\n")).len(), 1, "{heading}");
    }
}

#[test]
fn a_task_heading_without_checkboxes_is_reported() {
    assert_eq!(
        parse_text("# Plan\n## Task 1: a\nprose\n").ignored_items[0].kind,
        IgnoredKind::OpenWork
    );
}

#[test]
fn adjacent_parallel_tasks_under_one_heading_run_together() {
    let text = "- [ ] a\n- [ ] [US1] [P] b\n- [ ] c (P)\n- [ ] d (P1)\n- [ ] [P] e\n## Wave 2\n- [ ] [P] f\n";
    assert_eq!(format_edges(text), "1< 2<1 3<1 4<2,3 5<4 6<5");
    assert_eq!(format_edges_in_order(TaskOrder::File, text), "1< 2<1 3<2 4<3 5<4 6<5");
    assert_eq!(format_edges_in_order(TaskOrder::Free, text), "1< 2< 3< 4< 5< 6<");
}

#[test]
fn tasks_that_name_the_same_path_are_serialized() {
    let text =
        "- [ ] [P] `src/a.rs` on Node.js\n- [ ] [P] b.rs on Node.js\n- [ ] [P] 修改 ./src/a.rs。\n";
    assert_eq!(format_edges(text), "1< 2< 3<1");
}

#[test]
fn every_dependency_syntax_is_parsed() {
    for mark in [
        "\n  - _Depends: T1, T2_",
        "\n  - _Depends:_ T1, T2",
        "\n- detail\n- _Depends: T1 (schema), T2_",
        "\n\n_Depends: T1-T2_",
        " (depends on T1 and T2)",
        " (depends on T1/T2)",
        " (depends on T1 through T2)",
        " (depends on [T1], [T2])",
        " (depends on\n  T1,\n  T2)",
        " (depends on T1 for the schema and T2 for the API)",
        "\n  - Depends on:\n    - T1\n    - T2\n  - Files: none",
        " ⛔ T1,T2",
        " ⛔ T1 ⛔ T2",
        " [dependsOn:: T1, T2]",
        ", after T1, blocked by `T2`",
        "\n  **Depends on:** Task T1, T2",
    ] {
        let text = format!("- [ ] T1 a\n- [ ] T2 b\n- [ ] T3 c{mark}\n");
        assert_eq!(format_edges_in_order(TaskOrder::Free, &text), "T1< T2< T3<T1,T2", "{mark}");
    }
}

#[test]
fn a_declared_dependency_replaces_file_order_within_its_phase() {
    let text = "- [ ] T0 z\n## Next\n- [ ] T1 a\n- [ ] T2 b\n  _Depends:_ none\n- [ ] T3 c (depends on T1)\n- [ ] T4 d\n";
    assert_eq!(format_edges(text), "T0< T1<T0 T2<T0 T3<T0,T1 T4<T1,T2,T3");
}

#[test]
fn a_partially_resolved_dependency_list_keeps_file_order() {
    assert_eq!(
        format_edges("- [ ] T1 a\n- [ ] T2 b\n- [ ] T3 c (depends on T1 and all tests above)\n"),
        "T1< T2<T1 T3<T1,T2"
    );
    assert_eq!(format_edges("- [ ] a\n- [ ] b\n- [ ] c, blocked by #1\n"), "1< 2<1 3<2");
}

#[test]
fn checkboxes_after_an_unclosed_fence_are_reported() {
    assert_eq!(list_ignored_lines("- [ ] a\n\n```\ncode\n\n- [ ] b\n"), [6]);
}

#[test]
fn a_summary_keeps_literal_asterisks_and_numbers() {
    assert_eq!(
        summarize_title("3", "2.0 notes on **bold**, `**kwargs` and src/**/*.ts"),
        "2.0 notes on bold, `**kwargs` and src/**/*.ts"
    );
}

#[test]
fn a_dependency_on_a_later_task_overrides_file_order() {
    assert_eq!(
        format_edges("- [ ] T1 a (depends on T3)\n- [ ] T2 b\n- [ ] T3 c\n"),
        "T2< T3<T2 T1<T3"
    );
}

#[test]
fn a_parent_dependency_expands_to_children_on_both_sides() {
    let text = "- [ ] 1. a\n  - [ ] 1.1 b\n  - [ ] 1.2 c\n- [ ] 2. d _Depends: 1_\n  - [ ] 2.1 e\n";
    assert_eq!(format_edges_in_order(TaskOrder::Free, text), "1.1< 1.2< 2.1<1.1,1.2");
}

#[test]
fn prose_code_notes_and_requirements_declare_no_dependency() {
    let text = "It depends on 2.\n- [ ] 1. open after 2 failures; depends on the API, thereafter 2\n  \
        - _Requirements: 2_\n  - parse `_Depends: 9_`\n  - Note: depends on 2\n- [ ] 2. b\n";
    assert_eq!(format_edges_in_order(TaskOrder::Free, text), "1< 2<");
}

#[test]
fn cycles_and_invalid_ids_are_errors() {
    assert_eq!(
        list_errors("- [ ] a 🆔 a ⛔ b\n- [ ] b 🆔 b ⛔ a\n"),
        ["line 1: a dependency cycle: a, b"]
    );
    assert_eq!(
        list_errors("- [ ] a ⛔ nope\n"),
        ["line 1: task 1 depends on nope, which is not an id in this plan"]
    );
    for prose in [
        "⛔ Do not touch",
        "Build-Depends: debhelper",
        "_Depends: N/A_",
        "retry after 2, 4 and 8 seconds",
        "gone after Task 2",
        "as 3 depends on 2",
    ] {
        let text = format!("- [ ] 1. a {prose}\n- [ ] 2. b (depends on 1)\n- [ ] 3. c\n");
        assert_eq!(format_edges(&text), "1< 2<1 3<1,2", "{prose}");
    }
    assert_eq!(list_errors("## Task 1\n- [ ] 1.1 a\n- [ ] 1.2 b _Depends: 1.1_\n"), [""; 0]);
    assert_eq!(list_errors("- [ ] T1 a (depends on T9)\n").len(), 1);
    assert!(
        list_errors("- [ ] T1 a\n- [ ] T1 b\n- [ ] T2 c _Depends: T1_\n")[0]
            .contains("several tasks")
    );
    assert_eq!(list_errors("- [x] a ⛔ gone\n- [/] b 🆔 b\n- [ ] c ⛔ b\n"), [""; 0]);
}

#[test]
fn a_parent_is_ticked_with_its_last_required_child() {
    let text =
        "- [ ] p\n  - [ ] q\n    - [ ] a\n  - [x] b\n  - [ ]* c\n- [ ] r\n  - [ ] d\n  - [-] e\n";
    assert_eq!(tick_task(text, 0, &[]), text.replacen("[ ] ", "[x] ", 3));
    assert_eq!(tick_task(text, 2, &[]), text.replace("[ ] d", "[x] d"));
}

#[test]
fn notes_use_the_indentation_and_line_ending_of_the_file() {
    assert_eq!(
        tick_task("1. [ ] a  \r\n\r\ntext", 0, &["n"]),
        "1. [x] a  \r\n   - Note: n\r\n\r\ntext"
    );
    assert_eq!(
        tick_task("- [ ] a\n\t- b", 0, &["[ ] c\n- [ ] d"]),
        "- [x] a\n\t- b\n\t- Note: [ ] c - [ ] d"
    );
}

#[test]
fn a_note_does_not_change_the_nesting_of_later_lines() {
    assert_eq!(
        tick_task("- [ ] a\n  ```\n  ```\nThen:\n  - [ ] b\n", 0, &["n"]),
        "- [x] a\n  ```\n  ```\n  - Note: n\n\nThen:\n  - [ ] b\n"
    );
}

#[test]
fn the_context_excludes_tasks() {
    assert_eq!(
        parse_text("# Plan\nUse tabs.\n- [ ] p\n  - [ ] a\n\nEnd.\n").get_context(),
        "# Plan\nUse tabs.\n\nEnd."
    );
}

/// Returns, for each task of `after`, the line of the task with the same key in `before`, or 0.
fn list_previous_lines(before: &str, after: &str) -> Vec<usize> {
    let before = parse_text(before);
    let after = MarkdownPlan::parse(after.as_bytes(), Some(&before)).unwrap().plan;
    after.tasks.iter().map(|task| before.get_task(&task.key).map_or(0, |old| old.line)).collect()
}

#[test]
fn a_task_keeps_its_key_through_edits() {
    assert_eq!(
        list_previous_lines("- [ ] a\n- [ ] b\n", "- [ ] new\n- [ ] b\n- [x] a\n"),
        [0, 2, 1]
    );
    assert_eq!(list_previous_lines("- [x] same\n- [ ] same\n", "- [ ] same\n"), [2]);
    assert_eq!(
        list_previous_lines("## B\n- [ ] same\n", "## A\n- [ ] same\n## B\n- [ ] same\n"),
        [0, 2]
    );
    assert_eq!(
        list_previous_lines("- [ ] Add the flag\n", "- [ ] Other\n- [ ] Add the JSON flag\n"),
        [0, 1]
    );
    assert_eq!(list_previous_lines("- [ ] Add the flag\n", "- [ ] Write docs\n"), [0]);
    assert_eq!(list_previous_lines("- [x] Fix issue 12\n", "- [ ] Fix issue 13\n"), [0]);
}

#[test]
fn deep_nesting_is_rejected() {
    let error = parse_plan(format!("{}[ ] a", "- ".repeat(5000)).as_bytes()).unwrap_err();
    assert!(error.to_string().contains("nested more than"));
}

#[test]
fn stored_keys_and_hashes_are_stable() {
    let plan = parse_text("# Plan\n- [ ] Parent\n  - [ ] Add the flag\n    - Note: n\n");
    let task = &plan.tasks[0];
    assert_eq!(task.key.to_string(), "add-the-flag-048da051a8");
    assert_eq!(plan.compute_content_hash(task), "02dba117d1");
    assert_eq!(plan.compute_inference_hash(task), "8088405a8f");
}

#[test]
fn updates_apply_to_another_version_of_the_file() {
    let markdown = parse_markdown("- [ ] a\n- [ ] b\n");
    let apply_update = |content: &str, is_undo| {
        let task = markdown.plan.tasks[1].key.clone();
        let update = StatusUpdate { task, notes: vec!["n".into()], summaries: Vec::new(), is_undo };
        let edited =
            markdown.apply_updates_to_content(content.as_bytes(), &markdown.plan, &[update]);
        edited.map(|bytes| String::from_utf8(bytes).unwrap())
    };
    let ticked = "- [x] b\n  - Note: n\n- [ ] c\n";
    assert_eq!(apply_update("- [ ] b\n- [ ] c\n", false).unwrap(), ticked);
    assert_eq!(apply_update(ticked, true).unwrap(), "- [ ] b\n- [ ] c\n");
    assert_eq!(apply_update(ticked, false), None);
    assert_eq!(apply_update("- [ ] a\n", false), None);
}

#[test]
fn an_agents_edit_is_classified() {
    let old = "- [ ] a\n- [ ] b\n";
    let markdown = parse_markdown(old);
    for (new, kind, has_ticked_own_task) in [
        ("- [x] a\n- [ ] b\n", PlanEditKind::OwnTicksOnly, true),
        ("- [ ] a\n- [x] b\n", PlanEditKind::OtherTasksTicked, false),
        ("- [x] a\n- [ ] b\n- [ ] c\n", PlanEditKind::ContentChanged, true),
        ("- [ ] b\n", PlanEditKind::ContentChanged, false),
    ] {
        let key = &markdown.plan.tasks[0].key;
        let edit = markdown.classify_edit(Some(old.as_bytes()), new.as_bytes(), key);
        assert_eq!(edit, PlanEdit { kind, has_ticked_own_task }, "{new}");
    }
}

fn generate_markdown() -> impl Strategy<Value = String> {
    let indent = prop::sample::select(vec!["", "", "", "  ", "    ", "\t", "> "]);
    let line = prop::sample::select(vec![
        "- [ ] a",
        "- [ ] 1. é",
        "* [ ] 1.1 [P] b.rs",
        "1. [x] 日本",
        "- [ ]* c",
        "- [-] d",
        "- [ ]",
        "- plain",
        "- - [ ] e",
        "- [ ] f ⛔ 1.1",
        "- _Depends: 1_",
        "## Task 1",
        "## Tasks",
        "### 2. g",
        "## Future",
        "**Acceptance criteria:**",
        "- [ ] ~~i~~",
        "- [ ] Task 1",
        "",
        "prose after 1",
        "```\n- [ ] h\n```",
    ]);
    prop::collection::vec((indent, line), 0..14)
        .prop_map(|lines| lines.iter().map(|(indent, line)| format!("{indent}{line}\n")).collect())
}

fn format_parse_result(bytes: &[u8]) -> String {
    let plan = parse_plan(bytes).unwrap();
    let tasks = plan.tasks.iter().map(|task| {
        (&task.key, &task.id, task.is_done, plan.list_checkbox_lines(task), plan.get_text(task))
    });
    let graph = Graph::new(&plan, TaskOrder::Auto);
    format!(
        "{:?} {:?} {graph:?} {}",
        tasks.collect::<Vec<_>>(),
        plan.ignored_items,
        plan.get_context()
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn parsing_is_independent_of_encoding_and_line_endings(text in generate_markdown()) {
        let expected = format_parse_result(text.as_bytes());
        let with_bom = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<_> = with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for encoded_bytes in [with_bom.as_bytes(), &utf16, text.replace('\n', "\r").as_bytes()] {
            prop_assert_eq!(&format_parse_result(encoded_bytes), &expected);
        }
    }

    #[test]
    fn every_checkbox_is_in_one_task_or_ignored(text in generate_markdown()) {
        let MarkdownPlan { plan, document } = parse_markdown(&text);
        let ignored = plan.ignored_items.iter().map(|item| item.line);
        let mut lines: Vec<_> = plan.tasks.iter().flat_map(|task| plan.list_checkbox_lines(task)).chain(ignored).collect();
        lines.retain(|&line| document.outline.items.iter().any(|item| item.line == line));
        lines.sort_unstable();
        prop_assert_eq!(lines, document.outline.items.iter().map(|item| item.line).collect::<Vec<_>>());
    }

    #[test]
    fn a_tick_completes_one_task_and_changes_only_checkboxes(text in generate_markdown()) {
        let encoded_bytes: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let markdown = MarkdownPlan::parse(&encoded_bytes, None).unwrap();
        let before = &markdown.plan;
        for task in before.iter_open_tasks() {
            let ticked = markdown.apply_change(task, StatusChange::Complete { notes: &[] }).unwrap();
            prop_assert_eq!(ticked.len(), encoded_bytes.len());
            prop_assert!(encoded_bytes.iter().zip(&ticked).all(|(old, new)| old == new || (*old, *new) == (b' ', b'x')));

            let change = StatusChange::Complete { notes: &["[ ] n ⛔ z".into()] };
            let plan_with_note = parse_plan(&markdown.apply_change(task, change).unwrap()).unwrap();
            let expected: Vec<_> = before.tasks.iter().map(|other| (&other.key, other.is_done || other.key == task.key)).collect();
            prop_assert_eq!(plan_with_note.tasks.iter().map(|task| (&task.key, task.is_done)).collect::<Vec<_>>(), expected);
            prop_assert_eq!(plan_with_note.iter_notes().count(), 1);
        }
    }
}
