//! A slot behaves like a second clone beside the checkout.

use std::path::Path;

use rustix::process::Signal;

use crate::test_project::*;

const RECORD_DIRECTORY: &str = r#"pwd >"$OUT/directory"; finish_task"#;

fn read_agent_directory(project: &TestProject) -> String {
    std::fs::read_to_string(project.output_directory.join("directory"))
        .unwrap()
        .trim_end()
        .to_owned()
}

#[test]
fn a_relative_path_to_a_sibling_resolves_and_no_upward_search_reaches_the_checkout() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", "marker\n")
        .write_file("marker", "")
        .write_file("../sibling/file", "");
    let check = r#"test -f ../sibling/file && until [ "$PWD" = / ]; do test ! -e marker || exit 1; cd ..; done"#;
    project.set_agent_script(&format!("({check}) && finish_task"));
    project.run_plan(&format!("--check '{check}'")).assert_exit_code(0);
}

#[test]
fn a_slot_of_a_hidden_checkout_is_not_hidden() {
    let mut project = TestProject::new(&build_plan(1));
    project.run_shell(r#"mv "$REPO" ../.dotfiles"#);
    project.directory.set_file_name(".dotfiles");
    project.set_agent_script(RECORD_DIRECTORY).run_plan("").assert_exit_code(0);
    assert_eq!(
        read_agent_directory(&project),
        *project.directory.with_file_name("dotfiles-tickoff-1")
    );
}

#[test]
fn slots_that_an_unfinished_plan_keeps_are_outside_the_checkout() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("touch half; emit_result 'OUTCOME: blocked: no'")
        .run_plan("--check true")
        .assert_exit_code(1);
    assert_eq!(project.run_shell("ls -A"), ".git\nplan.md");
    assert_eq!(project.run_shell("find . -name half -o -name plan.md"), "./plan.md");
    assert!(project.has_slots());
    project.set_agent_script("finish_task").run_plan("--check true").assert_exit_code(0);
    assert!(!project.has_slots());
}

#[test]
fn a_worktree_inside_the_main_checkout_has_its_slots_outside_both() {
    let mut project = TestProject::new(&build_plan(1));
    let top = project.directory.parent().unwrap().to_owned();
    project.run_shell("git worktree add -q -b feature trees/feature");
    project.directory.push("trees/feature");
    project.set_agent_script(RECORD_DIRECTORY).run_plan("").assert_exit_code(0);
    assert_eq!(read_agent_directory(&project), *top.join("feature-tickoff-1"));
}

#[test]
fn an_unrelated_directory_with_a_slots_name_is_not_modified() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("../my project-tickoff-1/mine", "precious").run_plan("").assert_exit_code(0);
    project.run_tickoff("clean").assert_exit_code(0);
    assert_eq!(project.read_file("../my project-tickoff-1/mine"), "precious");
}

#[test]
fn a_copy_of_the_repository_does_not_modify_the_originals_slots() {
    let mut project = TestProject::new(&build_plan(1));
    let process = project.set_agent_script("touch half; block_forever").spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    process.send_signal(Signal::KILL).wait();
    project.run_shell(r#"cp -a "$REPO" ../copy"#);
    project.directory.set_file_name("copy");
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    project.directory.set_file_name("my project");
    project.set_agent_script("test -f half && finish_task").run_plan("").assert_exit_code(0);
}

#[test]
fn slot_dir_moves_the_slots_and_must_be_outside_the_checkout() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--once").assert_exit_code(0);
    project
        .run_plan("--slot-dir inside/slots")
        .assert_exit_code(2)
        .assert_output_contains("inside the checkout");
    assert!(!project.has_path("inside"));

    project.write_file("tickoff.toml", "slot-dir = '~/slots'\n");
    project.set_agent_script(RECORD_DIRECTORY).run_plan("").assert_exit_code(0);
    assert_eq!(
        Path::new(&read_agent_directory(&project)).parent().unwrap(),
        project.home.join("slots")
    );
    assert_eq!((project.has_slots(), project.run_shell("ls ~/slots")), (false, String::new()));
}

