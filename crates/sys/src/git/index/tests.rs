//! Compares updates through a partial index with those of `git read-tree` on the whole index.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use proptest::prelude::RngExt;

use super::{PartialIndex, RacyEntries, backdate_checkout};
use crate::git::test_repository::{TestRepository, run_shell};
use crate::git::{Git, Oid, TreeChange};

/// What a user can have done to the path `$1` before an update.
const USER_COMMANDS: [&str; 9] = [
    r#"echo edit >"$1""#,
    r#"rm -rf "$1""#,
    r#"rm -rf "$1"; mkdir -p "$1" && echo new >"$1/b""#,
    r#"echo edit >"$1"; git add "$1""#,
    r#"rm -rf "$1"; echo new >"$1"; git add "$1"; rm "$1""#,
    r#"rm -rf "$1"; mkdir -p "$1" && echo new >"$1/b"; git add "$1"; rm -r "$1""#,
    r#"echo new >"$1"; git add --intent-to-add "$1""#,
    r#"git update-index --skip-worktree "$1"; echo edit >"$1""#,
    r#"git update-index --assume-unchanged "$1"; echo edit >"$1""#,
];
/// Makes the time of each file differ from that of any later edit.
const BACKDATE_FILES: &str = "find . -path ./.git -prune -o -exec touch -h -t 200101010000 {} +
    git update-index -q --refresh";
/// Fills the index's cache of trees, and gives it a time at which no entry is selected for being racy.
const FINISH_INDEX: &str = "git write-tree; touch -t 209001010000 .git/index";
/// Prints the index, the result of git's check of its cache of trees, and the files.
const PRINT_STATE: &str = "ls -lL .git/index | cut -c 1-10; git ls-files --stage -v
    git ls-files --resolve-undo; GIT_TEST_CHECK_CACHE_TREE=1 git update-index --force-write-index
    echo $?; git write-tree; git diff --name-status
    find . -path ./.git -prune -o -print | sort; git grep --no-index '' -- . ':!.git'";

/// Makes the index and the files match `commit`, and then runs `commands`.
fn prepare_checkout(git: &Git, commit: &Oid, commands: &[(&str, PathBuf)]) {
    let reset = r#"git config core.sparseCheckout false; git config core.splitIndex false
        rm -f .git/index; git clean -fdxq; git read-tree -u --reset "$1""#;
    run_shell(git, &format!("{reset}; {BACKDATE_FILES}"), commit.as_ref());
    for (script, path) in commands {
        run_shell(git, script, path);
    }
    run_shell(git, FINISH_INDEX, "".as_ref());
}

fn extract_index<'a>(repository: &'a TestRepository, changes: &[TreeChange]) -> PartialIndex<'a> {
    let TestRepository { git, objects, .. } = repository;
    let paths: Vec<_> = changes.iter().map(|change| &*change.path).collect();
    let [index_file, directory] =
        [".git/index", ".git/partial"].map(|name| git.work_tree.join(name));
    PartialIndex::extract(git, objects, &paths, RacyEntries::Include, &index_file, directory)
        .unwrap()
}

/// Returns whether git has accepted the update.
async fn update_partially(repository: &TestRepository, [old, new]: [&Oid; 2]) -> bool {
    let TestRepository { git, objects, .. } = repository;
    let changes = objects.diff_trees(old, new).await.unwrap();
    let index_file = git.work_tree.join(".git/index");
    let index = extract_index(repository, &changes);
    let command = index.build_read_tree_command(&[], [old, new], &changes).await.unwrap();
    let is_accepted = command.run().await.is_ok();
    if is_accepted {
        index.merge_into(&index_file).unwrap();
    }
    is_accepted
}

/// Returns whether git has accepted the update, after asserting that both methods have one result.
async fn assert_updates_match(
    repository: &TestRepository,
    [old, new]: [&Oid; 2],
    commands: &[(&str, PathBuf)],
) -> bool {
    let git = &repository.git;
    prepare_checkout(git, old, commands);
    let is_accepted = git.command(["read-tree", "-m", "-u", old, new]).run().await.is_ok();
    let expected = (is_accepted, run_shell(git, PRINT_STATE, "".as_ref()));
    prepare_checkout(git, old, commands);
    let is_accepted = update_partially(repository, [old, new]).await;
    assert_eq!((is_accepted, run_shell(git, PRINT_STATE, "".as_ref())), expected, "{commands:?}");
    is_accepted
}

/// Returns a commit with only the files that `script` creates.
async fn commit_files(repository: &TestRepository, script: &str) -> Oid {
    let script = format!(
        "rm -f .git/index; git clean -fdxq; mkdir directory; {script}; git add -A; git write-tree"
    );
    let tree = run_shell(&repository.git, &script, "".as_ref());
    repository.objects.write_commit(tree.trim_end(), &[], "Files\n").await.unwrap()
}

#[tokio::test]
async fn partial_update_matches_read_tree_after_random_edits() {
    for (hash, iteration_count) in [("sha1", 40), ("sha256", 8)] {
        let mut repository = TestRepository::new(hash).await;
        let mut accepted_count = 0;
        for _ in 0..iteration_count {
            let old = repository.create_random_commit(&[], 30).await;
            let new = repository.create_random_commit(&[&old], 4).await;
            let mut commands = Vec::new();
            for _ in 0..3 {
                let script = USER_COMMANDS[repository.rng.random_range(0..USER_COMMANDS.len())];
                commands.push((script, repository.generate_path()));
            }
            let is_accepted = assert_updates_match(&repository, [&old, &new], &commands).await;
            accepted_count += usize::from(is_accepted);
        }
        assert!((iteration_count / 5..iteration_count).contains(&accepted_count));
    }
}

