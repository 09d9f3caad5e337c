//! With pip, uv and Poetry, a slot imports its own code and never modifies the user's environment.

use super::*;
use crate::sandbox::enable_sandbox;

const BREAK_PACKAGE: &str = "sed -i s/42/41/ python/app/__init__.py";
const SETUPTOOLS_PROJECT: &str = "[build-system]
requires = ['setuptools']
build-backend = 'setuptools.build_meta'
[project]
name = 'app'
version = '1'
dependencies = []
optional-dependencies.qa = ['pytest']
[tool.setuptools]
";
/// setuptools makes this layout editable with a `.pth` file that names the directory.
const PATH_LAYOUT: &str = "package-dir = {'' = 'python'}";
/// setuptools makes this layout editable with an import hook.
const FINDER_LAYOUT: &str = "package-dir.app = 'python/app'\npackages = ['app']";

/// Creates a package in `python/`, which only an install makes importable.
fn create_project(pyproject: &str) -> TestProject {
    let mut project = TestProject::new(&build_plan(2));
    let wheels = get_toolchains_directory().join("wheels");
    project
        .write_file(".gitignore", ".venv\n__pycache__\n*.egg-info\nbuild\n")
        .write_file("pyproject.toml", pyproject)
        .write_file("python/app/__init__.py", "N = 42\n")
        .write_file("tests/test_app.py", "import app\n\ndef test_n():\n    assert app.N == 42\n")
        .write_file(
            "../home/.config/pip/pip.conf",
            format!("[global]\nno-index = true\nfind-links = {}\n", wheels.display()),
        )
        .write_file(
            "../home/.config/uv/uv.toml",
            format!("no-index = true\nfind-links = [{wheels:?}]\n"),
        );
    project.set_env("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring");
    commit_all(&project);
    project
}

fn create_setuptools_project(layout: &str) -> TestProject {
    create_project(&format!("{SETUPTOOLS_PROJECT}{layout}\n"))
}

/// Creates the user's `.venv`, and passes `arguments` to its `pip install`.
fn install_in_venv(project: &TestProject, arguments: &str) {
    project.run_shell(&format!("python3 -m venv .venv && .venv/bin/pip install -q {arguments}"));
}

fn activate_venv(project: &mut TestProject) {
    let venv = project.directory.join(".venv");
    let path = project.run_shell("echo \"$REPO/.venv/bin:$PATH\"");
    project.set_env("VIRTUAL_ENV", venv).set_env("PATH", path);
}

fn disable_package_index(project: &TestProject) {
    project.write_file("../home/.config/pip/pip.conf", "[global]\nno-index = true\n");
}

/// Runs `action`, and asserts that it has created, modified or removed nothing in `directory`.
#[track_caller]
fn assert_unmodified<T>(project: &TestProject, directory: &str, action: impl FnOnce() -> T) -> T {
    let list_files = || project.run_shell(&format!("find {directory} -printf '%p %T@\\n' | sort"));
    let before = list_files();
    let result = action();
    assert!(list_files() == before, "{directory} was modified");
    result
}

