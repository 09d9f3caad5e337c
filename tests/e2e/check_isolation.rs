//! A check gives the result that a fresh clone of the commit would give after the setup.

use crate::test_project::*;

/// Makes `make test` run `script`.
fn format_makefile(script: &str) -> String {
    format!("test:\n\t{script}\n")
}

fn install_logged_in_agent(project: &TestProject) -> &TestProject {
    project.install_stub("claude", r#"echo '{"loggedIn":true}'"#)
}

#[test]
fn an_agents_ignored_file_is_absent_from_the_check_and_is_reported_and_saved() {
    for path in ["fixtures/scale.csv", "src/build/scale.py"] {
        let project = TestProject::new(&build_plan(1));
        project.commit_file(".gitignore", "*.csv\nbuild/\n");
        project
            .set_agent_script(&format!("mkdir -p $(dirname {path}); echo 2 >{path}; finish_task"));
        let check = format!("--check 'test ! -e A.txt || test -f {path}'");
        project
            .run_plan(&format!("--repairs 1 {check}"))
            .assert_exit_code(1)
            .assert_output_contains(path);
        assert_contains(&project.read_recording("A.2.prompt"), path);

        project.run_tickoff("clean").assert_exit_code(0).assert_output_contains("ignored files");
        project
            .set_agent_script(&format!("git add -f {path}; finish_task"))
            .run_plan(&check)
            .assert_exit_code(0);
        assert_eq!(
            (project.read_file(path), project.run_shell("ls .git/tickoff/ignored")),
            ("2\n".into(), String::new())
        );
    }
}

#[test]
fn an_ignored_deliverable_outlives_its_slot_until_it_is_discarded() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", "out/\n*.log\nnode_modules/\n");
    project.set_agent_script("mkdir -p out node_modules/a; echo 1 >out/report.csv; touch run.log node_modules/a/b.js; mkdir -p .venv/lib; echo \"*\" >.venv/.gitignore; touch .venv/lib/a.py; finish_task");
    project.run_plan("").assert_exit_code(0).assert_output_contains("wrote out/report.csv, which");
    assert_eq!(
        (
            project.read_agent_calls(),
            project.run_shell("cat .git/tickoff/ignored/*/out/report.csv")
        ),
        ("A".into(), "1".into())
    );
    project.add_tickoff_to_path().run_shell("tickoff clean --discard .git/tickoff/ignored/*");
    assert_eq!(project.run_shell("ls .git/tickoff/ignored"), "");
}

#[test]
fn linked_copied_and_generated_files_are_not_attributed_to_the_agent() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file(".gitignore", "*.py\n").commit_file(".worktreeinclude", "copied.py\n");
    project.write_file("linked.py", "").write_file("copied.py", "");
    project
        .run_plan("--link linked.py --setup 'touch generated.py'")
        .assert_exit_code(0)
        .assert_output_lacks("warning");
    assert_eq!(project.read_agent_calls(), "A B");
}

#[test]
fn an_agents_edit_of_installed_packages_does_not_pass_the_check() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", "node_modules/\n")
        .set_agent_script("touch node_modules/patch; finish_task");
    project
        .run_plan("--repairs 0 --setup 'mkdir -p node_modules' --check 'test ! -e A.txt -o -e node_modules/patch'")
        .assert_exit_code(1);
}

#[test]
fn the_output_of_an_earlier_check_does_not_pass_a_later_one() {
    for output in ["generated", "build/generated"] {
        let project = TestProject::new(&build_plan(1));
        project.commit_file(".gitignore", "generated\nbuild/\n").commit_file("source", "1");
        project.set_agent_script(r#"wait_until test -f "$OUT/checked"; rm source; finish_task"#);
        let check = format!(
            r#"mkdir -p build; cp source {output}; touch "$OUT/checked"; test -f {output}"#
        );
        project.run_plan(&format!("--repairs 0 --check '{check}'")).assert_exit_code(1);
        assert_eq!(
            (project.read_checkboxes(), project.read_agent_calls()),
            ("_".into(), "A".into())
        );
    }
}

#[test]
fn checks_keep_their_caches_and_incremental_builds() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file(".gitignore", ".cache/\ntarget/\n");
    let check = r#"mkdir -p .cache target; echo >>.cache/a; echo >>target/a; cat .cache/a target/a >"$OUT/runs""#;
    project.run_plan(&format!("--check '{check}'")).assert_exit_code(0);
    assert_eq!(project.read_recording("runs").len(), 6);
}

