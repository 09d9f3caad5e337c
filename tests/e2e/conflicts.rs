//! Conflicts that are resolved without an agent, and the order of repairs for all others.

use crate::sandbox::enable_sandbox;
use crate::speculation::{CHECK, set_check_script};
use crate::test_project::*;

/// Resolves the conflicts in `shared.txt` by keeping both sides.
const KEEP_BOTH_SIDES: &str = "grep -v '^[<=>]' shared.txt >merged; mv merged shared.txt";

/// Returns a script that waits until the agents of all `ids` have started, and so share a base.
pub fn wait_for_agents(ids: &str) -> String {
    format!(r#"for other in {ids}; do wait_until test -f "$OUT/$other.1.prompt"; done"#)
}

/// Creates tasks A and B, whose first attempts run `edit` on the same base. B lands second.
fn create_two_task_project(edit: &str, repair: &str) -> TestProject {
    let project = TestProject::new(&build_plan(2));
    set_two_task_agent(&project, edit, repair);
    project
}

pub fn set_two_task_agent(project: &TestProject, edit: &str, repair: &str) {
    project.set_agent_script(&format!(
        "if [ $attempt = 1 ]; then
           {}; ({edit}) >&2 || exit
           [ $id = A ] || wait_until has_landed A.txt
         else ({repair}) >&2; fi; finish_task",
        wait_for_agents("A B")
    ));
}

fn list_sorted_words(text: &str) -> String {
    let mut words: Vec<_> = text.split_whitespace().collect();
    words.sort();
    words.join(" ")
}

#[test]
fn six_parallel_tasks_that_name_one_changelog_land_without_a_repair() {
    let plan = build_plan(6).replace(": Do", ": [P] List in CHANGELOG.md");
    let project = TestProject::new(&plan);
    project.commit_file("CHANGELOG.md", "# Changelog\n\n").set_agent_script(&format!(
        r#"{}; echo "- $id" >>CHANGELOG.md; finish_task"#,
        wait_for_agents("A B C")
    ));
    project
        .run_plan("-j 3 --check true")
        .assert_exit_code(0)
        .assert_output_contains("CHANGELOG.md without an agent: kept the entries of both sides");
    assert_eq!(
        list_sorted_words(&project.read_agent_calls().replace("planner", "")),
        "A B C D E F"
    );
    let entries = project.read_file("CHANGELOG.md").replace("# Changelog", "");
    assert_eq!(list_sorted_words(&entries), "- - - - - - A B C D E F");
}

#[test]
fn the_agent_gets_only_the_conflicts_that_no_rule_resolves() {
    let edit = r#"echo "mod $id;" >>lib.rs; echo $id >>shared.txt"#;
    let repair = format!(r#"git status --short >"$OUT/status"; {KEEP_BOTH_SIDES}"#);
    let project = create_two_task_project(edit, &repair);
    project.commit_file("lib.rs", "").commit_file("shared.txt", "");
    project
        .run_plan("-j 2 --order free")
        .assert_exit_code(0)
        .assert_output_contains("B lib.rs without an agent")
        .assert_output_contains("B merge conflict in shared.txt\n");
    assert_lacks(&project.read_recording("B.2.prompt"), "lib.rs");
    assert_lacks(&project.read_recording("status"), "UU lib.rs");
    assert_eq!(project.read_file("lib.rs"), "mod A;\nmod B;\n");
    project.run_tickoff("log B").assert_output_contains("lib.rs without an agent");
}

#[test]
fn the_check_decides_on_a_resolved_conflict() {
    let edit = r#"printf '\n\ndef test_%s():\n    f()\n' $id >>test_a.py"#;
    let project = create_two_task_project(edit, "touch fixed");
    project.commit_file("test_a.py", "import f\n");
    let check = "--check '[ $(grep -c def test_a.py) != 2 ] || test -f fixed'";
    project
        .run_plan(&format!("-j 2 --order free {check}"))
        .assert_exit_code(0)
        .assert_output_contains("kept the tests of both sides")
        .assert_output_contains("B the check failed");
    let expected = "import f\n\n\ndef test_A():\n    f()\n\n\ndef test_B():\n    f()\n";
    assert_eq!(project.read_file("test_a.py"), expected);
}

#[test]
fn no_rule_overrides_a_merge_attribute() {
    for attribute in ["-merge", "merge=custom"] {
        let project = create_two_task_project("echo - $id >>NEWS", "echo by the agent >NEWS");
        project
            .commit_file("NEWS", "- old\n")
            .commit_file(".gitattributes", &format!("NEWS {attribute}\n"))
            .run_shell("git config merge.custom.driver false");
        project.run_plan("-j 2 --order free").assert_exit_code(0);
        assert_eq!(project.read_file("NEWS"), "by the agent\n", "{attribute}");
    }
}

#[test]
fn no_rule_drops_an_edit_to_a_file_that_the_branch_has_renamed() {
    let edit = "if [ $id = A ]; then mv old.rs lib.rs
        else echo 'mod b;' >>old.rs; echo 'mod c;' >lib.rs; fi";
    let project = create_two_task_project(edit, "grep ^mod lib.rs | sort >new; mv new lib.rs");
    project.commit_file("old.rs", "mod a;\n");
    project.run_plan("-j 2 --order free").assert_exit_code(0);
    assert_eq!(project.read_file("lib.rs"), "mod a;\nmod b;\nmod c;\n");
}

#[test]
fn a_rule_applies_to_resumed_work() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("NEWS", "- old\n")
        .set_agent_script("echo - A >>NEWS; emit_result 'OUTCOME: blocked: which?'")
        .run_plan("")
        .assert_exit_code(1);
    project
        .commit_file("NEWS", "- old\n- user\n")
        .set_agent_script(r#"cp NEWS "$OUT/news"; finish_task"#)
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(project.read_recording("news"), "- old\n- user\n- A\n");
    assert_lacks(&project.read_recording("A.1.prompt"), "conflicts");
}

#[test]
fn a_rule_applies_to_the_work_of_a_red_task() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("NEWS", "- old\n").set_agent_script(
        r#"if [ $id = A ]; then echo - A >>NEWS; emit_result 'OUTCOME: red: B is next'
           else cp NEWS "$OUT/news"; finish_task; fi"#,
    );
    // The user commits while A is checked, so B merges A's work with that commit.
    project.write_file(
        "../out/check.sh",
        r#"test -f B.txt && exit; grep -q A NEWS || exit 0; cd "$REPO"
           grep -q user NEWS || { echo - user >>NEWS; git commit -qam User; }; false"#,
    );
    project.run_plan(r#"--check 'sh "$OUT/check.sh"'"#).assert_exit_code(0);
    assert_eq!(project.read_recording("news"), "- old\n- user\n- A\n");
    assert_eq!(project.read_agent_calls(), "A B");
}

#[test]
fn a_lock_file_that_changes_without_a_manifest_is_not_regenerated() {
    let project = create_two_task_project("echo $id >Cargo.lock", "echo both >Cargo.lock");
    project.commit_file("Cargo.lock", "").install_stub("cargo", r#"touch "$OUT/cargo""#);
    project.run_plan("-j 2 --order free --no-check").assert_exit_code(0);
    assert_eq!(project.read_file("Cargo.lock"), "both\n");
    assert!(!project.has_path("../out/cargo"));
}

/// Tasks A and B each add a dependency. The stub of Cargo lists them in the lock file, and then runs
/// `cargo_suffix`.
fn create_lock_file_project(cargo_suffix: &str) -> TestProject {
    let write_lock = r#"ls dependencies | while read -r name; do
          printf '[[package]]\nname = "%s"\nversion = "1"\n' "$name"; done >Cargo.lock"#;
    let edit =
        format!("mkdir -p dependencies/$id; touch dependencies/$id/Cargo.toml; {write_lock}");
    let project = create_two_task_project(&edit, write_lock);
    project
        .commit_file("Cargo.lock", "")
        .install_stub("cargo", &format!("{write_lock}\n{cargo_suffix}"));
    project
}

#[test]
fn a_lock_file_is_regenerated_in_a_slot() {
    let project = create_lock_file_project(r#"echo "$PWD $*" >"$OUT/cargo"; touch cache"#);
    project
        .run_plan("-j 2 --order free --no-check")
        .assert_exit_code(0)
        .assert_output_contains("B Cargo.lock without an agent");
    assert_eq!(list_sorted_words(&project.read_agent_calls()), "A B");
    assert_eq!(project.run_shell("grep name Cargo.lock"), "name = \"A\"\nname = \"B\"");
    assert_contains(&project.read_recording("cargo"), " update --workspace");
    assert_contains(&project.read_recording("cargo"), "-tickoff-");
    assert!(!project.has_path("cache"));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_package_manager_runs_in_the_sandbox() {
    let record_access = r#"touch "$REPO/written"; echo "token=$NPM_TOKEN." >"$OUT/cargo""#;
    let mut project = enable_sandbox(create_lock_file_project(record_access));
    project.set_env("NPM_TOKEN", "dummy");
    project
        .run_plan("-j 2 --order free --no-check")
        .assert_exit_code(0)
        .assert_output_contains("B Cargo.lock without an agent");
    assert_eq!(project.read_recording("cargo"), "token=.\n");
    assert!(!project.has_path("written"));
}

#[test]
fn a_lock_file_goes_to_the_agent_if_its_regeneration_is_rejected() {
    for (cargo_suffix, reason) in [
        ("exit 101", "its package manager failed"),
        ("echo >>A.txt", "its package manager modified A.txt"),
        ("tr 1 2 <Cargo.lock >new; mv new Cargo.lock", "that would add or remove A 1, A 2"),
    ] {
        let project = create_lock_file_project(cargo_suffix);
        project
            .run_plan("-j 2 --order free --no-check")
            .assert_exit_code(0)
            .assert_output_contains(&format!("B cannot regenerate Cargo.lock: {reason}"))
            .assert_output_contains("B merge conflict in Cargo.lock");
        assert_eq!(project.run_shell("grep -c 'version = \"1\"' Cargo.lock"), "2");
    }
}

#[test]
fn six_conflicting_tasks_take_turns_and_use_no_repair() {
    let project = TestProject::new(&build_plan(6));
    project.commit_file("shared.txt", "").set_agent_script(&format!(
        r#"if [ $attempt = 1 ]; then {}; echo $id >>shared.txt
           else mkdir "$OUT/repairing" || touch "$OUT/overlap"; {KEEP_BOTH_SIDES}; rmdir "$OUT/repairing"
           fi; finish_task"#,
        wait_for_agents("A B C D E F")
    ));
    project.run_plan("-j 6 --order free --repairs 0 --check true").assert_exit_code(0);
    assert_eq!(list_sorted_words(&project.read_file("shared.txt")), "A B C D E F");
    assert_eq!(project.read_agent_calls().split(' ').count(), 11);
    assert!(!project.has_path("../out/overlap"));
}

/// Starts a run in which A lands, B repairs `shared.txt` until it is released, and C waits for its turn.
fn start_run_with_waiting_task(task_count: u8) -> (TestProject, TickoffProcess) {
    let project = TestProject::new(&build_plan(task_count));
    project.commit_file("shared.txt", "").set_agent_script(&format!(
        r#"case $id$attempt in
             A1) {}; echo A >>shared.txt ;;
             B1) echo B >>shared.txt; wait_until has_landed A.txt ;;
             C1) echo C >>shared.txt; wait_until test -f "$OUT/B.2.prompt" ;;
             B2) {WAIT_FOR_RELEASE}; {KEEP_BOTH_SIDES} ;;
             C2) cp shared.txt "$OUT/conflict"; {KEEP_BOTH_SIDES} ;;
             D1) wait_until test -f "$OUT/E.1.prompt" ;;
           esac; finish_task"#,
        wait_for_agents("B C")
    ));
    let run = project.spawn_tickoff("plan.md -j 3 --order free");
    project.wait_for_status("waiting for another task's conflict repair");
    (project, run)
}