#[tokio::test]
async fn partial_update_matches_read_tree_for_each_kind_of_index() {
    let setups = [
        ("git update-index --index-version 4", true),
        ("git update-index --split-index", true),
        ("git update-index --force-untracked-cache; git status", true),
        ("git config core.splitIndex true", true),
        ("git -c index.skipHash=true update-index --force-write-index", true),
        ("git -c index.recordEndOfIndexEntries=true update-index --force-write-index", true),
        ("git sparse-checkout set --sparse-index absent", true),
        ("git sparse-checkout set --no-sparse-index absent", true),
        ("git config core.sharedRepository 0660", true),
        (
            "mv .git/index .git/target; ln -s target .git/index; git update-index --index-version 4",
            true,
        ),
        (
            r"git ls-files -s other | sed 's/ 0/ 2/' | git update-index --index-info
            git update-index --force-remove other; git add other",
            true,
        ),
        ("echo >.gitattributes", true),
        (r"git ls-files -s other | sed 's/ 0/ 2/' | git update-index --index-info", false),
    ];
    for (setup, is_accepted) in setups {
        let repository = TestRepository::new("sha1").await;
        let shared = "echo '*.bat eol=crlf' >.gitattributes; echo >other; echo >directory/other";
        let old = commit_files(&repository, &format!("{shared}; echo old >a.bat")).await;
        let script = format!("{shared}; echo new >a.bat; echo new >directory/added");
        let new = commit_files(&repository, &script).await;
        let commands = [(setup, PathBuf::new())];
        let result = assert_updates_match(&repository, [&old, &new], &commands).await;
        assert_eq!(result, is_accepted, "{setup}");
    }
}

#[tokio::test]
async fn partial_update_matches_read_tree_for_a_staged_file_above_or_below_an_added_one() {
    let repository = TestRepository::new("sha1").await;
    let old = commit_files(&repository, "echo >other").await;
    let new = commit_files(&repository, "echo >other; echo new >directory/added").await;
    let stage = r#"mkdir -p "$(dirname "$1")"; echo staged >"$1"; git add "$1""#;
    for path in ["directory", "directory/added/a", "directory/added/a/b"] {
        for next_command in ["true", "rm -r directory"] {
            let commands = [(stage, path.into()), (next_command, PathBuf::new())];
            assert_updates_match(&repository, [&old, &new], &commands).await;
        }
    }
}

#[tokio::test]
async fn git_receives_only_the_entries_that_it_needs() {
    let repository = TestRepository::new("sha1").await;
    let TestRepository { git, objects, .. } = &repository;
    let shared = "echo >other; echo >directory/other";
    let old = commit_files(&repository, &format!("{shared}; echo old >directory/a")).await;
    let new = commit_files(&repository, &format!("{shared}; echo new >directory/a")).await;
    prepare_checkout(git, &old, &[]);
    let changes = objects.diff_trees(&old, &new).await.unwrap();
    let index = extract_index(&repository, &changes);
    assert_eq!(index.build_command(&["ls-files"]).read_text().await.unwrap(), "directory/a");
}

#[tokio::test]
async fn edit_in_the_second_of_the_previous_index_stays_visible() {
    let repository = TestRepository::new("sha1").await;
    let git = &repository.git;
    let old = commit_files(&repository, "echo old >a; echo one >edited").await;
    let new = commit_files(&repository, "echo new >a; echo one >edited").await;
    prepare_checkout(git, &old, &[]);
    let edited_at = SystemTime::now() - Duration::from_secs(60);
    let set_time = |name: &str| {
        std::fs::File::open(git.work_tree.join(name)).unwrap().set_modified(edited_at).unwrap();
    };
    set_time("edited");
    let edit = "git config core.trustctime false; git update-index --refresh; echo two >edited";
    run_shell(git, edit, "".as_ref());
    set_time("edited");
    set_time(".git/index");

    assert!(update_partially(&repository, [&old, &new]).await);
    assert_eq!(git.command(["diff", "--name-only"]).read_text().await.unwrap(), "edited");
}

#[tokio::test]
async fn backdated_files_are_older_than_the_index_and_match_its_entries() {
    for hash in ["sha1", "sha256"] {
        let repository = TestRepository::new(hash).await;
        let TestRepository { git, objects, .. } = &repository;
        commit_files(&repository, "echo one >a; ln -s absent directory/link").await;
        let index_file = git.work_tree.join(".git/index");
        backdate_checkout(&git.work_tree, &index_file, objects.format()).unwrap();

        let read_seconds = |name| git.work_tree.join(name).symlink_metadata().unwrap().mtime();
        assert!(read_seconds("a").max(read_seconds("directory/link")) < read_seconds(".git/index"));
        // `diff-files` lists a file whose timestamps differ, and `fsck` verifies the index's checksum.
        assert_eq!(git.command(["diff-files", "--name-only"]).read_text().await.unwrap(), "");
        git.command(["fsck"]).run().await.unwrap();
    }
}
