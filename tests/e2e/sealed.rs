//! Tests that need the private mounts of `scripts/sealed`.

use crate::test_project::*;

/// Puts the real agent CLIs and `tickoff` on the project's `PATH`.
pub fn use_real_agents(project: &TestProject) {
    assert_sealed();
    let dir = std::env::var("REAL_AGENTS").expect("scripts/test sets REAL_AGENTS");
    for name in ["claude", "codex", "gemini", "opencode"] {
        project.install_stub(name, &format!("exec '{dir}/{name}' \"$@\""));
    }
    project.add_tickoff_to_path();
}

pub fn assert_sealed() {
    let table = std::fs::read_to_string("/proc/net/route").unwrap(); // Linux only
    let routes = table.lines().skip(1).count();
    assert!(std::process::id() < 100 && routes == 0, "run these tests through scripts/test");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_full_disk_at_any_stage_loses_no_work() {
    assert_sealed();
    let fill = r#"test -f "$OUT/filled" || { touch "$OUT/filled"; cat /dev/zero >"$REPO/.git/filler" 2>/dev/null; true; }"#;
    for stage in ["agent", "pre-commit", "check", "post-merge"] {
        let mut project = TestProject::without_git("");
        project.run_shell("mkdir ../disk; mount -t tmpfs -o size=2m tmpfs ../disk");
        project.directory.set_file_name("disk");
        project
            .write_file("plan.md", build_plan(2))
            .run_shell("git init -q -b main; git add -A; git commit -qm Start");
        let get_stage_script =
            |script_stage: &str| if script_stage == stage { fill } else { "true" };
        project.set_agent_script(&format!(
            "echo work >>$id.txt; {}; emit_result 'OUTCOME: done'",
            get_stage_script("agent")
        ));
        for hook in ["pre-commit", "post-merge"] {
            project.write_script(&format!(".git/hooks/{hook}"), get_stage_script(hook));
        }
        project.write_script("../out/check", get_stage_script("check"));

        project
            .run_plan("--no-base-check --check '$OUT/check'")
            .assert_exit_code(1)
            .assert_output_lacks("panicked");
        assert_eq!(
            project.read_checkboxes().starts_with('x'),
            project.read_commit_subjects().contains("Do A"),
            "{stage}"
        );

        project.run_shell("rm .git/filler");
        project.run_plan("--check '$OUT/check'").assert_exit_code(0);
        assert_eq!(
            (project.read_commit_subjects(), project.read_git_status()),
            ("Start|Do A|Do B".into(), String::new()),
            "{stage}"
        );
        assert_eq!(
            project.read_file("A.txt").lines().count(),
            project.read_agent_calls().matches('A').count(),
            "{stage}"
        );
        project.run_shell("cd /; umount -l \"$REPO\"");
    }
}
