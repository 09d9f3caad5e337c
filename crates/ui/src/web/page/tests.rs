use std::fmt::Write;

use tickoff_core::plan::TaskKey;
use tickoff_engine::status::diff::{DiffKind, DiffPart, TaskDiff};
use tickoff_engine::status::{
    AttentionKind, PendingCommit, StatusReport, TaskAction, TaskStatus, TaskView,
};

use super::*;
use crate::web::task_list::TaskQuery;

fn create_pending_task(number: usize) -> TaskView {
    let commit = format!("commit{number}");
    TaskView {
        key: TaskKey::from_name(&format!("key{number}")),
        id: format!("T{number}"),
        title: "<img src=x> \x1b]0;title\x07\u{202e}done".into(),
        state: TaskStatus::Pending,
        attention: Some(AttentionKind::Approval),
        pending: Some(PendingCommit {
            commit,
            is_approved: false,
            reapproval_reason: None,
            is_pull_request: false,
            parents: Vec::new(),
        }),
        actions: vec![TaskAction::Approve, TaskAction::Revise],
        ..TaskView::default()
    }
}

fn create_report(task_count: usize) -> StatusReport {
    StatusReport {
        tasks: (1..=task_count).map(create_pending_task).collect(),
        ..Default::default()
    }
}

fn create_context(report: &StatusReport) -> PageContext<'_> {
    PageContext { report, base_url: Some("/token/") }
}

fn render_overview(report: &StatusReport, index: usize) -> String {
    render_task(create_context(report), &report.tasks[index], &TaskPageQuery::default(), &[])
        .unwrap()
}

fn build_patch(path: &str, line_count: usize) -> String {
    let mut patch = format!("diff --git a/{path} b/{path}\n@@ -0,0 +1,{line_count} @@\n");
    for number in 1..=line_count {
        writeln!(patch, "+line {number}").unwrap();
    }
    patch
}

fn render_patch(patch: &str, file: Option<usize>) -> String {
    let parts = vec![DiffPart { title: String::new(), commit: None, patch: patch.into() }];
    let diff = TaskDiff { kind: DiffKind::Landed, parts, is_truncated: false };
    render_diff(&diff, &DiffQuery { file }).unwrap()
}

fn count_diff_lines(html: &str) -> usize {
    html.matches("data-line=").count()
}

#[test]
fn every_page_escapes_markup_and_removes_control_characters() {
    let report = create_report(2);
    let context = create_context(&report);
    for html in [
        render_task_list(context, &TaskQuery::default()).unwrap(),
        render_insights(context).unwrap(),
        render_overview(&report, 0),
        render_report(&report).unwrap(),
    ] {
        assert!(html.contains("&#60;img src=x&#62; done"), "{html}");
        assert!(!html.contains("<img") && !html.contains(['\x1b', '\u{202e}']), "{html}");
    }
}

#[test]
fn task_list_has_the_same_number_of_rows_for_any_large_plan() {
    let count_rows = |task_count| {
        let report = create_report(task_count);
        let html = render_task_list(create_context(&report), &TaskQuery::default()).unwrap();
        html.matches("data-task=").count()
    };
    assert_eq!([count_rows(200), count_rows(10_000)], [105, 105]);
}

#[test]
fn approval_names_its_commit_and_leads_to_the_next_pending_task() {
    let mut report = create_report(3);
    report.tasks[0].attention = None;
    let html = render_overview(&report, 2);
    assert!(html.contains(r#"name="commit" value="commit3""#), "{html}");
    assert!(html.contains(r#"data-next-url="/token/tasks/key2?tab=files""#), "{html}");
    assert!(!render_overview(&create_report(1), 0).contains("data-next-url"));
}

#[test]
fn row_of_a_failure_has_its_title_without_the_id_and_the_first_line_of_its_reason() {
    let mut report = create_report(1);
    report.tasks[0] = TaskView {
        title: "T1: Retry payments".into(),
        state: TaskStatus::NeedsYou,
        attention: Some(AttentionKind::Failure),
        reason: Some("1999 !== 2000\n| # pass 14".into()),
        ..create_pending_task(1)
    };
    let html = render_task_list(create_context(&report), &TaskQuery::default()).unwrap();
    assert!(html.contains(">Retry payments</a>") && html.contains(">1999 !== 2000</p>"), "{html}");
}

#[test]
fn report_has_no_form_and_no_script() {
    let html = render_report(&create_report(2)).unwrap();
    assert!(!html.contains("<form") && !html.contains("<script") && !html.contains("<button"));
}

#[test]
fn every_imported_script_is_embedded() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/web/assets")).unwrap()
    {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(name.ends_with(".css") || find_asset(&name).is_some(), "{name}");
    }
}

#[test]
fn diff_highlights_syntax_and_changed_words_as_text() {
    let patch = "diff --git a/a.py b/a.py\n@@ -1 +1 @@\n-return '<i>' + old\n+return '<i>' + new\n";
    let html = render_patch(patch, None);
    assert!(html.contains(r#"<span class="syntax-keyword">return</span>"#), "{html}");
    assert!(html.contains(">old</mark>") && html.contains(">new</mark>"), "{html}");
    assert!(!html.contains("<i>"), "{html}");
}

#[test]
fn large_and_generated_files_are_collapsed_until_they_are_requested() {
    let patch =
        build_patch("large", 25_000) + &build_patch("uv.lock", 3) + &build_patch("small", 2);
    let html = render_patch(&patch, None);
    assert_eq!((html.matches("Load diff").count(), count_diff_lines(&html)), (2, 2));
    assert_eq!(count_diff_lines(&render_patch(&patch, Some(1))), 3);
    assert!(render_patch(&patch, Some(0)).contains("5001 more lines"));
}

#[test]
fn diff_of_many_files_is_truncated_with_a_warning() {
    let patch: String = (0..1_001).map(|index| build_patch(&format!("file{index}"), 9)).collect();
    let html = render_patch(&patch, None);
    assert_eq!((html.matches("data-path=").count(), count_diff_lines(&html)), (1_000, 3_600));
    assert!(html.contains("its end is missing"));
}

#[test]
fn long_line_is_truncated_at_a_character_boundary() {
    let patch = format!("diff --git a/a.js b/a.js\n@@ -0,0 +1 @@\n+{}\n", "宽".repeat(2_000));
    assert!(render_patch(&patch, None).contains("1002 more bytes"));
}
