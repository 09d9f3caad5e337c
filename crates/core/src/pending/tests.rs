use std::collections::{BTreeMap, HashSet};

use super::PendingStatus::{ReadyForRework, ReadyToLand, UpToDate, WaitingForParent};
use super::*;
use crate::markdown::parse_plan;
use crate::plan::{Graph, Plan, StatusUpdate, TaskKey, TaskOrder};
use crate::scheduler::{PeerState, Scheduler, SchedulerConfig};

const CHAIN: &str = "- [ ] A: a\n- [ ] B: b\n- [ ] C: c\n";
const CONFIG: SchedulerConfig =
    SchedulerConfig { job_count: 4, keep_going: false, max_tasks: None };

struct Fixture {
    plan: Plan,
    state: PendingState,
    skipped_tasks: HashSet<TaskKey>,
    messages: BTreeMap<TaskKey, Vec<String>>,
}

impl Fixture {
    /// `work` has the id of each pending task, and the ids of its parents. A commit is named after its
    /// task.
    fn new(plan: &str, work: &[(&str, &[&str])]) -> Self {
        let mut fixture = Self {
            plan: parse_plan(plan.as_bytes()).unwrap(),
            state: PendingState::default(),
            skipped_tasks: HashSet::new(),
            messages: BTreeMap::new(),
        };
        for (id, parent_ids) in work {
            let task = fixture.get_key(id);
            let to_parent = |id: &&str| fixture.state.work[&fixture.get_key(id)].to_parent();
            let update = StatusUpdate {
                task: task.clone(),
                notes: Vec::new(),
                summaries: Vec::new(),
                is_undo: false,
            };
            let work = PendingWork {
                commit: (*id).into(),
                original_commit: (*id).into(),
                parents: parent_ids.iter().map(to_parent).collect(),
                status_updates: vec![update],
                content_hash: fixture
                    .plan
                    .compute_content_hash(fixture.plan.get_task(&task).unwrap()),
                task,
                ..PendingWork::default()
            };
            fixture.state.insert_work(work);
        }
        fixture
    }

    fn with_pending_chain() -> Self {
        Self::new(CHAIN, &[("A", &[]), ("B", &["A"]), ("C", &["B"])])
    }

    fn get_key(&self, id: &str) -> TaskKey {
        self.plan.tasks.iter().find(|task| task.id == id).unwrap().key.clone()
    }

    fn get_work(&mut self, id: &str) -> &mut PendingWork {
        let key = self.get_key(id);
        self.state.work.get_mut(&key).unwrap()
    }

    fn build_inputs(&self) -> (Graph, PeerState) {
        let graph = Graph::new(&self.plan, TaskOrder::Auto);
        let Self { plan, skipped_tasks, messages, .. } = self;
        let inputs = PendingInputs { plan, graph: &graph, skipped_tasks, messages };
        let pending = PendingGraph::new(self.state.clone(), &inputs);
        (graph, PeerState { pending, skipped: skipped_tasks.clone(), ..PeerState::default() })
    }

    fn list_statuses(&self) -> Vec<PendingStatus> {
        let (_, peers) = self.build_inputs();
        self.plan.tasks.iter().filter_map(|task| peers.pending.get_status(&task.key)).collect()
    }

    /// Returns each task that `scheduler` starts, as `ID<PARENT+PARENT`.
    fn describe_starts(&self, scheduler: &mut Scheduler) -> String {
        let (graph, peers) = self.build_inputs();
        scheduler.extend_requested_tasks(&peers);
        let starts = scheduler.start_ready_tasks(&self.plan, &graph, &peers);
        let descriptions = starts.iter().map(|start| {
            let parents = start.pending_base.parents.iter().map(|parent| parent.commit.as_str());
            format!(
                "{}<{}",
                self.plan.tasks[start.task_index].id,
                Vec::from_iter(parents).join("+")
            )
        });
        Vec::from_iter(descriptions).join(" ")
    }

