//! Tests which lines of a plan are tasks, which are excluded, and which are reported as open work.

use super::task_adder::add_task;
use super::{MarkdownPlan, parse_plan};
use crate::plan::{IgnoredKind, StatusChange};

/// Returns a character for each line of `text`: `T` for an open task, `M` for a manual task, `D` for a
/// done task, `!` for open work that is not run, `x` for an excluded item and `.` for anything else.
fn classify_lines(text: &str) -> String {
    let plan = parse_plan(text.as_bytes()).unwrap();
    let mut classes = vec!['.'; text.lines().count()];
    for task in &plan.tasks {
        classes[task.line - 1] = match (task.is_done, task.is_manual) {
            (true, _) => 'D',
            (false, true) => 'M',
            (false, false) => 'T',
        };
    }
    for item in &plan.ignored_items {
        classes[item.line - 1] = if item.kind == IgnoredKind::OpenWork { '!' } else { 'x' };
    }
    classes.into_iter().collect()
}

#[track_caller]
fn assert_classes(cases: &[(&str, &str)]) {
    let actual: Vec<_> = cases.iter().map(|&(text, _)| (text, classify_lines(text))).collect();
    let mismatches: Vec<_> =
        actual.iter().zip(cases).filter(|(actual, case)| actual.1 != case.1).collect();
    assert!(mismatches.is_empty(), "actual and expected: {mismatches:#?}");
}

fn tick_first_task(text: &str, notes: &[String]) -> String {
    let markdown = MarkdownPlan::parse(text.as_bytes(), None).unwrap();
    let ticked = markdown.apply_change(&markdown.plan.tasks[0], StatusChange::Complete { notes });
    String::from_utf8(ticked.unwrap()).unwrap()
}

#[test]
fn task_headings_have_several_forms_and_languages() {
    assert_classes(&[
        (
            "## T1: Scaffold\n- [ ] lint passes\n- [ ] build passes\n## T2: Router\nAdd routes.",
            "T..!.",
        ),
        ("## T1: Setup\n- [ ] T1.1 a\n- [ ] T1.2 b", ".TT"),
        ("- [ ] T1 a\n## T1 in detail\nText", "T.."),
        ("## タスク 1: 設定\n- [ ] ステップ 1\n- [ ] ステップ 2", "T.."),
        ("## 任务1：配置\n- [ ] a\n## Задача №2\n- [ ] b", "T.T."),
        ("## フェーズ 1\n- [ ] タスク 1\n- [ ] タスク 2", ".TT"),
        ("## Task 1: a ✅\n## Task 2: b (cancelled)\n- [ ] c\n## Task 3\n- [ ] d", "x.xT."),
    ]);
}

#[test]
fn work_that_nested_fences_hide_is_reported() {
    assert_classes(&[
        (
            "### Task 1\n- [ ] a\n```md\n```sh\nls\n```\n```\n### Task 2\n- [ ] b\n```sh\nls\n```",
            "T......!!...",
        ),
        ("### Task 1\n- [ ] a\n```md\n```sh\nls\n```\n```\n### Task 2\n- [ ] b", "T......!!"),
        ("- [ ] a\n```sh\nls\n- [ ] b\n```sh\nls\n```", "T..!..."),
        ("- [ ] a\n```md\n- [ ] example\n```sh\nls\n```\n```\nText", "T......."),
        ("- [ ] a\n````md\n```sh\nls\n```\n- [ ] example\n````", "T......"),
    ]);
}

#[test]
fn xml_tasks_are_reported_and_their_criteria_are_not_run() {
    assert_classes(&[
        (
            "<task><name>a</name></task>\n<success_criteria>\n- [ ] b\n</success_criteria>\n\n- [ ] c",
            "!.x..x",
        ),
        ("<task type=\"auto\">\n</task>\n<verification>\n\n- [ ] b\n\n</verification>", "!...x.."),
        ("<success_criteria>\n\n- [ ] a\n\n</success_criteria>\n\n- [ ] b", "..x...T"),
        ("<task>\n\n- [ ] a\n\n</task>", "..T.."),
    ]);
}