#[test]
fn the_setup_runs_again_when_a_file_that_it_reads_changes() {
    let project = TestProject::new(&build_plan(4));
    project.commit_file(".gitignore", "generated\n").commit_file("schema/one", "1\n");
    project.set_agent_script("case $id in B) echo 2 >schema/one;; C) echo 3 >schema/two;; D) echo bad >schema/one;; esac; finish_task");
    project
        .run_plan(r#"--repairs 0 --setup 'cat schema/* >generated' --check 'cat generated | xargs >>"$OUT/seen"; ! grep bad generated'"#)
        .assert_exit_code(1);
    assert_eq!(project.read_recording("seen"), "1\n1\n2\n2 3\nbad 3\nbad 3\n");
    assert_eq!(project.read_checkboxes(), "xxx_");
}

#[test]
fn a_package_that_is_removed_from_the_manifest_is_absent_from_the_check() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", "node_modules/\n")
        .commit_file("package-lock.json", "left-pad");
    project.set_agent_script("echo other >package-lock.json; finish_task");
    project
        .run_plan("--repairs 0 --setup 'mkdir -p node_modules/$(cat package-lock.json)' --check 'test -d node_modules/left-pad'")
        .assert_exit_code(1)
        .assert_output_contains("A the check failed");
}

#[test]
fn a_setup_that_the_work_breaks_returns_to_the_agent() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        "if [ $attempt = 1 ]; then touch broken; else rm broken; fi; finish_task",
    );
    project.run_plan("--no-base-check --setup 'test ! -e broken' --check true").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A A");
}

#[test]
fn the_check_sees_the_whole_commit_of_a_sparse_checkout() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("near/a", "").commit_file("far/test.sh", "test ! -e A.txt\n");
    project.run_shell("git sparse-checkout set near");
    project
        .run_plan("--repairs 0 --check 'for test in */test.sh; do test ! -f $test || sh $test || exit 1; done'")
        .assert_exit_code(1)
        .assert_output_contains("A the check failed");
    assert!(!project.has_path("far"));
}

#[test]
fn a_lock_file_that_the_check_rewrites_returns_to_the_agent() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("pyproject.toml", "a\n").commit_file("uv.lock", "a\n");
    project.set_agent_script(
        "echo b >pyproject.toml; [ $attempt = 1 ] || echo b >uv.lock; finish_task",
    );
    project
        .run_plan("--no-setup --check 'cp pyproject.toml uv.lock'")
        .assert_exit_code(0)
        .assert_output_contains("uv.lock is out of date");
    assert_eq!(project.read_file("uv.lock"), "b\n");
}

#[test]
fn another_tracked_file_that_the_check_modifies_is_reported_once() {
    let project = TestProject::new(&build_plan(2));
    let result =
        project.commit_file("stamp", "").run_plan("--check 'date >>stamp'").assert_exit_code(0);
    assert_eq!(
        format!("{}{}", result.stdout, result.stderr).matches("modifies the tracked stamp").count(),
        1
    );
    assert_eq!(project.read_file("stamp"), "");
}

#[test]
fn a_detected_check_that_fails_on_the_base_stops_the_run_and_names_the_test() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("Makefile", &format_makefile("@echo FAILED test_old; seq 20; false"));
    project
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("| FAILED test_old")
        .assert_output_contains("--no-base-check");
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn tests_that_a_task_adds_to_a_new_project_are_run_from_then_on() {
    for options in ["", "--in-place"] {
        let project = TestProject::new(&build_plan(3));
        project.write_file("../out/Makefile", format_makefile("test ! -e broken"));
        project.set_agent_script(
            r#"case $id in B) cp "$OUT/Makefile" .;; C) touch broken;; esac; finish_task"#,
        );
        project
            .run_plan(&format!("--repairs 0 {options}"))
            .assert_exit_code(1)
            .assert_output_contains("C the check failed");
        assert_eq!(project.read_checkboxes(), "xx_");
    }
}

