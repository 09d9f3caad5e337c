//! Compares the staging of scanned paths with `git add --all` on the whole work tree.

use std::path::{Path, PathBuf};

use proptest::prelude::RngExt;

use super::file::IndexFile;
use super::{PartialIndex, RacyEntries, backdate_checkout, scan_work_tree};
use crate::git::test_repository::{TestRepository, run_shell};

/// What an agent can do to the path `$1`.
const AGENT_COMMANDS: [&str; 14] = [
    r#"echo edit >"$1""#,
    r#"echo 7 >"$1""#,
    r#": >"$1""#,
    r#"chmod +x "$1""#,
    r#"rm -rf "$1""#,
    r#"rm -rf "$1"; echo new >"$1""#,
    r#"rm -rf "$1"; mkdir -p "$1/a" && echo new >"$1/a/b""#,
    r#"rm -rf "$1"; mkdir -p "$1""#,
    r#"rm -rf .git/moved; mv "$1" .git/moved && ln -s "$PWD/.git/moved" "$1""#,
    r#"basename "$1" >>.gitignore"#,
    r#"mkdir -p "$1" && echo '*' >"$1/.gitignore" && echo new >"$1/ignored""#,
    r#"echo staged >"$1"; git add "$1""#,
    r#"git update-index --chmod=+x "$1""#,
    r#"git rm -r --cached "$1""#,
];
/// Makes all files older than the index, so that no entry is racy.
const CHECK_OUT: &str = r#"rm -f .git/index; git clean -ffdxq; git read-tree -u --reset "$1"
    find . -path ./.git -prune -o -exec touch -h -t 200101010000 {} +
    git update-index -q --refresh; git write-tree"#;
const PRINT_INDEX: &str = "git ls-files --stage; git write-tree";

fn scan(TestRepository { git, objects, .. }: &TestRepository) -> Option<Vec<PathBuf>> {
    scan_work_tree(&git.work_tree, &git.work_tree.join(".git/index"), objects.format())
}

/// Returns whether the scan has found paths, after asserting that they give the result of git alone.
async fn assert_staging_matches(repository: &TestRepository, context: &str) -> bool {
    let TestRepository { git, objects, .. } = repository;
    let Some(paths) = scan(repository) else { return false };
    let ignored_paths = git.list_ignored_paths(&paths).await.unwrap();
    assert_eq!(ignored_paths, git.list_ignored_paths(&[]).await.unwrap(), "{context}");

    // With a new `stat` for every entry, git has to read each file.
    let add_all = format!(
        "cp .git/index .git/whole; export GIT_INDEX_FILE=$PWD/.git/whole
        git read-tree $(git write-tree); git add --all; {PRINT_INDEX}"
    );
    let expected = run_shell(git, &add_all, "".as_ref());
    let paths: Vec<_> = paths.iter().map(PathBuf::as_path).collect();
    let [index_file, directory] =
        [".git/index", ".git/partial"].map(|name| git.work_tree.join(name));
    let index =
        PartialIndex::extract(git, objects, &paths, RacyEntries::Omit, &index_file, directory)
            .unwrap();
    index.add_paths(&[], &paths).await.unwrap();
    index.merge_into(&index_file).unwrap();
    assert_eq!(run_shell(git, PRINT_INDEX, "".as_ref()), expected, "{context}");
    true
}

/// Returns a repository with `a`, `empty` and `directory/b` checked out, in which `script` has run.
async fn create_checkout(script: &str) -> TestRepository {
    let repository = TestRepository::new("sha1").await;
    let git = &repository.git;
    let create =
        "echo one >a; : >empty; mkdir directory; echo one >directory/b; git add -A; git write-tree";
    let tree = run_shell(git, create, "".as_ref());
    run_shell(git, CHECK_OUT, tree.trim_end().as_ref());
    run_shell(git, script, "".as_ref());
    repository
}

