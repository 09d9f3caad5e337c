//! Tests of graphs with a planner's entries.

use std::collections::BTreeSet;

use proptest::prelude::RngExt as _;
use proptest::test_runner::TestRng;
use serde_json::{Value, json};

use super::test_support::{create_overlay, merge_response};
use super::*;
use crate::markdown::{MarkdownPlan, insert_dependencies, parse_plan};
use crate::plan::Plan;
use crate::prompt::format_graph_prompt;

const TWO_SECTIONS: &str = "## One\n- [ ] A: a\n- [ ] B: b\n## Two\n- [ ] C: c\n- [ ] D: d\n";

fn parse_text(text: &str) -> Plan {
    parse_plan(text.as_bytes()).unwrap()
}

/// Converts entries such as `B<A C<A,B D<*` to a response, in which `*` sets `after_all`. A word
/// such as `S2` is a gate.
fn build_response(entries: &str) -> Value {
    let convert_entry = |word: &str| {
        let (id, list) = word.split_once('<')?;
        let after = Vec::from_iter(list.split(',').filter(|id| !matches!(*id, "" | "*")));
        Some(json!({"id": id, "after": after, "after_all": list.contains('*')}))
    };
    json!({
        "tasks": Vec::from_iter(entries.split(' ').filter_map(convert_entry)),
        "gates": Vec::from_iter(entries.split(' ').filter(|word| !word.contains('<'))),
    })
}

/// Formats each open task as `id<ids of its direct predecessors`, in the order of the sequence.
fn format_edges(plan: &Plan, order: TaskOrder, overlay: &DependencyOverlay) -> String {
    let graph = Graph::with_overlay(plan, order, overlay);
    assert_eq!(graph.errors, [""; 0]);
    let format_node = |node: &Node| {
        let edges = graph.list_open_edges(plan, node);
        let ids = Vec::from_iter(edges.iter().map(|edge| plan.tasks[edge.task_index].id.as_str()));
        format!("{}<{}", plan.tasks[node.task_index].id, ids.join(","))
    };
    Vec::from_iter(graph.iter_open_nodes().map(format_node)).join(" ")
}

fn infer_edges(text: &str, entries: &str) -> String {
    let plan = parse_text(text);
    format_edges(&plan, TaskOrder::Auto, &create_overlay(&plan, &build_response(entries)))
}

/// Returns the plan and the overlay after `tickoff graph --write`.
fn write_graph(text: &str, overlay: &DependencyOverlay) -> (String, DependencyOverlay) {
    let markdown = MarkdownPlan::parse(text.as_bytes(), None).unwrap();
    let graph = Graph::with_overlay(&markdown.plan, TaskOrder::Auto, overlay);
    let new_text = String::from_utf8(insert_dependencies(&markdown, &graph).unwrap()).unwrap();
    let lists = list_undeclared_dependencies(&markdown.plan, &graph);
    let mut overlay = overlay.clone();
    let cache = overlay.inferred_graph.as_mut().unwrap();
    record_written_dependencies(cache, &markdown.plan, &parse_text(&new_text), &lists);
    (new_text, overlay)
}

#[test]
fn entries_replace_file_order_across_headings() {
    for (description, entries, expected) in [
        ("independent tasks", "A< B< C< D<", "A< B< C< D<"),
        ("edges across a heading", "A< B< C<A D<C", "A< B< C<A D<C"),
        ("a gate", "A< B< C< D< S2", "A< B< C<A,B D<A,B"),
        ("a gate at the start", "A< B< C< D< S1", "A< B< C< D<"),
        ("after all", "A< B< C<* D<", "A< B< C<A,B D<"),
        ("an edge to a later task", "A<D B< C< D<C", "C< D<C A<D B<"),
        ("a missing entry", "A< C< D<", "A< B<A C<B D<B"),
        ("an unknown id", "A< B<Z C< D<", "A< B<A C<B D<B"),
        ("a repeated entry", "A< B< B< C< D<", "A< B<A C<B D<B"),
        ("an unknown gate", "A< B< C< D< S3", "A< B<A C<B D<C"),
        ("a cycle", "A< B<C C<B D<", "A< B<A C<B D<"),
        ("a cycle through a gate", "A< B<C C< D< S2", "A< B<A C<B D<B"),
        ("a cycle through a task without an entry", "A< B<D C<", "A< B<A C< D<B,C"),
    ] {
        assert_eq!(infer_edges(TWO_SECTIONS, entries), expected, "{description}");
    }
}

