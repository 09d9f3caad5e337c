//! Compares the results of tree diffs, edits and merges with those of git.

use std::time::SystemTime;

use super::*;
use crate::git::client::parse_raw_diff;
use crate::git::test_repository::TestRepository;

#[tokio::test]
async fn diffs_edits_and_merges_match_git() {
    for (hash, iteration_count) in [("sha1", 120), ("sha256", 10)] {
        let mut repository = TestRepository::new(hash).await;
        let mut merged_count = 0;
        for _ in 0..iteration_count {
            let base = repository.create_random_commit(&[], 30).await;
            let tip = repository.create_random_commit(&[&base], 4).await;
            let work = repository.create_random_commit(&[&base], 4).await;
            let TestRepository { git, objects, .. } = &repository;

            let changes = objects.diff_trees(&base, &work).await.unwrap();
            let raw =
                git.command(["diff-tree", "-r", "-z", &base, &work]).read_bytes().await.unwrap();
            assert_eq!(changes, parse_raw_diff(&raw).unwrap());
            let tree = objects.resolve_revision(&format_tree_revision(&work)).await.unwrap();
            assert_eq!(objects.apply_changes(&base, &changes).await.unwrap(), tree);
            for TreeChange { path, new, .. } in
                changes.iter().filter(|change| !change.new.is_absent())
            {
                assert_eq!(objects.find_entry(&work, path).await.unwrap().as_ref(), Some(new));
            }

            if let Some(merged_tree) =
                objects.merge_disjoint_trees([&base, &tip, &work].map(Some)).await.unwrap()
            {
                let git_result = objects.merge_with_git(&base, &tip, &work).await.unwrap();
                assert_eq!(
                    (objects.write_tree(&merged_tree).unwrap(), None),
                    (git_result.tree, git_result.conflict)
                );
                merged_count += 1;
            }
        }
        assert!(
            (iteration_count / 5..iteration_count).contains(&merged_count),
            "{merged_count} of {iteration_count}"
        );
        repository.git.command(["fsck", "--strict", "--no-dangling"]).run().await.unwrap();
    }
}

#[tokio::test]
async fn missing_object_is_an_error_and_next_request_succeeds() {
    let TestRepository { objects, blobs, .. } = &TestRepository::new("sha1").await;
    let error = objects.read_object(&"1".repeat(40)).await.unwrap_err().to_string();
    assert!(error.contains("there is no object 1111"), "{error}");
    assert_eq!(objects.read_object(&blobs[2]).await.unwrap(), b"2\n");
}

#[tokio::test]
async fn writing_an_old_object_again_protects_it_from_pruning() {
    let TestRepository { git, objects, blobs, .. } = &TestRepository::new("sha1").await;
    for id in blobs {
        let path = objects.writer.directory.join(&id[..2]).join(&id[2..]);
        std::fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    objects.write_blob(b"2\n").unwrap();
    git.command(["prune", "--expire=1.day.ago"]).run().await.unwrap();
    let list = git.command(["cat-file", "--batch-all-objects", "--batch-check=%(objectname)"]);
    assert_eq!(list.read_text().await.unwrap(), blobs[2]);
}
