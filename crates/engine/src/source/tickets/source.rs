//! The plan of a tracker's tickets, reconciled with the branch.
//!
//! Loading the plan reads only the branch. The tickets are read and written in
//! [`OutsideTracker::synchronize`], which a run calls in the background.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;
use tickoff_core::plan::{Field, NewTask, Plan, StatusChange, TaskSelector};
use tickoff_core::tickets::{
    LandingHistory, Reconciliation, Ticket, TicketUpdate, format_code_block,
};
use tickoff_core::tracker::{TrackerContent, TrackerItem};
use tickoff_util::secrets::redact_line;
use tickoff_util::text::truncate_line;
use tokio::sync::{Mutex, Notify};

use super::client::{ReadScope, TicketClient};
use super::history::HistoryReader;
use crate::service::retry_briefly;
use crate::source::task_source::{OutsideTracker, SourceFuture, TaskSource};

/// GitHub allows 256 characters, and Beads 500 bytes.
const MAX_TITLE_CHARACTERS: usize = 120;

pub struct TicketSourceConfig {
    pub name: String,
    pub path: PathBuf,
    pub branch: String,
    /// Excludes other runners from the read of a ticket until the end of its update.
    pub lock_file: PathBuf,
}

pub struct TicketSource {
    pub(super) config: TicketSourceConfig,
    pub(super) client: Box<dyn TicketClient>,
    /// Held while `client` is in use.
    pub(super) client_lock: Mutex<()>,
    history_reader: Mutex<HistoryReader>,
    pub(super) cache: RefCell<Cache>,
    /// The updates that this process has made, and that the tickets it has read do not show yet.
    pub(super) completed_updates: RefCell<HashSet<TicketUpdate>>,
    pub(super) is_poll_due: Cell<bool>,
    pub(super) synchronization_request: Notify,
}

pub(super) struct Cache {
    pub tickets: Vec<Ticket>,
    pub history: Rc<LandingHistory>,
    /// The result of reconciling `tickets` with `history`, and its plan.
    items: Vec<Rc<TrackerItem>>,
    plan: Rc<Plan>,
    modified_at: SystemTime,
}

impl TicketSource {
    /// Reads the tickets of `scope`.
    pub async fn open(
        config: TicketSourceConfig,
        client: Box<dyn TicketClient>,
        history_reader: HistoryReader,
        scope: ReadScope<'_>,
    ) -> Result<Self> {
        let cache = Cache {
            tickets: Vec::new(),
            history: history_reader.get_history(),
            items: Vec::new(),
            plan: Rc::new(TrackerContent::default().into_plan()),
            modified_at: SystemTime::now(),
        };
        let source = Self {
            config,
            client,
            client_lock: Mutex::default(),
            history_reader: Mutex::new(history_reader),
            cache: RefCell::new(cache),
            completed_updates: RefCell::default(),
            is_poll_due: Cell::new(false),
            synchronization_request: Notify::new(),
        };
        retry_briefly(async || source.read_tickets(scope).await).await?;
        source.request_synchronization();
        Ok(source)
    }

    pub(super) async fn refresh_history(&self) -> Result<()> {
        let mut reader = self.history_reader.lock().await;
        if reader.refresh().await? {
            self.set_history(reader.get_history());
        }
        Ok(())
    }

    fn set_history(&self, history: Rc<LandingHistory>) {
        // A reverted task's ticket is closed, so it may not have been read completely.
        if history.count_reverts() != self.cache.borrow().history.count_reverts() {
            self.is_poll_due.set(true);
        }
        self.update_cache(|cache| cache.history = history);
        self.request_synchronization();
    }

    pub(super) async fn read_tickets(&self, scope: ReadScope<'_>) -> Result<()> {
        self.refresh_history().await?;
        let history = self.cache.borrow().history.clone();
        let tickets = self.read_consistent_tickets(scope, &history).await?;
        if let ReadScope::All = scope {
            self.is_poll_due
                .set(history.count_reverts() != self.cache.borrow().history.count_reverts());
        }
        self.update_cache(|cache| cache.tickets = tickets);
        // A revert may have landed during the read.
        self.refresh_history().await
    }

