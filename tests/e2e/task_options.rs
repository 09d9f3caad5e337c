//! Task options, manual tasks, and git steps in a plan.

use crate::test_project::*;

#[test]
fn a_task_has_its_own_check_harness_model_and_timeout() {
    let project = TestProject::new(
        "- [ ] A: a\n  - tickoff: `--model small --check 'test -f fixed'`\n  - Model: `User`\n\
         - [ ] B: b\n  - Tickoff: -H mine\n- [ ] C: c\n\n  ```\n  - tickoff: nonsense\n  ```\n- [ ] D: d\n  - tickoff: --timeout 0.3\n",
    );
    project
        .commit_file("tickoff.toml", "[harnesses.mine]\ncommand = 'mine'")
        .install_stub("mine", "touch mine; echo OUTCOME: done");
    project.set_agent_script(
        "[ $id = D ] && block_forever; [ $attempt = 2 ] && touch fixed; finish_task",
    );
    project
        .run_plan("-m big --order file --check true")
        .assert_exit_code(1)
        .assert_output_contains("timed out after 0.3s");
    assert_eq!((project.read_agent_calls(), project.has_path("mine")), ("A A C D".into(), true));
    assert_contains(&project.read_recording("A.2.args"), "--model\nsmall");
    assert_contains(&project.read_recording("C.1.args"), "--model\nbig");
}

#[test]
fn an_invalid_option_is_rejected_with_its_line() {
    for (options, expected_error) in [
        ("--modle x", "line 3: unexpected argument '--modle'"),
        ("-t soon", "expected a duration"),
        ("-H none", "line 2: there is no harness"),
    ] {
        let project = TestProject::new(&format!("{}  - tickoff: {options}\n", build_plan(2)));
        project.run_plan("").assert_exit_code(2).assert_output_contains(expected_error);
        project.run_plan("--dry-run").assert_exit_code(0).assert_output_contains(expected_error);
        assert_eq!(project.read_agent_calls(), "");
    }
}

#[test]
fn a_manual_task_is_shown_and_starts_no_agent_if_it_is_marked() {
    let plan = format!(
        "{}\n## Acceptance\n\n- [ ] B: Tests pass\n- [ ] C: It feels right on a phone",
        build_plan(1)
    );
    let agent = "if [ $id = C ]; then emit_result 'OUTCOME: blocked: I have no phone'; else finish_task; fi";
    for (mark, calls) in [("", "A B C"), (" [manual]", "A B"), ("\n  - tickoff: manual", "A B")] {
        let project = TestProject::new(&format!("{plan}{mark}\n"));
        let shown = project.run_plan("--dry-run").assert_output_contains("B Tests pass").stdout;
        assert_eq!(shown.contains("(manual)"), !mark.is_empty());
        project.set_agent_script(agent).run_plan("").assert_exit_code(1);
        assert_eq!(
            (project.read_agent_calls(), project.read_checkboxes()),
            (calls.into(), "xx_".into())
        );
    }
}

#[test]
fn a_manual_task_blocks_only_its_dependants_also_across_a_restart() {
    let plan =
        "- [ ] A: a\n- [ ] M: Approve the design (manual)\n- [ ] C: c (depends on M)\n- [ ] D: d\n";
    let project = TestProject::new(plan);
    for _run in 0..2 {
        project
            .run_plan("")
            .assert_exit_code(1)
            .assert_output_contains("manual M Approve the design")
            .assert_output_contains("blocks  C")
            .assert_output_contains("do and tick");
        assert_eq!(project.read_agent_calls(), "A D");
    }
    project
        .write_file("plan.md", project.read_file("plan.md").replace("[ ] M", "[x] M"))
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A D C");
}

#[test]
fn a_manual_task_that_no_task_names_blocks_all_later_tasks_until_it_is_ticked() {
    let project = TestProject::new("- [ ] A: [P] a\n- [ ] M: [P] Approve [manual]\n- [ ] C: c\n");
    project.run_plan("-k").assert_exit_code(1).assert_output_contains("blocks  C");

    let project = TestProject::new("- [ ] A: [P] a\n- [ ] M: [P] Approve [manual]\n- [ ] C: c\n");
    let process = project
        .set_agent_script(r#"wait_until test -f "$OUT/go"; finish_task"#)
        .spawn_tickoff("plan.md");
    process.wait_for_output("tick it when it is done");
    project
        .write_file("plan.md", project.read_file("plan.md").replace("[ ] M", "[x] M"))
        .write_file("../out/go", "");
    process.wait().assert_exit_code(0).assert_output_lacks("manual:");
}

#[test]
fn git_steps_in_a_plan_do_not_affect_the_landing() {
    let project = TestProject::new(
        "- [ ] A: Create a branch\n- [ ] B: Commit\n- [ ] C: Move this plan to done/\n- [ ] D: d\n",
    );
    project.set_agent_script(
        "case $id in
          A) git switch -qc feature; emit_result 'OUTCOME: unchanged: tickoff handles git' ;;
          B) touch b; git add -A; git commit -qm Mine; git tag v1; emit_result 'OUTCOME: done' ;;
          C) mkdir done; git mv plan.md done/; git commit -qm Moved; emit_result 'OUTCOME: done' ;;
          D) finish_task ;;
        esac",
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.run_shell("git ls-files"), project.read_checkboxes()),
        ("D.txt\nb\nplan.md".into(), "xxxx".into())
    );
    assert_eq!(
        (project.run_shell("git branch --show-current"), project.read_git_status()),
        ("main".into(), String::new())
    );
    assert_contains(&project.read_file("plan.md"), "move it yourself afterwards");

    let project = TestProject::without_git(&build_plan(2));
    project
        .set_agent_script("mkdir -p done; mv plan.md done/; finish_task")
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("it is restored");
    assert_eq!(project.read_checkboxes(), "xx");
}

/// Runs a plan with one task, and replaces the plan with `edited_plan` while the first agent works.
fn run_with_plan_edit(project: &TestProject, edited_plan: &str) -> ProcessOutput {
    let process = project
        .set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff("plan.md --repairs 0");
    project.wait_for_pid("A.pid");
    project.write_file("plan.md", edited_plan);
    project.release_agent();
    process.wait()
}

#[test]
fn a_check_that_is_added_while_the_agent_works_applies_to_its_landing() {
    for project in [TestProject::new(&build_plan(1)), TestProject::without_git(&build_plan(1))] {
        run_with_plan_edit(&project, &(build_plan(1) + "  - tickoff: --check false\n"))
            .assert_exit_code(1)
            .assert_output_contains("the check failed");
        assert_contains(&project.read_file("plan.md"), "- [ ] A");
    }
}

#[test]
fn a_check_that_is_removed_while_the_agent_works_still_applies_only_in_place() {
    let plan = build_plan(1) + "  - tickoff: --check false\n";
    run_with_plan_edit(&TestProject::new(&plan), &build_plan(1)).assert_exit_code(0);
    // In place, the edit could be the agent's.
    run_with_plan_edit(&TestProject::without_git(&plan), &build_plan(1))
        .assert_exit_code(1)
        .assert_output_contains("the check failed");
}

#[test]
fn an_invalid_option_that_is_added_while_the_agent_works_blocks_the_task_and_keeps_its_work() {
    let project = TestProject::new(&build_plan(1));
    run_with_plan_edit(&project, &(build_plan(1) + "  - tickoff: --chek true\n"))
        .assert_exit_code(1)
        .assert_output_contains("line 2: unexpected argument '--chek'");
    project.write_file("plan.md", build_plan(1)).run_plan("").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
}
