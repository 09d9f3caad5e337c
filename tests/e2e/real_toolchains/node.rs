//! npm and pnpm resolve only the packages that the commit declares.

use super::*;

/// A workspace in which `app` requires `lib`, installed in the checkout.
fn create_workspace(lib_version: &str, install_command: &str) -> TestProject {
    let project = TestProject::new(&build_plan(2));
    add_programs(&project, &["pnpm"]);
    let app_manifest = serde_json::json!({
        "name": "app",
        "dependencies": {"lib": lib_version},
        "scripts": {"test": "node test.js"},
    });
    if install_command.starts_with("pnpm") {
        project.write_file("pnpm-workspace.yaml", "packages:\n  - packages/*\n");
    }
    project
        .write_file(".gitignore", "node_modules\n")
        .write_file("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#)
        .write_file("packages/lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#)
        .write_file("packages/lib/index.js", "exports.n = 42")
        .write_file("packages/app/package.json", app_manifest.to_string())
        .write_file("packages/app/test.js", "require('assert').equal(require('lib').n, 42)")
        .run_shell(install_command);
    commit_all(&project);
    project
}

#[test]
#[ignore = "needs scripts/test"]
fn npm_does_not_find_a_removed_package_in_the_checkout() {
    let mut project = TestProject::new(&build_plan(2));
    project
        .write_file(".gitignore", "node_modules\n")
        .write_file("package.json", r#"{"scripts": {"test": "node -e \"require('pad')\""}}"#)
        .write_file("../pad/package.json", r#"{"name": "pad", "version": "1.0.0"}"#)
        .write_file("../pad/index.js", "")
        .run_shell("npm pack --offline ../pad && npm install --offline --no-audit ./pad-1.0.0.tgz");
    commit_all(&project);
    project.set_env("NODE_PATH", project.directory.join("node_modules"));
    assert_only_harmless_task_lands(&project, "npm rm --offline --no-audit pad", "");
    assert_check_log_contains(&project, "Cannot find module 'pad'");
    assert!(project.has_path("node_modules/pad"));
}

#[test]
#[ignore = "needs scripts/test"]
fn npm_does_not_find_a_renamed_workspace_package_in_the_checkout() {
    let project = create_workspace("*", "npm install --offline --no-audit");
    let rename = r#"sed -i 's/"lib"/"core"/' packages/*/package.json &&
        rm -r package-lock.json node_modules && npm install --offline --no-audit"#;
    assert_only_harmless_task_lands(&project, rename, "");
    assert_check_log_contains(&project, "Cannot find module 'lib'");
}

#[test]
#[ignore = "needs scripts/test"]
fn pnpm_does_not_find_a_removed_dependency() {
    let project = create_workspace("workspace:*", "pnpm install --offline");
    assert_only_harmless_task_lands(&project, "pnpm --filter app remove lib", "")
        .assert_output_contains("pnpm install --frozen-lockfile");
    assert_check_log_contains(&project, "Cannot find module 'lib'");
}

/// Express refuses to send a file from such a path.
#[test]
#[ignore = "needs scripts/test"]
fn node_tests_run_in_a_path_that_adds_no_dot_directory() {
    let project = TestProject::new(&build_plan(1));
    let test = r"const path = require('path');
        const relative = path.relative(path.dirname(process.env.REPO), __dirname);
        require('assert').doesNotMatch(relative, /(^|\/)\./)";
    project
        .write_file("package.json", r#"{"scripts": {"test": "node test.js"}}"#)
        .write_file("test.js", test);
    commit_all(&project);
    project.run_plan("").assert_exit_code(0).assert_output_contains("npm test (detected)");
}