    fn describe_first_starts(&self) -> String {
        self.describe_starts(&mut Scheduler::new(CONFIG))
    }
}

#[test]
fn approved_work_lands_only_after_its_parents() {
    let mut fixture = Fixture::with_pending_chain();
    fixture.get_work("B").is_approved = true;
    assert_eq!(fixture.list_statuses(), [UpToDate; 3]);
    fixture.get_work("A").is_approved = true;
    assert_eq!(fixture.list_statuses(), [ReadyToLand, WaitingForParent, WaitingForParent]);
    fixture.plan.tasks[0].is_done = true;
    assert_eq!(fixture.list_statuses(), [ReadyToLand, WaitingForParent]);
}

#[test]
fn a_revision_is_followed_by_the_rebase_of_each_dependant_in_turn() {
    let mut fixture = Fixture::with_pending_chain();
    fixture.messages.insert(fixture.get_key("A"), vec!["Rename it.".into()]);
    assert_eq!(fixture.describe_first_starts(), "A<");
    fixture.get_work("A").message_count = 1;
    fixture.get_work("A").commit = "A2".into();
    assert_eq!(fixture.list_statuses(), [UpToDate, ReadyForRework, WaitingForParent]);
    assert_eq!(fixture.describe_first_starts(), "B<A2");
}

#[test]
fn an_edit_of_its_text_sends_approved_work_back() {
    let mut fixture = Fixture::new(CHAIN, &[("A", &[])]);
    fixture.get_work("A").is_approved = true;
    fixture.get_work("A").content_hash = "previous".into();
    assert_eq!(fixture.list_statuses(), [ReadyForRework]);
}

#[test]
fn work_is_rebased_without_a_skipped_parent_unless_it_depends_on_that() {
    let mut fixture = Fixture::with_pending_chain();
    fixture.skipped_tasks.insert(fixture.get_key("B"));
    assert_eq!(fixture.describe_first_starts(), "C<A");
    let dependencies = vec![fixture.get_key("B")];
    fixture.get_work("C").dependencies = dependencies;
    assert_eq!(fixture.describe_first_starts(), "");
}

#[test]
fn a_dependency_stays_in_the_base_if_the_parent_is_rebased_without_it() {
    let mut fixture = Fixture::with_pending_chain();
    let dependencies = vec![fixture.get_key("A")];
    fixture.get_work("C").dependencies = dependencies;
    fixture.get_work("B").parents.clear();
    fixture.get_work("B").commit = "B2".into();
    assert_eq!(fixture.describe_first_starts(), "C<A+B2");
}

#[test]
fn the_dependants_of_discarded_work_wait_until_it_is_done_again() {
    let mut fixture = Fixture::with_pending_chain();
    fixture.state.remove_task(&fixture.get_key("B"));
    assert_eq!(fixture.describe_first_starts(), "B<A");
}

#[test]
fn a_task_starts_on_all_pending_work_before_its_heading() {
    let plan = "## One\n- [ ] A: [P] a\n- [ ] B: [P] b\n## Two\n- [ ] C: c\n";
    assert_eq!(Fixture::new(plan, &[("A", &[])]).describe_first_starts(), "B<");
    assert_eq!(Fixture::new(plan, &[("A", &[]), ("B", &[])]).describe_first_starts(), "C<A+B");
}

#[test]
fn a_manual_task_is_not_due_before_the_work_has_landed() {
    let plan = "- [ ] A: a\n- [ ] M: Look at it [manual]\n- [ ] C: c\n- [ ] D: d (depends on M)\n";
    let fixture = Fixture::new(plan, &[("A", &[])]);
    let (graph, peers) = fixture.build_inputs();
    assert!(Scheduler::new(CONFIG).list_due_manual_tasks(&fixture.plan, &graph, &peers).is_empty());
    assert_eq!(fixture.describe_first_starts(), "C<A");
}

