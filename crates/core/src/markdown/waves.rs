//! Reads the order of the tasks from a code block such as Kiro's `{"waves": [{"tasks": ["1.1"]}]}`.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::outline::Outline;
use crate::plan::DependencyDeclarations;

#[derive(Deserialize)]
struct WaveGraph {
    waves: Vec<Wave>,
}

#[derive(Deserialize)]
struct Wave {
    /// Ids, as strings or as numbers.
    tasks: Vec<Value>,
}

/// A code block that defines waves.
pub struct WaveBlock {
    line: usize,
    graph: serde_json::Result<WaveGraph>,
}

impl WaveBlock {
    /// Returns the last JSON block with the keys `waves` and `tasks`.
    pub fn find(text: &str, outline: &Outline) -> Option<Self> {
        outline.code_blocks.iter().rev().find_map(|span| {
            let (_, content) = text[span.clone()].split_once(['\r', '\n'])?;
            let json = content.trim().trim_end_matches(['`', '~']);
            let is_graph =
                json.starts_with('{') && json.contains("\"waves\"") && json.contains("\"tasks\"");
            is_graph.then(|| Self {
                line: outline.get_line_number(span.start),
                graph: serde_json::from_str(json),
            })
        })
    }

    /// Sets the wave of every task in `declarations`, or adds a warning. `find_tasks` returns the task
    /// indices for an id, which are empty if its checkbox is not run, and `None` for an unknown id.
    pub fn assign_waves(
        &self,
        find_tasks: impl Fn(&str) -> Option<Range<usize>>,
        declarations: &mut DependencyDeclarations,
    ) {
        match self.resolve_ids(declarations.by_task.len(), find_tasks) {
            Ok(listed_waves) => {
                let waves = insert_unlisted_tasks(&listed_waves);
                for (declared, wave) in declarations.by_task.iter_mut().zip(waves) {
                    declared.wave = Some(wave);
                }
            }
            Err(problem) => {
                let line = self.line;
                declarations
                    .warnings
                    .push(format!("line {line}: the waves are ignored: {problem}"));
            }
        }
    }

    /// Returns the index of the wave that lists each task. A task's own entry overrides its parent's.
    fn resolve_ids(
        &self,
        task_count: usize,
        find_tasks: impl Fn(&str) -> Option<Range<usize>>,
    ) -> Result<Vec<Option<usize>>, String> {
        let graph = self.graph.as_ref().map_err(ToString::to_string)?;
        let mut entries = Vec::new();
        for (wave_index, wave) in graph.waves.iter().enumerate() {
            for id in &wave.tasks {
                let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
                let indices = find_tasks(id.trim_end_matches(['*', '.']))
                    .ok_or_else(|| format!("{id:?} is not the id of exactly one task"))?;
                entries.push((indices, wave_index));
            }
        }
        // Removing repeated entries limits the loop below to one pass for each level of nesting.
        entries.sort_by_key(|(indices, _)| (std::cmp::Reverse(indices.len()), indices.start));
        entries.dedup_by_key(|(indices, _)| indices.clone());
        let mut waves = vec![None; task_count];
        for (indices, wave_index) in entries {
            waves[indices].fill(Some(wave_index));
        }
        Ok(waves)
    }
}

/// Returns the wave number of each task. A task that is in no wave, such as Kiro's checkpoints, gets a
/// wave of its own after those of all tasks above it.
fn insert_unlisted_tasks(listed_waves: &[Option<usize>]) -> Vec<usize> {
    let mut latest_wave = None;
    let sort_keys = listed_waves.iter().enumerate().map(|(index, &wave)| {
        latest_wave = latest_wave.max(wave);
        if wave.is_some() { (wave, None) } else { (latest_wave, Some(index)) }
    });
    let sort_keys: Vec<_> = sort_keys.collect();
    let mut distinct_keys = sort_keys.clone();
    distinct_keys.sort_unstable();
    distinct_keys.dedup();
    sort_keys.iter().map(|key| distinct_keys.partition_point(|other| other < key)).collect()
}