#[test]
fn a_summary_of_sections_is_not_run() {
    assert_classes(&[
        (
            "## Phases\n- [ ] **Phase 1: Schema** - tables\n- [ ] **Phase 2: API**\n\
             ## Phase 1: Schema\n- [ ] a\n## Phase 2: API\nTo be planned.",
            ".x!.T..",
        ),
        ("- [ ] Parser\n- [ ] Printer\n## Parser\n- [ ] a\n## Printer\n- [ ] b", "xx.T.T"),
        ("- [ ] Phase 1\n- [ ] Phase 2\n## Phase 1\nText\n## Phase 2\nText", "TT...."),
        ("- [ ] Parser\n- [ ] Release\n## Parser\n- [ ] a", "TT.T"),
        ("## Phase 1\n- [ ] a\n## Review\n- [ ] Phase 1 tests pass", ".T.T"),
        (
            "## Phase 1\n- [ ] API\n- [ ] UI\n## Phase 2\n### API\n- [ ] a\n### UI\n- [ ] b",
            ".TT..T.T",
        ),
    ]);
}

#[test]
fn open_table_rows_are_reported() {
    assert_classes(&[
        (
            "| Task | Status |\n|-|-|\n| Login | Done |\n| Search | In progress |\n| Export | ⬜ |",
            "...!!",
        ),
        ("| Id | Text | Completed |\n|-|-|-|\n| 1 | a | ✅ |\n| 2 | b | |", "...!"),
        ("| 機能 | 担当 |\n|-|-|\n| 検索 | [ ] |\n| 出力 | [x] |", "..!."),
        ("| Plugin | Read | Write |\n|-|-|-|\n| a | [x] | [ ] |", "..."),
        ("| Route | Status |\n|-|-|\n| /a | 404 |\n| /b | |", "...."),
        ("| Mark | Meaning |\n|-|-|\n| ⬜ | Not started |", "..."),
        (
            "## Phase 1: Schema\n- [x] a\n## Progress\n| Phase | Status |\n|-|-|\n| 1. Schema | Not started |",
            ".D....",
        ),
        ("- [x] T1 a\n\n| Task | Status |\n|-|-|\n| T1 | Pending |\n| T2 | Pending |", "D....!"),
    ]);
}

#[test]
fn other_notations_for_open_work_are_reported() {
    assert_classes(&[
        ("- ⬜ Add login\n- [x] Done\n- 🚧 Add search\n- ✅ Add export", "!D!."),
        ("[ ] a\n\n• [ ] b\n\n- \\[ \\] c\n\n☐ d\n\n## [ ] e", "!.!.!.!.!"),
        ("- 🔄 Syncs in the background\n\n- ⬜ Not started\n\n⬜ = open", "....."),
        ("- [ ] a\n  - ⬜ part of the task", "T."),
        ("## Ideas\n- ⬜ Add login", ".x"),
    ]);
}

#[test]
fn an_unknown_mark_is_open_work_unless_it_is_cancelled_or_a_tag() {
    assert_classes(&[
        ("- [-] 2.2 Parser\n- [~] a\n- [/] b\n- [] c\n- [ ]d", "!!!!!"),
        (
            "- [-] a ❌ 2026-01-02\n- [~] b (Deferred to #4)\n- [-] ~~c~~\n- [✓] d\n- [P] legend\n- [x]e",
            "xxxxxx",
        ),
        ("- [-] 1. Parent\n  - [ ] 1.1 a", "xT"),
    ]);
}

