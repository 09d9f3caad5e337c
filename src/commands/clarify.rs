//! `tickoff clarify`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Arg;
use tickoff_core::clarification::{Question, QuestionStatus};
use tickoff_engine::executor::ProjectReader;
use tickoff_engine::ops::clarify::Clarifier;
use tickoff_engine::ops::read_only::BranchPlan;
use tickoff_engine::ops::validation::ensure_has_tasks;
use tickoff_engine::project::BranchAccess;
use tickoff_engine::run::RunContext;
use tickoff_sys::process::CancelToken;
use tickoff_ui::terminal::{self, clarify::format_question};
use tickoff_util::text::{format_count, strip_control_characters};

use super::shared::query::launch_query;
use crate::args::setting_flags::{SettingFlags, SettingIds, SettingSubset};
use crate::config::{Purpose, load_settings, resolve_config};
use crate::detach::ProcessArgs;
use crate::signals::listen_for_cancellation;

/// The input that leaves a decision to the agents.
const SKIP_INPUT: &str = "-";

/// Have an agent list the decisions that a plan leaves open, and answer them before the run
#[derive(clap::Args)]
pub struct ClarifyArgs {
    /// Markdown checklist or tracker to examine
    plan: PathBuf,

    /// Answer each open question with its default, without asking
    #[arg(long)]
    accept_defaults: bool,

    /// Also ask the questions that you have answered or skipped
    #[arg(long, conflicts_with = "accept_defaults")]
    ask_again: bool,

    #[command(flatten)]
    settings: SettingFlags<ClarifySettings>,
}

struct ClarifySettings;

impl SettingSubset for ClarifySettings {
    const IDS: SettingIds = SettingIds::QueryAnd(&["branch"]);

    fn adapt_help(arg: Arg) -> Arg {
        match arg.get_id().as_str() {
            "branch" => arg.help("Examine this branch instead of the checked-out one"),
            _ => arg,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum AnswerSource {
    Terminal,
    Defaults,
    /// The questions are only printed.
    None,
}

pub async fn run_command(args: ClarifyArgs, process_args: &ProcessArgs) -> Result<u8> {
    let settings = load_settings(args.settings.values, &[])?;
    let config = resolve_config(&settings, &Purpose::Query)?;
    let branch_plan = BranchPlan::open(&config.project, &args.plan, BranchAccess::ReadOnly).await?;
    let BranchPlan { project, source, .. } = &branch_plan;
    ensure_has_tasks(&**source)?;
    let mut clarifier = Clarifier::open(&branch_plan)?;

    let request = clarifier.build_request();
    if let Some(request) = &request {
        let query = async |run: &RunContext, reader: &ProjectReader| {
            clarifier.query_agent(request, run, reader).await
        };
        let exit_code = launch_query(config, project, Some(&**source), process_args, query).await?;
        if exit_code != 0 {
            return Ok(exit_code);
        }
    }

    let answer_source = if args.accept_defaults {
        AnswerSource::Defaults
    } else if std::io::stdin().is_terminal() {
        AnswerSource::Terminal
    } else {
        AnswerSource::None
    };
    let cancel_token = listen_for_cancellation()?.create_token();
    ask_questions(&mut clarifier, answer_source, args.ask_again, &cancel_token).await?;
    terminal::print(&format_summary(&clarifier));
    if let Some(request) = request.filter(|request| request.remaining_count > 0) {
        terminal::print(&format!(
            "{} did not fit in the session. Repeat the command to examine them.\n",
            format_count(request.remaining_count, "task")
        ));
    }
    Ok(cancel_token.get_exit_code().unwrap_or(0))
}

async fn ask_questions(
    clarifier: &mut Clarifier<'_>,
    source: AnswerSource,
    includes_answered: bool,
    cancel_token: &CancelToken,
) -> Result<()> {
    let mut questions = clarifier.list_questions();
    questions
        .retain(|(_, question, _)| includes_answered || question.status == QuestionStatus::Open);
    if source == AnswerSource::Defaults && !questions.is_empty() {
        let defaults =
            questions.iter().map(|(index, question, _)| (*index, parse_answer("", question)));
        clarifier.set_statuses(defaults.collect()).await?;
    }
    if source == AnswerSource::Terminal && !questions.is_empty() {
        terminal::print(&format!(
            "Type an answer, press Enter for the default, or type {SKIP_INPUT} to let the agents decide.\n\
             Each answer is saved at once, so you can leave with Ctrl-C.\n"
        ));
    }
    for (position, (index, question, tasks)) in (1..).zip(&questions) {
        terminal::print(&format_question(question, tasks, position, questions.len()));
        if source == AnswerSource::Terminal {
            let Some(input) = read_answer(cancel_token).await? else { break };
            clarifier.set_statuses(vec![(*index, parse_answer(&input, question))]).await?;
        }
    }
    if !questions.is_empty() {
        terminal::print("\n");
    }
    Ok(())
}

/// Returns `None` at the end of the input, or on cancellation.
async fn read_answer(cancel_token: &CancelToken) -> Result<Option<String>> {
    terminal::print("> ");
    let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
    let line = cancel_token.run_until_cancelled(read).await.transpose()?.flatten();
    line.transpose().context("cannot read the answer")
}

fn parse_answer(input: &str, question: &Question) -> QuestionStatus {
    match strip_control_characters(input).trim() {
        "" => QuestionStatus::Answered(question.get_suggested_answer().into()),
        SKIP_INPUT => QuestionStatus::Skipped,
        answer => QuestionStatus::Answered(answer.into()),
    }
}

fn format_summary(clarifier: &Clarifier) -> String {
    let questions = clarifier.list_questions();
    if questions.is_empty() {
        return "The agent has found no open decision in the open tasks.\n".into();
    }
    let count_status =
        |status| questions.iter().filter(|(_, question, _)| question.status == status).count();
    let open_count = count_status(QuestionStatus::Open);
    let skipped_count = count_status(QuestionStatus::Skipped);
    let answered_count = questions.len() - open_count - skipped_count;
    let next_step = match open_count {
        0 => "Each answer goes to its tasks. --ask-again lets you change them.",
        _ => {
            "To answer the open ones at no further cost, repeat the command in a terminal or with --accept-defaults."
        }
    };
    format!("{answered_count} answered, {skipped_count} skipped, {open_count} open. {next_step}\n")
}
