//! The supported ecosystems, and the commands of those that need no module of their own.

use std::path::Path;

use super::inputs::{get_file_name, has_extension, is_deno_test};
use super::{ProjectFiles, node, python};
use tickoff_util::text::{contains_word, quote_for_shell};

pub struct Ecosystem {
    /// The programs that run its tests, separated by spaces. Each of its checks names one.
    pub programs: &'static str,
    /// The names and extensions of its manifests and source files, separated by spaces.
    source_patterns: &'static str,
    pub get_check: GetCommand,
    pub get_setup: GetCommand,
    /// Whether this ecosystem's check at `root` does not run the tests of `subproject`.
    pub is_standalone: fn(root: &ProjectFiles, subproject: &ProjectFiles) -> bool,
}

type GetCommand = fn(&ProjectFiles) -> Option<String>;

impl Ecosystem {
    /// Creates an entry for a tool that fetches dependencies itself, and whose root project
    /// includes all subprojects.
    const fn new(programs: &'static str, sources: &'static str, get_check: GetCommand) -> Self {
        Self {
            programs,
            source_patterns: sources,
            get_check,
            get_setup: |_| None,
            is_standalone: |_, _| false,
        }
    }

    pub fn is_source(&self, path: &Path) -> bool {
        has_extension(path, self.source_patterns)
            || contains_word(self.source_patterns, &get_file_name(path))
    }
}

pub static ECOSYSTEMS: [Ecosystem; 11] = [
    Ecosystem {
        is_standalone: |_, subproject| subproject.has_file("Cargo.lock"),
        ..Ecosystem::new("cargo", "Cargo.toml rs", get_cargo_check)
    },
    Ecosystem {
        get_setup: node::get_setup,
        is_standalone: node::is_standalone,
        ..Ecosystem::new(
            "npm pnpm yarn bun npx node jest mocha vitest",
            "package.json js jsx cjs mjs ts tsx cts mts",
            node::get_check,
        )
    },
    Ecosystem {
        get_setup: python::get_setup,
        is_standalone: python::is_standalone,
        ..Ecosystem::new(
            "python python3 pytest unittest uv poetry coverage hatch nox tox",
            "py",
            python::get_check,
        )
    },
    Ecosystem {
        is_standalone: is_standalone_go_module,
        ..Ecosystem::new("go gotestsum ginkgo", "go", get_go_check)
    },
    Ecosystem::new("mvn mvnw gradle gradlew", "java kt scala groovy", get_jvm_check),
    Ecosystem::new("dotnet", "cs fs vb", get_dotnet_check),
    Ecosystem::new("swift", "swift", get_swift_check),
    Ecosystem { get_setup: get_mix_setup, ..Ecosystem::new("mix", "ex exs", get_mix_check) },
    Ecosystem {
        get_setup: get_bundler_setup,
        ..Ecosystem::new("bundle rails rake rspec", "rb", get_bundler_check)
    },
    Ecosystem {
        get_setup: get_composer_setup,
        ..Ecosystem::new("composer pest phpunit", "php", get_composer_check)
    },
    Ecosystem::new("deno", "js jsx mjs ts tsx mts", get_deno_check),
];

fn get_cargo_check(project: &ProjectFiles) -> Option<String> {
    if !project.has_file("Cargo.toml") {
        return None;
    }
    // A member's lock file is at the root of its workspace.
    let mut ancestors = project.directory.ancestors().map(|directory| project.join(directory));
    let workspace = ancestors.find(|root| !root.read_toml("Cargo.toml")["workspace"].is_null());
    let is_locked = project.has_file("Cargo.lock")
        || workspace.is_some_and(|workspace| workspace.has_file("Cargo.lock"));
    Some(format!("cargo test --workspace{}", if is_locked { " --locked" } else { "" }))
}

/// Returns the Go check. It lists each module of a workspace, because `./...` does not match other
/// modules.
fn get_go_check(project: &ProjectFiles) -> Option<String> {
    let patterns: Vec<_> = list_go_workspace_modules(project)
        .iter()
        .filter(|directory| has_go_package(&project.join(directory)))
        .map(|directory| match directory.as_str() {
            "" | "." => "./...".into(),
            directory => quote_for_shell(&format!("./{directory}/...")),
        })
        .collect();
    if patterns.is_empty() {
        return has_go_package(project).then(|| "go test ./...".into());
    }
    Some(format!("go test {}", patterns.join(" ")))
}

/// Returns whether `./...` matches a package of `module`. `go test` fails if it matches none.
fn has_go_package(module: &ProjectFiles) -> bool {
    let is_skipped = |path: &Path| {
        let name = get_file_name(path);
        name.starts_with('_')
            || contains_word("testdata vendor", &name)
            || !name.is_empty() && module.has_file(path.join("go.mod"))
    };
    module.has_file("go.mod")
        && module
            .contains_file(|path| has_extension(path, "go") && !path.ancestors().any(is_skipped))
}

fn list_go_workspace_modules(project: &ProjectFiles) -> Vec<String> {
    let text = project.read_text("go.work");
    text.lines()
        .filter(|line| !line.contains("=>") && !line.trim().starts_with("//"))
        .filter_map(|line| line.split_whitespace().find(|word| *word != "use"))
        .map(|word| word.trim_matches('"').trim_start_matches("./").trim_end_matches('/'))
        .filter(|path| !path.starts_with("..") && project.has_file(Path::new(path).join("go.mod")))
        .map(String::from)
        .collect()
}

