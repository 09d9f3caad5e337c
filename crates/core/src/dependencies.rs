//! Lists the packages that a change adds to a manifest.
//!
//! JSON, TOML and XML manifests are parsed. Those that are programs (Gradle, Mix, Bundler and
//! SwiftPM) are searched for literal declarations, so a computed package name is missed.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use quick_xml::Reader;
use quick_xml::events::Event;
use regex::Regex;
use serde_json::Value;
use tickoff_util::text::compile_regex;

type PackageNames = BTreeSet<String>;
/// Returns `None` if the manifest is malformed.
type ManifestParser = fn(&str) -> Option<PackageNames>;

pub fn declares_dependencies(path: &Path) -> bool {
    select_parser(path).is_some()
}

/// Returns the packages that the manifest at `path` declares in `new_text` and not in `old_text`,
/// which is empty for a new file. A changed version is not an addition.
pub fn list_added_dependencies(path: &Path, old_text: &str, new_text: &str) -> Vec<String> {
    let Some(parser) = select_parser(path) else { return Vec::new() };
    let parse = |text: &str| parser(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    parse(new_text).difference(&parse(old_text)).cloned().collect()
}

fn select_parser(path: &Path) -> Option<ManifestParser> {
    let name = path.file_name()?.to_str()?;
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    let is_requirements = name.contains("requirements")
        || path.parent().is_some_and(|parent| parent.ends_with("requirements"));
    Some(match (name, extension) {
        ("package.json", _) => parse_package_json,
        ("composer.json", _) => parse_composer_json,
        ("deno.json" | "deno.jsonc", _) => parse_deno_json,
        ("Cargo.toml", _) => parse_cargo_toml,
        ("pyproject.toml", _) => parse_pyproject,
        ("Pipfile", _) => parse_pipfile,
        (_, "txt" | "in") if is_requirements => parse_requirements,
        ("go.mod", _) => parse_go_mod,
        ("pom.xml", _) => parse_pom,
        ("libs.versions.toml", _) => parse_version_catalog,
        ("build.gradle" | "build.gradle.kts", _) => parse_gradle_script,
        ("Directory.Packages.props", _) | (_, "csproj" | "fsproj" | "vbproj") => parse_msbuild,
        ("Package.swift", _) => parse_swift_package,
        ("mix.exs", _) => parse_mix_project,
        ("Gemfile", _) | (_, "gemspec") => parse_gemfile,
        _ => return None,
    })
}

fn iter_keys(table: &Value) -> impl Iterator<Item = &str> {
    table.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

fn iter_values(table: &Value) -> impl Iterator<Item = &Value> {
    table.as_object().into_iter().flatten().map(|(_, value)| value)
}

fn collect_keys(manifest: &Value, tables: &[&str]) -> PackageNames {
    tables.iter().flat_map(|&table| iter_keys(&manifest[table])).map(str::to_owned).collect()
}

fn parse_package_json(text: &str) -> Option<PackageNames> {
    let tables = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
    Some(collect_keys(&serde_json::from_str(text).ok()?, &tables))
}

fn parse_composer_json(text: &str) -> Option<PackageNames> {
    let mut names = collect_keys(&serde_json::from_str(text).ok()?, &["require", "require-dev"]);
    // The other keys are platform requirements, such as `php`.
    names.retain(|name| name.contains('/'));
    Some(names)
}

fn parse_deno_json(text: &str) -> Option<PackageNames> {
    let document = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let root = document.ok()?.value?;
    let imports = root.as_object()?.get_object("imports")?.properties.iter();
    let packages = imports.filter(|import| {
        import.value.as_string_lit().is_some_and(|specifier| specifier.value.contains(':'))
    });
    Some(packages.map(|import| import.name.as_str().to_owned()).collect())
}

fn parse_cargo_toml(text: &str) -> Option<PackageNames> {
    let manifest: Value = toml::from_str(text).ok()?;
    let mut names = PackageNames::new();
    for scope in
        [&manifest, &manifest["workspace"]].into_iter().chain(iter_values(&manifest["target"]))
    {
        for table in ["dependencies", "dev-dependencies", "build-dependencies"] {
            for (key, entry) in scope[table].as_object().into_iter().flatten() {
                names.insert(entry["package"].as_str().unwrap_or(key).to_owned());
            }
        }
    }
    Some(names)
}

fn parse_pyproject(text: &str) -> Option<PackageNames> {
    let manifest: Value = toml::from_str(text).ok()?;
    let (project, tool) = (&manifest["project"], &manifest["tool"]);
    let requirement_lists = [
        &project["dependencies"],
        &manifest["build-system"]["requires"],
        &tool["uv"]["dev-dependencies"],
    ]
    .into_iter()
    .chain(iter_values(&project["optional-dependencies"]))
    .chain(iter_values(&manifest["dependency-groups"]))
    .chain(iter_values(&tool["pdm"]["dev-dependencies"]));
    let requirements =
        requirement_lists.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    let poetry = &tool["poetry"];
    let poetry_tables = [&poetry["dependencies"], &poetry["dev-dependencies"]]
        .into_iter()
        .chain(iter_values(&poetry["group"]).map(|group| &group["dependencies"]));
    let poetry_names = poetry_tables.flat_map(iter_keys).filter(|&name| name != "python");
    Some(requirements.chain(poetry_names).filter_map(parse_requirement).collect())
}

fn parse_pipfile(text: &str) -> Option<PackageNames> {
    let names = collect_keys(&toml::from_str(text).ok()?, &["packages", "dev-packages"]);
    Some(names.iter().filter_map(|name| parse_requirement(name)).collect())
}

fn parse_requirements(text: &str) -> Option<PackageNames> {
    Some(text.lines().filter_map(parse_requirement).collect())
}

/// Returns the normalized name of a Python requirement, or its URL if it has no name. Returns
/// `None` for a comment, an option or a local path.
fn parse_requirement(requirement: &str) -> Option<String> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"^[a-z+]+://[^ #]+|^[A-Za-z0-9][A-Za-z0-9._-]*"));
    let name = NAME.find(requirement.trim().trim_start_matches("-e "))?.as_str();
    Some(match name.split_once("://") {
        // The user information of a URL can be a token.
        Some((_, address)) => match address.split_once('@') {
            Some((user, rest)) if !user.contains('/') => rest.to_owned(),
            _ => address.to_owned(),
        },
        None => name.to_ascii_lowercase().replace(['_', '.'], "-"),
    })
}

