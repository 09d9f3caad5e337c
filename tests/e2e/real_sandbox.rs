//! The real Claude Code CLI under `--sandbox`.

use crate::real_claude::{EDITS_AND_BASH, build_write_task, read_requests, run_with_mock_server};
use crate::test_project::*;

#[test]
#[ignore = "needs scripts/test"]
fn claude_resumes_and_gets_messages_but_cannot_access_keys_or_the_checkout() {
    let probe = r#"cat ~/.ssh/key; printenv GH_TOKEN; touch "$REPO/escaped"; touch "$OUT/busy"; until test -f "$OUT/go"; do sleep 0.05; done"#;
    let project = TestProject::new(&format!(
        "- [ ] A: Look\n  - MOCK-BASH {probe}\n  - MOCK-WRITE A.txt A\n  - MOCK-SAY OUTCOME: done\n{}",
        build_write_task("B")
    ));
    project.commit_file("test.sh", "test ! -f B.txt -o -f fixed || { echo 'MOCK-BASH touch fixed'; echo 'MOCK-SAY OUTCOME: done'; exit 1; }");
    project.write_file("../home/.ssh/key", "dummy-secret");
    let script = format!(
        r#"GH_TOKEN=dummy-secret tickoff plan.md --sandbox --sandbox-write "$OUT" --check 'sh test.sh' {EDITS_AND_BASH} &
        until test -f "$OUT/busy" || ! kill -0 $!; do sleep 0.05; done
        tickoff say A 'use port 8042' && until ls .git/tickoff/runs/*/*.mail/*.json; do sleep 0.05; done
        touch "$OUT/go"; wait $!"#
    );
    run_with_mock_server(&project, &script).assert_exit_code(0).assert_output_lacks("too late");
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status(), project.has_path("fixed")),
        ("xx".into(), String::new(), true)
    );

    let requests = read_requests(&project);
    assert_contains(&requests[1].to_string(), "escaped': Read-only file system");
    assert_contains(&requests[1].to_string(), "use port 8042");
    assert_lacks(&project.read_recording("requests"), "dummy-secret");
    assert_contains(&requests.last().unwrap().to_string(), "MOCK-WRITE B.txt");
}

#[test]
#[ignore = "needs scripts/test"]
fn claude_works_with_default_settings_and_its_session_reopens_outside_the_sandbox() {
    let project = TestProject::new(&build_write_task("A"));
    let script = "tickoff plan.md --sandbox >../out/said && echo 'MOCK-SAY Reopened' | $(grep -o 'claude --resume.*' ../out/said) -p";
    run_with_mock_server(&project, script).assert_exit_code(0).assert_output_contains("Reopened");
    assert_contains(&read_requests(&project).last().unwrap().to_string(), "MOCK-WRITE A.txt");
}
