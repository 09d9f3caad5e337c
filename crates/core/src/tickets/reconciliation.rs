//! Compares tickets with the branch: which tasks are done, and what the tracker has yet to be told.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use tickoff_util::text::{strip_control_characters, truncate_middle};

use super::comment::{format_acknowledgement, format_question};
use super::history::{Change, LandingHistory};
use super::ticket::Ticket;
use crate::outcome::AgentQuestion;
use crate::plan::TaskKey;
use crate::tracker::{ItemStatus, TrackerItem};

/// Limits the search for a ticket's ancestors, which could form a cycle.
const MAX_DEPTH: usize = 64;
/// The same limit as for `tickoff say`.
const MAX_REPLY_BYTES: usize = 8_000;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum TicketWrite {
    Close,
    Reopen,
    Comment(String),
}

/// The writes that one ticket needs. They must be made in order, and none after a failed one.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct TicketUpdate {
    pub ticket_id: String,
    pub writes: Vec<TicketWrite>,
    /// The commit that must be published before the writes are made.
    pub required_commit: Option<String>,
}

impl TicketUpdate {
    /// Returns whether `other` may be made whenever this update may.
    pub fn has_same_conditions(&self, other: &Self) -> bool {
        self.ticket_id == other.ticket_id && self.required_commit == other.required_commit
    }
}

/// A comment that answers an agent's question.
pub struct Reply {
    /// Unique in the tracker.
    pub id: String,
    pub task: TaskKey,
    pub ticket_id: String,
    pub text: String,
    /// The question directly before this reply.
    pub question: Option<AgentQuestion>,
}

pub struct Reconciliation<'a> {
    /// In the order of the tickets.
    states: Vec<TicketState<'a>>,
}

struct TicketState<'a> {
    ticket: &'a Ticket,
    /// The ticket's latest change, or that of an epic's children.
    change: Option<&'a Change>,
    depth: usize,
    has_open_child: bool,
}

impl<'a> TicketState<'a> {
    /// Returns the change for which the ticket has not been updated.
    fn get_pending_change(&self) -> Option<&'a Change> {
        self.change.filter(|change| !self.ticket.supersedes(change))
    }

    fn is_done(&self) -> bool {
        self.get_pending_change().map_or(self.ticket.is_closed, |change| !change.is_undo)
    }

    fn build_item(&self) -> TrackerItem {
        let mut item = TrackerItem { body: self.ticket.format_body(), ..self.ticket.item.clone() };
        if self.is_done() {
            item.status = ItemStatus::Done;
            item.notes = self.change.map(|change| change.notes.clone()).unwrap_or_default();
        } else if item.completes_with_children && !self.has_open_child {
            item.status = ItemStatus::Excluded("it is an epic without an open child".into());
        }
        item
    }

    /// The comment comes last. If it is lost, it is posted again, whereas an open ticket with the
    /// comment would count as reopened.
    fn build_status_update(&self, change: &Change, branch: &str) -> TicketUpdate {
        let mut writes = match (change.is_undo, self.ticket.is_closed) {
            (false, false) => vec![TicketWrite::Close],
            (true, true) => vec![TicketWrite::Reopen],
            _ => Vec::new(),
        };
        writes.push(TicketWrite::Comment(format_acknowledgement(change, branch)));
        TicketUpdate {
            ticket_id: self.ticket.item.id.clone(),
            writes,
            required_commit: change.commit.clone().filter(|_| !change.is_undo),
        }
    }
}

impl<'a> Reconciliation<'a> {
    pub fn new(tickets: &'a [Ticket], history: &'a LandingHistory) -> Self {
        let indices: HashMap<_, _> =
            tickets.iter().enumerate().map(|(index, ticket)| (&ticket.item.id, index)).collect();
        let get_parent =
            |&index: &usize| indices.get(tickets[index].item.parent.as_ref()?).copied();
        let mut children = vec![Vec::new(); tickets.len()];
        let mut states = Vec::new();
        for (index, ticket) in tickets.iter().enumerate() {
            if let Some(parent) = get_parent(&index) {
                children[parent].push(index);
            }
            states.push(TicketState {
                ticket,
                change: history.get_latest_change(&ticket.key),
                depth: std::iter::successors(Some(index), get_parent).take(MAX_DEPTH).count(),
                has_open_child: false,
            });
        }

        let mut epics: Vec<_> = (0..tickets.len())
            .filter(|&index| tickets[index].item.completes_with_children)
            .collect();
        epics.sort_by_key(|&index| Reverse(states[index].depth));
        for epic in epics {
            let children = children[epic].iter().map(|&child| &states[child]);
            let has_open_child = !children.clone().all(TicketState::is_done);
            // An epic is closed by the last landing of a child, and reopened by the last revert.
            let change = children
                .filter_map(|child| child.change)
                .filter(|change| change.is_undo == has_open_child)
                .max_by_key(|change| change.index);
            states[epic].change = change;
            states[epic].has_open_child = has_open_child;
        }
        Self { states }
    }