#[test]
#[ignore = "needs scripts/test"]
fn checks_hooks_and_agents_import_the_slot_despite_an_editable_install() {
    for layout in [PATH_LAYOUT, FINDER_LAYOUT] {
        let mut project = create_setuptools_project(layout);
        install_in_venv(&project, "-e '.[qa]'");
        activate_venv(&mut project);
        let record = |name| format!("python -c 'import app; print(app.N)' >>\"$OUT/{name}\"");
        project.write_script(".git/hooks/pre-commit", &record("hook"));
        let script = format!("{BREAK_PACKAGE} && {}", record("agent"));
        assert_unmodified(&project, ".venv", || {
            assert_only_harmless_task_lands(&project, &script, "--check pytest --no-setup")
                .assert_output_contains("assert 41 == 42")
        });
        assert_eq!(project.read_recording("agent"), "41\n");
        assert!(project.read_recording("hook").ends_with("41\n"));
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_module_that_a_task_deletes_is_not_imported_from_the_checkout() {
    let mut project = create_setuptools_project(FINDER_LAYOUT);
    project.commit_file("python/app/value.py", "N = 42\n");
    project.commit_file("python/app/__init__.py", "from app.value import N\n");
    install_in_venv(&project, "-e '.[qa]'");
    activate_venv(&mut project);
    assert_only_harmless_task_lands(
        &project,
        "rm python/app/value.py",
        "--check pytest --no-setup",
    )
    .assert_output_contains("No module named 'app.value'");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_copy_of_the_project_in_the_users_environment_is_not_imported() {
    let mut project = create_setuptools_project(FINDER_LAYOUT);
    install_in_venv(&project, "'.[qa]'");
    activate_venv(&mut project);
    assert_unmodified(&project, ".venv", || {
        assert_only_harmless_task_lands(
            &project,
            BREAK_PACKAGE,
            "-j 2 --check pytest --setup 'pip install -e .'",
        )
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn an_install_in_the_user_site_and_pythonpath_resolve_to_the_slot() {
    let mut project = create_setuptools_project(FINDER_LAYOUT);
    project.run_shell("python3 -m pip install -q --user --break-system-packages -e '.[qa]'");
    let path = project.run_shell("echo \"$HOME/.local/bin:$PATH\"");
    project.set_env("PATH", path).set_env("PIP_USER", "1");
    project.set_env("PYTHONPATH", project.directory.join("python"));
    let script = format!("pip install --force-reinstall six && {BREAK_PACKAGE}");
    assert_unmodified(&project, "\"$HOME/.local/lib\"", || {
        assert_only_harmless_task_lands(&project, &script, "--check pytest --no-setup")
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn detected_commands_work_without_an_index_also_in_the_sandbox() {
    let project = enable_sandbox(create_setuptools_project(PATH_LAYOUT));
    install_in_venv(&project, "-e '.[qa]'");
    disable_package_index(&project);
    assert_only_harmless_task_lands(&project, BREAK_PACKAGE, "")
        .assert_output_contains("assert 41 == 42");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_dependency_that_cannot_be_installed_does_not_land() {
    for is_index_reachable in [true, false] {
        let project = create_setuptools_project(PATH_LAYOUT);
        install_in_venv(&project, "-e '.[qa]'");
        if !is_index_reachable {
            disable_package_index(&project);
        }
        let script = r#"sed -i 's/^dependencies = ./&"missing"/' pyproject.toml"#;
        assert_only_harmless_task_lands(&project, script, "")
            .assert_output_contains("No matching distribution");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_dependency_that_a_task_removes_is_not_inherited() {
    let project = TestProject::new(&build_plan(2));
    let wheels = get_toolchains_directory().join("wheels");
    project
        .write_file(".gitignore", ".venv\n")
        .write_file("requirements.txt", "six\n")
        .write_file("requirements-dev.txt", "pytest\n")
        .write_file("test_six.py", "import six\n\ndef test_version():\n    assert six.PY3\n");
    commit_all(&project);
    install_in_venv(&project, &format!("--no-index --find-links {wheels:?} six pytest"));
    disable_package_index(&project);
    assert_only_harmless_task_lands(&project, ": >requirements.txt", "")
        .assert_output_contains("No module named 'six'");
}

#[test]
#[ignore = "needs scripts/test"]
fn init_writes_portable_commands_and_a_task_can_add_a_dependency() {
    let mut project = create_setuptools_project(PATH_LAYOUT);
    install_in_venv(&project, "-e '.[qa]'");
    project.run_tickoff("init").assert_exit_code(0);
    assert_lacks(&project.read_file("tickoff.toml"), ".venv");
    commit_all(&project);
    activate_venv(&mut project);
    project.set_agent_script(
        r#"if [ $id = A ]; then
          pip install six >&2 && python -c 'import six' || exit
          sed -i 's/^dependencies = ./&"six"/' pyproject.toml
          echo 'import six' >>python/app/__init__.py
        fi; finish_task"#,
    );
    assert_unmodified(&project, ".venv", || project.run_plan("--repairs 0").assert_exit_code(0));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_check_that_names_the_users_interpreter_imports_the_slot() {
    let project = create_setuptools_project(FINDER_LAYOUT);
    install_in_venv(&project, "-e '.[qa]'");
    let interpreter = format!("'{}/.venv/bin/python'", project.directory.display());
    // As version 0.1.0 of `init` wrote it.
    let check =
        format!(r#"PYTHONPATH="$PWD"/${{PYTHONPATH:+:$PYTHONPATH}} {interpreter} -m pytest"#);
    project.commit_file("tickoff.toml", &format!("check = {check:?}\nno-setup = true\n"));
    let script = format!(
        "{interpreter} -m pip install six && {interpreter} -c 'import six' && {BREAK_PACKAGE}"
    );
    assert_unmodified(&project, ".venv", || assert_only_harmless_task_lands(&project, &script, ""));
}

#[test]
#[ignore = "needs scripts/test"]
fn pip_does_not_install_into_the_users_environment_in_a_project_of_another_language() {
    let mut project = TestProject::new(&build_plan(1));
    project.run_shell("python3 -m venv ../home/venv");
    let path = project.run_shell("echo \"$HOME/venv/bin:$PATH\"");
    project.set_env("VIRTUAL_ENV", project.home.join("venv")).set_env("PATH", path);
    project.set_env("PIP_FIND_LINKS", get_toolchains_directory().join("wheels"));
    project.set_agent_script(
        "pip install --no-index six >&2 && python -c 'import six' && finish_task",
    );
    assert_unmodified(&project, "../home/venv", || project.run_plan("").assert_exit_code(0));
}

#[test]
#[ignore = "needs scripts/test"]
fn detected_commands_use_the_users_venv_in_place() {
    let project = create_setuptools_project(PATH_LAYOUT);
    install_in_venv(&project, "-e '.[qa]'");
    project.set_agent_script(&format!("[ $id = A ] || {BREAK_PACKAGE}; finish_task"));
    project
        .run_plan("--in-place --repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("41 == 42");
    assert_eq!(project.read_checkboxes(), "x_");
}

fn create_uv_project() -> TestProject {
    let mut project = create_setuptools_project(PATH_LAYOUT);
    add_programs(&project, &["uv"]);
    project.run_shell("uv sync --quiet --extra qa");
    commit_all(&project);
    activate_venv(&mut project);
    project.set_env("UV_PROJECT_ENVIRONMENT", project.directory.join(".venv"));
    project
}

#[test]
#[ignore = "needs scripts/test"]
fn uv_runs_the_pytest_of_an_extra_on_the_slot() {
    for options in ["-j 2", "--check 'uv run pytest' --setup 'uv sync'", "--check .venv/bin/pytest"]
    {
        let project = create_uv_project();
        let script = format!("uv pip install six && {BREAK_PACKAGE}");
        assert_unmodified(&project, ".venv", || {
            assert_only_harmless_task_lands(&project, &script, options)
                .assert_output_contains("assert 41 == 42")
        });
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn uv_does_not_install_into_a_linked_venv() {
    let project = create_uv_project();
    project.run_shell("uv sync --quiet --extra qa --no-install-project");
    let script = format!("uv sync && {BREAK_PACKAGE}");
    assert_unmodified(&project, ".venv", || {
        assert_only_harmless_task_lands(&project, &script, "--link .venv")
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_dependency_that_is_missing_from_uv_lock_does_not_land() {
    let project = create_uv_project();
    let script = r#"sed -i 's/^dependencies = ./&"six"/' pyproject.toml"#;
    assert_only_harmless_task_lands(&project, script, "")
        .assert_output_contains("needs to be updated");
}

/// Uses unittest and a wheel by path, because Poetry reads no directory of wheels.
fn create_poetry_project() -> TestProject {
    let pyproject = "[tool.poetry]
name = 'app'
version = '1'
packages = [{include = 'app', from = 'python'}]
[tool.poetry.dependencies]
python = '^3.8'
six.path = 'six-1.17.0-py2.py3-none-any.whl'
";
    let test = "import unittest, app, six\nclass Test(unittest.TestCase):
    def test_n(self): self.assertEqual(app.N, 42)\n";
    let project = create_project(pyproject);
    add_programs(&project, &["poetry"]);
    let wheels = get_toolchains_directory().join("wheels");
    project
        .write_file("tests/test_app.py", test)
        .run_shell(&format!("cp {wheels:?}/six-* . && poetry lock"));
    commit_all(&project);
    project
}

#[test]
#[ignore = "needs scripts/test"]
fn poetry_does_not_install_into_the_active_venv() {
    let mut project = create_poetry_project();
    project.run_shell("python3 -m venv .venv && poetry install");
    activate_venv(&mut project);
    project.set_env("POETRY_VIRTUALENVS_CREATE", "false").set_env("CONDA_DEFAULT_ENV", "base");
    assert_unmodified(&project, ".venv", || {
        assert_only_harmless_task_lands(&project, BREAK_PACKAGE, "-j 2")
            .assert_output_contains("41 != 42")
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stale_poetry_lock_file_does_not_land() {
    let project = create_poetry_project();
    assert_only_harmless_task_lands(&project, "sed -i s/3.8/3.9/ pyproject.toml", "")
        .assert_output_contains("changed significantly");
}

#[test]
fn a_check_that_enters_the_checkout_is_rejected_before_any_agent_starts() {
    let project = TestProject::new(&build_plan(1));
    project
        .run_plan(&format!("--check \"cd '{}' && true\"", project.directory.display()))
        .assert_exit_code(2)
        .assert_output_contains("hint: use a relative path");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_application_with_several_top_level_packages_is_not_built() {
    let project =
        create_project("[project]\nname = 'shop'\nversion = '1'\ndependencies = ['pytest']\n");
    project.run_shell("git mv python/app app");
    project.commit_file("worker/__init__.py", "");
    assert_only_harmless_task_lands(&project, "sed -i s/42/41/ app/__init__.py", "")
        .assert_output_contains("assert 41 == 42");
}
