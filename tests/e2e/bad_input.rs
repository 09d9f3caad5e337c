//! Invalid input exits with 2, a cause and a hint, before any agent starts or anything changes.

use crate::test_project::*;

#[track_caller]
fn assert_rejected(project: &TestProject, arguments: &str, cause: &str) {
    let list_state = || project.run_shell("find . -type f -exec cksum {} + | sort; find . | sort");
    let before = list_state();
    let result = project
        .run_tickoff(arguments)
        .assert_exit_code(2)
        .assert_output_contains(cause)
        .assert_output_contains("hint: ");
    assert_eq!(
        (result.stdout, project.read_agent_calls(), list_state()),
        (String::new(), String::new(), before)
    );
}

#[test]
fn an_unreadable_plan_is_rejected() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("binary.md", b"\x89PNG\0\0").write_file("latin.md", b"# a\n- [ ] caf\xe9");
    std::fs::File::create(project.home.join("huge.md")).unwrap().set_len(1 << 36).unwrap();
    assert_rejected(&project, "missing.md", "missing.md: No such file");
    assert_rejected(&project, "binary.md", "binary");
    assert_rejected(&project, "latin.md", "line 2 is not valid UTF-8");
    assert_rejected(&project, "../home/huge.md", "limit of 32 MiB");
    assert_rejected(&project, ".", "this directory is in an unknown format");
}

#[test]
fn an_unknown_command_is_not_treated_as_a_plan() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("docs/index.md", "");
    for arguments in ["merge", "merge A", "merge --stat", "-j 2 merge", "merge --detach"] {
        assert_rejected(&project, arguments, "unknown command `merge`");
    }
    assert_rejected(&project, "docs", "unknown command `docs`");
    assert_rejected(&project, "stauts --brief", "did you mean `tickoff status`?");
    assert_rejected(&project, "run merge", "cannot read the plan merge");
    project
        .run_tickoff("status --bogus")
        .assert_exit_code(2)
        .assert_output_lacks("unknown command");
    project.write_file("TODO", build_plan(1)).run_tickoff("TODO").assert_exit_code(0);
}

#[test]
fn invalid_dependencies_stop_a_run_and_are_reported_by_a_dry_run() {
    let project = TestProject::new("- [ ] T1 a (depends on T2)\n- [ ] T2 b (depends on T1)\n");
    assert_rejected(&project, "plan.md", "plan.md, line 1: a dependency cycle: T1, T2");
    project.run_plan("--dry-run").assert_exit_code(0).assert_output_contains("cycle");
    project.run_plan("--dry-run --json").assert_exit_code(0).assert_output_contains("cycle");
}

#[test]
fn a_missing_harness_or_git_is_reported() {
    let mut project = TestProject::new(&build_plan(1));
    let bin = project.home.join("bin");
    assert_rejected(project.set_env("PATH", bin), "plan.md", "`claude` is not on PATH");
    assert_rejected(project.install_stub("claude", ""), "plan.md", "install git");
}

#[test]
fn an_old_git_version_is_rejected() {
    let project = TestProject::new(&build_plan(1));
    assert_rejected(
        project.install_stub("git", "echo git version 2.34.1"),
        "plan.md",
        "2.34.1 is too old",
    );
    let output = project.run_tickoff("demo").assert_exit_code(2);
    assert_contains(&output.stderr, "install git 2.38 or newer\n");
    assert_eq!(output.stdout, "");
}

#[test]
fn a_repository_in_which_work_cannot_land_is_rejected() {
    let conflict = "git switch -qc side; echo 1 >f; git add f; git commit -qm 1; git switch -q main; echo 2 >f; git add f; git commit -qm 2";
    for (script, cause) in [
        ("rm -rf .git; git init -q -b main".into(), "no commit yet"),
        ("rm ../home/.gitconfig; git config user.useConfigOnly true".into(), "user.email"),
        ("git switch -q --detach".into(), "HEAD is detached"),
        (format!("{conflict}; ! git merge side"), "a git merge is in progress"),
        (format!("{conflict}; ! git rebase side"), "a git rebase is in progress"),
    ] {
        let project = TestProject::new(&build_plan(1));
        project.run_shell(&script);
        assert_rejected(&project, "plan.md", cause);
    }
}

#[test]
fn an_invalid_link_is_rejected() {
    let project = TestProject::new(&build_plan(1));
    assert_rejected(&project, "plan.md --link nothing", "no such file");
    assert_rejected(&project, "plan.md --link ../out", "no such file");
    assert_rejected(&project, "plan.md --link plan.md", "git tracks it");
}

#[test]
fn an_invalid_setting_is_rejected_with_its_location() {
    let mut project = TestProject::new(&build_plan(1));
    for (text, cause) in [
        (
            "jobs = 2\n\nchek = 'true'\n",
            "tickoff.toml, line 3: unknown setting `chek`\n hint: did you mean `check`?",
        ),
        ("\njobs = 999\n", "tickoff.toml, line 2: invalid value '999'"),
        ("timeout = 'soon'", "such as 90s"),
        ("check = true", "invalid type for this setting: boolean"),
        ("keep-going = 'maybe'", "expected a boolean, got `maybe`"),
        ("\n\ncheck = make test", "line 3"),
    ] {
        assert_rejected(project.write_file("tickoff.toml", text), "plan.md", cause);
    }
    project.write_file("tickoff.toml", "");
    assert_rejected(
        project.set_env("TICKOFF_ORDER", "random"),
        "plan.md",
        "TICKOFF_ORDER: invalid value 'random'",
    );
}