#[tokio::test]
async fn staging_scanned_paths_matches_git_add_after_random_edits() {
    for (hash, iteration_count) in [("sha1", 60), ("sha256", 8)] {
        let mut repository = TestRepository::new(hash).await;
        let mut scanned_count = 0;
        for _ in 0..iteration_count {
            let commit = repository.create_random_commit(&[], 30).await;
            run_shell(&repository.git, CHECK_OUT, commit.as_ref());
            let mut commands = Vec::new();
            for _ in 0..6 {
                let script = AGENT_COMMANDS[repository.rng.random_range(0..AGENT_COMMANDS.len())];
                let path = repository.generate_path();
                run_shell(&repository.git, script, &path);
                commands.push((script, path));
            }
            let context = format!("{commands:?}");
            scanned_count += usize::from(assert_staging_matches(&repository, &context).await);
        }
        assert!(scanned_count > iteration_count / 2, "{scanned_count} of {iteration_count}");
    }
}

#[tokio::test]
async fn scan_lists_only_the_topmost_changed_and_untracked_paths() {
    let repository = create_checkout("echo two >directory/b; mkdir -p new/c; echo >new/c/d").await;
    assert_eq!(scan(&repository).unwrap(), ["directory/b", "new"].map(Path::new));
}

#[tokio::test]
async fn threads_list_each_path_of_a_large_work_tree_once() {
    // The directory `m` has the middle entry, so two threads share it.
    let create = "for name in a m/n z; do mkdir -p $name; seq 700 | (cd $name; xargs touch); done
        git add -A; git write-tree";
    let cases = [
        ("echo >a/1; echo >m/n/1; echo >m/n/99; echo >z/1", "a/1 m/n/1 m/n/99 z/1"),
        ("echo >new; echo >m/new; echo >m/n/new; echo >z/new", "m/n/new m/new new z/new"),
        ("rm -r m/n", "m/n"),
    ];
    let repository = TestRepository::new("sha1").await;
    let tree = run_shell(&repository.git, create, "".as_ref());
    for (script, expected) in cases {
        run_shell(&repository.git, &format!("{CHECK_OUT}; {script}"), tree.trim_end().as_ref());
        let mut paths = scan(&repository).unwrap();
        paths.sort();
        assert_eq!(paths, Vec::from_iter(expected.split(' ').map(Path::new)));
    }
}

#[tokio::test]
async fn scan_lists_a_file_that_is_not_older_than_the_index() {
    let repository = create_checkout("touch -r a .git/index").await;
    assert_eq!(scan(&repository).unwrap(), ["a", "directory/b", "empty"].map(Path::new));
}

#[tokio::test]
async fn scan_lists_an_edit_that_keeps_the_size_and_the_modification_time() {
    // The loop waits for the file system's clock to advance.
    let script = "until find .git/now -newer .git/index | grep -q .; do touch .git/now; done
        echo two >a; touch -r empty a";
    let repository = create_checkout(script).await;
    assert_eq!(scan(&repository).unwrap(), [Path::new("a")]);
}

