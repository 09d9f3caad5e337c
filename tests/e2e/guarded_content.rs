//! Content that the guard rejects, with or without a check, and the prompt for a conflict.

use crate::test_project::*;

const CONFLICT: &str = "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> topic\n";

/// Sets an agent that runs `first_script` in its first attempt, and `repair_script` in later ones.
fn set_agent(project: &TestProject, first_script: &str, repair_script: &str) {
    project.set_agent_script(&format!(
        "if [ $attempt = 1 ]; then\n{first_script}\nelse\n{repair_script}\nfi >&2; finish_task"
    ));
}

fn list_landed_files(project: &TestProject) -> String {
    project.run_shell("git ls-tree -r --name-only main | paste -sd ' ' -")
}

fn create_project_with_files(plan: &str, paths: &str) -> TestProject {
    let project = TestProject::without_git(plan);
    for path in paths.split(' ') {
        project.write_file(path, format!("The content of {path}\n"));
    }
    project.run_shell("git init -q -b main && git add -A && git commit -qm Start");
    project
}

#[test]
fn a_link_to_the_checkouts_dependencies_never_lands() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", "node_modules/\n")
        .write_file("node_modules/a/index.js", "mine");
    set_agent(&project, r#"ln -s "$REPO/node_modules" node_modules"#, "true");
    project.run_plan("--branch night").assert_exit_code(1).assert_output_contains("node_modules");
    project.run_shell("git merge -q night");
    assert_eq!(project.read_file("node_modules/a/index.js"), "mine");
}

#[test]
fn a_new_or_changed_link_that_leaves_the_tree_never_lands() {
    for script in [
        r#"ln -s "$REPO/data" link"#,
        "ln -s ../../shared src/link",
        "ln -s .. src/up; ln -s src/up/.. link",
        "ln -sfn /opt inner",
    ] {
        let project = create_project_with_files(&build_plan(1), "src/a.txt");
        project.run_shell("ln -s src inner; git add inner; git commit -qm Link");
        set_agent(&project, script, "true");
        project.run_plan("").assert_exit_code(1).assert_output_contains("outside the repository");
        assert_eq!(project.read_checkboxes(), "_");
    }
}

#[test]
fn a_link_within_the_tree_lands_beside_an_old_one_that_leaves_it() {
    let project = create_project_with_files(&build_plan(1), "src/a.txt");
    project.run_shell("ln -s /opt old; git add old; git commit -qm Link");
    set_agent(&project, "ln -s ../src/a.txt src/link", "true");
    project.run_plan("--repairs 0").assert_exit_code(0);
    assert_eq!(list_landed_files(&project), "A.txt old plan.md src/a.txt src/link");
}

#[test]
fn a_renamed_directory_keeps_its_tracked_dotenv_file_build_output_and_links() {
    for edit_script in ["true", "echo edit | tee -a frontend/.env frontend/build/a.js"] {
        let project = create_project_with_files(&build_plan(1), "web/.env web/build/a.js");
        project.run_shell("ln -s ../../shared web/shared; git add web; git commit -qm Link");
        set_agent(&project, &format!("mv web frontend; {edit_script}"), "true");
        project.run_plan("--repairs 0").assert_exit_code(0);
        assert_eq!(
            list_landed_files(&project),
            "A.txt frontend/.env frontend/build/a.js frontend/shared plan.md"
        );
    }
}

#[test]
fn a_moved_link_that_resolves_to_another_external_path_never_lands() {
    let project = create_project_with_files(&build_plan(1), "web/a.js");
    project.run_shell("ln -s ../../shared web/shared; git add web; git commit -qm Link");
    set_agent(&project, "mv web/shared shared", "true");
    project.run_plan("").assert_exit_code(1).assert_output_contains("outside the repository");
}

#[test]
fn generated_files_are_rejected_together_and_the_repair_lands_without_them() {
    let project = TestProject::new(&build_plan(1));
    set_agent(
        &project,
        "mkdir -p node_modules/a src/__pycache__ py
         echo a | tee node_modules/a/index.js src/__pycache__/a.pyc py/pyvenv.cfg
         touch .bashrc .mcp.json",
        "rm -r node_modules src py .bashrc .mcp.json",
    );
    project.run_plan("").assert_exit_code(0).assert_output_lacks("confirms");
    let prompt = project.read_recording("A.2.prompt");
    for finding in ["node_modules/, py/", "src/__pycache__/", ".bashrc, .mcp.json", ".gitignore"] {
        assert_contains(&prompt, finding);
    }
    assert_eq!(list_landed_files(&project), "A.txt plan.md");
}

