use std::rc::Rc;

use super::test_support::describe_plan;
use super::{ItemStatus, TrackerContent, TrackerItem};
use crate::plan::{Graph, Plan, TaskOrder};

fn create_item(id: &str, dependencies: &[&str]) -> TrackerItem {
    TrackerItem {
        id: id.into(),
        title: format!("Do {id}"),
        dependencies: dependencies.iter().map(|&id| id.into()).collect(),
        lists_all_dependencies: true,
        ..TrackerItem::default()
    }
}

fn create_child(id: &str, parent: &str, dependencies: &[&str]) -> TrackerItem {
    TrackerItem { parent: Some(parent.into()), ..create_item(id, dependencies) }
}

fn create_epic(id: &str, dependencies: &[&str]) -> TrackerItem {
    TrackerItem { completes_with_children: true, ..create_item(id, dependencies) }
}

fn build_plan(items: impl IntoIterator<Item = TrackerItem>) -> Plan {
    let items = items.into_iter().map(Rc::new).collect();
    TrackerContent { items, ..TrackerContent::default() }.into_plan()
}

#[test]
fn tasks_run_by_priority_after_their_dependencies() {
    let with_priority = |priority, item| TrackerItem { priority, ..item };
    let plan = build_plan([
        with_priority(3, TrackerItem { status: ItemStatus::Done, ..create_item("done", &[]) }),
        with_priority(2, create_item("low", &[])),
        with_priority(0, create_item("waiting", &["low"])),
        with_priority(1, create_item("high", &["done"])),
    ]);
    assert_eq!(describe_plan(&plan), ["high", "low", "waiting <low"]);
}

#[test]
fn a_key_depends_on_the_id_and_the_namespace_but_not_on_the_title() {
    let get_key = |id: &str, namespace: &str, title: &str| {
        let (namespace, title) = (namespace.into(), title.into());
        build_plan([TrackerItem { namespace, title, ..create_item(id, &[]) }]).tasks[0].key.clone()
    };
    assert_eq!(get_key("1", "a", "Old"), get_key("1", "a", "New"));
    assert_ne!(get_key("1", "a", "Old"), get_key("1", "b", "Old"));
    assert_ne!(get_key("1", "a", "Old"), get_key("2", "a", "Old"));
}

#[test]
fn a_dependency_on_a_duplicate_id_waits_for_both_tasks() {
    let plan = build_plan([create_item("a", &[]), create_item("a", &[]), create_item("b", &["a"])]);
    assert_eq!(describe_plan(&plan), ["a", "a", "b <a <a"]);
    assert_ne!(plan.tasks[0].key, plan.tasks[1].key);
    assert_eq!(Graph::new(&plan, TaskOrder::Auto).warnings.len(), 1);
}

#[test]
fn children_inherit_the_dependencies_and_the_exclusion_of_their_parent() {
    let status = ItemStatus::from_excluded_name("deferred");
    let plan = build_plan([
        create_item("a", &[]),
        create_epic("b", &["a"]),
        create_child("b.1", "b", &["b"]),
        TrackerItem { status, ..create_epic("c", &[]) },
        create_child("c.1", "c", &[]),
    ]);
    let expected = [
        "a",
        "b.1 <a",
        "b <a <b.1 (parent)",
        "c.1 (its parent c is not run: its status is \"deferred\")",
        "c <c.1 (its status is \"deferred\")",
    ];
    assert_eq!(describe_plan(&plan), expected);
}

#[test]
fn a_hierarchy_never_creates_a_cycle() {
    let plan = build_plan([
        create_item("a", &[]),
        create_child("a.1", "a", &["a"]),
        create_item("b", &["b.1"]),
        create_child("b.1", "b", &[]),
        create_child("c", "d", &[]),
        create_child("d", "c", &[]),
    ]);
    assert_eq!(describe_plan(&plan), ["a", "a.1 <a", "b.1", "b <b.1", "c", "d"]);
}

#[test]
fn a_dependency_that_cannot_be_satisfied_excludes_the_task() {
    let status = ItemStatus::Cancelled("it was dropped".into());
    let plan = build_plan([
        TrackerItem { status, ..create_item("a", &[]) },
        create_item("b", &["a"]),
        create_item("c", &["x"]),
    ]);
    let expected = [
        "b (it depends on a, which will not be done: it was dropped)",
        "c (it depends on x, which does not exist)",
    ];
    assert_eq!(describe_plan(&plan), expected);
}

#[test]
fn only_the_last_open_child_completes_its_parent() {
    let list_completed_ids = |status| {
        let sibling = TrackerItem { status, ..create_child("a.2", "a", &[]) };
        let plan = build_plan([create_epic("a", &[]), create_child("a.1", "a", &[]), sibling]);
        let parents = plan.list_completed_parents(&plan.tasks[1]);
        parents.iter().map(|task| task.id.clone()).collect::<Vec<_>>()
    };
    assert_eq!(list_completed_ids(ItemStatus::Done), ["a"]);
    assert_eq!(list_completed_ids(ItemStatus::Open), [""; 0]);
}
