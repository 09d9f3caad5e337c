//! Parses and validates a planner's response, which is untrusted model output.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use tickoff_util::text::truncate_line;

use super::inferred_graph::{PlannerEntry, PlannerResponse};
use super::planner_request::PlannerRequest;
use crate::plan::task_list::Plan;

/// The number of opening braces in a response at which parsing a JSON object is attempted.
const MAX_PARSE_ATTEMPTS: usize = 100;
const MAX_FILE_COUNT: usize = 20;
const MAX_PATH_CHARACTERS: usize = 200;
const MAX_REASON_CHARACTERS: usize = 120;
const MAX_MINUTES: f64 = 10_000.0;

#[derive(Deserialize)]
struct Response {
    tasks: Vec<serde_json::Value>,
    #[serde(default)]
    gates: serde_json::Value,
}

#[derive(Deserialize)]
struct ResponseEntry {
    id: Id,
    after: Option<Vec<Reference>>,
    before: Option<Vec<Reference>>,
    after_all: Option<bool>,
    files: Option<Vec<String>>,
    minutes: Option<f64>,
}

/// Names a task or a section.
#[derive(Deserialize)]
#[serde(untagged)]
enum Reference {
    WithReason {
        id: Id,
        #[serde(rename = "why")]
        reason: Option<String>,
    },
    IdOnly(Id),
}

impl Reference {
    fn to_id_and_reason(&self) -> (String, String) {
        let (id, reason) = match self {
            Self::WithReason { id, reason } => (id, reason.as_deref().unwrap_or("")),
            Self::IdOnly(id) => (id, ""),
        };
        (id.to_text(), truncate_line(reason, MAX_REASON_CHARACTERS))
    }
}

/// A fractional number is not accepted, because 1.10 would be parsed as 1.1.
#[derive(Deserialize)]
#[serde(untagged)]
enum Id {
    Text(String),
    Number(u64),
}

impl Id {
    fn to_text(&self) -> String {
        match self {
            Self::Text(id) => id.trim().to_owned(),
            Self::Number(id) => id.to_string(),
        }
    }
}

/// A valid entry, and the tasks in its `before` list with their reasons.
type ParsedEntry = (PlannerEntry, Vec<(usize, String)>);

/// Returns the valid parts of the planner's `message`, or the reason why it is unusable.
///
/// A task whose entry is malformed, repeated or names an unknown task gets no entry, and so keeps
/// its position in file order. Cycles are removed when a graph is built.
pub fn parse_planner_response(
    request: &PlannerRequest,
    message: &str,
    plan: &Plan,
) -> Result<PlannerResponse, String> {
    let Response { tasks, gates } =
        find_response(message).ok_or("the response has no JSON object with a `tasks` list")?;
    let indices_by_id: HashMap<_, _> =
        request.unique_ids.iter().map(String::as_str).zip(0..).collect();

    let mut entries: BTreeMap<usize, Option<ParsedEntry>> = BTreeMap::new();
    for value in tasks {
        if let Ok(entry) = ResponseEntry::deserialize(value)
            && let Some(&index) = indices_by_id.get(entry.id.to_text().as_str())
            && request.task_indices.contains(&index)
        {
            let parsed = convert_entry(index, &entry, plan, &indices_by_id);
            entries.entry(index).and_modify(|repeated| *repeated = None).or_insert(parsed);
        }
    }
    let mut response =
        PlannerResponse { gate_reasons: parse_gates(request, gates)?, ..Default::default() };
    for (index, parsed) in entries {
        let Some((entry, dependents)) = parsed else { continue };
        response.entries.insert(index, entry);
        for (dependent, reason) in dependents {
            response.reverse_edges.push((dependent, (plan.tasks[index].key.clone(), reason)));
        }
    }
    if response.entries.is_empty() {
        return Err("no entry has the `id` of a <task> and only known ids in `after`".into());
    }
    Ok(response)
}

fn find_response(message: &str) -> Option<Response> {
    message.match_indices('{').take(MAX_PARSE_ATTEMPTS).find_map(|(offset, _)| {
        serde_json::Deserializer::from_str(&message[offset..]).into_iter().next()?.ok()
    })
}

/// Returns the gate's reason for each requested task whose section is one of `gates`. An invalid
/// gate fails the whole response, because any entry may rely on it.
fn parse_gates(
    request: &PlannerRequest,
    gates: serde_json::Value,
) -> Result<HashMap<usize, String>, String> {
    let gates = Option::<Vec<Reference>>::deserialize(gates)
        .map_err(|_| "`gates` is not a list of objects with `id` and `why`")?;
    let section_count = request.section_numbers.last().copied().unwrap_or_default();
    let mut reasons = HashMap::new();
    for (id, reason) in gates.iter().flatten().map(Reference::to_id_and_reason) {
        let number = id
            .strip_prefix('S')
            .and_then(|digits| digits.parse::<usize>().ok())
            .filter(|number| (1..=section_count).contains(number))
            .ok_or_else(|| {
                format!("`{}` in `gates` is not the id of a <section>", truncate_line(&id, 40))
            })?;
        for &index in &request.task_indices {
            if request.section_numbers[index] == number {
                reasons.insert(index, reason.clone());
            }
        }
    }
    Ok(reasons)
}

/// Returns `None` if `entry` has no `after`, or names an unknown task or its own task, `task_index`.
fn convert_entry(
    task_index: usize,
    entry: &ResponseEntry,
    plan: &Plan,
    indices_by_id: &HashMap<&str, usize>,
) -> Option<ParsedEntry> {
    let resolve_references = |references: &Option<Vec<Reference>>| -> Option<Vec<_>> {
        let resolve_reference = |reference: &Reference| {
            let (id, reason) = reference.to_id_and_reason();
            let index = *indices_by_id.get(id.as_str())?;
            (index != task_index).then_some((index, reason))
        };
        references.iter().flatten().map(resolve_reference).collect()
    };
    let is_after_all = entry.after_all.unwrap_or(false);
    if entry.after.is_none() && !is_after_all {
        return None;
    }
    let dependencies = resolve_references(&entry.after)?
        .into_iter()
        .map(|(index, reason)| (plan.tasks[index].key.clone(), reason))
        .collect();
    let files = entry
        .files
        .iter()
        .flatten()
        .take(MAX_FILE_COUNT)
        .map(|file| truncate_line(file.trim_start_matches("./"), MAX_PATH_CHARACTERS))
        .collect();
    let minutes = entry.minutes.unwrap_or(1.0).clamp(1.0, MAX_MINUTES) as u32;
    let dependents = resolve_references(&entry.before)?;
    Some((
        PlannerEntry { dependencies, is_after_all, is_declared: false, files, minutes },
        dependents,
    ))
}