    /// Returns the tickets with the status of their tasks.
    pub fn build_items(&self) -> Vec<Rc<TrackerItem>> {
        self.states.iter().map(|state| Rc::new(state.build_item())).collect()
    }

    /// Returns the tickets whose status overrides their latest change, such as a reopened one, as pairs
    /// of the ticket's id and the change's.
    pub fn list_overrides(&self) -> HashSet<(String, String)> {
        let find_override = |&TicketState { ticket, change, .. }: &TicketState| {
            let change = change
                .filter(|change| change.is_undo == ticket.is_closed && ticket.supersedes(change))?;
            Some((ticket.item.id.clone(), change.id.clone()))
        };
        self.states.iter().filter_map(find_override).collect()
    }

    /// Returns the replies on the tickets whose tasks are open, oldest first for each ticket.
    pub fn list_replies(&self) -> Vec<Reply> {
        let mut replies = Vec::new();
        for TicketState { ticket, .. } in self.states.iter().filter(|state| !state.is_done()) {
            replies.extend(ticket.iter_replies().map(|(question, comment)| {
                Reply {
                    question,
                    id: format!("{} {}", ticket.item.id, comment.id),
                    task: ticket.key.clone(),
                    ticket_id: ticket.item.id.clone(),
                    text: truncate_middle(
                        &strip_control_characters(comment.text.trim()),
                        MAX_REPLY_BYTES,
                    )
                    .into(),
                }
            }));
        }
        replies
    }

