//! Resolves the ids in a tracker's items to indices, and derives what parents and children imply.

use std::collections::HashMap;
use std::rc::Rc;

use super::item::{ItemStatus, TrackerItem};
use crate::plan::Exclusion;
use crate::strong_components::number_components;

/// A longer chain of parents is assumed to be a cycle.
const MAX_PARENT_DEPTH: usize = 32;

/// Each vector has one entry for each item.
#[derive(Debug)]
pub struct Relations {
    pub parents: Vec<Option<usize>>,
    pub children: Vec<Vec<usize>>,
    /// The unfinished items for which each unfinished item waits.
    pub dependencies: Vec<Vec<usize>>,
    pub exclusions: Vec<Option<Exclusion>>,
}

/// The indices of the items that have each id.
type IdIndex<'a> = HashMap<&'a str, Vec<usize>>;

struct Edge {
    dependent: usize,
    dependency: usize,
    /// Whether only the hierarchy suggests the edge, so that it is dropped if it is in a cycle.
    is_implicit: bool,
}

impl Relations {
    pub fn resolve(items: &[Rc<TrackerItem>]) -> Self {
        let mut ids = IdIndex::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            ids.entry(&item.id).or_default().push(index);
        }
        let parents = resolve_parents(items, &ids);
        let mut children = vec![Vec::new(); items.len()];
        for (child, parent) in parents.iter().enumerate() {
            if let Some(parent) = *parent {
                children[parent].push(child);
            }
        }
        let mut relations =
            Self { parents, children, dependencies: Vec::new(), exclusions: Vec::new() };
        relations.dependencies = group_edges(items.len(), relations.list_edges(items, &ids));
        relations.exclusions =
            (0..items.len()).map(|index| relations.find_exclusion(items, &ids, index)).collect();
        relations
    }

    /// Returns the parent of the item at `index`, then that item's parent, and so on.
    pub fn iter_ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.parents[index], |&ancestor| self.parents[ancestor])
    }

    /// Returns `index` and the unfinished ancestors, whose dependencies and status it inherits.
    fn iter_lineage(&self, items: &[Rc<TrackerItem>], index: usize) -> impl Iterator<Item = usize> {
        let ancestors = self.iter_ancestors(index);
        std::iter::once(index)
            .chain(ancestors.filter(move |&ancestor| items[ancestor].status != ItemStatus::Done))
    }

    fn list_edges(&self, items: &[Rc<TrackerItem>], ids: &IdIndex) -> Vec<Edge> {
        let is_open = |index: &usize| !items[*index].status.is_finished();
        let mut edges = Vec::new();
        for dependent in (0..items.len()).filter(is_open) {
            // A parent that is completed with its children cannot precede one of them.
            let is_completed_later = |index: usize| {
                items[index].completes_with_children
                    && self.iter_ancestors(dependent).any(|ancestor| ancestor == index)
            };
            for owner in self.iter_lineage(items, dependent) {
                let declared = items[owner].dependencies.iter().filter_map(|id| ids.get(&**id));
                for dependency in declared.flatten().copied().filter(is_open) {
                    if !is_completed_later(dependency) {
                        edges.push(Edge { dependent, dependency, is_implicit: owner != dependent });
                    }
                }
            }
            let is_implicit = !items[dependent].completes_with_children;
            let open_children = self.children[dependent].iter().copied().filter(is_open);
            edges.extend(open_children.map(|dependency| Edge {
                dependent,
                dependency,
                is_implicit,
            }));
        }
        edges
    }

    fn find_exclusion(
        &self,
        items: &[Rc<TrackerItem>],
        ids: &IdIndex,
        index: usize,
    ) -> Option<Exclusion> {
        if items[index].status.is_finished() {
            return None;
        }
        for owner in self.iter_lineage(items, index) {
            if let Some(reason) = find_own_reason(items, ids, owner) {
                let parent_id = &items[owner].id;
                return Some(Exclusion::Reason(if owner == index {
                    reason
                } else {
                    format!("its parent {parent_id} is not run: {reason}")
                }));
            }
        }
        let has_open_child =
            self.children[index].iter().any(|&child| !items[child].status.is_finished());
        (items[index].completes_with_children && has_open_child).then_some(Exclusion::Parent)
    }
}

fn resolve_parents(items: &[Rc<TrackerItem>], ids: &IdIndex) -> Vec<Option<usize>> {
    let find_parent = |item: &Rc<TrackerItem>| Some(ids.get(item.parent.as_deref()?)?[0]);
    let declared: Vec<_> = items.iter().map(find_parent).collect();
    let is_acyclic = |parent: &usize| {
        let mut chain = std::iter::successors(Some(*parent), |&index| declared[index]);
        chain.nth(MAX_PARENT_DEPTH).is_none()
    };
    declared.iter().map(|parent| parent.filter(is_acyclic)).collect()
}

/// Returns why the item at `index` cannot start, regardless of its ancestors.
fn find_own_reason(items: &[Rc<TrackerItem>], ids: &IdIndex, index: usize) -> Option<String> {
    if let ItemStatus::Excluded(reason) | ItemStatus::Cancelled(reason) = &items[index].status {
        return Some(reason.clone());
    }
    items[index].dependencies.iter().find_map(|id| {
        let Some(dependencies) = ids.get(&**id) else {
            return Some(format!("it depends on {id}, which does not exist"));
        };
        dependencies.iter().find_map(|&dependency| match &items[dependency].status {
            ItemStatus::Cancelled(reason) => {
                Some(format!("it depends on {id}, which will not be done: {reason}"))
            }
            _ => None,
        })
    })
}

/// Returns the dependencies of each item, without the implicit `edges` that are in a cycle.
fn group_edges(item_count: usize, mut edges: Vec<Edge>) -> Vec<Vec<usize>> {
    if edges.iter().any(|edge| edge.is_implicit) {
        let pairs = edges.iter().map(|edge| (edge.dependent, edge.dependency));
        let components = number_components(item_count, pairs);
        edges.retain(|edge| {
            !edge.is_implicit || components[edge.dependent] != components[edge.dependency]
        });
    }
    let mut dependencies = vec![Vec::new(); item_count];
    for edge in edges {
        dependencies[edge.dependent].push(edge.dependency);
    }
    for indices in &mut dependencies {
        indices.sort_unstable();
        indices.dedup();
    }
    dependencies
}
