//! Jest, Vitest, Mocha and `node --test`.

use super::*;
use crate::real_toolchains::get_toolchains_directory;

const FAILING_TESTS: &str = "describe('sum', () => {
  it('fails', () => { throw new Error('1 is not 2'); });
  it('passes', () => {});
  it.skip('skips', () => {});
});
";
const CASES: [&str; 4] = [
    "Failed test/a.test.js::sum > fails",
    "Passed test/a.test.js::sum > passes",
    "Skipped test/a.test.js::sum > skips",
    "Passed test/b.test.js::other",
];
const JEST: &str = "jest -i";
const MOCHA: &str = "mocha";
const NODE: &str = "node --require ./globals.js --test";
const VITEST: &str = "vitest run --globals";
const COMMANDS: [&str; 4] = [JEST, MOCHA, NODE, VITEST];

fn create_project() -> TestProject {
    let mut project = TestProject::without_git("");
    let programs = get_toolchains_directory().join("runners/node/node_modules/.bin");
    let path = format!("{}:{}", programs.display(), project.run_shell("echo \"$PATH\""));
    project.set_env("PATH", path);
    project
        .write_file("package.json", "{}")
        .write_file("globals.js", "Object.assign(globalThis, require('node:test'));\n")
        .write_file("test/a.test.js", FAILING_TESTS)
        .write_file("test/b.test.js", "it('other', () => {});\n");
    project
}

#[test]
#[ignore = "needs scripts/test"]
fn each_test_has_a_status_even_if_a_script_replaces_node_options() {
    let project = create_project();
    for command in COMMANDS {
        let script = format!("NODE_OPTIONS=--no-warnings {command}");
        project.write_file("package.json", format!(r#"{{"scripts": {{"test": "{script}"}}}}"#));
        run_default(&project, "npm test --no-update-notifier")
            .assert_exit_code(1)
            .assert_cases(&CASES)
            .assert_first_failure("test/a.test.js:2", "1 is not 2")
            .assert_explains_exit_code(true);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_continuing_run_does_not_stop_and_reaches_the_next_command() {
    let project = create_project();
    for command in ["jest -i --bail", "mocha --bail", NODE, "vitest run --globals --bail 1"] {
        run_continuing(&project, &format!("{command} && exit 7"))
            .assert_exit_code(7)
            .assert_cases(&CASES)
            .assert_explains_exit_code(false);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_selection_runs_only_its_files() {
    let project = create_project();
    for command in COMMANDS {
        let run = run_selection(&project, command, &["test/b.test.js::other"]);
        run.assert_exit_code(0).assert_cases(&CASES[3..]);
        let run = run_selection(&project, command, &["a.py::test_a"]);
        assert!(run.assert_exit_code(0).report.iter().all(|report| report.cases.is_empty()));
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_file_that_does_not_load_keeps_the_exit_code() {
    let project = create_project();
    project.write_file("test/b.test.js", "throw new Error('cannot load');\n");
    for command in [JEST, NODE, VITEST] {
        run_continuing(&project, command).assert_exit_code(1).assert_error_contains("b.test.js");
    }
    assert_eq!(run_continuing(&project, MOCHA).assert_exit_code(1).report, None);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_early_exit_makes_the_report_incomplete() {
    let project = create_project();
    project.write_file("test/a.test.js", "it('exits', () => { process.exit(0); });\n");
    for command in [JEST, MOCHA] {
        run_default(&project, command).assert_error_contains("did not finish");
    }
    run_default(&project, NODE).assert_error_contains("exited before its tests had finished");
}

#[test]
#[ignore = "needs scripts/test"]
fn jest_keeps_its_reporters_and_its_coverage_threshold() {
    let project = create_project();
    project
        .write_file("unused.js", "exports.unused = () => 1;\n")
        .write_file(
            "reporter.js",
            "module.exports = class { onRunComplete() { console.log('own reporter'); } };\n",
        )
        .write_file(
            "jest.config.json",
            r#"{
              "reporters": ["<rootDir>/reporter.js"],
              "collectCoverage": true,
              "collectCoverageFrom": ["unused.js"],
              "coverageThreshold": {"global": {"functions": 100}}
            }"#,
        );
    let run = run_continuing(&project, JEST);
    run.assert_exit_code(1).assert_cases(&CASES).assert_explains_exit_code(false);
    assert_contains(&run.output, "own reporter");
    run_selection(&project, JEST, &["test/b.test.js::other"]).assert_exit_code(0);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_obsolete_jest_snapshot_is_not_attributed_to_tests() {
    let project = create_project();
    project.write_file(
        "test/__snapshots__/b.test.js.snap",
        "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`old 1`] = `1`;\n",
    );
    run_continuing(&project, JEST).assert_exit_code(1).assert_explains_exit_code(false);
}

#[test]
#[ignore = "needs scripts/test"]
fn vitest_keeps_its_configured_reporters() {
    let project = create_project();
    project
        .write_file(
            "reporter.mjs",
            "export default class { onInit() { console.log('own reporter'); } }\n",
        )
        .write_file(
            "vitest.config.mjs",
            "const reporters = ['./reporter.mjs', ['junit', { outputFile: 'own.xml' }]];
            export default { test: { reporters } };",
        );
    assert_contains(&run_default(&project, VITEST).assert_cases(&CASES).output, "own reporter");
    assert_contains(&project.read_file("own.xml"), r#"tests="4""#);
}

#[test]
#[ignore = "needs scripts/test"]
fn the_permission_model_of_node_keeps_working() {
    let script = "option=$(node --help | grep -Eo -m1 -e '--(experimental-)?permission')
        node $option -p 6*7";
    assert_contains(&run_default(&create_project(), script).assert_exit_code(0).output, "42");
}

#[test]
#[ignore = "needs scripts/test"]
fn the_hook_does_not_count_towards_coverage() {
    let run = run_default(&create_project(), &format!("{NODE} --experimental-test-coverage"));
    assert_contains(&run.assert_cases(&CASES).output, "all files");
    assert_lacks(&run.output, "record.cjs");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_run_in_a_slot_tolerates_the_known_failures_of_every_runner() {
    let project = create_project();
    project
        .write_file("plan.md", build_plan(1))
        .write_file(".gitignore", "node_modules\n")
        .run_shell("git init -q -b main && git add -A && git commit -qm Start");
    let check = COMMANDS.join(" && ");
    project
        .run_plan(&format!("--no-setup --check '{check}'"))
        .assert_exit_code(0)
        .assert_output_contains("test/a.test.js::sum > fails [#");
    assert_eq!(project.read_checkboxes(), "x");
}
