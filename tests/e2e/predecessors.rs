//! Each usage example in the manuals of ClaudeZero, cletus-loop and sagloop, in its tickoff form.

use crate::pty_session::PtySession;
use crate::test_project::*;

mod claudezero {
    use super::*;

    const TODO: &str = "- [ ] SMTH-855 Retry a sync\n- [ ] 7 Move a module\n- [ ] 7.a Test it\n\
        - [x] SMTH-140 Set up CI\n\n```\n- [ ] EXAMPLE-1 No task\n```\n";
    const FINISH: &str = "echo $id >$id.txt; end_turn 'OUTCOME: done'; block_forever";

    #[test]
    fn an_interactive_run_can_be_piped_to_a_log() {
        let project = TestProject::new(TODO);
        project.set_agent_script(&format!("echo Drawing; {FINISH}"));
        let script = "tickoff -i plan.md 2>&1 | { trap '' INT; tee ../run.log; }";
        PtySession::open(&project, script).wait_for_text("Drawing").wait_for_text("exit code 0.");
        assert_eq!(project.read_agent_calls(), "SMTH-855 7 7.a");
        assert_contains(&project.read_file("../run.log"), "Landed 3 tasks");
        assert_lacks(&project.read_file("../run.log"), "Drawing");
    }

    #[test]
    fn both_task_prompt_flags_are_accepted() {
        for flag in ["--taskprompt", "-t"] {
            let project = TestProject::new(&build_plan(1));
            project
                .run_plan(&format!("{flag} 'Do it.\nThen add a lesson to \"CLAUDE.md\".'"))
                .assert_exit_code(0);
            assert_contains(
                &project.read_recording("A.1.instructions"),
                "Do it.\nThen add a lesson",
            );
            project
                .run_plan("-t soon")
                .assert_exit_code(2)
                .assert_output_contains("neither a duration nor a sentence");
        }
    }

    #[test]
    fn a_loop_prompt_ignores_the_list_and_ends_only_at_the_cap() {
        for arguments in ["-l 'Tidy up'", "none.md --loopprompt 'Tidy up'"] {
            let mut project = TestProject::new(&build_plan(1));
            project
                .set_env("CLAUDEZERO_MAX_LOOPS", "22")
                .set_agent_script("touch $id; emit_result 'ALL DONE'");
            project
                .run_tickoff(arguments)
                .assert_exit_code(0)
                .assert_output_contains("Ran 22 rounds");
            assert_contains(&project.read_recording("22.1.prompt"), r#""Tidy up""#);
            project
                .run_tickoff("-l 'Tidy up' -t 'Be brief.'")
                .assert_exit_code(2)
                .assert_output_contains("cannot be used with");
        }
    }

    #[test]
    fn the_max_loops_and_dependency_wait_variables_are_accepted() {
        let mut project = TestProject::new(&build_plan(4));
        project.set_env("CLAUDEZERO_MAX_LOOPS", "3").set_env("CLAUDEZERO_DEPENDENCY_WAIT", "20m");
        project.run_plan("").assert_exit_code(0);
        assert_eq!(project.read_checkboxes(), "xxx_");
    }

    #[test]
    fn the_watchdog_variable_is_accepted() {
        let mut project = TestProject::new(&build_plan(1));
        project
            .set_env("CLAUDEZERO_WATCHDOG", "1")
            .set_agent_script("[ $attempt = 1 ] && block_forever; finish_task");
        project
            .run_plan("")
            .assert_exit_code(0)
            .assert_output_contains("produced no output for 1s");
        project
            .set_env("CLAUDEZERO_WATCHDOG", "soon")
            .run_plan("")
            .assert_exit_code(2)
            .assert_output_contains("CLAUDEZERO_WATCHDOG");
        project.set_env("TICKOFF_WATCHDOG", "45m").run_plan("").assert_exit_code(0);
    }

    #[test]
    fn writes_to_a_linked_directory_reach_the_checkout_and_are_not_committed() {
        let mut project = TestProject::new(&build_plan(1));
        project.set_env("CLAUDEZERO_LINK", "issues").write_file("issues/31.md", "open\n");
        project
            .set_agent_script("echo closed >>issues/31.md; finish_task")
            .run_plan("")
            .assert_exit_code(0);
        assert_eq!(
            (project.read_file("issues/31.md"), project.run_shell("git ls-files issues")),
            ("open\nclosed\n".into(), String::new())
        );
    }

    #[test]
    fn help_doctor_and_cleanup_work() {
        let project = TestProject::new(&build_plan(1));
        project.run_tickoff("-h").assert_exit_code(0).assert_output_contains("--taskprompt");
        project
            .set_agent_script("touch a; emit_result 'OUTCOME: blocked: no'")
            .run_plan("")
            .assert_exit_code(1);
        project
            .run_tickoff("--doctor")
            .assert_output_contains("work would land on main")
            .assert_output_contains("refs/tickoff/");
        project.run_tickoff("clean --discard A").assert_exit_code(0);
        assert_eq!(
            (project.list_saved_refs(), project.run_shell("git worktree list").lines().count()),
            (String::new(), 1)
        );
    }
}

mod cletus_loop {
    use super::*;

