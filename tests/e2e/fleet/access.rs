//! Authentication, worker permissions, and data that must not leave a machine.

use async_nats::jetstream;
use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::{TestFleet, create_certificates};
use crate::test_project::*;

const TOKEN: &str = "dummy-fleet-token";

#[test]
#[ignore = "needs nats-server"]
fn a_wrong_token_and_an_unreachable_server_are_clear_errors_that_change_nothing() {
    let mut fleet = TestFleet::with_server(
        TestProject::new(&build_plan(1)),
        &format!("authorization {{ token: {TOKEN:?} }}"),
    );
    fleet.project.set_env("TICKOFF_NATS_TOKEN", "dummy-wrong");
    for rejected in [fleet.spawn_coordinator(""), fleet.spawn_worker("one", "")] {
        rejected
            .wait()
            .assert_exit_code(2)
            .assert_output_contains("rejected the credentials")
            .assert_output_contains("hint: check that TICKOFF_NATS_TOKEN")
            .assert_output_lacks("dummy");
    }
    fleet.kill_server();
    for rejected in [fleet.spawn_coordinator(""), fleet.spawn_worker("one", "")] {
        rejected.wait().assert_exit_code(2).assert_output_contains(&format!(
            "cannot connect to the NATS server at 127.0.0.1:{}",
            fleet.port
        ));
    }
    assert_eq!(
        (fleet.read_agent_calls(), fleet.read_checkboxes(), fleet.read_git_status()),
        (String::new(), "_".into(), String::new())
    );

    fleet.start_server();
    fleet.project.set_env("TICKOFF_NATS_TOKEN", TOKEN);
    let _worker = fleet.start_ready_worker("one", "");
    fleet.spawn_coordinator("--check 'env'").wait().assert_exit_code(0);
    assert_eq!(fleet.run_shell(&format!("grep -rl {TOKEN} .. || true")), "../out/nats.conf");
}

/// `0.0.0.0` connects to the test's own server, but is not a loopback address.
#[test]
#[ignore = "needs nats-server"]
fn a_non_loopback_server_requires_tls_and_authentication_unless_the_network_is_trusted() {
    let project = TestProject::new(&build_plan(2));
    create_certificates(&project);
    let tls = format!(
        "tls {{ cert_file: {:?}, key_file: {:?} }}\n",
        project.output_directory.join("cert.pem"),
        project.output_directory.join("key.pem")
    );
    let login = format!("authorization {{ token: {TOKEN:?} }}");
    let mut fleet = TestFleet::with_server(project, "");
    let (remote_url, ca_option) =
        (format!("--nats 0.0.0.0:{}", fleet.port), "--nats-ca ../out/ca.pem");

    fleet
        .spawn_worker("one", &remote_url)
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("without authentication, anyone");
    fleet
        .spawn_coordinator(&format!("{remote_url} --trust-network -j 1 --once"))
        .wait()
        .assert_exit_code(0);
    fleet.project.set_env("TICKOFF_NATS_TOKEN", TOKEN);
    let restart = |fleet: &mut TestFleet, config: &str| {
        fleet.kill_server();
        fleet.config = config.into();
        fleet.start_server();
    };
    restart(&mut fleet, &login);
    fleet
        .spawn_worker("one", &remote_url)
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("with TLS");
    restart(&mut fleet, &tls);
    fleet
        .spawn_worker("one", &format!("{remote_url} {ca_option}"))
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("requires no authentication");
    // This server announces that it requires authentication, but accepts anonymous clients.
    restart(
        &mut fleet,
        &format!("{tls}accounts {{ $SYS {{ users = [{{ user: a, password: dummy }}] }} }}"),
    );
    let user = KeyPair::new_user();
    fleet.write_file(
        "../out/made-up.creds",
        format_credentials(&sign_jwt(&user, &user, json!({})), &user),
    );
    let forged = format!("{remote_url} {ca_option} --nats-creds ../out/made-up.creds");
    fleet.project.set_env("TICKOFF_NATS_TOKEN", "");
    fleet
        .spawn_worker("one", &forged)
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("requires no authentication");
    fleet.project.set_env("TICKOFF_NATS_TOKEN", TOKEN);
    restart(&mut fleet, &(tls + &login));
    fleet
        .spawn_worker("one", &remote_url)
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("--nats-ca");

    let _worker = fleet.start_ready_worker("one", &format!("{remote_url} {ca_option}"));
    fleet.spawn_coordinator(&format!("{remote_url} {ca_option}")).wait().assert_exit_code(0);
    fleet.assert_finished();
}

