//! Helpers for the tests of all tracker formats.

use std::rc::Rc;

use jiff::Timestamp;

use crate::plan::{
    Exclusion, FileEdit, Graph, Plan, PlanDocument, PlanFiles, PlanFormat, StatusChange, TaskOrder,
};

/// 2001-09-09 01:46 UTC.
pub const TIME: Timestamp = Timestamp::constant(1_000_000_000, 0);

/// Returns each open task in run order, with its dependencies and its exclusion.
pub fn describe_plan(plan: &Plan) -> Vec<String> {
    let graph = Graph::new(plan, TaskOrder::Auto);
    assert_eq!(graph.errors, [""; 0]);
    let nodes = graph.sequence.iter().filter(|node| !plan.tasks[node.task_index].is_done);
    let lines = nodes.map(|node| {
        let task = &plan.tasks[node.task_index];
        let mut line = task.id.clone();
        for &index in &node.dependencies {
            line += &format!(" <{}", plan.tasks[index].id);
        }
        match &task.exclusion {
            Some(Exclusion::Reason(reason)) => format!("{line} ({reason})"),
            Some(Exclusion::Parent) => format!("{line} (parent)"),
            None => line,
        }
    });
    lines.collect()
}

/// The files of a plan, to which a test applies edits.
pub struct TestPlan {
    format: Box<dyn PlanFormat>,
    files: PlanFiles,
}

impl TestPlan {
    pub fn new(format: impl PlanFormat + 'static, files: &[(&str, &str)]) -> Self {
        let files = files.iter().map(|&(name, text)| (name.into(), Rc::new(text.into())));
        Self { format: Box::new(format), files: files.collect() }
    }

    pub fn parse(&self) -> Rc<dyn PlanDocument> {
        self.format.parse(&self.files, None).unwrap()
    }

    pub fn get_error(&self) -> String {
        format!("{:#}", self.format.parse(&self.files, None).err().expect("an error"))
    }

    pub fn describe_tasks(&self) -> Vec<String> {
        describe_plan(self.parse().plan())
    }

    pub fn get_text(&self, name: &str) -> &str {
        std::str::from_utf8(&self.files[name]).unwrap()
    }

    pub fn apply_change(&mut self, id: &str, change: StatusChange) {
        let document = self.parse();
        let task = document.plan().find_task(id).unwrap();
        let content = document.edit_status(task, change, TIME).unwrap();
        self.apply_edits(vec![FileEdit { name: document.get_file_name(task).into(), content }]);
    }

    /// Returns the id of the new task.
    pub fn add_task(&mut self, text: &str) -> String {
        let (id, edits) = self.parse().add_task(text, TIME).unwrap();
        self.apply_edits(edits);
        id
    }

    fn apply_edits(&mut self, edits: Vec<FileEdit>) {
        self.files.extend(edits.into_iter().map(|edit| (edit.name, Rc::new(edit.content))));
    }
}
