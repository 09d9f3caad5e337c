//! Real Cargo, npm and pytest with default settings, on workspaces in which `app` uses `lib`.

use std::path::Path;

use crate::real_toolchains::get_toolchains_directory;
use crate::sandbox::enable_sandbox;
use crate::test_project::*;

/// Task A is harmless, B breaks `app` from within `lib` until it is repaired, and C runs
/// `inspect` in the slot in which B has run it before.
fn assert_broken_sibling_is_repaired(
    project: &TestProject,
    library: &str,
    inspect: &str,
) -> ProcessOutput {
    project.run_shell("git add -A; git commit -qm Project");
    project.set_agent_script(&format!(
        "case $id$attempt in
          B1) sed -i s/42/41/ {library} ;;
          B2) sed -i s/41/42/ {library}; {inspect} >&2 ;;
          C1) {inspect} >\"$OUT/inspected\" 2>&1 ;;
        esac; finish_task"
    ));
    let result = project
        .run_plan("--order file")
        .assert_exit_code(0)
        .assert_output_contains("(detected)")
        .assert_output_lacks("dropped")
        .assert_output_contains("repair B ");
    assert_contains(&project.read_recording("B.2.prompt"), "failed");
    assert_eq!(
        (project.read_agent_calls(), project.read_git_status()),
        ("A B B C".into(), String::new())
    );
    result
}

#[test]
#[ignore = "needs scripts/test"]
fn a_cargo_workspace_is_checked_also_with_a_shared_target_directory_and_in_the_sandbox() {
    for (shared_target, is_sandboxed) in [(false, false), (true, false), (true, true)] {
        let project = TestProject::new(&build_plan(3));
        let mut project = if is_sandboxed { enable_sandbox(project) } else { project };
        let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
        project.install_stub("cargo", &format!("PATH='{toolchain}':$PATH exec cargo \"$@\""));
        let package =
            |name| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
        project
            .write_file(
                "Cargo.toml",
                "[workspace]\nmembers = ['app', 'lib', 'other']\nresolver = '2'",
            )
            .write_file(".gitignore", "target\n");
        project
            .write_file("lib/Cargo.toml", package("lib"))
            .write_file("lib/src/lib.rs", "pub const N: u8 = 42;");
        project.write_file("other/Cargo.toml", package("other")).write_file("other/src/lib.rs", "");
        project
            .write_file("app/Cargo.toml", package("app") + "[dependencies]\nlib.path = '../lib'");
        project
            .write_file(
                "app/src/lib.rs",
                "#[test]\nfn uses_lib() {\n    assert_eq!(lib::N, 42);\n}",
            )
            .run_shell("cargo generate-lockfile");
        if shared_target {
            project.set_env("CARGO_TARGET_DIR", project.home.join("target"));
        }
        assert_broken_sibling_is_repaired(
            &project,
            "lib/src/lib.rs",
            "cargo test --workspace --no-run -v",
        );
        let rebuilt = project.read_recording("inspected");
        assert_contains(&rebuilt, "Fresh other");
        assert_lacks(&rebuilt, "Compiling");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn an_npm_workspace_is_checked_also_in_the_sandbox() {
    assert_npm_workspace_is_repaired(TestProject::new(&build_plan(3)));
    assert_npm_workspace_is_repaired(enable_sandbox(TestProject::new(&build_plan(3))));
}

fn assert_npm_workspace_is_repaired(project: TestProject) {
    project
        .write_file("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#)
        .write_file(".gitignore", "node_modules\n");
    project
        .write_file("packages/lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#)
        .write_file("packages/lib/index.js", "exports.n = 42");
    project.write_file(
        "packages/app/package.json",
        r#"{"name": "app", "dependencies": {"lib": "*"}, "scripts": {"test": "node test.js"}}"#,
    );
    project.write_file("packages/app/test.js", "require('assert').equal(require('lib').n, 42)");
    // The user's own install resolves to their checkout, where `lib` is never broken.
    project.run_shell("npm install --offline --no-audit");
    let result =
        assert_broken_sibling_is_repaired(&project, "packages/lib/index.js", "ls node_modules");
    result.assert_output_contains("setup npm ci");
    assert_contains(&project.read_recording("inspected"), "lib");
    let installs = project.run_shell("grep -c setting_up .git/tickoff/runs/*/activity.jsonl");
    assert_eq!(installs, "2", "one for the first task's slot, and one for that of the base");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_editable_python_package_is_checked_in_the_slot() {
    let mut project = TestProject::new(&build_plan(3));
    project.set_env("PIP_NO_INDEX", "1");
    project
        .write_file("pyproject.toml", "[project]\nname = 'app'")
        .write_file(".gitignore", ".venv\n__pycache__\n");
    project
        .write_file("src/lib/__init__.py", "N = 42\n")
        .write_file("src/app/__init__.py", "from lib import N\n");
    project
        .write_file("tests/test_app.py", "import app\n\ndef test_n():\n    assert app.N == 42\n");
    let wheels = get_toolchains_directory().join("wheels").display().to_string();
    project.run_shell(&format!(
        r#"python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; echo "$REPO/src" >editable.pth
        for wheel in '{wheels}'/*.whl; do python3 -m zipfile -e "$wheel" .; done"#
    ));
    let inspect = "python3 -c 'import app, os; print(os.path.relpath(app.__file__))'";
    assert_broken_sibling_is_repaired(&project, "src/lib/__init__.py", inspect);
    assert_eq!(project.read_recording("inspected"), "src/app/__init__.py\n");
}
