//! Completions and man pages.

use crate::test_project::*;

#[test]
fn bash_completes_commands_options_and_values() {
    let project = TestProject::without_git("");
    project
        .write_file("script", project.run_tickoff("completions bash").assert_exit_code(0).stdout);
    let complete_word = |preceding_words: &str, word: &str| {
        let variables = format!(
            "COMP_WORDS=(tickoff {preceding_words} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))"
        );
        let function_call = format!("_tickoff tickoff {word} ${{COMP_WORDS[COMP_CWORD - 1]}}");
        project.run_shell(&format!(
            "bash -c '. ./script; {variables}; {function_call}; echo ${{COMPREPLY[@]}}'"
        ))
    };
    assert_eq!(complete_word("", "doc"), "doctor");
    assert_eq!(complete_word("loop", "--trip"), "--triplecheck");
    assert_eq!(complete_word("run --permissions", "b"), "bypass");
}

#[test]
fn each_shell_has_a_script_and_an_unknown_shell_is_rejected() {
    let project = TestProject::without_git("");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        project
            .run_tickoff(&format!("completions {shell}"))
            .assert_exit_code(0)
            .assert_output_contains("max-cost");
    }
    project.run_tickoff("completions csh").assert_exit_code(2).assert_output_contains("zsh");
    assert_eq!(
        project.add_tickoff_to_path().run_shell("(tickoff completions zsh | true) 2>&1"),
        ""
    );
}

#[test]
fn each_command_has_a_man_page() {
    let project = TestProject::without_git("");
    project.run_tickoff("man new/man1").assert_exit_code(0);
    assert_contains(&project.read_file("new/man1/tickoff.1"), r"tickoff\-doctor(1)");
    assert_contains(&project.read_file("new/man1/tickoff-loop.1"), r"\-\-triplecheck");
    project
        .run_tickoff("man plan.md")
        .assert_exit_code(2)
        .assert_output_contains("hint: specify a writable directory");
}