    /// Returns the updates for the changes on `branch` in their order, children before parents, and
    /// then those that post the unanswered `questions`.
    pub fn list_updates(
        &self,
        branch: &str,
        questions: &BTreeMap<TaskKey, AgentQuestion>,
    ) -> Vec<TicketUpdate> {
        let mut pending: Vec<_> = self
            .states
            .iter()
            .filter_map(|state| Some((state, state.get_pending_change()?)))
            .collect();
        pending.sort_by_key(|(state, change)| (change.index, Reverse(state.depth)));
        let status_updates =
            pending.into_iter().map(|(state, change)| state.build_status_update(change, branch));
        let build_question_update = |state: &TicketState| {
            let question = questions.get(&state.ticket.key)?;
            let is_due = !state.is_done() && !state.ticket.has_question(question.message_count);
            is_due.then(|| TicketUpdate {
                ticket_id: state.ticket.item.id.clone(),
                writes: vec![TicketWrite::Comment(format_question(question))],
                required_commit: None,
            })
        };
        status_updates.chain(self.states.iter().filter_map(build_question_update)).collect()
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::tickets::comment::Comment;

    /// Each of `comments` is the id of an acknowledged change, `?COUNT` for a question, or `=TEXT`.
    fn create_ticket(id: &str, is_closed: bool, comments: &[&str]) -> Ticket {
        let create_comment = |&name: &&str| {
            let text = match name.split_at(1) {
                ("=", text) => text.to_owned(),
                ("?", count) => format!("Which?\n<!-- tickoff: question {count} -->"),
                _ => format!("<!-- tickoff: change {name} -->"),
            };
            Comment { id: name.into(), author: "ann".into(), text }
        };
        let comments = Some(comments.iter().map(create_comment).collect());
        let item = TrackerItem { id: id.into(), ..TrackerItem::default() };
        Ticket { is_closed, comments, ..Ticket::new(item) }
    }

    /// Each of `changes` is a ticket's id, `Task` or `Undo`, and the id of the change.
    fn create_history(changes: &[[&str; 3]]) -> LandingHistory {
        let mut history = LandingHistory::default();
        for [id, trailer, change] in changes {
            let key = TaskKey::from_id("", id, 0);
            history
                .append_log(&format!("\0c 0\nTickoff-{trailer}: {key}\nTickoff-Change: {change}"));
        }
        history
    }

    /// Returns an `x` for each done task and a `_` for each other, and then the writes.
    fn reconcile(tickets: &[Ticket], changes: &[[&str; 3]]) -> String {
        let history = create_history(changes);
        let reconciliation = Reconciliation::new(tickets, &history);
        let format_status =
            |item: &Rc<TrackerItem>| if item.status == ItemStatus::Done { 'x' } else { '_' };
        let mut text: String = reconciliation.build_items().iter().map(format_status).collect();
        for update in reconciliation.list_updates("main", &BTreeMap::new()) {
            for write in update.writes {
                let verb = match write {
                    TicketWrite::Close => "close",
                    TicketWrite::Reopen => "reopen",
                    TicketWrite::Comment(_) => "comment",
                };
                text += &format!(" {verb}:{}", update.ticket_id);
            }
        }
        text
    }

    #[test]
    fn a_change_decides_until_the_ticket_acknowledges_it() {
        let [landed, undone, redone] = [["a", "Task", "1"], ["a", "Undo", "2"], ["a", "Task", "3"]];
        let cases: [(_, &[_], &[_], _); 11] = [
            (false, &[], &[], "_"),
            (true, &[], &[], "x"),
            (false, &[], &[landed], "x close:a comment:a"),
            (true, &[], &[landed], "x comment:a"),
            (true, &["1"], &[landed], "x"),
            (false, &["1"], &[landed], "_"),
            (false, &["1"], &[landed, redone], "x close:a comment:a"),
            (true, &["1"], &[landed, undone], "_ reopen:a comment:a"),
            (false, &[], &[landed, undone], "_ comment:a"),
            (true, &["1", "2"], &[landed, undone], "x"),
            (true, &["1"], &[landed, undone, redone], "x comment:a"),
        ];
        for (is_closed, comments, changes, expected) in cases {
            let actual = reconcile(&[create_ticket("a", is_closed, comments)], changes);
            assert_eq!(actual, expected, "{is_closed} {comments:?} {changes:?}");
        }
    }

    #[test]
    fn a_ticket_that_was_reopened_long_after_its_landing_runs_again() {
        for (seconds, expected) in [(60, "x close:a comment:a"), (3600, "_")] {
            let reopened_at = Timestamp::from_second(seconds).ok();
            let ticket = Ticket { reopened_at, ..create_ticket("a", false, &[]) };
            assert_eq!(reconcile(&[ticket], &[["a", "Task", "1"]]), expected);
        }
    }

    #[test]
    fn nested_epics_follow_their_children() {
        let create_tree = |is_closed, comments: &[&str]| {
            [("top", None), ("epic", Some("top")), ("a", Some("epic"))].map(|(id, parent)| {
                let mut ticket = create_ticket(id, is_closed, comments);
                ticket.item.parent = parent.map(Into::into);
                ticket.item.completes_with_children = id != "a";
                ticket
            })
        };
        assert_eq!(reconcile(&create_tree(false, &[]), &[]), "___");
        assert_eq!(
            reconcile(&create_tree(false, &[]), &[["a", "Task", "1"]]),
            "xxx close:a comment:a close:epic comment:epic close:top comment:top"
        );
        assert_eq!(
            reconcile(&create_tree(true, &["1"]), &[["a", "Undo", "2"]]),
            "___ reopen:a comment:a reopen:epic comment:epic reopen:top comment:top"
        );
    }

    #[test]
    fn a_question_is_posted_once_for_each_number_of_messages() {
        let cases: [(&[&str], usize, usize); 4] =
            [(&[], 0, 1), (&["?0"], 0, 0), (&["?0", "=Blue"], 1, 1), (&["?0", "1"], 0, 1)];
        for (comments, message_count, expected_count) in cases {
            let tickets = [create_ticket("a", false, comments)];
            let question = AgentQuestion { text: "Which?".into(), message_count };
            let questions = BTreeMap::from([(tickets[0].key.clone(), question)]);
            let history = LandingHistory::default();
            let updates = Reconciliation::new(&tickets, &history).list_updates("main", &questions);
            assert_eq!(updates.len(), expected_count, "{comments:?}");
        }
    }

    #[test]
    fn a_comment_is_either_a_reply_or_part_of_the_body() {
        let ticket = create_ticket("a", false, &["=Before", "?0", "=After"]);
        let replies: Vec<_> = ticket.iter_replies().map(|(_, reply)| &reply.text).collect();
        assert_eq!(replies, ["After"]);
        assert_eq!(ticket.format_body(), "Comment by ann:\nBefore");
    }
}