/// Returns false if `root` has a `go.work`. A module below it is either in the root's check or
/// cannot be built.
fn is_standalone_go_module(root: &ProjectFiles, _subproject: &ProjectFiles) -> bool {
    !root.has_file("go.work")
}

/// Returns the Maven or Gradle check. The Gradle daemon is disabled, because slots would share it,
/// and it would be terminated with the check that started it.
fn get_jvm_check(project: &ProjectFiles) -> Option<String> {
    let get_program = |wrapper: &str, program: &str| {
        if !project.has_file(wrapper) {
            return program.to_owned();
        }
        let is_executable = which::which(project.directory.join(wrapper)).is_ok();
        if is_executable { format!("./{wrapper}") } else { format!("sh {wrapper}") }
    };
    if project.has_file("pom.xml") {
        return Some(format!("{} --batch-mode test", get_program("mvnw", "mvn")));
    }
    project
        .has_any_file("settings.gradle settings.gradle.kts build.gradle build.gradle.kts")
        .then(|| format!("{} --no-daemon test", get_program("gradlew", "gradle")))
}

/// Returns the .NET check. It names each solution or project file if there are several, because
/// `dotnet` then requires an argument.
fn get_dotnet_check(project: &ProjectFiles) -> Option<String> {
    let solutions = project.list_files(|path| has_extension(path, "sln slnx"));
    let projects = project.list_files(|path| has_extension(path, "csproj fsproj vbproj"));
    // `dotnet test` does not compile the projects that no test refers to.
    let format_command =
        |argument: &str| format!("dotnet build{argument} && dotnet test{argument}");
    if solutions.len() + projects.len() == 1 {
        return Some(format_command(""));
    }
    let files = if solutions.is_empty() { projects } else { solutions };
    let commands: Vec<_> = files
        .iter()
        .map(|path| format_command(&format!(" {}", quote_for_shell(&path.to_string_lossy()))))
        .collect();
    (!commands.is_empty()).then(|| commands.join(" && "))
}

/// Returns `swift build` for a package without tests, because `swift test` would fail.
fn get_swift_check(project: &ProjectFiles) -> Option<String> {
    let has_tests = project.read_text("Package.swift").contains("testTarget");
    project
        .has_file("Package.swift")
        .then(|| if has_tests { "swift test" } else { "swift build" }.into())
}

fn get_mix_check(project: &ProjectFiles) -> Option<String> {
    project.has_file("mix.exs").then(|| "mix test".into())
}

fn get_mix_setup(project: &ProjectFiles) -> Option<String> {
    (project.has_file("mix.exs") && (project.has_program)("mix")).then(|| "mix deps.get".into())
}

/// Returns `None` for a Gemfile without tests, which usually belongs to a documentation site or a
/// deployment tool.
fn get_bundler_check(project: &ProjectFiles) -> Option<String> {
    if !project.has_file("Gemfile") {
        return None;
    }
    let has_ruby_files =
        |directory| !project.find_files(directory, 4, |path| has_extension(path, "rb")).is_empty();
    let command = if has_ruby_files("spec") {
        "bundle exec rspec"
    } else if !has_ruby_files("test") {
        return None;
    } else if project.has_file("config/application.rb") {
        "bundle exec rails test"
    } else if project.has_file("Rakefile") {
        "bundle exec rake test"
    } else {
        r#"bundle exec ruby -Ilib -Itest -e 'Dir["test/**/{test_*,*_test}.rb"].each { |file| require "./#{file}" }'"#
    };
    Some(command.into())
}

fn get_bundler_setup(project: &ProjectFiles) -> Option<String> {
    if get_bundler_check(project).is_none() || !(project.has_program)("bundle") {
        return None;
    }
    let prefix = if project.has_file("Gemfile.lock") { "BUNDLE_FROZEN=true " } else { "" };
    Some(format!("{prefix}bundle install"))
}

fn get_composer_check(project: &ProjectFiles) -> Option<String> {
    let manifest = project.read_json("composer.json");
    let command = if !manifest["scripts"]["test"].is_null() {
        "composer --no-interaction test"
    } else if !manifest["require-dev"]["pestphp/pest"].is_null() {
        "vendor/bin/pest"
    } else if !manifest.is_null()
        && project.has_any_file("phpunit.xml phpunit.xml.dist phpunit.dist.xml")
    {
        "vendor/bin/phpunit"
    } else {
        return None;
    };
    Some(command.into())
}

fn get_composer_setup(project: &ProjectFiles) -> Option<String> {
    if get_composer_check(project).is_none() || !(project.has_program)("composer") {
        return None;
    }
    Some("composer install --no-interaction".into())
}

fn get_deno_check(project: &ProjectFiles) -> Option<String> {
    // Beside a tested npm package, `deno.json` usually only configures publishing.
    if !project.has_any_file("deno.json deno.jsonc") || node::get_check(project).is_some() {
        return None;
    }
    // Both files may contain comments.
    let text = project.read_text("deno.json") + &project.read_text("deno.jsonc");
    let json: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let config: serde_json::Value = serde_json::from_str(&json).unwrap_or_default();
    if !config["tasks"]["test"].is_null() {
        return Some("deno task test".into());
    }
    let flag = if project.has_file("deno.lock") { " --frozen" } else { "" };
    (!project.find_files("", 4, is_deno_test).is_empty())
        .then(|| format!("deno test --allow-all{flag}"))
}