#[test]
fn an_optional_field_of_a_response_may_be_null() {
    let plan = parse_text(TWO_SECTIONS);
    let tasks = ["A", "B", "C", "D"].map(|id| {
        json!({"id": id, "after": [], "before": null, "after_all": null, "files": null, "minutes": null})
    });
    let overlay = create_overlay(&plan, &json!({"tasks": tasks, "gates": null}));
    assert_eq!(format_edges(&plan, TaskOrder::Auto, &overlay), "A< B< C< D<");
}

#[test]
fn the_order_phases_keeps_every_heading_as_a_barrier() {
    let plan = parse_text(TWO_SECTIONS);
    let overlay = create_overlay(&plan, &build_response("A<B B< C< D<"));
    assert_eq!(format_edges(&plan, TaskOrder::Phases, &overlay), "B< A<B C<A,B D<A,B");
}

#[test]
fn parents_and_parallel_markers_are_no_barriers() {
    let text = "- [ ] 1. a\n  - [ ] 1.1 b\n  - [ ] 1.2 [P] c\n- [ ] 2. d\n  - [ ] 2.1 [P] e\n  - [ ] 2.2 [P] f\n";
    assert_eq!(infer_edges(text, "1.1< 1.2< 2.1< 2.2<2.1"), "1.1< 1.2< 2.1< 2.2<2.1");
}

#[test]
fn inferred_edges_add_to_declared_ones_and_never_reverse_them() {
    let text = TWO_SECTIONS.replace("D: d", "D: d _Depends: A_");
    assert_eq!(infer_edges(&text, "A< B< C< D<C"), "A< B< C< D<A,C");
    assert_eq!(infer_edges(&text, "A<D B< C< D<"), "A< B< C< D<A");
}

#[test]
fn a_checkpoint_holds_across_headings() {
    let text = TWO_SECTIONS.replace("B: b", "B: b [manual]");
    assert_eq!(infer_edges(&text, "A< B< C< D<"), "A< B<A C<B D<B");
    assert_eq!(infer_edges(&text, "A<C C< D<"), "A< B<A C<B D<B");
}

#[test]
fn a_named_path_is_an_edge_only_for_a_task_without_an_entry() {
    let text = "- [ ] A: [P] x.rs\n- [ ] B: [P] x.rs\n- [ ] C: [P] x.rs\n- [ ] D: [P] x.rs\n";
    assert_eq!(infer_edges(text, "A< B< C< D<"), "A< B< C< D<");
    assert_eq!(infer_edges(text, "A< B< D<"), "A< B< C<A,B D<C");
}

#[test]
fn a_path_in_the_barrier_of_one_task_is_still_an_edge_for_the_next() {
    let plan = parse_text("- [ ] A: x.rs\n- [ ] B: x.rs\n- [ ] C: x.rs _Depends: none_\n");
    assert_eq!(format_edges(&plan, TaskOrder::Auto, &DependencyOverlay::default()), "A< B<A C<A,B");
}

#[test]
fn a_parallel_task_with_a_complete_list_waits_only_for_that_list() {
    let plan = parse_text(
        "- [ ] T1 a\n- [ ] T2 b (depends on T1)\n- [ ] T3 c (depends on T1)\n- [ ] T4 [P] d (depends on T1)\n",
    );
    let edges = format_edges(&plan, TaskOrder::Auto, &DependencyOverlay::default());
    assert_eq!(edges, "T1< T2<T1 T3<T1 T4<T1");
}

#[test]
fn waves_replace_file_order_and_headings_without_a_planner() {
    let waves = r#"{"waves": [{"tasks": ["A", "C"]}, {"tasks": ["B", "D"]}]}"#;
    let plan = parse_text(&format!("{TWO_SECTIONS}\n## Graph\n\n```json\n{waves}\n```\n"));
    for (order, expected) in [
        (TaskOrder::Auto, "A< C< B<A,C D<A,C"),
        (TaskOrder::Free, "A< C< B<A,C D<A,C"),
        (TaskOrder::Phases, "A< C<A B<C D<B"),
        (TaskOrder::File, "A< B<A C<B D<C"),
    ] {
        assert_eq!(format_edges(&plan, order, &DependencyOverlay::default()), expected);
        assert!(!Graph::new(&plan, order).can_benefit_from_inference);
    }
}

