//! Maps the values of options to enums of the other crates, which do not depend on clap.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use tickoff_agent::Permissions;
use tickoff_core::plan::TaskOrder;
use tickoff_engine::run::CheckAt;
use tickoff_ui::terminal::graph::GraphFormat;

/// Returns the parser of `--order`.
pub fn task_order_parser() -> impl TypedValueParser<Value = TaskOrder> {
    build_choice_parser([
        (
            TaskOrder::Auto,
            PossibleValue::new("auto").help(
                "Declared dependencies, and file order with the plan's markers; with several jobs, a graph that an agent infers replaces file order",
            ),
        ),
        (
            TaskOrder::Phases,
            PossibleValue::new("phases")
                .help("Like auto, but a task always waits for everything above its heading or parent"),
        ),
        (TaskOrder::File, PossibleValue::new("file").help("One task at a time, in file order")),
        (TaskOrder::Free, PossibleValue::new("free").help("Declared dependencies only")),
    ])
}

/// Returns the parser of `--permissions`.
pub fn permissions_parser() -> impl TypedValueParser<Value = Permissions> {
    build_choice_parser([
        (
            Permissions::Auto,
            PossibleValue::new("auto")
                .help("The harness's safest mode that can still edit files and run commands"),
        ),
        (Permissions::Bypass, PossibleValue::new("bypass").help("No permission checks")),
        (
            Permissions::Harness,
            PossibleValue::new("harness").help(
                "The allow and deny rules of your harness configuration; an action that would prompt is denied",
            ),
        ),
    ])
}

/// Returns the parser of `--check-at`.
pub fn check_at_parser() -> impl TypedValueParser<Value = CheckAt> {
    build_choice_parser([
        (CheckAt::Each, PossibleValue::new("each").help("Check every task")),
        (
            CheckAt::End,
            PossibleValue::new("end")
                .help("Check only the last task, for a plan that makes failing tests pass"),
        ),
    ])
}

/// Returns the parser of `tickoff graph --format`.
pub fn graph_format_parser() -> impl TypedValueParser<Value = GraphFormat> {
    build_choice_parser([
        (GraphFormat::Text, PossibleValue::new("text")),
        (GraphFormat::Mermaid, PossibleValue::new("mermaid")),
        (GraphFormat::Dot, PossibleValue::new("dot")),
        (GraphFormat::Json, PossibleValue::new("json")),
    ])
}

/// Returns a parser that accepts the name of each possible value, and yields its variant.
fn build_choice_parser<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(T, PossibleValue); N],
) -> impl TypedValueParser<Value = T> {
    let possible_values = choices.iter().map(|(_, value)| value.clone());
    PossibleValuesParser::new(possible_values).map(move |name| {
        let choice = choices.iter().find(|(_, value)| value.get_name() == name);
        choice.expect("clap accepts only the possible values").0
    })
}
