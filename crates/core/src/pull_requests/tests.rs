use jiff::Timestamp;

use super::feedback::MAX_REVISIONS;
use super::*;
use crate::github::{
    Check, CheckState, CodeLocation, Feedback, FeedbackKind, PullRequest, PullRequestState,
};
use crate::plan::{StatusUpdate, TaskKey};

fn to_key(name: &str) -> TaskKey {
    TaskKey::from_name(name)
}

/// Returns tasks whose pull requests are up to date. Each is stacked on the one before it, and their
/// numbers start at 1.
fn build_stack(names: &[&str]) -> Reconciliation {
    let mut state = Reconciliation {
        target_branch: "main".into(),
        target_tip: "tip".into(),
        remote_heads: [("main".into(), "tip".into())].into(),
        max_repairs: 2,
        accepts_feedback: true,
        ..Reconciliation::default()
    };
    for (index, &name) in names.iter().enumerate() {
        let parent = index.checked_sub(1).map(|index| names[index]);
        let (number, head) = (index as u32 + 1, format!("{name}-head"));
        let parents = Vec::from_iter(parent.map(to_key));
        let proposal =
            Proposal { id: name.into(), commit: name.into(), parents, ..Proposal::default() };
        let publication = Publication {
            head: head.clone(),
            base: "tip".into(),
            parent_heads: Vec::from_iter(parent.map(|parent| format!("{parent}-head"))),
            pending_commit: name.into(),
            ..Publication::default()
        };
        let record = PullRequestRecord {
            branch: name.into(),
            number: Some(number),
            publication: Some(publication),
            ..PullRequestRecord::default()
        };
        let request = PullRequest {
            number,
            head_commit: head.clone(),
            base_branch: parent.unwrap_or("main").into(),
            ..PullRequest::default()
        };
        state.proposals.insert(to_key(name), proposal);
        state.records.insert(to_key(name), record);
        state.pull_requests.insert(number, request);
        state.remote_heads.insert(name.into(), head);
        let Some(Action::Describe { description, .. }) = state.get_next_action(&to_key(name))
        else {
            panic!("{name} needs more than a description");
        };
        get_record(&mut state, name).description_digest = description.compute_digest();
    }
    state
}

fn get_record<'a>(state: &'a mut Reconciliation, name: &str) -> &'a mut PullRequestRecord {
    state.records.get_mut(&to_key(name)).unwrap()
}

fn get_proposal<'a>(state: &'a mut Reconciliation, name: &str) -> &'a mut Proposal {
    state.proposals.get_mut(&to_key(name)).unwrap()
}

fn get_request(state: &mut Reconciliation, number: u32) -> &mut PullRequest {
    state.pull_requests.get_mut(&number).unwrap()
}

fn get_action(state: &Reconciliation, name: &str) -> Option<Action> {
    state.get_next_action(&to_key(name))
}

fn add_feedback(state: &mut Reconciliation, kind: FeedbackKind, text: &str) {
    let feedback = &mut get_request(state, 1).feedback;
    let id = feedback.len().to_string();
    let created_at = Timestamp::UNIX_EPOCH;
    feedback.push(Feedback { id, author: "writer".into(), created_at, text: text.into(), kind });
}

fn add_check(state: &mut Reconciliation, number: u32, name: &str, check_state: CheckState) {
    get_request(state, number).checks.push(Check {
        id: name.into(),
        name: name.into(),
        state: check_state,
        url: None,
        summary: String::new(),
        job_id: Some(1),
    });
}

/// Performs the revision of the task `a`, and returns its message and its comment.
#[track_caller]
fn apply_revision(state: &mut Reconciliation) -> (Option<String>, String) {
    let Some(Action::Revise(revision)) = get_action(state, "a") else {
        panic!("no revision is due")
    };
    let record = get_record(state, "a");
    revision.apply_to_record(record, &[Some("the log".into())]);
    let message = record.unsent_revision.take().map(|message| message.text);
    (message, record.unsent_comment.take().unwrap().text)
}

#[test]
fn tasks_are_listed_after_their_parents() {
    assert_eq!(build_stack(&["c", "a", "b"]).list_tasks(), ["c", "a", "b"].map(to_key));
}

