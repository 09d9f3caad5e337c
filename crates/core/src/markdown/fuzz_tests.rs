//! Checks that parsing and editing arbitrary input never panics, and that a tick keeps all tasks.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::task_adder::add_task;
use super::{MarkdownPlan, append_tasks, insert_dependencies};
use crate::plan::{
    Field, Graph, InferredGraph, NewTask, Plan, PlannerRequest, StatusChange, Task, TaskKey,
    TaskOrder, parse_planner_response, summarize_title,
};

/// The tokens from which an input is built, separated by `|`.
const TOKENS: &str = "\n|\n|\n|\r|\r\n| |  |\t|> |- |* |1. |- [ ] |- [ ] |- [x] |[ ]|[ ]*|[-]|## |### Task |Phase |\
    1|1.1|T1|T2: |99999999999999999999|–|..|a|é|İ|日|\u{a0}|\u{2028}|\u{b}|\u{c}|\u{1b}|[P] |⛔ |🆔 |_Depends: |\
    depends on |after |(|)|`|```|**|<!--|-->|<!-- tickoff: |<div>|---|===|\\|:|,|[a]: b|Note: |(manual)|a/b.rs|\
    [\u{a0}]|\u{3000}|~~|⬜ |```js|Acceptance criteria:|?|A) |<task |タスク ";

fn list_statuses(plan: &Plan) -> Vec<(TaskKey, bool)> {
    plan.tasks.iter().map(|task| (task.key.clone(), task.is_done)).collect()
}

fn run_all_operations(bytes: &[u8]) {
    let Ok(markdown) = MarkdownPlan::parse(bytes, None) else { return };
    assert_eq!(markdown.to_bytes(), bytes);
    let plan = &markdown.plan;
    plan.get_context();
    plan.iter_notes().for_each(drop);
    let open_indices = plan.iter_open_tasks().map(|task| task.index).collect();
    let request = PlannerRequest::new(plan, &InferredGraph::default(), open_indices);
    assert!(parse_planner_response(&request, r#"{"tasks": []}"#, plan).is_err());
    for order in [TaskOrder::Auto, TaskOrder::File, TaskOrder::Free] {
        let graph = Graph::new(plan, order);
        insert_dependencies(&markdown, &graph);
    }
    for task in plan.tasks.iter().take(4) {
        plan.compute_content_hash(task);
        plan.list_ancestors(task);
        plan.list_options(task);
        plan.find_task(&task.title);
        summarize_title(&task.id, &task.title);

        assert_derivation_equals_parsing(&markdown, task);

        let notes = &["[ ] a note".to_owned()];
        let ticked = markdown.apply_change(task, StatusChange::Complete { notes });
        let ticked = MarkdownPlan::parse(ticked.as_deref().unwrap_or(bytes), None).unwrap();
        let mut expected = list_statuses(plan);
        expected[task.index].1 = true;
        assert_eq!(list_statuses(&ticked.plan), expected);
        for change in [StatusChange::RevertTo(plan), StatusChange::Reopen { notes }] {
            assert!(ticked.apply_change(&ticked.plan.tasks[task.index], change).is_some());
        }
    }
}

fn assert_derivation_equals_parsing(markdown: &MarkdownPlan, task: &Task) {
    if let Some(bytes) = markdown.apply_change(task, StatusChange::Complete { notes: &[] })
        && let Some(derived) = markdown.derive_ticked_version(&bytes)
    {
        let parsed = MarkdownPlan::parse(&bytes, Some(&markdown.plan)).unwrap();
        assert_eq!(format!("{:?}", derived.plan), format!("{:?}", parsed.plan));
    }
}

fn generate_markdown() -> impl Strategy<Value = String> {
    let token = prop::sample::select(Vec::from_iter(TOKENS.split('|')));
    prop::collection::vec(token, 0..40).prop_map(|tokens| tokens.concat())
}

fn append_task(content: &str, text: &str) -> Option<Vec<u8>> {
    let field = Field { label: "Missing", text: text.into() };
    let task = NewTask { title: field.clone(), details: vec![field] };
    append_tasks(&MarkdownPlan::parse(content.as_bytes(), None).ok()?, "Audit", &[task])
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2_000)
    })]

    #[test]
    fn arbitrary_markdown_is_parsed_and_ticked(content in generate_markdown()) {
        run_all_operations(content.as_bytes());
    }

    #[test]
    fn appending_a_task_preserves_arbitrary_markdown(content in generate_markdown()) {
        if let Some(result) = append_task(&content, "B") {
            assert!(result.starts_with(content.as_bytes()));
        }
    }

    #[test]
    fn adding_a_task_only_inserts_bytes(content in generate_markdown()) {
        if let Ok(markdown) = MarkdownPlan::parse(content.as_bytes(), None)
            && let Some((_, result)) = add_task(&markdown, "New task")
        {
            let prefix_length = content.bytes().zip(&result).take_while(|(old, new)| old == *new).count();
            assert!(result.ends_with(&content.as_bytes()[prefix_length..]));
        }
    }

    #[test]
    fn any_text_can_be_added_as_a_task(text in generate_markdown()) {
        let text = format!("a{}", tickoff_util::text::strip_control_characters(&text));
        let markdown = MarkdownPlan::parse(b"- [ ] T1: A\n- [ ] T2: B\n", None).unwrap();
        assert_eq!(add_task(&markdown, &text).unwrap().0, "T3");
    }

    #[test]
    fn arbitrary_text_is_appended_as_one_plain_task(text in generate_markdown()) {
        let result = append_task("- [ ] T1: A\n- [ ] T2: B\n", &text).unwrap();
        let plan = MarkdownPlan::parse(&result, None).unwrap().plan;
        let ids: Vec<_> = plan.iter_open_tasks().map(|task| task.id.as_str()).collect();
        assert_eq!(ids, ["T1", "T2", "3"]);
        assert!(plan.resolve_dependencies().by_task[2].task_indices.is_empty());
        assert!(plan.list_options(&plan.tasks[2]).is_empty());
    }
}
