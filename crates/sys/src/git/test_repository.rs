//! A real repository with seeded random commits, for tests that compare results with git's.

use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tempfile::TempDir;

use super::loose_objects::LooseObjectWriter;
use super::{Git, ObjectFormat, ObjectStore, Oid, TreeChange, TreeEntry};

/// The set is small, so that files and directories often replace each other. It includes names
/// that sort differently as files and as directories.
const NAMES: [&str; 5] = ["a", "a.b", "a0", "b", "é \n"];

pub struct TestRepository {
    _directory: TempDir,
    pub git: Git,
    pub objects: ObjectStore,
    pub blobs: Vec<Oid>,
    pub rng: TestRng,
}

impl TestRepository {
    pub async fn new(hash: &str) -> Self {
        // git has to be given such a path in quotes.
        let directory = TempDir::with_prefix(r#"a:"\"#).unwrap();
        let git = Git::new(directory.path());
        git.command(["init", "--quiet", "--object-format", hash]).run().await.unwrap();
        let writer = LooseObjectWriter {
            directory: directory.path().join(".git/objects"),
            format: ObjectFormat::parse(hash).unwrap(),
            is_durable: false,
            is_shared: false,
        };
        let objects = ObjectStore::new(&git, writer, "T <t@example.invalid> 1 +0000");
        let mut blobs = Vec::new();
        for number in 0..6 {
            blobs.push(objects.write_blob(format!("{number}\n").as_bytes()).unwrap());
        }
        Self {
            _directory: directory,
            git,
            objects,
            blobs,
            rng: TestRng::deterministic_rng(RngAlgorithm::ChaCha),
        }
    }

    pub fn generate_path(&mut self) -> PathBuf {
        let depth = self.rng.random_range(1..4);
        (0..depth).map(|_| NAMES[self.rng.random_range(0..NAMES.len())]).collect()
    }

    /// Creates a commit on `parent` with git. Each edit writes a file, or removes or moves a path.
    pub async fn create_random_commit(&mut self, parent: &[&Oid], edits: usize) -> Oid {
        let start = parent.first().map_or("--empty", |id| id);
        self.git.command(["read-tree", start]).run().await.unwrap();
        let empty = self.objects.write_empty_tree().unwrap();
        let files = self.git.diff_index(&empty).await.unwrap();
        let mut entries = Vec::new();
        for _ in 0..edits {
            let path = self.generate_path();
            let destination = self.generate_path();
            let operation = self.rng.random_range(0..4);
            let mode = ["100644", "100644", "100755", "120000"][self.rng.random_range(0..4)].into();
            let oid = self.blobs[self.rng.random_range(0..self.blobs.len())].clone();
            let is_write = operation >= 2;
            let is_move = operation == 0;
            if is_write {
                entries.push((path, TreeEntry { mode, oid }));
                continue;
            }
            for TreeChange { path: file, old, new } in &files {
                let Ok(rest) = file.strip_prefix(&path) else { continue };
                entries.push((file.clone(), old.clone()));
                if is_move {
                    entries.push((destination.iter().chain(rest).collect(), new.clone()));
                }
            }
        }
        let entries: Vec<_> = entries.iter().map(|(path, entry)| (&**path, entry)).collect();
        self.git.set_index_entries(&entries).await.unwrap();
        let tree = self.git.command(["write-tree"]).read_text().await.unwrap();
        self.objects.write_commit(&tree, parent, "Some\n").await.unwrap()
    }
}

/// Runs `script` in the work tree with `argument` as `$1`, and returns its output, even if it fails.
pub fn run_shell(git: &Git, script: &str, argument: &Path) -> String {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).arg(argument).current_dir(&git.work_tree);
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}