#[test]
fn a_task_waits_for_the_pull_request_of_its_parent() {
    let mut state = build_stack(&["a", "b"]);
    get_record(&mut state, "a").number = None;
    get_proposal(&mut state, "b").commit = "new".into();
    assert!(matches!(get_action(&state, "a"), Some(Action::Open { .. })));
    assert_eq!(get_action(&state, "b"), None);
}

#[test]
fn an_interrupted_push_is_confirmed_before_its_commit_can_count_as_a_persons() {
    let mut state = build_stack(&["a"]);
    state.remote_heads.insert("a".into(), "new".into());
    assert!(matches!(get_action(&state, "a"), Some(Action::Adopt { .. })));
    get_record(&mut state, "a").unconfirmed_publication = Some(Publication::default());
    assert_eq!(get_action(&state, "a"), Some(Action::ConfirmPush { head: Some("new".into()) }));
}

#[test]
fn a_child_is_retargeted_and_then_rebased_when_its_parent_is_merged() {
    let mut state = build_stack(&["a", "b"]);
    get_request(&mut state, 1).state = PullRequestState::Merged;
    assert_eq!(get_action(&state, "a"), None);
    assert!(state.describe_blocker(&to_key("a")).unwrap().contains("lacks its commit"));

    state.merged_into_target.insert(1);
    assert_eq!(get_action(&state, "a"), Some(Action::Complete));
    assert_eq!(
        get_action(&state, "b"),
        Some(Action::Retarget { number: 2, base_branch: "main".into() })
    );
    get_request(&mut state, 2).base_branch = "main".into();
    assert!(matches!(get_action(&state, "b"), Some(Action::Publish { .. })));
}

#[test]
fn a_merge_into_a_parent_counts_only_if_that_parent_brings_it_to_the_target() {
    let mut state = build_stack(&["a", "b"]);
    get_request(&mut state, 2).state = PullRequestState::Merged;
    state.merged_into_task.insert(2, to_key("a"));
    assert_eq!(get_action(&state, "b"), None);

    get_request(&mut state, 1).state = PullRequestState::Merged;
    state.merged_into_target.insert(1);
    assert_eq!(get_action(&state, "b"), Some(Action::Complete));

    state.merged_into_task.clear();
    let Some(Action::Record(record)) = get_action(&state, "b") else { panic!("b is not replaced") };
    assert_eq!((record.number, record.replaced_number), (None, Some(2)));
}

#[test]
fn a_closed_pull_request_is_replaced_only_if_its_base_branch_was_deleted_or_its_work_is_revised() {
    let mut state = build_stack(&["a", "b"]);
    get_request(&mut state, 1).state = PullRequestState::Merged;
    state.merged_into_target.insert(1);
    get_request(&mut state, 2).state = PullRequestState::Closed;
    assert_eq!(get_action(&state, "b"), None);
    state.remote_heads.remove("a");
    assert!(matches!(get_action(&state, "b"), Some(Action::Record(_))));

    get_record(&mut state, "b").is_rejected = true;
    assert_eq!(get_action(&state, "b"), None);
    get_proposal(&mut state, "b").original_commit = "revised".into();
    assert!(matches!(get_action(&state, "b"), Some(Action::Record(_))));
}

#[test]
fn a_new_target_tip_causes_a_rebase_only_after_a_conflict_or_for_a_dependant() {
    let mut state = build_stack(&["a", "b", "c"]);
    state.target_tip = "new".into();
    assert_eq!(get_action(&state, "a"), None);
    let is_rebased = |state: &_| {
        matches!(get_action(state, "a"), Some(Action::Publish { needs_rebase: true, .. }))
    };
    get_request(&mut state, 1).has_conflicts = true;
    assert!(is_rebased(&state));

    get_request(&mut state, 1).has_conflicts = false;
    assert!(state.request_restack(&to_key("c")));
    assert!(!state.request_restack(&to_key("b")));
    assert!(is_rebased(&state));
}