fn format_credentials(user_jwt: &str, user: &KeyPair) -> String {
    let block =
        |name, text: &str| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
    block("NATS USER JWT", user_jwt) + &block("USER NKEY SEED", &user.seed().unwrap())
}

fn sign_jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let body =
        json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": claims});
    let signed = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), body]
        .map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes()))
        .join(".");
    format!("{signed}.{}", BASE64URL_NOPAD.encode(&issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
#[ignore = "needs nats-server"]
fn a_credentials_file_authenticates() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({"subs": -1, "conn": -1, "data": -1, "payload": -1, "mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1});
    let config = format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {}: {:?}, {}: {:?} }}",
        sign_jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        system.public_key(),
        sign_jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        sign_jwt(&operator, &account, json!({"type": "account", "limits": limits})),
    );
    let fleet = TestFleet::with_server(TestProject::new(&build_plan(1)), &config);
    let user_jwt =
        sign_jwt(&account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    fleet.write_file("../out/user.creds", format_credentials(&user_jwt, &user));

    fleet
        .spawn_coordinator("")
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("rejected the credentials");
    fleet
        .spawn_coordinator("--nats-creds plan.md")
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("cannot read the credentials in plan.md");
    let _worker = fleet.start_ready_worker("one", "--nats-creds ../out/user.creds");
    fleet.spawn_coordinator("--nats-creds ../out/user.creds").wait().assert_exit_code(0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_enforces_its_own_permissions_and_arguments() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.run_shell("git clone -q ../origin.git ../one; cd ../one; git switch -q --detach; echo 'permissions = \"bypass\"' >tickoff.toml");
    let _worker = fleet.start_ready_worker("one", "-- --effort low");
    let result =
        fleet.spawn_coordinator("-P bypass -m big -- --dangerously-skip-permissions").wait();
    result
        .assert_exit_code(0)
        .assert_output_contains("A runs with -P auto, the maximum that its worker allows")
        .assert_output_contains("not sent to workers");
    let arguments = fleet.read_recording("A.1.args");
    assert_lacks(&arguments, "dangerously");
    assert_contains(&arguments, "--permission-mode\nauto");
    assert_contains(&arguments, "--model\nbig\n--effort\nlow");
}

#[test]
#[ignore = "needs nats-server"]
fn a_secret_never_reaches_the_remote_and_returns_to_the_agent() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(&format!("[ $attempt = 2 ] && {{ finish_task; exit; }}; echo KEY=dummy-value >.env; touch half; {WAIT_FOR_RELEASE}; finish_task"));
    let _worker = fleet.start_ready_worker("one", "");
    let process = fleet.spawn_coordinator("--lease 4s");
    fleet.wait_for_checkpoint("half");
    fleet.release_agent();
    process.wait().assert_exit_code(0).assert_output_contains(".env:1 adds a secret");
    assert_contains(&fleet.read_recording("A.2.prompt"), "all changes to that file are undone");
    assert_lacks(
        &fleet.run_git_on_remote("cat-file --batch-all-objects --batch | tr -cd '[:print:]'"),
        "dummy-value",
    );
    assert!(fleet.has_path("half") && !fleet.has_path(".env"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_of_another_repository_is_ignored_and_one_of_another_version_is_rejected() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.run_shell("git init -q -b main ../stranger; cd ../stranger; git commit -q --allow-empty -m Other; git remote add origin ../origin.git");
    let _stranger = fleet.start_ready_worker("stranger", "");
    let process = fleet.spawn_coordinator("");
    process.wait_for_output("no worker takes tasks");

    let bucket = format!("tickoff_{:.16}", fleet.run_shell("git rev-parse HEAD"));
    let registration =
        json!({"version": "99.0.0", "name": "future", "seats": 1, "more": true}).to_string();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let client = async_nats::connect(format!("127.0.0.1:{}", fleet.port)).await.unwrap();
        jetstream::new(client)
            .get_key_value(bucket)
            .await
            .unwrap()
            .put("future", registration.into())
            .await
            .unwrap();
    });
    process
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("future: it runs tickoff 99.0.0, and this is")
        .assert_output_contains("install the same version");
    assert_eq!(fleet.read_agent_calls(), "");
}

#[test]
fn conflicting_options_are_rejected() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("-j 0").assert_exit_code(2).assert_output_contains("--jobs 0 requires --nats");
    project
        .run_plan("--nats localhost --in-place")
        .assert_exit_code(2)
        .assert_output_contains("workers require commits");
    project
        .run_plan("--nats nats://me:dummy@localhost")
        .assert_exit_code(2)
        .assert_output_contains("contains credentials")
        .assert_output_lacks("dummy");
    project
        .run_tickoff("worker")
        .assert_exit_code(2)
        .assert_output_contains("tickoff worker --nats URL");
    project.run_shell("git commit -q --allow-empty -m More; git clone -q --depth 1 \"file://$PWD\" ../shallow; cp ../shallow/.git/shallow .git");
    project
        .run_tickoff("worker --nats localhost")
        .assert_exit_code(2)
        .assert_output_contains("git fetch --unshallow");
}