#[test]
fn tests_by_a_person_are_manual() {
    assert_classes(&[
        (
            "- [ ] Task: Conductor - User Manual Verification 'Phase 1'\n- [ ] T2 Manual test: log in",
            "MM",
        ),
        ("## 5. Manual testing\n- [ ] a\n### Phone\n- [ ] b\n## Docs\n- [ ] c", ".M.M.T"),
        ("**Manual verification:**\n- [ ] a\n\nThen:\n- [ ] b", ".M..T"),
        ("## User manual\n- [ ] Manual test script for the sync", ".T"),
        ("## Success criteria\n### Manual verification\n- [ ] a", "..x"),
    ]);
}

#[test]
fn deleted_and_rejected_work_is_excluded() {
    assert_classes(&[
        (
            "- [ ] ~~Add images~~\n- [ ] T2 ~~a~~ (too slow)\n  - [ ] b\n- [ ] ~~Redis~~ SQLite\n- [x] ~~c~~",
            "xxxTD",
        ),
        (
            "## Ideas\n- [ ] a\n## Maybe later\n- [ ] b\n## Won’t fix\n- [ ] c\n## 🚫 Rejected\n- [ ] d",
            ".x.x.x.x",
        ),
        ("## Отложено\n- [ ] a\n## Search (dropped)\n- [ ] b", ".x.x"),
        ("## Phase 3: Ideas\n- [ ] a\n## Rejected orders\n- [ ] b", ".T.T"),
    ]);
}

#[test]
fn answers_to_a_question_are_excluded() {
    assert_classes(&[
        ("Which database?\n- [ ] A) SQLite\n- [x] B) Postgres\n\n- [ ] Add it", ".xx.T"),
        ("### Keep the API?\n\n- [ ] Yes\n\n- [ ] No", "..x.x"),
        ("What is left?\n- [ ] Add login\n- [ ] Add search", ".TT"),
        ("Steps:\n- [ ] A) Add login\n- [ ] B) Add search", ".TT"),
    ]);
}

#[test]
fn a_label_excludes_the_list_below_it() {
    assert_classes(&[
        ("**Acceptance criteria:**\n- [ ] Returns 200\n\n- [ ] a", ".x.T"),
        ("- [ ] a\n  - Acceptance criteria:\n    - [ ] b\n- [ ] c", "T.xT"),
        ("- [ ] a\n\n**验收标准**：\n\n- [ ] b\n- [ ] c\n\nTasks:\n- [ ] d", "T...xx..T"),
        ("Tasks that meet the acceptance criteria:\n- [ ] a", ".T"),
        ("## Story 2: Login\nAdd a form.\n\n**Acceptance criteria:**\n- [ ] a\n- [ ] b", "T....."),
    ]);
}

#[test]
fn prerequisites_and_review_checklists_are_excluded() {
    assert_classes(&[
        ("## Prerequisites\n- [ ] Node 20 is installed\n## Work\n- [ ] a", ".x.T"),
        ("- [ ] a\n## PR checklist\n- [ ] Tests pass\n- [ ] No warnings\n- [ ] Update it", "T.xxx"),
        ("## Release readiness\n- [ ] It builds\n## Open decisions\n- [ ] Hosting", ".x.x"),
        ("- [ ] a\n\nBefore committing:\n- [ ] Lint passes", "T..x"),
        ("## Legend\n- [ ] Not started\n- [~] Started\n## Work\n- [ ] a", ".xx.T"),
        ("## Rollback plan\n- [ ] Revert the commit\n## 前提条件\n- [ ] a", ".x.x"),
        ("## Verification checklist\n### Manual tests\n- [ ] It opens", "..x"),
    ]);
}

#[test]
fn tasks_under_a_title_for_conditions_are_run() {
    assert_classes(&[
        ("## Prerequisites\n- [ ] Install the SDK\n- [ ] Database schema", ".TT"),
        ("## 1. Prerequisites\n- [ ] 1.1 Schema\n- [ ] 1.2 Client", ".TT"),
        ("## Phase 0: Prerequisites\n- [ ] Schema", ".T"),
        (
            "## Quality gates\n- [ ] Add a linter\n### Manual QA\n- [ ] a\n### Ideas\n- [ ] b",
            ".T.M.x",
        ),
    ]);
}