#[test]
fn a_finding_that_the_agent_confirms_lands_with_a_warning() {
    for (script, path) in [
        ("mkdir dist; echo a >dist/a.js", "dist/"),
        ("touch .mcp.json", ".mcp.json"),
        ("head -c 11000000 /dev/zero >model.bin", "model.bin is 11 MiB"),
    ] {
        let project = TestProject::new(&build_plan(1));
        set_agent(&project, script, "true");
        project.run_plan("").assert_exit_code(0).assert_output_contains("as the agent confirms");
        assert_contains(&project.read_recording("A.2.prompt"), path);
        assert_eq!(project.read_agent_calls(), "A A");
    }
}

#[test]
fn a_second_run_is_not_a_confirmation() {
    let project = TestProject::new(&build_plan(1));
    set_agent(&project, "mkdir dist; echo a >dist/a.js", "true");
    for _ in 0..2 {
        project.run_plan("--repairs 0").assert_exit_code(1).assert_output_contains("dist/");
    }
    assert_eq!((project.read_agent_calls(), project.read_checkboxes()), ("A".into(), "_".into()));
}

#[test]
fn dependencies_land_only_if_the_task_asks() {
    let script = "mkdir node_modules; echo a >node_modules/a.js";
    let project = TestProject::new(&build_plan(1));
    set_agent(&project, script, "true");
    project.run_plan("").assert_exit_code(1).assert_output_contains("installed dependencies");

    let project = TestProject::new("- [ ] A: Commit node_modules, which the action needs\n");
    set_agent(&project, script, "true");
    project.run_plan("--repairs 0").assert_exit_code(0).assert_output_contains("as the task asks");
    assert!(project.has_path("node_modules/a.js"));
}

#[test]
fn a_file_that_github_refuses_lands_only_if_the_task_asks() {
    let script = "head -c 104857601 /dev/zero >data.bin";
    let project = TestProject::new(&build_plan(1));
    set_agent(&project, script, "true");
    project
        .run_plan("--repairs 1")
        .assert_exit_code(1)
        .assert_output_contains("data.bin is 101 MiB");

    let project = TestProject::new("- [ ] A: Add data.bin\n");
    set_agent(&project, script, "true");
    project.run_plan("--repairs 0").assert_exit_code(0).assert_output_contains("as the task asks");
}

#[test]
fn markers_from_the_agents_own_stash_or_merge_are_repaired() {
    for conflict_script in [
        "echo one >data.txt; git stash; echo two >data.txt; git commit -am Two
         git stash pop || git stash drop",
        "git checkout -b topic; echo one >data.txt; git commit -am One; git checkout -
         echo two >data.txt; git commit -am Two; git merge topic || git commit -am Merge",
    ] {
        let project = create_project_with_files(&build_plan(1), "data.txt");
        set_agent(&project, conflict_script, "grep -q '^=======' data.txt && echo both >data.txt");
        project.run_plan("").assert_exit_code(0);
        assert_contains(&project.read_recording("A.2.prompt"), "conflict");
        assert_eq!(project.read_file("data.txt"), "both\n");
    }
}