#[tokio::test]
async fn scan_lists_a_file_whose_entry_has_current_timestamps_and_another_mode() {
    let scripts = [
        "chmod +x a; git -c core.fileMode=false add a",
        "git update-index --chmod=+x a",
        "rm a; ln -s one a; git add a; rm a; printf one >a; touch -r empty a
        git -c core.symlinks=false add a",
    ];
    for script in scripts {
        let repository = create_checkout(script).await;
        assert_eq!(scan(&repository), Some(vec!["a".into()]), "{script}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn scan_compares_whole_seconds_with_an_index_on_another_file_system() {
    use std::os::unix::fs::MetadataExt;

    let TestRepository { git, objects, .. } = &create_checkout("echo >new").await;
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    let get_device = |path: &Path| path.metadata().unwrap().dev();
    if get_device(directory.path()) == get_device(&git.work_tree) {
        return;
    }
    let index_file = directory.path().join("index");
    run_shell(git, r#"cp .git/index "$1"; touch -t 200101010000 "$1""#, &index_file);
    let file = std::fs::File::open(&index_file).unwrap();
    let checkout_time = file.metadata().unwrap().modified().unwrap();
    file.set_modified(checkout_time + std::time::Duration::from_millis(500)).unwrap();
    let paths = scan_work_tree(&git.work_tree, &index_file, objects.format()).unwrap();
    assert_eq!(paths, ["a", "directory/b", "empty", "new"].map(Path::new));
}

#[tokio::test]
async fn scan_lists_an_emptied_file_whose_entry_git_has_marked() {
    let repository = create_checkout(": >a").await;
    let TestRepository { git, objects, .. } = &repository;
    let index_file = git.work_tree.join(".git/index");
    let bytes = std::fs::read(&index_file).unwrap();
    let mut index = IndexFile::decode(&bytes, objects.format()).unwrap();
    // Backdating stores the file's current timestamps. The size is the last `stat` field.
    let mut marked_entry = index.entries[0].bytes.to_vec();
    marked_entry[36..40].fill(0);
    index.entries[0].bytes = &marked_entry;
    std::fs::write(&index_file, index.encode(objects.format())).unwrap();
    backdate_checkout(&git.work_tree, &index_file, objects.format()).unwrap();
    assert_eq!(scan(&repository).unwrap(), [Path::new("a")]);
}

#[tokio::test]
async fn ignored_paths_do_not_keep_the_others_from_being_staged() {
    let script = "printf 'build\\ndirectory\\n' >.gitignore; mkdir build; echo >build/c
        echo two >directory/b; echo >directory/ignored; echo >new";
    assert!(assert_staging_matches(&create_checkout(script).await, script).await);
}

#[tokio::test]
async fn an_ignored_directory_is_listed_after_its_last_entry_is_removed() {
    let script = "mkdir -p .git/info; echo build >.git/info/exclude
        mkdir -p build/a; touch -r a build/a/old
        git add --force build; mv build/a/old build/a/new";
    let repository = create_checkout(script).await;
    let paths = scan(&repository).unwrap();
    assert_eq!(paths, ["build/a/old", "build/a/new"].map(Path::new));
    assert!(assert_staging_matches(&repository, script).await);
    assert_eq!(repository.git.list_ignored_paths(&paths).await.unwrap(), [Path::new("build")]);
}

#[tokio::test]
async fn an_entry_that_was_not_extracted_is_not_merged_twice() {
    let repository = create_checkout("echo >new").await;
    let TestRepository { git, objects, .. } = &repository;
    let [index_file, directory] =
        [".git/index", ".git/partial"].map(|name| git.work_tree.join(name));
    let original = std::fs::read(&index_file).unwrap();
    let paths = [Path::new("new")];
    let index =
        PartialIndex::extract(git, objects, &paths, RacyEntries::Omit, &index_file, directory)
            .unwrap();
    index.add_paths(&[], &[Path::new("a")]).await.unwrap();
    assert!(index.merge_into(&index_file).is_err());
    assert_eq!(std::fs::read(&index_file).unwrap(), original);
}

#[tokio::test]
async fn git_examines_the_whole_work_tree_in_unusual_cases() {
    let scripts = [
        "git init -q directory",
        "git update-index --assume-unchanged a",
        "git update-index --skip-worktree a",
        "git add --intent-to-add new",
        "git update-index --index-version 4",
        "git update-index --add --cacheinfo 160000,$(git write-tree),submodule",
        "git ls-files -s a | sed 's/ 0/ 2/' | git update-index --index-info",
        "seq 300 | xargs touch",
    ];
    for script in scripts {
        let repository = create_checkout(&format!("echo >new; {script}")).await;
        assert_eq!(scan(&repository), None, "{script}");
    }
}