#[test]
#[ignore = "needs a mount namespace"]
fn slots_go_to_the_state_directory_if_the_checkouts_parent_is_read_only() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(RECORD_DIRECTORY).run_shell(&format!(
        r#"unshare --mount sh -ec 'top=$(dirname "$REPO")
        for path in "$REPO" "$HOME" "$OUT"; do mount --bind "$path" "$path"; done
        mount --rbind "$top" "$top"; mount -o remount,bind,ro "$top"
        cd "$REPO"; exec "$0" plan.md' '{TICKOFF}'"#
    ));
    assert!(
        Path::new(&read_agent_directory(&project)).starts_with(project.home.join(".local/state"))
    );
}

#[test]
fn agents_see_an_uncommitted_specification_and_checks_and_commits_do_not() {
    for ignored in ["", "specs/\n"] {
        let project = TestProject::new("");
        project.commit_file(".gitignore", ignored).write_file("specs/one/tasks.md", build_plan(2));
        project
            .write_file("specs/one/spec.md", "Blue")
            .write_file("specs/one/contracts/api.yaml", "");
        project.set_agent_script("grep -q Blue specs/one/spec.md && test -f specs/one/contracts/api.yaml && git add -A && finish_task");
        project
            .run_tickoff("specs/one/tasks.md --check 'test ! -e specs'")
            .assert_exit_code(0)
            .assert_output_lacks("warning");
        assert_eq!(project.run_shell("git ls-files"), ".gitignore\nA.txt\nB.txt\nplan.md");
    }
}

#[test]
fn agents_see_uncommitted_edits_of_documents_beside_the_plan_and_of_those_that_it_names() {
    let project = TestProject::new(&format!("Follow docs/design.md.\n\n{}", build_plan(2)));
    project
        .commit_file("SPEC.md", "old\n")
        .write_file("SPEC.md", "new\n")
        .write_file("docs/design.md", "");
    project.set_agent_script("grep -q new SPEC.md && test -f docs/design.md && finish_task");
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_git_status(), " M SPEC.md\n?? docs/");
    assert_eq!(project.run_shell("git show main:SPEC.md"), "old");
}

#[test]
fn an_agents_edit_of_an_uncommitted_document_is_saved_and_overwrites_nothing() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("SPEC.md", "mine\n").set_agent_script("echo more >>SPEC.md; finish_task");
    project.run_plan("").assert_exit_code(1).assert_output_contains("uncommitted SPEC.md");
    assert_eq!(
        (project.read_file("SPEC.md"), project.read_saved_file("SPEC.md")),
        ("mine\n".into(), "mine\nmore".into())
    );
}

#[test]
fn personal_instructions_and_settings_reach_agents_and_never_land() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", "CLAUDE.local.md\n")
        .write_file("CLAUDE.local.md", "Be brief");
    project.write_file(".claude/settings.local.json", "{}");
    project.set_agent_script(
        "grep -q brief CLAUDE.local.md && echo >>.claude/settings.local.json && finish_task",
    );
    project.run_plan("").assert_exit_code(0).assert_output_lacks("warning");
    assert_eq!(project.run_shell("git ls-files"), ".gitignore\nA.txt\nplan.md");
}

#[test]
#[ignore = "needs git-crypt"]
fn a_git_crypt_repository_is_decrypted_in_slots_and_stays_encrypted_in_commits() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("git-crypt init");
    project
        .commit_file(".gitattributes", "vault filter=git-crypt diff=git-crypt\n")
        .commit_file("vault", "one\n");
    project.set_agent_script("grep -q one vault && echo two >>vault && finish_task");
    project.run_plan("--check 'grep -q one vault'").assert_exit_code(0);
    assert_eq!(
        (project.read_file("vault"), project.read_git_status()),
        ("one\ntwo\n".into(), String::new())
    );
    assert_eq!(
        project.run_shell("git cat-file blob main:vault | head -c 9 | tail -c 8"),
        "GITCRYPT"
    );
}

