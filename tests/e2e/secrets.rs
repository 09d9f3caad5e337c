//! Secrets are redacted from what is committed or sent, and never land in a file.

use crate::test_project::*;

const API_KEY: &str = "q7Zp2Lx9Vb4Nc8Rt1Ks6";
const KEY_BODY: &str = "MC4CAQAwBQYDK2VwBCIEIq7Zp2Lx9Vb4Nc8Rt1Ks6Wd3Hy5Jm0Fg8Ea2Uo4Ti7Xc";

fn create_project_with_key(plan: &str) -> TestProject {
    let mut project = TestProject::new(plan);
    project.set_env("SERVICE_API_KEY", API_KEY);
    project
}

fn format_private_key() -> String {
    let [header, footer] = ["BEGIN", "END"].map(|word| format!("-----{word} PRIVATE KEY-----"));
    format!("{header}\n{KEY_BODY}\n{footer}\n")
}

fn read_history(project: &TestProject) -> String {
    project.run_shell("git log --patch main")
}

/// Runs an agent that executes `script` and finishes, and expects the guard to report `finding`.
#[track_caller]
fn assert_rejected(project: &TestProject, script: &str, arguments: &str, finding: &str) {
    project
        .set_agent_script(&format!("{script}; finish_task"))
        .run_plan(&format!("--repairs 0 {arguments}"))
        .assert_exit_code(1)
        .assert_output_contains(finding)
        .assert_output_lacks(API_KEY);
    assert_eq!(project.read_checkboxes(), "_", "{script}");
}

#[test]
fn a_note_and_a_commit_subject_are_redacted() {
    let mut project = create_project_with_key(&build_plan(1));
    project.set_env("DATABASE_URL", "postgres://app:Tr0ub4dor-3@db.invalid/app");
    project.set_agent_script(
        r#"finish_task "NOTE: used $SERVICE_API_KEY on $DATABASE_URL\\nCOMMIT: Try $SERVICE_API_KEY""#,
    );
    project.run_plan("").assert_exit_code(0).assert_output_lacks(API_KEY);
    assert_contains(
        &project.read_file("plan.md"),
        "used [redacted] on postgres://app:[redacted]@db",
    );
    assert_eq!(project.read_commit_subjects(), "Start|Try [redacted]");
    assert_lacks(&read_history(&project), API_KEY);
}

#[test]
fn a_title_in_an_untracked_plan_is_redacted() {
    let project = create_project_with_key("");
    project.write_file("mine.md", format!("- [ ] A: Call the billing service with {API_KEY}\n"));
    project.run_tickoff("mine.md").assert_exit_code(0);
    assert_lacks(&read_history(&project), API_KEY);
    project
        .run_tickoff("report --format markdown")
        .assert_output_contains("billing")
        .assert_output_lacks(API_KEY);
}