#[test]
fn feedback_is_sent_once_and_waits_while_the_agent_runs() {
    let mut state = build_stack(&["a"]);
    add_feedback(&mut state, FeedbackKind::Approval, "Good");
    assert_eq!(get_action(&state, "a"), None);
    let location = CodeLocation {
        path: "a.rs".into(),
        start_line: Some(3),
        line: Some(5),
        ..CodeLocation::default()
    };
    add_feedback(&mut state, FeedbackKind::LineComment(location), "Rename it");
    get_proposal(&mut state, "a").is_running = true;
    assert_eq!(get_action(&state, "a"), None);

    get_proposal(&mut state, "a").is_running = false;
    assert!(
        apply_revision(&mut state).0.unwrap().ends_with("writer commented on a.rs:3-5:\nRename it")
    );
    assert_eq!(get_action(&state, "a"), None);
}

#[test]
fn a_long_review_is_split_without_losing_a_comment() {
    let mut state = build_stack(&["a"]);
    for _ in 0..4 {
        add_feedback(&mut state, FeedbackKind::Comment, &"x".repeat(100_000));
    }
    for _ in 0..2 {
        assert!(apply_revision(&mut state).0.unwrap().len() < 50_000);
    }
    assert_eq!(get_record(&mut state, "a").handled_ids.len(), 4);
}

#[test]
fn a_change_request_beyond_the_limit_gets_only_a_reply() {
    let mut state = build_stack(&["a"]);
    get_record(&mut state, "a").revision_count = MAX_REVISIONS;
    add_feedback(&mut state, FeedbackKind::ChangeRequest, "Again");
    let (message, comment) = apply_revision(&mut state);
    assert_eq!(message, None);
    assert!(comment.contains("the limit"), "{comment}");
}

#[test]
fn a_failure_waits_for_the_other_jobs_and_is_not_sent_to_the_tasks_that_inherit_it() {
    let mut state = build_stack(&["a", "b"]);
    add_check(&mut state, 1, "lint", CheckState::Failed);
    add_check(&mut state, 2, "lint", CheckState::Failed);
    add_check(&mut state, 1, "test", CheckState::Pending);
    assert_eq!(get_action(&state, "a"), None);

    get_request(&mut state, 1).checks.pop();
    assert!(apply_revision(&mut state).0.unwrap().contains("the log"));
    assert_eq!([get_action(&state, "a"), get_action(&state, "b")], [None, None]);
}

#[test]
fn the_checks_of_an_earlier_head_are_ignored() {
    let mut state = build_stack(&["a"]);
    add_check(&mut state, 1, "lint", CheckState::Failed);
    get_request(&mut state, 1).head_commit = "earlier".into();
    assert_eq!(get_action(&state, "a"), None);
}

#[test]
fn the_record_of_a_reworded_task_is_found_by_its_commit() {
    let mut state = build_stack(&["a"]);
    let proposal = state.proposals.remove(&to_key("a")).unwrap();
    assert_eq!(get_action(&state, "a"), Some(Action::Withdraw { number: Some(1) }));
    state.proposals.insert(to_key("b"), proposal);
    assert_eq!(state.list_renamed_tasks(), [[to_key("a"), to_key("b")]]);
}

#[test]
fn a_description_has_only_the_trailers_of_its_commit() {
    let mut state = build_stack(&["a"]);
    let proposal = get_proposal(&mut state, "a");
    proposal.message = "Add it\n\nTickoff-Task: a\n".into();
    proposal.summaries = vec!["```\nTickoff-Task: other".into()];
    let Some(Action::Describe { description, .. }) = get_action(&state, "a") else {
        panic!("the description is unchanged");
    };
    assert_eq!(description.title, "Add it");
    assert!(
        description.body.contains("````text\n```\n Tickoff-Task: other\n````"),
        "{description:?}"
    );
    assert!(description.body.ends_with("\n\nTickoff-Task: a"));
}