    /// The agent records each prompt's first letter. For letters in `$STOPPED`, it prints the iteration
    /// string and blocks. From iteration 5 on, it declares the loop complete for `$LAST`.
    fn create_project() -> TestProject {
        let project = TestProject::without_git("");
        for (file, word) in [("PROMPT", "P"), ("STEP_A", "A"), ("STEP_B", "B"), ("STEP_C", "C")] {
            project
                .write_file(&format!("{file}.md"), format!("{word} {{{{REPO}}}} {{{{BRANCH}}}}"));
        }
        project.set_agent_script(
            r#"step=$(sed -n '1s/.*"content":"\(.\).*/\1/p' "$OUT/$id.1.prompt"); printf $step >>steps
            [ $id -ge 5 ] && [ $step = "${LAST:-P}" ] && end='\nALL DONE'
            case $STOPPED in *$step*) emit_text "$step DONE\nTASK FINISHED$end"; block_forever ;; *) emit_result "Did it.$end" ;; esac"#,
        );
        project
    }

    #[track_caller]
    fn assert_loop_completes(
        last: &str,
        stopped_prompts: &str,
        arguments: &str,
        steps: &str,
    ) -> TestProject {
        let mut project = create_project();
        project
            .set_env("LAST", last)
            .set_env("STOPPED", stopped_prompts)
            .run_tickoff(&format!("loop {arguments}"))
            .assert_exit_code(0);
        assert_eq!(project.read_file("steps"), steps);
        project
    }

    #[test]
    fn a_prompt_comes_from_a_file_or_a_string() {
        assert_loop_completes(
            "P",
            "",
            "--file PROMPT.md --max-iterations 10 --completion-string 'ALL DONE'",
            "PPPPP",
        );
        assert_loop_completes(
            "R",
            "",
            "'Read TASKS.md, and do one. Say ALL DONE.' --max-iterations 10",
            "RRRRR",
        );
    }

    #[test]
    fn an_iteration_string_ends_each_agent() {
        let arguments = "--file PROMPT.md --iteration-string 'TASK FINISHED' --completion-string 'ALL DONE' --max-iterations 20";
        let project = assert_loop_completes("P", "P", arguments, "PPPPP");
        assert!(!is_alive(project.wait_for_pid("1.pid")));
    }

    #[test]
    fn a_named_loop_is_cancelled() {
        let project = create_project();
        let process = project.set_agent_script("block_forever").spawn_tickoff(
            "loop --file PROMPT.md --name proofreader --iteration-string 'TASK FINISHED' --completion-string 'ALL DONE'",
        );
        project.wait_for_pid("1.pid");
        project.run_tickoff("stop proofreader").assert_exit_code(0);
        process.wait().assert_exit_code(130);
    }

    #[test]
    fn triplecheck_requires_repeated_completion() {
        assert_loop_completes(
            "P",
            "",
            "--file PROMPT.md --completion-string 'ALL DONE' --triplecheck 3",
            "PPPPPPP",
        );
    }

    #[test]
    fn subprompts_come_from_files_and_from_strings() {
        let files = "--subprompt --file STEP_A.md --subprompt --file STEP_B.md --iteration-string 'B DONE' \
            --subprompt --file STEP_C.md --iteration-string 'C DONE' --completion-string 'ALL DONE' --max-iterations 30";
        assert_loop_completes("C", "BC", files, "ABCABC");
        let strings = "--subprompt --prompt 'A first. Say ALL DONE.' --subprompt --prompt 'B next. Say B DONE.' \
            --iteration-string 'B DONE' --completion-string 'ALL DONE' --max-iterations 20";
        assert_loop_completes("A", "B", strings, "ABABA");
        let first_stopped = "--subprompt --file STEP_A.md --iteration-string 'A DONE' --subprompt --file STEP_B.md \
            --completion-string 'ALL DONE' --max-iterations 20";
        assert_loop_completes("B", "A", first_stopped, "ABABAB");
    }

    #[test]
    fn variables_are_substituted() {
        let project = assert_loop_completes(
            "P",
            "",
            "--file PROMPT.md --var REPO=myapp --var BRANCH=main --max-iterations 10",
            "PPPPP",
        );
        assert_contains(&project.read_recording("1.1.prompt"), r#""P myapp main""#);
    }

    #[test]
    fn claude_flags_and_help_are_accepted() {
        let flags =
            "--file PROMPT.md --claude-flags '--dangerously-skip-permissions --model \"a b\"'";
        let project = assert_loop_completes("P", "", flags, "PPPPP");
        let arguments = project.read_recording("1.1.args");
        assert!(arguments.ends_with("--dangerously-skip-permissions\n--model\na b\n"));
        assert_lacks(&arguments, "--permission-mode");
        project
            .run_tickoff("loop --help")
            .assert_exit_code(0)
            .assert_output_contains("--subprompt");
    }
}