#[test]
fn an_edge_passes_over_done_tasks() {
    for done_count in [1, 20] {
        let plan =
            parse_text(&format!("- [ ] A: a\n{}- [ ] B: b\n", "- [x] c\n".repeat(done_count)));
        assert_eq!(format_edges(&plan, TaskOrder::Auto, &DependencyOverlay::default()), "A< B<A");
    }
}

#[test]
fn after_needs_a_task_waits_only_for_what_it_needs() {
    let plan = parse_text(TWO_SECTIONS);
    for (entries, expected) in [
        ("A< B< C< D<", "B< C< D< A<D"),
        ("A< B<A C< D<", "D< A<D B<A C<"),
        ("A< B< C< D<A", "B< C< D< A<D"),
    ] {
        let mut overlay = create_overlay(&plan, &build_response(entries));
        let [first_key, last_key] = [0, 3].map(|index| plan.tasks[index].key.clone());
        overlay.learned_dependencies.insert(first_key, vec![last_key]);
        assert_eq!(format_edges(&plan, TaskOrder::Auto, &overlay), expected, "{entries}");
    }
}

#[test]
fn a_task_that_started_too_early_waits_for_the_earlier_headings() {
    let plan = parse_text(TWO_SECTIONS);
    let mut overlay = create_overlay(&plan, &build_response("A< B< C< D<"));
    let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &overlay);
    assert_eq!(Vec::from_iter(graph.iter_bypassed_predecessors(&graph.sequence[2])), [0, 1]);
    overlay.started_too_early.insert(plan.tasks[2].key.clone());
    assert_eq!(format_edges(&plan, TaskOrder::Auto, &overlay), "A< B< C<A,B D<");
}

#[test]
fn the_critical_path_continues_through_a_gate() {
    let plan = parse_text(TWO_SECTIONS);
    let overlay = create_overlay(&plan, &build_response("A< B<A C< D<C S2"));
    let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &overlay);
    let minutes = Vec::from_iter(graph.sequence.iter().map(|node| node.critical_path_minutes));
    assert_eq!(minutes, [4, 3, 2, 1]);
}

#[test]
fn an_edit_invalidates_only_the_edited_task() {
    for (old, new, response, expected_request, expected_edges) in [
        ("[ ] A: a", "[x] A: a\n  - Note: n", "B<", &[][..], "B< C<B D<B"),
        ("A: a", "A: renamed", "A<", &[0], "A< B<A C<B D<B"),
        ("C: c", "C: c\n  - more", "C<", &[2], "A< B<A C<B D<B"),
        ("- [ ] C: c\n", "", "B<", &[], "A< B<A D<B"),
        ("- [ ] C", "- [ ] N: n\n- [ ] C", "N<", &[2], "A< B<A N<B C<B D<B"),
        ("## Two", "## Second", "C< D<", &[2, 3], "A< B<A C< D<"),
    ] {
        let old_plan = parse_text(TWO_SECTIONS);
        let mut overlay = create_overlay(&old_plan, &build_response("A< B<A C< D< S2"));
        let plan = parse_text(&TWO_SECTIONS.replace(old, new));
        assert_eq!(
            merge_response(&mut overlay, &plan, &build_response(response)),
            expected_request
        );
        // The gate makes C and D wait for A directly, and also through B.
        let edges = format_edges(&plan, TaskOrder::Auto, &overlay).replace("A,B", "B");
        assert_eq!(edges, expected_edges, "{new}");
    }
}

#[test]
fn the_entry_of_a_new_task_can_delay_existing_tasks() {
    let mut overlay = create_overlay(&parse_text(TWO_SECTIONS), &build_response("A< B< C< D<"));
    let plan = parse_text(&format!("{TWO_SECTIONS}- [ ] N: n\n"));
    let response = json!({"tasks": [{"id": "N", "after": ["A"], "before": ["B"]}]});
    merge_response(&mut overlay, &plan, &response);
    assert_eq!(format_edges(&plan, TaskOrder::Auto, &overlay), "A< N<A B<N C< D<");
}

#[test]
fn tasks_with_the_same_id_get_distinct_ids_in_a_request() {
    let text = "## One\n- [ ] T1 a\n## Two\n- [ ] T1 b\n- [ ] T2 c\n";
    assert_eq!(infer_edges(text, "T1@1< T1@2< T2<T1@2"), "T1< T1< T2<T1");
}