#[test]
fn variants_of_section_titles_are_recognised() {
    assert_classes(&[
        (
            "## Future Expansion\n- [ ] a\n## v2.0 Future Work\n- [ ] b\n## 今後の拡張\n- [ ] c",
            ".x.x.x",
        ),
        ("## Criterios de aceptación por módulo\n- [ ] a\n## Acceptance tests\n- [ ] b", ".x.T"),
        ("## Manual E2E Testing\n- [ ] a\n## Manual testing required\n- [ ] b", ".M.M"),
        ("## Monday: Manual QA day 1\n- [ ] a\n## Checklist de validación\n- [ ] b", ".M.x"),
        ("## 5. Offene Entscheidungen\n- [ ] a\n## 验证清单\n- [ ] b", ".x.x"),
        ("## Phases (with entry and exit criteria)\n- [ ] a", ".T"),
        ("## Release (definition of done)\n- [ ] a", ".x"),
    ]);
}

#[test]
fn a_section_with_only_criteria_is_one_task() {
    assert_classes(&[
        ("## 1.1 Cache\nDone when:\n- [ ] a\n- [ ] b\n## Retries\nDone when:\n- [ ] c", "T...T.."),
        ("## Overview\nDone when:\n- [ ] a\n## Work\n- [ ] b", "..x.T"),
        ("## Phase 1: API\nText\n### Success criteria\n- [ ] a\n## Phase 2: UI\nText", "T...!."),
        ("## Phase 1\n### Step 1\nDone when:\n- [ ] a\n### Step 2\nDone when:\n- [ ] b", ".T..T.."),
        ("## Requirement 1\n### Acceptance criteria\n- [ ] a\n## Work\n- [ ] b", "..x.T"),
        ("## Exit criteria\n### Phase 1\n- [ ] a", "..x"),
        ("- [ ] Phase 1: API\n## Phase 1: API\n### Success criteria\n- [ ] a", "xT.."),
    ]);
}

#[test]
fn criteria_for_a_person_are_not_ticked_with_their_task() {
    let text = "## Phase 1\n### Success criteria\n- [ ] a\n#### Manual verification\n- [ ] b\n";
    assert_eq!(tick_first_task(text, &[]), text.replacen("[ ]", "[x]", 1));
    assert_eq!(classify_lines(&tick_first_task(text, &["n".into()])), "D....x");
}

#[test]
fn a_task_can_be_added_after_sections_with_only_criteria() {
    for (text, expected_count) in [
        ("## Phase 1\n### Success criteria\n- [ ] a\n", 2),
        ("## Cache\nDone when:\n- [ ] a\n## Retries\nDone when:\n- [ ] b\n", 3),
        ("## Prerequisites\n- [ ] Install the SDK\n- [ ] Schema\n", 3),
    ] {
        let markdown = MarkdownPlan::parse(text.as_bytes(), None).unwrap();
        let (_, content) = add_task(&markdown, "Metrics").unwrap();
        assert_eq!(parse_plan(&content).unwrap().tasks.len(), expected_count, "{text}");
    }
}

#[test]
fn descriptions_of_tracked_work_do_not_keep_a_plan_open() {
    assert_classes(&[
        ("## Task 1: API\n## Task 2: UI\n## Progress\n- [ ] Task 1: Build the API", ".!.T"),
        ("## Task 1.3.1: a\n## Task 1.4.1: b\n## Progress\n- [ ] 1.3 Parser", ".!.T"),
        ("## Task 1: API (done)\n## Task 2: Mark as done", "x!"),
        ("## Task 1\n**Status**: ✅ Done\n## Task 2\n**Status**: Pending", "x.!."),
        (
            "## Phase 2: API\n- [x] a\n## Summary\n| Phase | Status |\n|-|-|\n| 2 | Pending |\n| 3 | Pending |",
            ".D....!",
        ),
        (
            "## Phase 2: API\n- [x] a\n## Summary\n| Part | Status |\n|-|-|\n| Phase 2: Server | Pending |",
            ".D....",
        ),
        ("| # | Risk | Status |\n|-|-|-|\n| 1 | Quota | Open |", "..x"),
        (
            "- [ ] Phase 1: API\n- [ ] Phase 2: UI (cancelled)\n## Phase 1: API\n- [ ] a\n## Phase 2: UI",
            "xx.T.",
        ),
    ]);
}