#[test]
#[ignore = "needs nats-server and bubblewrap"]
fn a_sandboxed_run_uses_only_sandboxed_workers() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script(r#"touch "$REPO/escaped"; finish_task"#);
    let sandbox = "--sandbox --sandbox-write ../out";
    let _open = fleet.start_ready_worker("open", "");
    fleet
        .spawn_coordinator(sandbox)
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("open: this run requires a sandbox");
    let _confined = fleet.start_ready_worker("confined", sandbox);
    fleet
        .spawn_coordinator(sandbox)
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("open is incompatible")
        .assert_output_contains("in a sandbox");
    assert!(!fleet.has_path("escaped"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_is_informed_of_a_withheld_file_however_its_attempt_ended() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script("case $attempt in 1) echo KEY=dummy >.env; touch other; emit_result Well;; *) emit_result 'OUTCOME: done';; esac");
    let _worker = fleet.start_ready_worker("one", "");
    fleet
        .spawn_coordinator("")
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("warning A .env:1 adds a secret");
    assert_contains(&fleet.read_recording("A.2.prompt"), r"no longer in the directory:\n.env:1");
}

#[test]
#[ignore = "needs nats-server"]
fn an_account_with_tight_limits_and_only_the_documented_permissions_serves_repeated_runs() {
    let permissions = r#"publish: ["tickoff.>", "$JS.>", "$KV.>"], subscribe: ["_INBOX.>"]"#;
    let config = format!(
        "max_payload: 64KB\nno_auth_user: a\naccounts {{ A {{ users = [{{ user: a, password: dummy, permissions: {{ {permissions} }} }}]
        jetstream {{ max_bytes_required: true }} }} }}"
    );
    let fleet = TestFleet::with_server(
        TestProject::new(&("Some prose. ".repeat(12_000) + "\n\n" + &build_plan(3))),
        &config,
    );
    let _worker = fleet.start_ready_worker("one", "");
    for _ in 0..3 {
        fleet.spawn_coordinator("--once").wait().assert_exit_code(0);
    }
    let consumers = fleet.run_shell("ls ../out/store/jetstream/A/streams/TICKOFF_*/obs");
    assert_eq!(consumers.lines().count(), 1, "only the worker's is left");
    fleet.assert_finished();
}

#[test]
#[ignore = "needs nats-server"]
fn work_is_pushed_to_one_url_and_fetched_completely_regardless_of_clone_settings() {
    let fleet = TestFleet::new(&build_plan(1));
    fleet.set_agent_script("echo half >half; emit_result 'OUTCOME: blocked: no'");
    let _worker = fleet.start_ready_worker("one", "");
    fleet.run_shell("for url in ../origin.git ../public.git; do git remote set-url --add --push origin $url; done");
    fleet
        .spawn_coordinator("")
        .wait()
        .assert_exit_code(2)
        .assert_output_contains("has several push URLs");

    fleet.run_git_on_remote("config uploadpack.allowFilter true");
    fleet.run_shell("git config --unset-all remote.origin.pushurl; git config remote.origin.mirror true
        git config remote.origin.promisor true; git config remote.origin.partialCloneFilter blob:none
        git commit -q --allow-empty -m More; git replace --graft HEAD");
    fleet.spawn_coordinator("").wait().assert_exit_code(1).assert_output_contains("blocked A");
    fleet.run_shell("mv ../origin.git ../gone.git");
    assert_eq!(fleet.read_saved_file("half"), "half");
}

#[test]
fn a_worker_names_the_requirement_that_is_not_met() {
    // Each requirement is validated before the worker connects, so no server is needed.
    let nats_option = "--nats not-a-url://";
    let repository = TestProject::new("");
    let directory = TestProject::without_git("");
    for (project, options, expected) in [
        (&repository, String::new(), "requires --nats URL"),
        (&repository, format!("{nats_option} -j 0"), "--jobs must be at least 1"),
        (&directory, nats_option.to_owned(), "my project is not a git repository"),
    ] {
        project
            .run_tickoff(&format!("worker {options}"))
            .assert_exit_code(2)
            .assert_output_contains(expected);
    }
}
