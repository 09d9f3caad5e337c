use super::*;
use crate::options::AgentOptions;
use crate::request::SessionState;

fn create_client(permissions: Permissions, session: &SessionState) -> AcpClient {
    let options = AgentOptions { permissions, ..AgentOptions::default() };
    let request = LaunchRequest {
        directory: Path::new("/slot"),
        ..LaunchRequest::with_placeholders(&options, session)
    };
    AcpClient::open("it", &request, None).0
}

fn send_message(client: &mut AcpClient, message: Value) -> String {
    format!("{:?}", client.parse_line(message.to_string().as_bytes())).replace('\\', "")
}

fn build_message_chunk(text: &str) -> Value {
    let update = json!({"sessionUpdate": "agent_message_chunk", "content": {"text": text}});
    json!({"method": "session/update", "params": {"update": update}})
}

#[test]
fn replayed_history_is_not_part_of_the_response() {
    let client = &mut create_client(
        Permissions::Auto,
        &SessionState { has_started: true, ..SessionState::generate() },
    );
    let capabilities = json!({"agentCapabilities": {"loadSession": true}});
    assert!(
        send_message(client, json!({"id": 0, "result": capabilities})).contains("session/load")
    );
    send_message(client, build_message_chunk("OUTCOME: done"));
    assert!(send_message(client, json!({"id": 1, "result": null})).contains("session/prompt"));
    send_message(client, build_message_chunk("Not "));
    send_message(client, build_message_chunk("yet"));
    let output = send_message(client, json!({"id": 3, "result": {"stopReason": "end_turn"}}));
    assert!(output.contains(r#"TurnEnded(Ok("Not yet"))"#), "{output}");
}

#[test]
fn a_session_that_cannot_be_loaded_is_not_offered_for_a_repair() {
    let client = &mut create_client(Permissions::Auto, &SessionState::generate());
    send_message(client, json!({"id": 0, "result": {}}));
    assert!(
        !send_message(client, json!({"id": 1, "result": {"sessionId": "s"}}))
            .contains("TurnStarted(")
    );
}

#[test]
fn auto_mode_allows_only_paths_in_the_working_directory() {
    for (permissions, path, expected_option) in [
        (Permissions::Auto, "/slot/a", "yes"),
        (Permissions::Auto, "/slot/../a", "no"),
        (Permissions::Auto, "/slots/a", "no"),
        (Permissions::Bypass, "/etc/a", "yes"),
        (Permissions::Harness, "/slot/a", "no"),
    ] {
        let options = [("ever", "allow_always"), ("yes", "allow_once"), ("no", "reject_once")]
            .map(|(id, kind)| json!({"optionId": id, "kind": kind}));
        let params = json!({"options": options, "toolCall": {"locations": [{"path": path}]}});
        let request = json!({"id": 0, "method": "session/request_permission", "params": params});
        let output =
            send_message(&mut create_client(permissions, &SessionState::generate()), request);
        assert!(output.contains(&format!(r#""optionId":"{expected_option}""#)), "{path}: {output}");
    }
}

fn create_prompted_client() -> AcpClient {
    let mut client = create_client(Permissions::Auto, &SessionState::generate());
    send_message(&mut client, json!({"id": 0, "result": {}}));
    send_message(&mut client, json!({"id": 1, "result": {"sessionId": "s"}}));
    client
}

#[test]
fn a_permission_request_uses_earlier_updates_of_its_call() {
    let client = &mut create_prompted_client();
    let update =
        json!({"sessionUpdate": "tool_call", "toolCallId": "1", "locations": [{"path": "/etc/a"}]});
    send_message(client, json!({"method": "session/update", "params": {"update": update}}));
    let params = json!({"options": [{"optionId": "yes", "kind": "allow_once"}], "toolCall": {"toolCallId": "1"}});
    let output = send_message(
        client,
        json!({"id": 0, "method": "session/request_permission", "params": params}),
    );
    assert!(output.contains("Denied"), "{output}");
}

#[test]
fn a_read_only_agent_fails_if_it_runs_a_mutating_call_that_was_not_rejected() {
    for (kind, status, is_rejected, is_violation) in [
        ("execute", "completed", false, true),
        ("execute", "failed", false, true),
        ("execute", "in_progress", false, true),
        ("edit", "completed", false, true),
        ("edit", "failed", false, false),
        ("execute", "failed", true, false),
        ("read", "completed", false, false),
    ] {
        let client = &mut AcpClient { is_read_only: true, ..create_prompted_client() };
        let call = json!({"sessionUpdate": "tool_call", "toolCallId": "1", "kind": kind});
        let result =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": status});
        send_message(client, json!({"method": "session/update", "params": {"update": call}}));
        if is_rejected {
            let params = json!({"toolCall": call});
            send_message(
                client,
                json!({"id": 0, "method": "session/request_permission", "params": params}),
            );
        }
        let events =
            send_message(client, json!({"method": "session/update", "params": {"update": result}}))
                + &send_message(client, json!({"id": 3, "result": {"stopReason": "end_turn"}}));
        assert_eq!(events.contains("ignored read-only mode"), is_violation, "{kind} {status}");
    }
}

#[test]
fn an_agent_that_ends_its_turn_at_a_rejection_is_prompted_a_limited_number_of_times() {
    let client = &mut create_prompted_client();
    for index in 0..=MAX_PROMPTS_AFTER_REJECTION {
        send_message(client, json!({"id": 0, "method": "session/request_permission"}));
        let output = send_message(client, json!({"id": 3, "result": {"stopReason": "end_turn"}}));
        let is_last = index == MAX_PROMPTS_AFTER_REJECTION;
        let expected = if is_last { "TurnEnded" } else { PROMPT_AFTER_REJECTION };
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn a_truncated_turn_is_not_a_response() {
    for (reason, expected) in [("max_tokens", "Err(Crash("), ("refusal", "OUTCOME: blocked")] {
        let client = &mut create_prompted_client();
        send_message(client, build_message_chunk("OUTCOME: done"));
        let output = send_message(client, json!({"id": 3, "result": {"stopReason": reason}}));
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn an_unknown_method_gets_an_error_response() {
    let client = &mut create_client(Permissions::Auto, &SessionState::generate());
    assert!(
        send_message(client, json!({"id": 7, "method": "fs/read_text_file"})).contains("-32601")
    );
}

#[test]
fn a_new_message_id_begins_a_new_message() {
    let client = &mut create_prompted_client();
    for (id, text) in [("1", "Working."), ("2", "OUTCOME: "), ("2", "done")] {
        let mut chunk = build_message_chunk(text);
        chunk["params"]["update"]["messageId"] = id.into();
        send_message(client, chunk);
    }
    let output = send_message(client, json!({"id": 3, "result": {"stopReason": "end_turn"}}));
    assert!(output.contains(r#"TurnEnded(Ok("OUTCOME: done"))"#), "{output}");
}

#[test]
fn another_protocol_version_is_a_fatal_error() {
    let client = &mut create_client(Permissions::Auto, &SessionState::generate());
    let output = send_message(client, json!({"id": 0, "result": {"protocolVersion": 2}}));
    assert!(output.contains("Fatal") && !output.contains("session/new"), "{output}");
}

#[test]
fn resuming_and_additional_directories_are_used_only_if_advertised() {
    let session = SessionState { has_started: true, ..SessionState::generate() };
    for (capabilities, is_used) in
        [(json!({"resume": {}, "additionalDirectories": {}}), true), (json!({}), false)]
    {
        let client = &mut create_client(Permissions::Auto, &session);
        client.allowed_directories.push("/specs".into());
        let capabilities = json!({"loadSession": true, "sessionCapabilities": capabilities});
        let output =
            send_message(client, json!({"id": 0, "result": {"agentCapabilities": capabilities}}));
        assert_eq!(output.contains("session/resume"), is_used, "{output}");
        assert_eq!(output.contains(r#""additionalDirectories":["/specs"]"#), is_used, "{output}");
    }
}

#[test]
fn a_cancelled_turn_is_granted_no_permission() {
    let client = &mut create_prompted_client();
    assert!(client.cancel_turn().unwrap().contains("session/cancel"));
    let params = json!({"options": [{"optionId": "yes", "kind": "allow_once"}], "toolCall": {}});
    let request = json!({"id": 0, "method": "session/request_permission", "params": params});
    assert!(send_message(client, request).contains(r#""outcome":"cancelled""#));
}