#[test]
fn work_in_progress_is_reported_wherever_it_is_in_its_list() {
    assert_classes(&[
        ("- ⏳ Add login\n- [x] a", "!D"),
        ("- 🔄 Add login\n- 🔄 Add search\n\nText\n\n- 🔄 Syncs\n- 🔒 Encrypts", "!!....."),
    ]);
}

#[test]
fn a_numbered_section_with_an_open_status_and_no_checkbox_is_reported() {
    assert_classes(&[
        (
            "## Stage 1\n**Status**: In progress\n- [ ] a\n## Stage 2\n**Status**: Not Started",
            "..T.!",
        ),
        ("## Stage 1\nStatus: Pending\n## Progress\n- [ ] Stage 1: API", "...T"),
        ("## Metadata\nStatus: In progress\n## Work\n- [ ] a", "...T"),
    ]);
}

#[test]
fn ids_with_an_inner_category_are_distinct() {
    let plan = parse_plan(b"## T-01-UI-001: a\n- [ ] b\n## US-01-P2-003: c\n- [ ] d\n").unwrap();
    let ids: Vec<_> = plan.tasks.iter().map(|task| task.id.as_str()).collect();
    assert_eq!(ids, ["T-01-UI-001", "US-01-P2-003"]);
}

#[test]
fn an_excluded_child_does_not_keep_its_parent_open() {
    let text = "- [ ] p\n  - [ ] a\n  - [ ] ~~b~~\n";
    assert_eq!(tick_first_task(text, &[]), text.replacen("[ ]", "[x]", 2));
}

#[test]
fn a_note_does_not_separate_a_label_from_its_list() {
    let ticked = tick_first_task("- [ ] a\nAcceptance criteria:\n- [ ] b\n", &["n".into()]);
    assert_eq!(classify_lines(&ticked), "D..x");
}

#[test]
fn typographic_spaces_are_read_as_spaces() {
    let text = "##\u{a0}Phase\n-\u{a0}[\u{a0}]\u{a0}p\n\u{a0}\u{a0}-\u{a0}[\u{a0}]\u{a0}é\n\n- [ ] q\n\u{3000}- [ ] b\n";
    assert_eq!(classify_lines(text), "..T..T");
    let expected = text.replace("[\u{a0}]", "[x]").replace('é', "é\n    - Note: n");
    assert_eq!(tick_first_task(text, &["n".into()]), expected);
}

#[test]
fn waves_are_read_from_a_json_block() {
    let resolve = |waves: &str| {
        let text = format!(
            "- [ ] 1. a\n  - [ ] 1.1 b\n  - [ ] 1.2 c\n  - [ ]* 1.3 d\n- [ ] 2. Checkpoint\n- [ ] 3. e\n\
             - [ ] 4. f\n\n```json\n{{\"waves\": [{waves}]}}\n```\n"
        );
        let declarations = parse_plan(text.as_bytes()).unwrap().resolve_dependencies();
        let waves: Vec<_> = declarations.by_task.iter().filter_map(|task| task.wave).collect();
        (waves, declarations.warnings.len())
    };
    let waves = r#"{"id": 0, "tasks": ["1.1", 3]}, {"tasks": ["1.2", "1.3"]}, {"tasks": ["4"]}"#;
    assert_eq!(resolve(waves), (vec![0, 1, 2, 0, 3], 0));
    assert_eq!(resolve(r#"{"tasks": ["9"]}"#), (vec![], 1));
    assert_eq!(resolve(r#"{"tasks": }"#), (vec![], 1));
}