fn parse_go_mod(text: &str) -> Option<PackageNames> {
    let mut names = PackageNames::new();
    let mut is_in_require_block = false;
    for line in text.lines().filter(|line| !line.contains("// indirect")) {
        let code = line.split("//").next().unwrap_or_default();
        match code.split_whitespace().collect::<Vec<_>>()[..] {
            ["require", "("] => is_in_require_block = true,
            [")"] => is_in_require_block = false,
            ["require", module, _version] => _ = names.insert(module.to_owned()),
            [module, _version] if is_in_require_block => _ = names.insert(module.to_owned()),
            _ => {}
        }
    }
    Some(names)
}

fn parse_pom(text: &str) -> Option<PackageNames> {
    let mut reader = Reader::from_str(text);
    let mut names = PackageNames::new();
    let mut open_elements: Vec<String> = Vec::new();
    let (mut group, mut artifact) = (String::new(), String::new());
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => open_elements.push(element.local_name().as_ref().to_owned()),
            Event::Text(content) => {
                if let [.., parent, element] = &open_elements[..]
                    && parent == "dependency"
                {
                    match element.as_str() {
                        "groupId" => content.trim().clone_into(&mut group),
                        "artifactId" => content.trim().clone_into(&mut artifact),
                        _ => {}
                    }
                }
            }
            Event::End(_) => {
                let is_dependency = open_elements.pop()? == "dependency";
                names.extend(is_dependency.then(|| format!("{group}:{artifact}")));
            }
            Event::Eof => return Some(names),
            _ => {}
        }
    }
}

fn parse_msbuild(text: &str) -> Option<PackageNames> {
    let mut reader = Reader::from_str(text);
    let mut names = PackageNames::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) | Event::Empty(element)
                if matches!(
                    element.local_name().as_ref(),
                    "PackageReference" | "PackageVersion"
                ) =>
            {
                let attribute = element.try_get_attribute("Include").ok()?;
                names.extend(attribute.map(|attribute| attribute.value.into_owned()));
            }
            Event::Eof => return Some(names),
            _ => {}
        }
    }
}

fn parse_version_catalog(text: &str) -> Option<PackageNames> {
    let catalog: Value = toml::from_str(text).ok()?;
    let get_module = |library: &Value| {
        let Some(coordinates) = library.as_str().or(library["module"].as_str()) else {
            return Some(format!("{}:{}", library["group"].as_str()?, library["name"].as_str()?));
        };
        Some(coordinates.split(':').take(2).collect::<Vec<_>>().join(":"))
    };
    Some(iter_values(&catalog["libraries"]).filter_map(get_module).collect())
}

fn parse_gradle_script(text: &str) -> Option<PackageNames> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r#"(?m)^[ \t]*[A-Za-z]+[ (]+(?:platform\()?["']([A-Za-z0-9._-]+:[A-Za-z0-9._-]+)"#,
        )
    });
    Some(collect_captures(&DECLARATION, text))
}

fn parse_swift_package(text: &str) -> Option<PackageNames> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r#"(?m)^[^/\n]*\.package\([^)]*?(?:url|id): *"(?:[a-z]+://(?:[^/@"]*@)?)?([^"]+)""#,
        )
    });
    Some(collect_captures(&DECLARATION, text))
}

fn parse_mix_project(text: &str) -> Option<PackageNames> {
    static DECLARATION: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"\{:([a-z0-9_]+), *(?:"[~<>=0-9]|git:|github:|path:)"#));
    Some(collect_captures(&DECLARATION, text))
}

fn parse_gemfile(text: &str) -> Option<PackageNames> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r#"(?m)^[ \t]*(?:gem|[a-z_]+\.add_[a-z_]*dependency)[ (]+["']([^"']+)["']"#)
    });
    Some(collect_captures(&DECLARATION, text))
}

fn collect_captures(pattern: &Regex, text: &str) -> PackageNames {
    pattern.captures_iter(text).map(|captures| captures[1].to_owned()).collect()
}
