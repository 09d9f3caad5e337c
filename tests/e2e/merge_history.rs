//! Replays the merge commits of real repositories, and compares the merge rules' results with the
//! committed ones. `docs/landing.md` has the command and the results.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tickoff_core::merge::{MergeRule, has_text_rule, merge_file};

/// The number of newest merges that are replayed in each repository.
const MAX_MERGE_COUNT: usize = 3_000;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Agreement {
    Identical,
    /// Only the order of the lines differs, or the blank lines.
    Reordered,
    /// The committed file keeps the conflicting lines as the rule does, and has other edits.
    OtherEdits,
    Different,
}

#[derive(Debug, Default)]
struct ReplayTotals {
    conflicted_file_count: usize,
    resolved_file_counts: BTreeMap<(MergeRule, Agreement), usize>,
}

struct Repository {
    directory: PathBuf,
    objects: PathBuf,
    /// Receives the objects that merges write, so that the repository is not modified.
    temp_objects: tempfile::TempDir,
}

impl Repository {
    fn open(directory: PathBuf) -> Self {
        let mut command = Command::new("git");
        command.current_dir(&directory);
        command.args(["rev-parse", "--path-format=absolute", "--git-path", "objects"]);
        let objects = read_text(command.output().unwrap()).trim_end().into();
        Self { directory, objects, temp_objects: tempfile::tempdir().unwrap() }
    }

    fn run_git(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new("git");
        command.current_dir(&self.directory).args(arguments);
        command.env("GIT_OBJECT_DIRECTORY", self.temp_objects.path());
        command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &self.objects).output().unwrap()
    }

    /// Merges the parents of `merge`, which is a commit followed by its parents.
    fn merge_parents(&self, merge: &str) -> Output {
        let command = ["merge-tree", "--write-tree", "--no-messages", "-z"];
        self.run_git(&Vec::from_iter(command.into_iter().chain(merge.split(' ').skip(1))))
    }

    /// Returns a line for each merge that conflicts. Finding them is slow, so the result is cached.
    fn list_conflicted_merges(&self) -> String {
        let head = read_text(self.run_git(&["rev-parse", "HEAD"]));
        let cache_file = get_output_path(&format!("conflicted-merges-{}", head.trim_end()));
        if let Ok(merges) = std::fs::read_to_string(&cache_file) {
            return merges;
        }
        let limit = format!("--max-count={MAX_MERGE_COUNT}");
        let arguments = ["rev-list", "--merges", "--max-parents=2", "--parents", &limit, "HEAD"];
        let merges: String = read_text(self.run_git(&arguments))
            .split_inclusive('\n')
            .filter(|merge| self.merge_parents(merge.trim_end()).status.code() == Some(1))
            .collect();
        std::fs::write(cache_file, &merges).unwrap();
        merges
    }

    /// Returns git's result for `merge`, and the blob ids of the base and both sides of each conflict.
    fn list_conflicts(&self, merge: &str) -> (String, BTreeMap<String, [Option<String>; 3]>) {
        let mut conflicts = BTreeMap::<_, [_; 3]>::new();
        let output = String::from_utf8_lossy(&self.merge_parents(merge).stdout).into_owned();
        let (tree, entries) = output.split_once('\0').unwrap();
        for entry in entries.split_terminator('\0') {
            let (fields, path) = entry.split_once('\t').unwrap();
            let fields: Vec<_> = fields.split(' ').collect();
            let stage: usize = fields[2].parse().unwrap();
            conflicts.entry(path.to_owned()).or_default()[stage - 1] = Some(fields[1].to_owned());
        }
        (tree.to_owned(), conflicts)
    }

    fn read_blob(&self, name: &str) -> Vec<u8> {
        self.run_git(&["cat-file", "blob", name]).stdout
    }

    /// Adds the conflicts of `merge` to `totals`, and saves each pair of results that differ.
    fn replay_merge(&self, merge: &str, totals: &mut ReplayTotals) {
        let (commit, _) = merge.split_once(' ').unwrap();
        let (tree, conflicts) = self.list_conflicts(merge);
        for (path, blobs) in conflicts {
            totals.conflicted_file_count += 1;
            if !has_text_rule(&path) || blobs[1..].contains(&None) {
                continue;
            }
            let versions = blobs.map(|id| id.map(|id| self.read_blob(&id)).unwrap_or_default());
            let Some(merged) = merge_file(&path, versions.each_ref().map(Vec::as_slice)) else {
                continue;
            };
            let [committed, marked] = [commit, &tree].map(|revision| {
                String::from_utf8_lossy(&self.read_blob(&format!("{revision}:{path}"))).into_owned()
            });
            let agreement = compare_results(&merged.content, &committed, &marked);
            let rule = *merged.rules.last().unwrap();
            *totals.resolved_file_counts.entry((rule, agreement)).or_default() += 1;
            if agreement != Agreement::Identical {
                let stem = format!("{agreement:?}-{commit:.10}-{}", path.replace('/', "-"));
                std::fs::write(get_output_path(&format!("{stem}.rule")), merged.content).unwrap();
                std::fs::write(get_output_path(&format!("{stem}.committed")), committed).unwrap();
            }
        }
    }
}

/// `marked` is the file with git's conflict markers.
fn compare_results(merged: &str, committed: &str, marked: &str) -> Agreement {
    let mut surplus_counts = BTreeMap::<_, isize>::new();
    for (text, weight) in [(merged, 1), (committed, -1)] {
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            *surplus_counts.entry(line).or_default() += weight;
        }
    }
    let conflicts =
        marked.split("<<<<<<< ").skip(1).filter_map(|rest| rest.split(">>>>>>> ").next());
    let mut conflicting_lines = conflicts.flat_map(str::lines);
    if merged == committed {
        Agreement::Identical
    } else if surplus_counts.values().all(|&count| count == 0) {
        Agreement::Reordered
    } else if conflicting_lines.all(|line| surplus_counts.get(line).is_none_or(|&count| count == 0))
    {
        Agreement::OtherEdits
    } else {
        Agreement::Different
    }
}

#[track_caller]
fn read_text(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn get_output_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

#[test]
#[ignore = "needs the repositories in TICKOFF_MERGE_REPOSITORIES"]
fn merge_rules_agree_with_committed_merges() {
    let directories = std::env::var_os("TICKOFF_MERGE_REPOSITORIES")
        .expect("set TICKOFF_MERGE_REPOSITORIES to git repositories, separated by colons");
    let (mut resolved_count, mut different_count) = (0, 0);
    for directory in std::env::split_paths(&directories) {
        let repository = Repository::open(directory);
        let mut totals = ReplayTotals::default();
        for merge in repository.list_conflicted_merges().lines() {
            repository.replay_merge(merge, &mut totals);
        }
        let name = repository.directory.display();
        println!("{name}: {} conflicted files", totals.conflicted_file_count);
        for ((rule, agreement), count) in totals.resolved_file_counts {
            println!("  {rule:?} {agreement:?} {count}");
            resolved_count += count;
            different_count += if agreement == Agreement::Different { count } else { 0 };
        }
    }
    assert!(resolved_count > 0, "no rule has applied");
    assert!(different_count * 4 <= resolved_count, "{different_count} of {resolved_count} differ");
}