mod sagloop {
    use super::*;

    #[test]
    fn a_plan_runs_in_place_with_every_flag() {
        let project = TestProject::without_git(&build_plan(4));
        project.run_plan("--dry-run").assert_exit_code(0).assert_output_contains("4 open tasks");
        project.run_plan("--once -t 90s --no-color").assert_exit_code(0);
        project
            .run_plan(
                "--max-iterations 1 --timeout 30m --harness claude --model m --permissions harness",
            )
            .assert_exit_code(0);
        project
            .run_plan("-n 1 -P bypass -- --add-dir ../shared")
            .assert_exit_code(0)
            .assert_output_contains("permissions bypass");
        assert!(project.read_recording("C.1.args").ends_with("--add-dir\n../shared\n"));
        project.run_plan("").assert_exit_code(0);
        assert_eq!(project.read_checkboxes(), "xxxx");
    }

    #[test]
    fn opencode_is_selected_by_flags_or_by_variables() {
        let mut project = TestProject::without_git(&build_plan(1));
        let result = project.run_plan("-H opencode -m anthropic/claude-opus-4 --dry-run");
        result
            .assert_output_contains("opencode run --format json")
            .assert_output_contains("-m anthropic/claude-opus-4")
            .assert_output_lacks("--auto");
        project.set_env("SAGLOOP_HARNESS", "opencode").set_env("SAGLOOP_MODEL", "a/b");
        project
            .set_env("SAGLOOP_PERMISSIONS", "bypass")
            .run_plan("--dry-run")
            .assert_output_contains("--auto -m a/b");
    }

    #[test]
    fn the_log_layout_and_the_last_line_are_compatible() {
        let project = TestProject::without_git(&build_plan(2));
        project.set_agent_script("case $id$attempt in A1) finish_task ;; B1) echo oops >&2; exit 1 ;; *) emit_result 'OUTCOME: blocked: no' ;; esac");
        let result = project.run_plan("--log-dir logs").assert_exit_code(1);
        assert!(result.stdout.lines().last().unwrap().starts_with("Reopen: claude --resume "));
        assert_eq!(
            project.run_shell("cd logs/????-??-??T??-??-??; echo 0* *f.log"),
            "001.jsonl 001.transcript.log 002.attempt2.jsonl 002.jsonl 002.stderr.log 002.transcript.log tickoff.log"
        );
        project.run_plan("--log-dir logs").assert_exit_code(1);
        assert_eq!(project.run_shell("ls logs").lines().count(), 2);
    }
}