#[test]
fn ticks_are_published_until_the_target_branch_has_them() {
    let parse_plan = |text: &str| crate::markdown::parse_plan(text.as_bytes()).unwrap();
    let plan = parse_plan("- [ ] A\n");
    let task = plan.tasks[0].key.clone();
    let mut state = build_stack(&["a"]);
    let mut record = TickRecord::default();
    record.add_updates(&[StatusUpdate { task, notes: vec![], summaries: vec![], is_undo: false }]);
    assert_eq!(record.reconcile(Some(&plan), &state), Some(TickAction::Publish));
    record.number = Some(1);
    record.mark_published("tip");
    assert_eq!(record.reconcile(Some(&plan), &state), None);

    get_request(&mut state, 1).state = PullRequestState::Closed;
    assert_eq!(record.reconcile(Some(&plan), &state), None);
    get_request(&mut state, 1).state = PullRequestState::Open;
    let action = record.reconcile(Some(&parse_plan("- [x] A\n")), &state);
    assert_eq!((action, record), (Some(TickAction::Close { number: 1 }), TickRecord::default()));
}

#[test]
fn a_record_keeps_its_stored_format() {
    let stored = concat!(
        r#"{"id":"f","branch":"b","number":2,"replaced_number":1,"publication":{"head":"h","base":"t","#,
        r#""parent_heads":["p"],"pending_commit":"c","original_commit":"o","has_outside_commits":true},"#,
        r#""unconfirmed_publication":null,"conflict":{"pending_commit":"c","base_heads":["t"]},"#,
        r#""is_in_target":false,"is_rejected":false,"description_digest":"d","handled_ids":["i"],"#,
        r#""revision_count":2,"repair_count":1,"unsent_revision":{"id":"i","text":"x"},"unsent_comment":null}"#,
    );
    let record: PullRequestRecord = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&record).unwrap(), stored);
}

#[test]
fn a_merged_draft_completes_no_task_and_is_replaced_only_for_a_new_question() {
    let (mut state, key) = (build_stack(&[]), to_key("a"));
    let build_notice = |id: &str| Message { id: id.into(), text: "Which colour?".into() };
    state.add_question(&key, build_notice("first"));
    assert_eq!(state.get_question_action(&key, true), Some(QuestionAction::Open));

    let record = state.questions.get_mut(&key).unwrap();
    (record.number, record.unsent_comment) = (Some(1), None);
    let draft = PullRequest { number: 1, state: PullRequestState::Merged, ..Default::default() };
    state.pull_requests.insert(1, draft);
    state.merged_into_target.insert(1);
    state.add_question(&key, build_notice("first"));
    assert_eq!((get_action(&state, "a"), state.get_question_action(&key, true)), (None, None));

    state.add_question(&key, build_notice("second"));
    let Some(QuestionAction::Record(record)) = state.get_question_action(&key, true) else {
        panic!("the draft is not replaced");
    };
    assert_eq!((record.number, &*record.branch), (None, "tickoff/a-question-after-1"));
}

/// Returns one task whose pull request has ended in `request_state` at `last_head`. tickoff has
/// replaced `old-head` with `a-head`, and the branch is deleted.
fn build_ended_request(request_state: PullRequestState, last_head: &str) -> Reconciliation {
    let mut state = build_stack(&["a"]);
    get_record(&mut state, "a").replaced_heads.insert("old-head".into());
    state.remote_heads.remove("a");
    let request = get_request(&mut state, 1);
    (request.state, request.head_commit) = (request_state, last_head.into());
    state
}

#[test]
fn a_merge_has_missed_the_last_push_only_at_a_head_that_tickoff_has_replaced() {
    for (merged_head, expected) in [("old-head", true), ("a-head", false), ("outside-head", false)]
    {
        let state = build_ended_request(PullRequestState::Merged, merged_head);
        assert_eq!(state.has_missed_last_push(&to_key("a")), expected, "{merged_head}");
    }
}

#[test]
fn a_replaced_head_of_a_closed_pull_request_is_not_adopted_as_an_outside_push() {
    let mut state = build_ended_request(PullRequestState::Closed, "old-head");
    get_proposal(&mut state, "a").original_commit = "revised".into();
    let replacement = get_record(&mut state, "a").to_replacement(&to_key("a"));
    assert_eq!(get_action(&state, "a"), Some(Action::Record(Box::new(replacement))));
}
