//! Cargo, Go and Maven projects build in a slot as they do in a second clone.

use std::path::Path;

use super::*;

const BREAK_CRATE: &str = "sed -i s/41/40/ src/lib.rs";

fn format_package(name: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n")
}

/// `manifest_suffix` is appended to `Cargo.toml`. The caller commits the files.
pub fn create_crate(manifest_suffix: &str) -> TestProject {
    let project = TestProject::new(&build_plan(2));
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    project
        .install_stub("cargo", &format!("PATH='{toolchain}':$PATH exec cargo \"$@\""))
        .write_file(".gitignore", "/target\n")
        .write_file("Cargo.toml", format_package("app") + manifest_suffix)
        .write_file("src/lib.rs", "pub const N: u8 = 41;")
        .write_file(
            "tests/value.rs",
            "#[test]\nfn adds_up() {\n    assert_eq!(app::N + 1, 42);\n}",
        );
    project
}

pub fn commit_crate(project: &TestProject) {
    project.run_shell("cargo generate-lockfile --offline");
    commit_all(project);
}

#[test]
#[ignore = "needs scripts/test"]
fn each_slot_has_its_own_cargo_directories_and_commits_none() {
    for setting in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "target-dir", "build-dir"] {
        let mut project = create_crate("");
        let shared_directory = project.home.join("shared");
        if setting.starts_with("CARGO") {
            project.set_env(setting, &shared_directory);
        } else {
            project.write_file(
                ".cargo/config.toml",
                format!("build.{setting} = {shared_directory:?}"),
            );
        }
        commit_crate(&project);
        let build_and_break = format!("cargo build && {BREAK_CRATE}");
        assert_only_harmless_task_lands(&project, &build_and_break, "-j 2");
        assert!(!shared_directory.exists(), "{setting}");
        assert_eq!(project.run_shell("git show --name-only --format="), "A.txt\nplan.md");
        assert_eq!(
            project
                .run_shell(&format!("git diff --name-only main...{}", project.list_saved_refs())),
            "B.txt\nsrc/lib.rs"
        );
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn cargo_resolves_siblings_excluded_crates_and_aliases() {
    let project =
        create_crate("[dependencies]\nshared.path = '../shared'\n[workspace]\nexclude = ['tool']");
    project
        .write_file("../shared/Cargo.toml", format_package("shared"))
        .write_file("../shared/src/lib.rs", "")
        .write_file("tool/Cargo.toml", format_package("tool"))
        .write_file("tool/src/lib.rs", "")
        // Cargo concatenates the arrays of nested configuration files.
        .write_file(".cargo/config.toml", "alias.verify = ['test', '--locked']");
    commit_crate(&project);
    let check = "--check 'cargo verify && cargo verify-project --manifest-path tool/Cargo.toml'";
    assert_only_harmless_task_lands(&project, BREAK_CRATE, check);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stale_cargo_lock_file_does_not_land() {
    let project = create_crate("");
    commit_crate(&project);
    assert_only_harmless_task_lands(&project, "sed -i s/0.1.0/0.2.0/ Cargo.toml", "")
        .assert_output_contains("--locked was passed");
}

#[test]
#[ignore = "needs scripts/test"]
fn go_ignores_workspace_files_that_a_clone_lacks() {
    for (workspace_file, is_exported) in
        [("go.work", false), ("go.work", true), ("../go.work", false), ("../home/go.work", true)]
    {
        let mut project = TestProject::new(&build_plan(2));
        let test =
            "package app\nimport \"testing\"\nfunc TestN(t *testing.T) { if N != 42 { t.Fail() } }";
        project
            .write_file(".gitignore", "go.work\n")
            .write_file("go.mod", "module app\ngo 1.18\n")
            .write_file("app.go", "package app\nconst N = 42\n")
            .write_file("app_test.go", test)
            .write_file(workspace_file, format!("go 1.18\nuse {:?}\n", project.directory));
        commit_all(&project);
        if is_exported {
            project
                .set_env("GOWORK", project.directory.join(workspace_file).canonicalize().unwrap());
        }
        // Saves compiling the standard library for each case.
        project.set_env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"));
        assert_only_harmless_task_lands(&project, "sed -i s/42/41/ app.go", "")
            .assert_output_contains("FAIL: TestN");
    }
}

/// Writes a Maven project without sources, which builds offline with Debian's plugins.
pub fn write_maven_project(project: &TestProject) {
    let pom = "<project>
        <modelVersion>4.0.0</modelVersion>
        <groupId>app</groupId><artifactId>app</artifactId><version>1</version>
        <properties>
          <maven.compiler.source>8</maven.compiler.source>
          <maven.compiler.target>8</maven.compiler.target>
        </properties>
        <dependencies><dependency>
          <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
        </dependency></dependencies>
        <build><plugins>PLUGINS</plugins></build>
      </project>";
    let plugins = ["resources", "compiler", "surefire"].map(|name| {
        let artifact = format!("maven-{name}-plugin");
        let version = project.run_shell(&format!(
            "ls /usr/share/maven-repo/org/apache/maven/plugins/{artifact} | sort -V | tail -n 1"
        ));
        format!("<plugin><artifactId>{artifact}</artifactId><version>{version}</version></plugin>")
    });
    let options = format!("--offline\n-Dmaven.repo.local={}/repository", project.home.display());
    project
        .write_file(".gitignore", "target\n")
        .write_file(".mvn/maven.config", options)
        .write_file("pom.xml", pom.replace("PLUGINS", &plugins.concat()))
        .run_shell("cp -rs /usr/share/maven-repo \"$HOME/repository\"");
}

#[test]
#[ignore = "needs scripts/test"]
fn java_that_does_not_compile_does_not_land() {
    let project = TestProject::new(&build_plan(2));
    write_maven_project(&project);
    let test = "public class AppTest {
        @org.junit.Test public void hasValue() { org.junit.Assert.assertEquals(42, App.N); }
    }";
    project
        .write_file("src/main/java/App.java", "class App { static int N = 42; }")
        .write_file("src/test/java/AppTest.java", test);
    commit_all(&project);
    assert_only_harmless_task_lands(&project, "sed -i s/int/integer/ src/main/java/App.java", "")
        .assert_output_contains("mvn --batch-mode test (detected)");
    assert_check_log_contains(&project, "cannot find symbol");
}
