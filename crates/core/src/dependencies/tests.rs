use std::path::Path;

use super::{declares_dependencies, list_added_dependencies};

#[test]
fn packages_of_every_ecosystem_are_listed() {
    let cases = [
        (
            "web/package.json",
            r#"{"dependencies":{"zod":"3"},"devDependencies":{"@types/node":"1"},"scripts":{"a":"b"}}"#,
            "@types/node zod",
        ),
        ("composer.json", r#"{"require":{"php":"8","monolog/monolog":"3"}}"#, "monolog/monolog"),
        (
            "deno.jsonc",
            "// Imports.\n{\"imports\":{\"@std/path\":\"jsr:@std/path\",\"~/\":\"./src/\"}}",
            "@std/path",
        ),
        (
            "Cargo.toml",
            "[dependencies]\nalias = { package = 'real' }\n[target.'cfg(unix)'.dev-dependencies]\nlibc = '0.2'\n[workspace.dependencies]\nserde = '1'",
            "libc real serde",
        ),
        (
            "pyproject.toml",
            "[project]\ndependencies = ['Typing_Extensions>=4']\n[dependency-groups]\ndev = ['pytest[x]', {include-group = 'a'}]\n[tool.poetry.dependencies]\npython = '3'\nrich = '1'",
            "pytest rich typing-extensions",
        ),
        ("Pipfile", "[packages]\nFlask = '*'", "flask"),
        (
            "requirements/dev.txt",
            "# Tools\n-r base.txt\nruff==1\n-e .\ngit+https://user:token@example.com/a.git",
            "example.com/a.git ruff",
        ),
        (
            "go.mod",
            "module a\ngo 1.22\nrequire b.io/one v1.0.0\nrequire (\n\tb.io/two v1.0.0\n\tb.io/three v1.0.0 // indirect\n)\nexclude (\n\tb.io/four v1.0.0\n)",
            "b.io/one b.io/two",
        ),
        (
            "pom.xml",
            "<project><groupId>own</groupId><dependency><groupId>g</groupId><artifactId>a</artifactId><exclusion><groupId>x</groupId></exclusion></dependency></project>",
            "g:a",
        ),
        (
            "build.gradle.kts",
            "dependencies {\n  implementation(\"g:a:1\")\n  testImplementation 'g:b:2'\n  // api(\"g:c:3\")\n}",
            "g:a g:b",
        ),
        (
            "gradle/libs.versions.toml",
            "[libraries]\na = 'g:a:1'\nb = { module = 'g:b' }\nc = { group = 'g', name = 'c' }",
            "g:a g:b g:c",
        ),
        (
            "App.csproj",
            r#"<Project><PackageReference Include="Dapper" Version="2" /></Project>"#,
            "Dapper",
        ),
        (
            "Package.swift",
            "  .package(url: \"https://example.com/log.git\", from: \"1.0.0\"),\n  // .package(url: \"b\")",
            "example.com/log.git",
        ),
        ("mix.exs", r#"[{:jason, "~> 1.4"}, {:plug, github: "a/b"}, {:ok, value}]"#, "jason plug"),
        ("Gemfile", "gem 'rails', '~> 7'\n# gem 'old'\n", "rails"),
        ("a.gemspec", "  spec.add_runtime_dependency \"rack\"\n", "rack"),
    ];
    for (path, text, expected) in cases {
        assert_eq!(
            list_added_dependencies(Path::new(path), "", text).join(" "),
            expected,
            "{path}"
        );
    }
}

#[test]
fn upgraded_moved_and_removed_packages_are_not_new() {
    let old = r#"{"dependencies":{"a":"1","b":"1","c":"1"}}"#;
    let new = r#"{"dependencies":{"a":"2","d":"1"},"devDependencies":{"b":"1"}}"#;
    assert_eq!(list_added_dependencies(Path::new("package.json"), old, new), ["d"]);
}

#[test]
fn malformed_manifests_and_lock_files_add_nothing() {
    for path in ["package.json", "Cargo.toml", "pom.xml", "deno.json", "App.csproj"] {
        for text in ["[1", "[]", "</a>"] {
            assert!(list_added_dependencies(Path::new(path), "", text).is_empty(), "{path}");
        }
    }
    assert!(!declares_dependencies(Path::new("package-lock.json")));
}