#[test]
fn a_prompt_has_the_text_of_requested_tasks_and_the_titles_of_others() {
    let plan = parse_text(&TWO_SECTIONS.replace("[ ] A", "[x] A"));
    let request = PlannerRequest::new(&plan, &InferredGraph::default(), vec![3]);
    let expected = "Its open tasks:\n\n<section title=\"## One\">\n<other id=\"B\">B: b</other>\n</section>\n\n\
        <section id=\"S2\" title=\"## Two\">\n<other id=\"C\">C: c</other>\n<task id=\"D\">\n- [ ] D: d\n</task>\n</section>\n";
    let prompt = format_graph_prompt(&plan, &request);
    assert!(prompt.ends_with(expected), "{prompt}");
}

#[test]
fn a_task_waits_for_the_tasks_that_were_too_distant_for_its_prompt() {
    let plan = parse_text(&"- [ ] a\n".repeat(500));
    let request = PlannerRequest::new(&plan, &InferredGraph::default(), vec![400]);
    assert_eq!(request.context_indices, Vec::from_iter((100..400).chain(401..=460)));

    let entries = Vec::from_iter((1..=500).map(|id| format!("{id}<"))).join(" ");
    let overlay = create_overlay(&plan, &build_response(&entries));
    let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &overlay);
    assert_eq!([300, 400].map(|position| graph.sequence[position].barrier_length), [0, 100]);
}

#[test]
fn batches_have_similar_sizes_and_a_bounded_span() {
    assert_eq!(select_batch(&Vec::from_iter(0..60)).len(), 60);
    assert_eq!(select_batch(&Vec::from_iter(0..62)).len(), 31);
    assert_eq!(select_batch(&[5, 305, 306]), [5, 305]);
}

#[test]
fn a_written_graph_is_editable_and_keeps_its_fallback() {
    let overlay = create_overlay(&parse_text(TWO_SECTIONS), &build_response("A< B<A C< D<B"));
    let (text, mut overlay) = write_graph(TWO_SECTIONS, &overlay);
    let plan = parse_text(&text.replace("_Depends: B_", "_Depends: none_"));
    assert_eq!(format_edges(&plan, TaskOrder::Auto, &overlay), "A< B<A C< D<");
    overlay.started_too_early.insert(plan.tasks[3].key.clone());
    assert_eq!(format_edges(&plan, TaskOrder::Auto, &overlay), "A< B<A C< D<A,B,C");
}

#[test]
fn a_gate_is_written_as_dependencies_on_the_last_tasks_above_it() {
    let overlay = create_overlay(&parse_text(TWO_SECTIONS), &build_response("A< B<A C< D< S2"));
    let plan = parse_text(&write_graph(TWO_SECTIONS, &overlay).0);
    let edges = format_edges(&plan, TaskOrder::Free, &DependencyOverlay::default());
    assert_eq!(edges, "A< B<A C<B D<B");
}

#[test]
fn the_distant_tasks_of_a_long_plan_are_written_as_one_range() {
    let text: String = (0..650).map(|index| format!("- [ ] T{index} a\n")).collect();
    // Each odd task depends on the one above it, which a list of direct predecessors would omit.
    let format_entries = |index: usize| format!("T{index}< T{}<T{index}", index + 1);
    let entries = Vec::from_iter((0..650).step_by(2).map(format_entries)).join(" ");
    let overlay = create_overlay(&parse_text(&text), &build_response(&entries));
    let (text, overlay) = write_graph(&text, &overlay);
    for (index, list) in [(304, "T1, T3"), (351, "T0..T50, T350"), (640, "T39..T339")] {
        let expected = format!("T{index} a\n  - _Depends: {list}_\n");
        assert!(text.contains(&expected), "{expected}{text}");
    }
    let graph = Graph::new(&parse_text(&text), TaskOrder::Free);
    assert_eq!(graph.sequence[640].dependencies, Vec::from_iter(39..=339));
    assert_eq!(write_graph(&text, &overlay).0, text);
}

#[test]
fn the_ranges_of_ten_thousand_tasks_stay_within_the_limit_on_dependencies() {
    let text: String = (0..10_000).map(|index| format!("- [ ] T{index} a\n")).collect();
    let entries = Vec::from_iter((0..10_000).map(|index| format!("T{index}<"))).join(" ");
    let markdown = MarkdownPlan::parse(text.as_bytes(), None).unwrap();
    let overlay = create_overlay(&markdown.plan, &build_response(&entries));
    let graph = Graph::with_overlay(&markdown.plan, TaskOrder::Auto, &overlay);
    assert!(insert_dependencies(&markdown, &graph).is_some());
}

