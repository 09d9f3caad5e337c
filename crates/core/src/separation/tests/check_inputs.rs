use crate::separation::FileRole;
use crate::separation::test_support::create_classifier;

const PROGRAM: &str = "[ $# = 2 ] || exit 2\necho $(($1 + $2))\n";

fn get_role(check: &str, files: &[(&str, &str)], path: &str) -> FileRole {
    create_classifier(check, &[], files).get_role(path)
}

#[test]
fn scripts_are_reached_at_any_depth() {
    let files = [
        (
            "package.json",
            r#"{"scripts": {"test": "npm run a", "a": "true", "prea": "make -C tools"}}"#,
        ),
        ("tools/Makefile", "RUN = ./outer.sh\nall: first\nfirst:\n\t@$(RUN)\n"),
        ("tools/outer.sh", "set -e\nsh \"$(dirname \"$0\")/inner.sh\" \"$@\"\n"),
        ("tools/inner.sh", ". ./common.sh\ncd ..\nbin/suite --fast 2>&1 | tee log\n"),
        ("tools/common.sh", "export A=1\n"),
        ("bin/suite", "#!/bin/sh\npython -m tools.verify\npytest -c ci.ini\n"),
        ("tools/verify.py", "run('sh tools/lint.sh')\n"),
        ("tools/lint.sh", "true\n"),
        ("ci.ini", "[pytest]\n"),
    ];
    for (path, _) in &files[2..] {
        assert_eq!(get_role("CI=1 npm test", &files, path), FileRole::CheckInput, "{path}");
        assert_eq!(get_role("npm run other", &files, path), FileRole::Source, "{path}");
    }
}

#[test]
fn a_script_that_a_test_executes_is_source() {
    for test in [
        "[ \"$(sh calc.sh 2 3)\" = 5 ]",
        "test `./calc.sh` = 5",
        "sh calc.sh 2 3 | grep -qx 5",
        "./calc.sh >out\ndiff out expected.txt",
        ". ./calc.sh\n[ \"$(add 2 3)\" = 5 ]",
        "sh calc.sh\ntest -f out",
        "sh calc.sh 2 3",
    ] {
        for script in ["test.sh", "run.sh"] {
            let files = [(script, test), ("calc.sh", PROGRAM)];
            let check = format!("sh {script}");
            assert_eq!(get_role(&check, &files, "calc.sh"), FileRole::Source, "{test}");
            assert_ne!(get_role(&check, &files, script), FileRole::Source, "{test}");
            assert_eq!(get_role(test, &files, "calc.sh"), FileRole::Source, "{test}");
        }
    }
}

#[test]
fn a_program_with_the_name_of_a_check_is_source_if_a_test_reads_its_output() {
    let files = [("check_links.sh", PROGRAM)];
    let role = get_role("sh check_links.sh a | grep -q ok", &files, "check_links.sh");
    assert_eq!(role, FileRole::Source);
}

#[test]
fn files_that_the_check_only_reads_are_source() {
    let files = [("app.py", "print(1)"), ("deploy.sh", "true"), ("notes.txt", "x")];
    for (path, _) in files {
        let check = "python app.py && shellcheck deploy.sh && grep -q x notes.txt";
        assert_eq!(get_role(check, &files, path), FileRole::Source, "{path}");
    }
}

#[test]
fn scripts_that_call_each_other_are_visited_once() {
    let files = [
        ("a.sh", "sh b.sh"),
        ("b.sh", "sh a.sh; make"),
        ("Makefile", "A = $(A) $(B)\nB = $(A)\nx: x\n\t$(MAKE) x $(A)\n"),
    ];
    assert_eq!(get_role("sh a.sh", &files, "b.sh"), FileRole::CheckInput);
}

#[test]
fn lint_settings_count_if_a_hook_runner_starts_the_linter() {
    let files = [(".pre-commit-config.yaml", "hooks:\n  - id: ruff\n")];
    assert_eq!(get_role("pre-commit run -a", &files, "ruff.toml"), FileRole::CheckInput);
    assert_eq!(get_role("pytest", &files, "ruff.toml"), FileRole::Source);
}