#[test]
fn a_restricted_run_starts_no_other_task() {
    let mut fixture = Fixture::new(CHAIN, &[("A", &[])]);
    let mut scheduler = Scheduler::new(CONFIG);
    scheduler.restrict_to_tasks(&[fixture.get_key("A")]);
    assert_eq!(fixture.describe_starts(&mut scheduler), "");
    fixture.get_work("A").is_approved = true;
    assert_eq!(fixture.describe_starts(&mut scheduler), "A<");
}

#[test]
fn approved_work_needs_no_free_job() {
    let mut fixture = Fixture::new(CHAIN, &[("A", &[])]);
    let mut scheduler = Scheduler::new(SchedulerConfig { job_count: 1, ..CONFIG });
    assert_eq!(fixture.describe_starts(&mut scheduler), "B<A");
    fixture.get_work("A").is_approved = true;
    assert_eq!(fixture.describe_starts(&mut scheduler), "A<");
}

#[test]
fn an_approval_survives_a_rebase_but_not_an_attempt() {
    for (original_commit, expected) in [("A", true), ("A2", false)] {
        let mut fixture = Fixture::new(CHAIN, &[("A", &[])]);
        fixture.get_work("A").is_approved = true;
        let work = fixture.get_work("A").clone();
        let original_commit = original_commit.into();
        fixture.state.insert_work(PendingWork { commit: "A2".into(), original_commit, ..work });
        assert_eq!(fixture.get_work("A").is_approved, expected);
    }
}

#[test]
fn the_reason_for_another_approval_is_the_change_since_the_first_one() {
    let mut fixture = Fixture::new(CHAIN, &[("A", &[])]);
    let first = fixture.get_work("A").clone();
    let second = PendingWork { original_commit: "A2".into(), ..first.clone() };
    assert_eq!(fixture.state.explain_reapproval(&second, Some("conflict")), None);

    fixture.get_work("A").is_approved = true;
    assert_eq!(fixture.state.explain_reapproval(&first, Some("conflict")), None);
    for (work, expected) in [
        (PendingWork { message_count: first.message_count + 1, ..second.clone() }, "a message"),
        (PendingWork { content_hash: "edited".into(), ..second.clone() }, "was edited"),
        (second.clone(), "repair it: conflict"),
    ] {
        let reason = fixture.state.explain_reapproval(&work, Some("conflict")).unwrap();
        assert!(reason.contains(expected), "{reason}");
    }

    fixture
        .state
        .insert_work(PendingWork { reapproval_reason: Some("kept".into()), ..second.clone() });
    assert_eq!(fixture.state.explain_reapproval(&second, None).as_deref(), Some("kept"));
    fixture.state.approve_work(&first.task);
    assert_eq!(fixture.get_work("A").reapproval_reason, None);
}

#[test]
fn a_request_that_arrives_during_the_landing_becomes_a_follow_up() {
    let mut fixture = Fixture::new(CHAIN, &[("A", &[])]);
    let key = fixture.get_key("A");
    fixture.state.record_landing(&key, "landed", [1, 2]);
    let expected = FollowUpRequest { revised_commit: "landed".into(), message_count: 1 };
    assert_eq!((fixture.state.work.len(), &fixture.state.follow_ups[&key]), (0, &expected));
    fixture.state.record_landing(&key, "follow-up", [2, 2]);
    assert!(fixture.state.is_empty());
}

#[test]
fn a_reworded_task_remains_the_parent_of_its_dependants() {
    let mut fixture = Fixture::with_pending_chain();
    let old_key = fixture.get_key("A");
    fixture.plan = parse_plan(CHAIN.replace("A: a", "A: another").as_bytes()).unwrap();
    fixture.state.rename_task(&old_key, &fixture.get_key("A"));
    assert_eq!(fixture.list_statuses(), [ReadyForRework, WaitingForParent, WaitingForParent]);
}