#[test]
fn markers_in_a_source_file_or_a_large_lock_file_never_land() {
    for script in
        [r#"cp "$OUT/conflict" data.txt"#, r#"seq 400000 | cat - "$OUT/conflict" >a.lock"#]
    {
        let project = create_project_with_files(&build_plan(1), "data.txt");
        project.write_file("../out/conflict", CONFLICT);
        set_agent(&project, script, "true");
        project.run_plan("").assert_exit_code(1).assert_output_contains("adds a conflict marker");
    }
}

#[test]
fn markers_in_a_manual_land_once_confirmed_also_after_a_real_conflict() {
    let project = create_project_with_files(&build_plan(1), "data.txt");
    project.write_file("../out/conflict", CONFLICT);
    set_agent(
        &project,
        r#"cp "$OUT/conflict" merging.md; echo ours >data.txt
           (cd "$REPO"; echo theirs >data.txt; git commit -qam Theirs)"#,
        "echo both >data.txt",
    );
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("as the agent confirms, merging.md");
    assert_eq!(project.read_file("merging.md"), CONFLICT);
}

#[test]
fn deleting_everything_never_lands() {
    let project = create_project_with_files(&build_plan(1), "README.md main.py .gitignore");
    set_agent(&project, "rm -rf ./*", "true");
    project.run_plan("").assert_exit_code(1).assert_output_contains("2 files (README.md, main.py)");
    assert_eq!(list_landed_files(&project), ".gitignore README.md main.py plan.md");
}

#[test]
fn a_confirmed_finding_is_in_the_commit_message_and_the_report() {
    let project = create_project_with_files(&build_plan(1), "README.md src/a src/b src/c");
    set_agent(&project, "rm -r src", "true");
    project.run_plan("").assert_exit_code(0);
    let finding = "As the agent confirms, the change deletes or empties 3 files";
    assert_contains(&project.run_shell("git log -1 --format=%b main"), finding);
    project.run_tickoff("report").assert_output_contains(finding);
}

#[test]
fn a_mass_deletion_or_emptying_is_rejected_and_restored() {
    for script in ["rm -r src", "for file in src/*; do : >$file; done"] {
        let project = create_project_with_files(&build_plan(1), "README.md src/a src/b src/c");
        set_agent(&project, script, "git checkout HEAD -- src");
        project.run_plan("").assert_exit_code(0);
        assert_contains(&project.read_recording("A.2.prompt"), "deletes or empties 3 files");
        assert_eq!(project.read_file("src/a"), "The content of src/a\n");
    }
}

#[test]
fn moves_and_requested_deletions_land_and_a_non_english_request_needs_a_confirmation() {
    for (title, script, expected_calls) in [
        ("Reorganise", "mv old new; echo more >>new/a; mv new/a new/z", "A"),
        ("Remove the old/ directory", "rm -r old", "A"),
        ("Entferne den alten Code", "rm -r old", "A A"),
    ] {
        let plan = format!("- [ ] A: {title}\n");
        let project = create_project_with_files(&plan, "README.md old/a old/b old/c");
        set_agent(&project, script, "true");
        project.run_plan("").assert_exit_code(0);
        assert_eq!(
            (&*project.read_agent_calls(), project.has_path("old/a")),
            (expected_calls, false),
            "{title}"
        );
    }
}

#[test]
fn paths_that_differ_only_in_case_conflict_where_git_ignores_case() {
    for [first, second] in [["Notes.md", "notes.md"], ["Docs/a.md", "docs/b.md"]] {
        let project = TestProject::new(&build_plan(2));
        project.run_shell("git config core.ignoreCase true");
        project.set_agent_script(&format!(
            r#"add_file() {{ mkdir -p "$(dirname $1)"; echo $id >$1; }}
            case $id in
              A) wait_until test -f "$OUT/B.1.prompt"; add_file {first} ;;
              B) add_file {second}; wait_until has_landed A.txt ;;
            esac; finish_task"#
        ));
        project.run_plan("-j 2 --order free").assert_exit_code(1);
        assert_contains(&project.read_recording("B.2.prompt"), "differs only in case from");
        assert_eq!(list_landed_files(&project), format!("A.txt {first} plan.md"));
    }
}

#[test]
fn a_conflict_has_readable_markers_and_names_the_other_side() {
    let project = create_project_with_files(&build_plan(3), "shared.txt");
    project.run_shell("git config --global merge.conflictStyle diff3");
    project.set_agent_script(
        r#"case $id$attempt in
          A1) wait_until test -f "$OUT/C.1.prompt"; echo A >shared.txt ;;
          C1) echo C >shared.txt; wait_until has_landed A.txt; wait_until has_landed B.txt ;;
          C2) cp shared.txt "$OUT/markers"; echo AC >shared.txt ;;
        esac; finish_task"#,
    );
    project.run_plan("-j 3 --order free").assert_exit_code(0);
    assert_eq!(
        project.read_recording("markers"),
        "<<<<<<< the branch\nA\n||||||| the common ancestor\nThe content of shared.txt\n\
         =======\nC\n>>>>>>> your work\n"
    );
    let prompt = project.read_recording("C.2.prompt");
    assert_contains(&prompt, "Do A (task a-do-a-");
    assert_lacks(&prompt, "Do B (task");
}