#[test]
fn a_waiting_task_holds_no_permit_and_merges_again_before_its_repair() {
    let (project, run) = start_run_with_waiting_task(5);
    // D and E can only finish together, and B has the third permit.
    project.wait_for_checkboxes("D and E to land", |marks| marks == "x__xx");
    project.release_agent();
    run.wait().assert_exit_code(0);
    assert_contains(&project.read_recording("conflict"), "A\nB\n=======\nC\n");
    assert!(!project.has_path("../out/C.3.prompt"));
}

#[test]
fn a_skipped_task_ends_its_turn() {
    let (project, run) = start_run_with_waiting_task(3);
    project.run_tickoff("skip B").assert_exit_code(0);
    run.wait();
    assert_eq!(project.read_checkboxes(), "x_x");
}

#[test]
fn a_task_that_is_stopped_while_it_waits_keeps_its_unmerged_work() {
    let (project, run) = start_run_with_waiting_task(3);
    project.run_tickoff("stop").assert_exit_code(0);
    run.wait();
    let saved_ref =
        project.run_shell("git for-each-ref --format='%(refname)' 'refs/tickoff/*/c-*'");
    assert_eq!(project.run_shell(&format!("git show {saved_ref}:shared.txt")), "C");
}

#[test]
fn after_a_second_conflict_other_changes_to_the_file_wait() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("shared.txt", "top\n\n\nend\n").set_agent_script(&format!(
        r#"case $id$attempt in
             A[12]) printf 'A\n\n\nend\n' >shared.txt
                    (cd "$REPO"; printf '%s\n\n\nend\n' $attempt >shared.txt; git commit -qam Edit) ;;
             A3) printf 'A\n\n\nend\n' >shared.txt; {WAIT_FOR_RELEASE} ;;
             B1) echo B >>shared.txt; wait_until test -f "$OUT/A.3.prompt" ;;
           esac; finish_task"#
    ));
    let run = project.spawn_tickoff("plan.md -j 2 --order free");
    project.wait_for_status("waiting for another task's conflict repair");
    project.release_agent();
    run.wait().assert_exit_code(0);
    assert_eq!(project.read_file("shared.txt"), "A\n\n\nend\nB\n");
    assert!(!project.has_path("../out/B.2.prompt"));
}