/// Returns a plan of up to 9 tasks, and entries for [`build_response`] that may be cyclic or missing.
fn generate_case(rng: &mut TestRng) -> (String, String) {
    let task_count = rng.random_range(2..10);
    let mut text = String::new();
    let mut words = Vec::new();
    let mut section_count = 1;
    for index in 0..task_count {
        if index > 0 && rng.random_bool(0.3) {
            section_count += 1;
            text += &format!("## Part {section_count}\n");
            words.extend(rng.random_bool(0.3).then(|| format!("S{section_count}")));
        }
        let mark = if rng.random_bool(0.1) { 'x' } else { ' ' };
        let marker = ["[P]", "[P]", "[manual]", "x.rs", "a", "a", "a", "a"][rng.random_range(0..8)];
        text += &format!("- [{mark}] T{index} {marker}\n");
        if index > 0 && rng.random_bool(0.2) {
            text += &format!("  - _Depends: T{}_\n", rng.random_range(0..index));
        }
        let mut after = Vec::from_iter(rng.random_bool(0.1).then(|| "*".to_owned()));
        let others = (0..task_count).filter(|&other| other != index && rng.random_bool(0.15));
        after.extend(others.map(|other| format!("T{other}")));
        words.extend(rng.random_bool(0.9).then(|| format!("T{index}<{}", after.join(","))));
    }
    (text, words.join(" "))
}

/// Returns, for each task, all open tasks for which it waits. Panics unless these precede it.
fn compute_closure(plan: &Plan, graph: &Graph) -> Vec<BTreeSet<usize>> {
    let mut closure = vec![BTreeSet::new(); plan.tasks.len()];
    let mut visited = BTreeSet::new();
    for node in graph.iter_open_nodes() {
        let barrier = graph.sequence[..node.barrier_length].iter().map(|other| other.task_index);
        let predecessors = barrier.chain(node.iter_explicit_predecessors());
        for index in predecessors.filter(|&index| !plan.tasks[index].is_done) {
            assert!(visited.contains(&index), "T{} precedes T{index}", node.task_index);
            let indirect = closure[index].clone();
            closure[node.task_index].extend(indirect.into_iter().chain([index]));
        }
        visited.insert(node.task_index);
    }
    closure
}

#[test]
fn declarations_checkpoints_and_gates_hold_for_any_response() {
    let mut rng = TestRng::deterministic_rng(Default::default());
    for _ in 0..2_000 {
        let (text, entries) = generate_case(&mut rng);
        let plan = parse_text(&text);
        let mut overlay = create_overlay(&plan, &build_response(&entries));
        let early_tasks = plan.tasks.iter().filter(|_| rng.random_bool(0.1));
        overlay.started_too_early.extend(early_tasks.map(|task| task.key.clone()));
        let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &overlay);
        let closure = compute_closure(&plan, &graph);
        let default_graph = Graph::new(&plan, TaskOrder::Auto);
        for node in default_graph.iter_open_nodes() {
            let barrier = &default_graph.sequence[..node.barrier_length];
            let checkpoints = barrier.iter().filter(|other| other.is_checkpoint);
            let gate = graph.gates.iter().rfind(|gate| gate.task_index <= node.task_index);
            let mut required = (0..gate.map_or(0, |gate| gate.task_index))
                .chain(checkpoints.map(|other| other.task_index))
                .chain(node.dependencies.iter().copied())
                .filter(|&index| !plan.tasks[index].is_done);
            let actual = &closure[node.task_index];
            assert!(required.all(|index| actual.contains(&index)), "{text}{entries}");
        }
    }
}

#[test]
fn writing_a_graph_changes_no_wait_and_is_idempotent() {
    let mut rng = TestRng::deterministic_rng(Default::default());
    for _ in 0..1_000 {
        let (text, entries) = generate_case(&mut rng);
        let plan = parse_text(&text);
        let overlay = create_overlay(&plan, &build_response(&entries));
        let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &overlay);
        let expected = compute_closure(&plan, &graph);
        let (new_text, overlay) = write_graph(&text, &overlay);
        let plan = parse_text(&new_text);
        let actual = compute_closure(&plan, &Graph::with_overlay(&plan, TaskOrder::Auto, &overlay));
        assert_eq!(actual, expected, "{text}{entries}\n{new_text}");
        assert_eq!(write_graph(&new_text, &overlay).0, new_text, "{text}{entries}");
    }
}
