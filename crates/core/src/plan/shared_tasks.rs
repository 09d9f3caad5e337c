//! The tasks of one version of a plan, which it shares with the versions that only tick others.

use std::iter::Map;
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::slice;

use super::task::Task;

/// A list whose clone copies a task only when that is modified. A run derives a version of its plan
/// for each landing, and every running task keeps the version from which it started.
#[derive(Clone, Debug)]
pub struct SharedTasks(Vec<Rc<Task>>);

type Iter<'a> = Map<slice::Iter<'a, Rc<Task>>, fn(&Rc<Task>) -> &Task>;

impl SharedTasks {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<&Task> {
        self.0.get(index).map(Rc::as_ref)
    }

    pub fn first(&self) -> Option<&Task> {
        self.0.first().map(Rc::as_ref)
    }

    pub fn last(&self) -> Option<&Task> {
        self.0.last().map(Rc::as_ref)
    }

    pub fn iter(&self) -> Iter<'_> {
        self.0.iter().map(Rc::as_ref)
    }
}

impl From<Vec<Task>> for SharedTasks {
    /// Assigns the index of each task.
    fn from(tasks: Vec<Task>) -> Self {
        let tasks = tasks.into_iter().enumerate();
        Self(tasks.map(|(index, task)| Rc::new(Task { index, ..task })).collect())
    }
}

impl Index<usize> for SharedTasks {
    type Output = Task;

    fn index(&self, index: usize) -> &Task {
        &self.0[index]
    }
}

impl IndexMut<usize> for SharedTasks {
    fn index_mut(&mut self, index: usize) -> &mut Task {
        Rc::make_mut(&mut self.0[index])
    }
}

impl<'a> IntoIterator for &'a SharedTasks {
    type Item = &'a Task;
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_shares_the_tasks_that_it_does_not_modify() {
        let original = SharedTasks::from(vec![Task::default(); 2]);
        let mut clone = original.clone();
        clone[1].is_done = true;
        assert!(std::ptr::eq(&original[0], &clone[0]));
        assert_eq!([original[1].is_done, clone[1].is_done], [false, true]);
    }
}
