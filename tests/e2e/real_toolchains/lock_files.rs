//! Each package manager regenerates a lock file to which two tasks have added a dependency.

use super::compiled::{commit_crate, create_crate};
use super::*;
use crate::conflicts::set_two_task_agent;

/// Runs tasks A and B, whose agents run `add_dependency`, and asserts that neither needs a repair.
#[track_caller]
fn assert_lock_file_is_regenerated(project: &TestProject, add_dependency: &str, lock_file: &str) {
    set_two_task_agent(project, add_dependency, "true");
    project
        .run_plan("-j 2 --order free --no-check --no-setup")
        .assert_exit_code(0)
        .assert_output_contains(&format!("B {lock_file} without an agent"));
    assert_eq!(project.read_agent_calls().split(' ').count(), 2);
    let content = project.read_file(lock_file).to_lowercase();
    assert!(content.contains("dep-a") && content.contains("dep-b"), "{content}");
    assert_eq!(project.read_git_status(), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn cargo_regenerates_a_lock_file_without_upgrading_other_pins() {
    let project = create_crate("[dependencies]\nold = '1'\n#A\n\n#B\n");
    let vendor_crate = |name: &str, version: &str| {
        let directory = format!("../vendor/{name}-{version}");
        let manifest = format!("[package]\nname = '{name}'\nversion = '{version}'\n");
        project
            .write_file(&format!("{directory}/Cargo.toml"), manifest)
            .write_file(&format!("{directory}/src/lib.rs"), "")
            .write_file(&format!("{directory}/.cargo-checksum.json"), r#"{"files": {}}"#);
    };
    let vendor_directory = project.directory.with_file_name("vendor");
    project.write_file(
        ".cargo/config.toml",
        format!("source.crates-io.replace-with = 'v'\nsource.v.directory = {vendor_directory:?}"),
    );
    for name in ["old", "dep-A", "dep-B"] {
        vendor_crate(name, "1.0.0");
    }
    commit_crate(&project);
    vendor_crate("old", "1.1.0");
    let add_dependency = r#"sed -i "s/#$id/dep-$id = '1'/" Cargo.toml && cargo update --workspace"#;
    assert_lock_file_is_regenerated(&project, add_dependency, "Cargo.lock");
    assert_lacks(&project.read_file("Cargo.lock"), "1.1.0");
}

#[test]
#[ignore = "needs scripts/test"]
fn npm_and_pnpm_regenerate_a_lock_file_without_running_scripts() {
    for (install, lock_file) in [
        ("npm install --offline --no-audit --ignore-scripts", "package-lock.json"),
        ("pnpm install --offline --ignore-scripts", "pnpm-lock.yaml"),
    ] {
        let project = TestProject::new(&build_plan(2));
        add_programs(&project, &["pnpm"]);
        // A fills line 3 and B line 5, so the manifest merges without a conflict.
        let manifest = r#"{"name": "app", "scripts": {"prepare": "touch \"$OUT/script\""},
            "dependencies": {



            "old": "file:old-1.0.0.tgz"}}"#;
        project.write_file(".gitignore", "node_modules\n").write_file("package.json", manifest);
        for name in ["old", "dep-a", "dep-b"] {
            let scripts = serde_json::json!({"postinstall": "touch \"$OUT/script\""});
            let package = serde_json::json!({"name": name, "version": "1.0.0", "scripts": scripts});
            project
                .write_file(&format!("../{name}/package.json"), package.to_string())
                .run_shell(&format!("npm pack --offline ../{name}"));
        }
        project.run_shell(install);
        commit_all(&project);
        let add_dependency = format!(
            r#"if [ $id = A ]; then line=3 name=dep-a; else line=5 name=dep-b; fi
               sed -i "${{line}}s/.*/\"$name\": \"file:$name-1.0.0.tgz\",/" package.json && {install}"#
        );
        assert_lock_file_is_regenerated(&project, &add_dependency, lock_file);
        assert!(!project.has_path("../out/script"), "{lock_file}");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn uv_and_poetry_regenerate_a_lock_file() {
    for tool in ["uv", "poetry"] {
        let mut project = TestProject::new(&build_plan(2));
        add_programs(&project, &[tool]);
        project.set_env("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring");
        let format_project = |name: &str| {
            format!("[project]\nname = '{name}'\nversion = '1'\nrequires-python = '>=3.9'\n")
        };
        for name in ["dep-A", "dep-B"] {
            project.write_file(&format!("../{name}/pyproject.toml"), format_project(name));
        }
        let pyproject = format_project("app") + "dependencies = [\n#A\n\n#B\n]\n";
        project
            .write_file(".gitignore", ".venv\n")
            .write_file("pyproject.toml", pyproject)
            .run_shell(&format!("{tool} lock"));
        commit_all(&project);
        let add_dependency = format!(
            r#"sed -i "s|#$id|'dep-$id @ file://${{OUT%/out}}/dep-$id',|" pyproject.toml && {tool} lock"#
        );
        assert_lock_file_is_regenerated(&project, &add_dependency, &format!("{tool}.lock"));
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn go_regenerates_its_checksums() {
    let mut project = TestProject::new(&build_plan(2));
    for name in ["dep-a", "dep-b"] {
        let module = format!("example.invalid/{name}");
        project
            .write_file(&format!("../{module}@v1.0.0/go.mod"), format!("module {module}\n"))
            .write_file(&format!("../{module}@v1.0.0/a.go"), "package dep\n")
            .write_file(&format!("../proxy/{module}/@v/v1.0.0.info"), r#"{"Version": "v1.0.0"}"#)
            .write_file(&format!("../proxy/{module}/@v/v1.0.0.mod"), format!("module {module}\n"))
            .run_shell(&format!(
                "cd .. && python3 -c \"import sys, zipfile
with zipfile.ZipFile('proxy/{module}/@v/v1.0.0.zip', 'w') as archive:
    for path in sys.argv[1:]: archive.write(path)\" {module}@v1.0.0/*"
            ));
    }
    let proxy = format!("file://{}", project.directory.with_file_name("proxy").display());
    project.set_env("GOPROXY", proxy).set_env("GOSUMDB", "off").set_env("GOFLAGS", "-modcacherw");
    project
        .write_file("go.mod", "module app\n\ngo 1.19\n\n// A\n\n// B\n")
        .write_file("go.sum", "")
        .write_file("app.go", "package app\n");
    commit_all(&project);
    let add_dependency = r#"module=example.invalid/dep-$(echo $id | tr AB ab)
        printf 'package app\n\nimport _ "%s"\n' $module >$id.go
        sed -i "s|// $id|require $module v1.0.0|" go.mod && go mod tidy"#;
    assert_lock_file_is_regenerated(&project, add_dependency, "go.sum");
}