    /// A read is not atomic. It can combine a ticket's status from before another runner's update with
    /// its comments from afterwards, which looks like a reopened ticket. A second read rules that out.
    async fn read_consistent_tickets(
        &self,
        scope: ReadScope<'_>,
        history: &LandingHistory,
    ) -> Result<Vec<Ticket>> {
        let mut known_overrides =
            Reconciliation::new(&self.cache.borrow().tickets, history).list_overrides();
        let mut tickets = self.client.read_tickets(scope, history).await?;
        loop {
            let overrides = Reconciliation::new(&tickets, history).list_overrides();
            let ids: Vec<_> =
                overrides.difference(&known_overrides).map(|(id, _)| id.clone()).collect();
            if ids.is_empty() {
                return Ok(tickets);
            }
            known_overrides.extend(overrides);
            tickets = self.client.read_tickets(ReadScope::Only(&ids), history).await?;
        }
    }

    /// Applies `change`, and builds a new plan if that has changed any task.
    fn update_cache(&self, change: impl FnOnce(&mut Cache)) {
        let cache = &mut *self.cache.borrow_mut();
        change(cache);
        let items = Reconciliation::new(&cache.tickets, &cache.history).build_items();
        if items != cache.items {
            let context = self.client.get_agent_instructions().into();
            let content = TrackerContent { items: items.clone(), context, warnings: Vec::new() };
            cache.plan = Rc::new(content.into_plan());
            cache.items = items;
            cache.modified_at = SystemTime::now();
        }
    }

    /// Creates a ticket whose body starts with `title` if that has to be shortened. Returns its id.
    async fn create_ticket(&self, title: &str, body: &str) -> Result<String> {
        let short_title = truncate_line(title, MAX_TITLE_CHARACTERS);
        let body = if short_title == title { body.into() } else { format!("{title}\n\n{body}") };
        let _client_lock = self.client_lock.lock().await;
        self.client.create_ticket(&short_title, body.trim()).await
    }
}

impl TaskSource for TicketSource {
    fn name(&self) -> &str {
        &self.config.name
    }

    fn path(&self) -> &Path {
        &self.config.path
    }

    fn as_outside_tracker(&self) -> Option<&dyn OutsideTracker> {
        Some(self)
    }

    fn load_tasks(&self) -> SourceFuture<'_, Rc<Plan>> {
        Box::pin(async {
            self.refresh_history().await?;
            Ok(self.get_cached_plan())
        })
    }

    fn get_cached_plan(&self) -> Rc<Plan> {
        self.cache.borrow().plan.clone()
    }

    /// Another runner may have moved the branch.
    fn is_unchanged(&self) -> bool {
        false
    }

    fn get_modified_time(&self) -> Option<SystemTime> {
        Some(self.cache.borrow().modified_at)
    }

    fn ensure_writable(&self) -> Result<()> {
        Ok(())
    }

    fn update_status<'a>(
        &'a self,
        selector: TaskSelector<'a>,
        change: StatusChange<'a>,
    ) -> SourceFuture<'a, ()> {
        Box::pin(async move {
            let plan = self.load_tasks().await?;
            if let StatusChange::Complete { notes } = change
                && let Some(task) = selector.find_task(&plan).filter(|task| !task.is_done)
            {
                let mut reader = self.history_reader.lock().await;
                reader.record_completion(&task.key, notes)?;
                self.set_history(reader.get_history());
            }
            Ok(())
        })
    }

    fn add_task<'a>(&'a self, text: &'a str) -> SourceFuture<'a, String> {
        let (title, body) = text.split_once('\n').unwrap_or((text, ""));
        Box::pin(self.create_ticket(title, body))
    }

    fn ensure_appendable(&self) -> Result<()> {
        Ok(())
    }

    fn append_tasks<'a>(
        &'a self,
        _section: &'a str,
        select_tasks: &'a dyn Fn(&Plan) -> Vec<NewTask>,
    ) -> SourceFuture<'a, usize> {
        Box::pin(async move {
            let tasks = select_tasks(&*self.load_tasks().await?);
            let format_field = |Field { label, text }: &Field| format!("{label}: {text}");
            for task in &tasks {
                let fields = [&task.title].into_iter().chain(&task.details).map(format_field);
                let body = format_code_block(&fields.collect::<Vec<_>>().join("\n"));
                let title = redact_line(&format_field(&task.title), MAX_TITLE_CHARACTERS);
                self.create_ticket(&title, &body).await?;
            }
            Ok(tasks.len())
        })
    }
}