#[test]
fn the_journal_and_all_views_are_redacted() {
    let project = create_project_with_key(&build_plan(1));
    project.set_agent_script(r#"emit_error "invalid key $SERVICE_API_KEY"; exit 1"#);
    let arguments = format!("--retries 0 --json --check 'true {API_KEY}'");
    let result = project.run_plan(&arguments).assert_exit_code(1).assert_output_lacks(API_KEY);
    result.assert_output_contains("invalid key [redacted]");
    for view in ["status", "report"] {
        project.run_tickoff(view).assert_output_contains("redacted").assert_output_lacks(API_KEY);
    }
}

#[test]
fn a_private_key_in_the_output_of_a_check_is_redacted() {
    let project = TestProject::new(&build_plan(1));
    let long_key = format_private_key().replace(KEY_BODY, &[KEY_BODY; 12].join("\n"));
    project.write_file("../out/key", long_key);
    project
        .run_plan(r#"--repairs 0 --check 'test ! -f A.txt || { cat "$OUT/key"; false; }'"#)
        .assert_exit_code(1)
        .assert_output_contains("[redacted]")
        .assert_output_lacks(KEY_BODY);
}

#[test]
fn a_secret_value_lands_in_no_kind_of_file() {
    for (script, path) in [
        ("env >debug.txt", "debug.txt"),
        ("mkdir tests; echo $SERVICE_API_KEY >tests/fixture.txt", "tests/fixture.txt"),
        (r"printf '\0\377%s' $SERVICE_API_KEY >dump.bin", "dump.bin"),
        ("echo $SERVICE_API_KEY | iconv -t UTF-16 >wide.txt", "wide.txt"),
        ("echo $SERVICE_API_KEY | iconv -t UTF-16BE >wide.txt", "wide.txt"),
        ("printf user:$SERVICE_API_KEY | base64 >secret.yaml", "secret.yaml"),
        ("{ seq 400000; echo $SERVICE_API_KEY; } >large.log", "large.log:400001"),
        ("git mv old.txt new.txt; echo $SERVICE_API_KEY >>new.txt", "new.txt:2"),
        ("touch $SERVICE_API_KEY.txt", "[redacted].txt"),
        ("ln -s $SERVICE_API_KEY link", "link"),
    ] {
        let project = create_project_with_key(&build_plan(1));
        project.commit_file("old.txt", "old\n");
        assert_rejected(&project, script, "", "adds a secret (the value of SERVICE_API_KEY)");
        project.run_tickoff("status").assert_output_contains(path);
    }
}

#[test]
fn a_secret_in_a_file_that_is_too_large_to_load_is_found() {
    let project = create_project_with_key("- [ ] A: Add large.txt\n");
    let script = "{ yes | head -n 17000000; echo $SERVICE_API_KEY; } >large.txt";
    assert_rejected(&project, script, "", "large.txt:17000001 adds a secret");
}

#[test]
fn the_values_of_the_checkouts_dotenv_files_never_land() {
    for script in [r#"cp "$REPO/.env" .env.example"#, r#"cat "$REPO"/apps/web/.env.local >notes"#] {
        let project = TestProject::new(&build_plan(1));
        project
            .commit_file(".gitignore", ".env\n.env.local\n")
            .write_file(".env", format!("PORT=3000\nSTRIPE={API_KEY}\n"))
            .write_file("apps/web/.env.local", "DB_PASSWORD='Tr0ub4dor-3'\n");
        assert_rejected(&project, script, "", "adds a secret (the value of");
    }
}

#[test]
fn the_values_of_provisioned_files_never_land() {
    for (script, arguments) in
        [("cp config/local.json prod.json", ""), ("cp private/token prod.txt", "--link private")]
    {
        let project = TestProject::new(&build_plan(1));
        project
            .commit_file(".gitignore", "local.json\nprivate\n")
            .commit_file(".worktreeinclude", "local.json\n")
            .write_file("config/local.json", r#"{"db": {"password": "Tr0ub4dor-3"}}"#)
            .write_file("private/token", API_KEY);
        assert_rejected(&project, script, arguments, "adds a secret (the value of");
    }
}

#[test]
fn a_repair_that_removes_the_secret_lands_with_no_trace_of_it() {
    let project = create_project_with_key(&build_plan(1));
    project.set_agent_script(
        "[ $attempt = 1 ] && key=$SERVICE_API_KEY; echo KEY=$key >.env.example; finish_task",
    );
    project.run_plan("").assert_exit_code(0);
    assert_contains(&project.read_recording("A.2.prompt"), "replace it with a placeholder");
    assert_lacks(&read_history(&project), API_KEY);
}

#[test]
fn common_values_and_committed_values_are_neither_blocked_nor_redacted() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("USE_TOKEN", "true").set_env("TLS_KEY", "/etc/ssl/private/site");
    project
        .commit_file(".gitignore", ".env\n")
        .commit_file("compose.yml", "password: shop-db-pw-1\n")
        .write_file(
            ".env",
            "PORT=3000\nHOST=localhost\nSECRET=development\nDB_PASSWORD=shop-db-pw-1\n",
        );
    let note = "true /etc/ssl/private/site 3000 localhost development shop-db-pw-1";
    project
        .set_agent_script(&format!(r#"cp "$REPO/.env" .env.example; finish_task 'NOTE: {note}'"#));
    project.run_plan("").assert_exit_code(0).assert_output_lacks("redacted");
    assert_eq!(project.read_agent_calls(), "A");
    assert_contains(&project.read_file("plan.md"), note);
}

#[test]
fn a_private_key_lands_only_as_a_test_fixture() {
    for path in ["latest/server.pem", "contest.txt", ".env.example"] {
        let project = TestProject::new(&build_plan(1));
        project.write_file("../out/key", format_private_key());
        let script = format!(r#"mkdir latest; cp "$OUT/key" {path}"#);
        assert_rejected(&project, &script, "", &format!("{path}:1 adds a secret (a private key)"));
    }
    let project = TestProject::new(&build_plan(1));
    project.write_file("../out/key", format_private_key());
    project.set_agent_script(r#"mkdir tests; cp "$OUT/key" tests/server.pem; finish_task"#);
    project.run_plan("--repairs 0").assert_exit_code(0);
}

#[test]
fn a_provisioned_private_key_is_not_a_test_fixture() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", "/deploy.pem\n")
        .write_file("deploy.pem", format_private_key());
    let script = "mkdir tests; cat deploy.pem >tests/server.pem";
    assert_rejected(&project, script, "--link deploy.pem", "(the value of deploy.pem)");
}

#[test]
fn the_values_of_agent_configuration_and_known_credential_files_never_land() {
    for (path, content, source) in [
        (".mcp.json", r#"{"db": {"env": {"DB_API_KEY": "VALUE"}}}"#, "."),
        (".claude/settings.json", r#"{"env": {"SERVICE_TOKEN": "VALUE"}}"#, "."),
        ("config/master.key", "VALUE", "$REPO"),
    ] {
        let project = TestProject::new(&build_plan(1));
        project.commit_file(".gitignore", path).write_file(path, content.replace("VALUE", API_KEY));
        let script = format!(r#"cp "{source}/{path}" example.txt"#);
        assert_rejected(&project, &script, "", "example.txt:1 adds a secret");
    }
}

#[test]
fn weak_passwords_land_neither_with_their_names_nor_in_notes() {
    let passwords = ["xkqjvmwpzt", "Changeling#2024x", "83920174655", "sunflower", "hunter2"];
    for password in passwords {
        let project = TestProject::new(&build_plan(1));
        project
            .commit_file(".gitignore", ".env\n")
            .write_file(".env", format!("DB_PASSWORD={password}\n"));
        project.set_agent_script(&format!(
            r#"[ $attempt -le 2 ] && cp "$REPO/.env" .env.example || rm .env.example
            finish_task 'NOTE: DB_PASSWORD is `DB_PASSWORD={password}`'"#
        ));
        project.run_plan("--repairs 2").assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), "A A A", "{password}");
        assert_lacks(&read_history(&project), password);
    }
}

#[test]
fn a_dump_of_the_environment_never_lands() {
    for script in ["env >debug.txt", "export -p >debug.txt", "env | grep ^BW_ >debug.txt"] {
        let mut project = TestProject::new(&build_plan(1));
        project.set_env("BW_SESSION", API_KEY).set_env("BW_A", "1").set_env("BW_B", "2");
        assert_rejected(&project, script, "", "adds a secret (a dump of the environment)");
    }
}

#[test]
fn word_like_values_need_at_most_a_confirmation() {
    for (script, expected_calls) in [
        (r#"echo 'login("bob", "password123")["access_token"]' >login.py"#, "A"),
        (
            "echo JWT_SECRET=secret >.env.test; echo VITE_STORAGE_KEY=app_state >.env.development",
            "A",
        ),
        ("echo DB=postgres://postgres:postgres@db/app >.env.ci", "A"),
        ("echo 'cookies.shop_session' >login.py", "A A"),
        ("echo DB_PASSWORD=sunflower >.env.test", "A A"),
    ] {
        let project = TestProject::new(&build_plan(1));
        project.commit_file(".gitignore", ".env\n").write_file(
            ".env",
            "DB_PASSWORD=password123\nTOKEN_KEY=access_token\nSESSION_COOKIE=shop_session\n",
        );
        project
            .set_agent_script(&format!("{script}; finish_task"))
            .run_plan("")
            .assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), expected_calls, "{script}");
    }
}

mod real_filters {
    use super::*;

    #[test]
    #[ignore = "needs scripts/test"]
    fn a_file_that_git_crypt_encrypts_may_hold_secrets() {
        let project = create_project_with_key(&build_plan(1));
        project.run_shell("git-crypt init");
        project.commit_file(".gitattributes", ".env filter=git-crypt diff=git-crypt\n");
        project.set_agent_script("echo KEY=$SERVICE_API_KEY >.env; finish_task");
        project.run_plan("--repairs 0").assert_exit_code(0);
        assert_contains(&project.read_file(".env"), API_KEY);
        assert_eq!(project.run_shell(&format!("git grep -c {API_KEY} main || true")), "");
    }

    #[test]
    #[ignore = "needs scripts/test"]
    fn a_secret_in_a_git_lfs_object_is_found() {
        let project = create_project_with_key(&build_plan(1));
        project.run_shell("git lfs install --local --skip-repo");
        project.commit_file(".gitattributes", "*.bin filter=lfs -text\n");
        assert_rejected(&project, "env >dump.bin", "", "adds a secret");
    }
}