#[test]
fn a_branch_is_checked_by_its_own_tests_which_the_checkout_lacks() {
    let project = TestProject::new(&build_plan(1));
    project.run_shell("git switch -qc night");
    project
        .commit_file("Makefile", &format_makefile("test ! -e A.txt"))
        .run_shell("git switch -q main");
    project
        .run_plan("--branch night --repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("A the check failed");
}

#[test]
fn removing_what_a_check_was_detected_from_does_not_drop_it() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("Makefile", &format_makefile("true"))
        .set_agent_script("rm Makefile; finish_task");
    project
        .run_plan("--no-guard --repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("A the check failed");
}

#[test]
fn a_test_target_is_still_run_after_a_task_adds_other_tests() {
    for options in ["", "--in-place"] {
        let project = TestProject::new(&build_plan(2));
        project
            .commit_file("Makefile", &format_makefile("test ! -e broken"))
            .install_stub("cargo", "true");
        project.set_agent_script(
            "case $id in A) touch Cargo.toml;; B) touch broken;; esac; finish_task",
        );
        let options = format!("--repairs 0 {options}");
        project
            .run_plan(&options)
            .assert_output_contains("adds the check `cargo test --workspace`")
            .assert_output_contains("B the check failed");
        project.run_plan(&options).assert_exit_code(1);
        assert_eq!(project.read_checkboxes(), "x_");
    }
}

#[test]
fn the_check_of_a_subproject_is_removed_only_with_its_directory() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("legacy/Cargo.toml", "").commit_file("legacy/lib.rs", "");
    project.install_stub("cargo", "test -f Cargo.toml");
    project.set_agent_script(
        "if [ $attempt = 1 ]; then rm legacy/Cargo.toml; else rm -r legacy; fi; finish_task",
    );
    project
        .run_plan("--no-guard")
        .assert_exit_code(0)
        .assert_output_contains("removes the check `(cd legacy && cargo test --workspace)`");
    assert_eq!(project.read_agent_calls(), "A A");
}

#[test]
fn a_go_module_is_checked_from_its_first_source_file() {
    let project = TestProject::new(&build_plan(2));
    project.install_stub("go", "false");
    project.set_agent_script("case $id in A) touch go.mod;; B) touch main.go;; esac; finish_task");
    project.run_plan("--repairs 0").assert_output_contains("B the check failed");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn a_base_that_needs_the_checkouts_virtual_environment_gets_a_hint() {
    for ignore_file in [".gitignore", ".venv/.gitignore"] {
        let project = TestProject::new(&build_plan(1));
        project.commit_file("Makefile", &format_makefile(".venv/bin/python -m pytest"));
        project.write_file(".venv/pyvenv.cfg", "").write_file(".venv/bin/activate", "");
        project.write_file(ignore_file, if ignore_file == ".gitignore" { ".venv/" } else { "*" });
        project
            .run_plan("")
            .assert_exit_code(1)
            .assert_output_contains("instead of .venv/bin/python");
    }
}

#[test]
fn a_check_that_runs_a_tracked_script_of_the_checkout_is_rejected() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("scripts/check.sh", "true");
    let name = project.directory.file_name().unwrap().to_string_lossy();
    for checkout in
        [project.directory.display().to_string(), format!("../{name}"), format!("$HOME/../{name}")]
    {
        project
            .run_plan(&format!(r#"--check 'sh "{checkout}/scripts/check.sh"'"#))
            .assert_output_contains("would use your checkout's code");
    }
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn doctor_runs_the_setup_and_the_check_and_its_hint_works() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", "data\nmade\nnode_modules\n__pycache__\n");
    for path in ["data/a", "made/a", "node_modules/a/b", "__pycache__/a.pyc"] {
        project.write_file(path, "");
    }
    let options = "--setup 'mkdir -p made' --check 'test -f data/a'";
    install_logged_in_agent(&project)
        .run_tickoff(&format!("doctor {options}"))
        .assert_exit_code(1)
        .assert_output_contains("FAIL check")
        .assert_output_contains("pass --link data\n")
        .assert_output_contains("a slot has no node_modules; install");
    project
        .run_tickoff(&format!("doctor {options} --link data"))
        .assert_output_contains("test -f data/a (passes in a slot)");
    project
        .run_tickoff("doctor --setup 'echo no network; false'")
        .assert_output_contains("FAIL setup")
        .assert_output_contains("| no network");
    assert_eq!((project.has_slots(), project.read_git_status()), (false, String::new()));
}

#[test]
fn a_makefile_that_omits_a_dependency_cannot_pass_on_stale_output() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", "build/\n").commit_file("header", "good");
    project.commit_file(
        "Makefile",
        "test: build/a.o\n\tgrep good build/a.o\nbuild/a.o:\n\tmkdir build; cp header $@\n",
    );
    project
        .set_agent_script("echo bad >header; finish_task")
        .run_plan("--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("A the check failed");
}

#[test]
fn an_agent_is_not_asked_about_ignored_sources_that_the_check_generates_too() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file(".gitignore", "lib/\n")
        .set_agent_script("[ $id = A ] || { mkdir lib; touch lib/index.js; }; finish_task");
    project.run_plan("--order file --check 'mkdir lib; touch lib/index.js'").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B");
}