#[test]
#[ignore = "needs Git LFS"]
fn large_file_content_reaches_slots_and_the_users_store() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("git lfs install --local; git lfs track '*.bin'; echo one >old.bin; git add -A; git commit -qm Data; echo stashed >old.bin; git stash -q");
    project.set_agent_script(
        "git lfs prune >&2; grep -q one old.bin && echo two >new.bin && finish_task",
    );
    project.run_plan("--check 'grep -q one old.bin'").assert_exit_code(0);
    assert_eq!(project.read_file("new.bin"), "two\n");
    assert_eq!(project.run_shell("git stash pop -q; cat old.bin"), "stashed");
    assert_contains(
        &project.run_shell("git lfs fsck; git cat-file blob main:new.bin"),
        "oid sha256",
    );
}

#[test]
fn no_link_that_an_agent_makes_lets_tickoff_replace_the_users_files() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", "data\nnode_modules\n").commit_file("package.json", "{}");
    project.write_file("app/data", "mine").write_file("node_modules/a", "mine");
    project.set_agent_script(r#"rm -r app node_modules; ln -s "$REPO/app" "$REPO/node_modules" .; echo $attempt >package.json; finish_task"#);
    project
        .run_plan("--link app/data --setup 'mkdir -p node_modules; rm -f node_modules/*'")
        .assert_exit_code(1);
    assert_eq!(
        [project.read_file("app/data"), project.read_file("node_modules/a")],
        ["mine", "mine"]
    );
}

#[test]
fn the_worktrees_of_format_1_are_saved_and_then_removed() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell(
        r#"mkdir -p .tickoff .git/tickoff/slots; echo '*' >.tickoff/.gitignore
        for number in 1 2; do
          git worktree add -q --detach .tickoff/slot-$number; touch .git/tickoff/slots/$number.lock
        done
        (cd .tickoff/slot-2; git switch -qc fix; touch committed; git add -A; git commit -qm Own; touch half)
        base=$(git rev-parse HEAD)
        printf '{"format":1,"plan":"plan.md","work":{"reference":"%s","base":"%s","tree":"%s","commit":null,"progress":{}}}' \
          refs/tickoff/8cb955125c/a-do-a-36046b9971 $base $base >.git/tickoff/slots/2.json"#,
    );
    project.set_agent_script(
        r#"test -f half -a -f committed -a ! -e "$REPO/.tickoff" && finish_task"#,
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.run_shell("git worktree list").lines().count(), 1);
}

#[test]
fn a_repository_at_a_former_slots_path_is_not_modified() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--once").assert_exit_code(0);
    project.run_shell("rm -rf ../*-tickoff-1; git clone -q . '../my project-tickoff-1'");
    project.run_plan("").assert_exit_code(0);
    assert!(project.has_path("../my project-tickoff-1/.git/HEAD"));
}

#[test]
fn drafts_and_instructions_that_are_not_a_specification_never_land() {
    let project = TestProject::new(&format!("Update README.md.\n\n{}", build_plan(1)));
    project.commit_file("README.md", "old\n").write_file("README.md", "draft\n");
    project.write_file("scratch.md", "mine\n").write_file("CLAUDE.md", "mine\n");
    project
        .set_agent_script("for file in [A-Zs]*.md; do echo formatted >>$file; done; finish_task");
    project.run_plan("--branch out").assert_exit_code(0).assert_output_contains("wrote CLAUDE.md");
    assert_eq!(
        project.run_shell("git ls-tree --name-only out; git show out:README.md"),
        "A.txt\nREADME.md\nplan.md\nold\nformatted"
    );
}

#[test]
fn nested_submodules_come_from_the_users_clones_which_get_no_push() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell(
        "git() { command git -c protocol.file.allow=always \"$@\"; }
        git init -q ../inner; (cd ../inner; touch file; git add -A; git commit -qm Inner)
        git init -q ../outer; (cd ../outer; git submodule -q add ../inner inner; git commit -qm Outer)
        git submodule -q add ../outer outer; git submodule -q update --init --recursive; git commit -qm Add",
    );
    project.set_agent_script(
        "git -C outer push origin HEAD:refs/heads/new; test -f outer/inner/file && finish_task",
    );
    project.run_plan("--check 'test -f outer/inner/file'").assert_exit_code(0);
    assert_eq!(project.run_shell("git -C outer branch --list new"), "");
}