#[test]
fn a_dependant_releases_its_turn_while_it_waits_for_its_parent() {
    let plan = "- [ ] A: Do A\n- [ ] B: Do B\n- [ ] C: Do C (depends on B)\n";
    let project = TestProject::new(plan);
    // A reserves the file. C requests a turn while B is checked, and B requests one after its repair.
    project.commit_file("shared.txt", "1\n\n\nb\n\n\nc\n").set_agent_script(&format!(
        r#"edit() {{ sed -i.bak "$1" shared.txt; rm shared.txt.bak; }}
           case $id$attempt in
             A[12]) rest=$(sed '/^[<=>0-9A]/d' shared.txt); printf 'A\n%s\n' "$rest" >shared.txt
                    (cd "$REPO"; edit 1s/$/$attempt/; git commit -qam Edit) ;;
             A3) edit '/^[<=>0-9]/d'; {WAIT_FOR_RELEASE} ;;
             B1) wait_until test -f "$OUT/A.3.prompt" ;;
             B2) edit s/b/B/ ;;
             C1) edit s/c/C/ ;;
           esac; finish_task"#
    ));
    let check = r#"[ $id != B ] || { wait_until test -f "$OUT/fail"; grep -q B shared.txt; }"#;
    set_check_script(&project, check);
    let run = project.spawn_tickoff(&format!("plan.md -j 2 --order free {CHECK}"));
    let count_waiting_tasks =
        || project.run_tickoff("status").stdout.matches("another task's conflict repair").count();
    wait_until("C to wait for its turn", || count_waiting_tasks() == 1);
    project.write_file("../out/fail", "");
    wait_until("B to wait for its turn", || count_waiting_tasks() == 2);
    // The edit sends C back to its agent during its turn.
    project.commit_file("plan.md", &format!("{plan}  - Also do this\n"));
    project.release_agent();
    run.wait().assert_exit_code(0);
    assert_eq!(project.read_file("shared.txt"), "A\n\n\nB\n\n\nC\n");
    assert!(project.has_path("../out/C.2.prompt"));
}

#[test]
fn endless_conflicts_block_their_task_and_do_not_halt_the_run() {
    let project = TestProject::new(&build_plan(4));
    project.commit_file("shared.txt", "").set_agent_script(
        r#"echo agent >shared.txt
           [ $id = D ] || (cd "$REPO"; echo $id$attempt >shared.txt; git commit -qam Edit)
           finish_task"#,
    );
    project
        .run_plan("--order free")
        .assert_exit_code(1)
        .assert_output_contains("merge conflict in shared.txt, after 10 conflicts with newer work")
        .assert_output_lacks("consecutive tasks");
    assert_eq!(project.read_checkboxes(), "___x");
    assert_eq!(project.read_agent_calls().matches('A').count(), 11);
}
