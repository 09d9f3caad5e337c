//! Cargo enforces the layers between crates. These tests enforce the layers inside each crate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The path of a module below its crate's root, such as `["run", "task"]`.
type ModulePath = Vec<String>;

/// For each module, the modules with the same parent that it or its descendants refer to.
type DependencyGraph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

fn list_source_directories() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let crates = root.join("crates").read_dir().unwrap().map(|entry| entry.unwrap().path());
    crates.chain([root.to_owned()]).map(|package| package.join("src")).collect()
}

/// Returns the source text of each module in `directory`, which contains the children of `parent`.
/// Test modules are skipped.
fn read_modules(directory: &Path, parent: &[String]) -> BTreeMap<ModulePath, String> {
    let mut modules = BTreeMap::new();
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name.ends_with("tests") || name == "test_support" {
            continue;
        }
        let mut module = parent.to_vec();
        if !["lib", "main", "mod"].contains(&name) {
            module.push(name.to_owned());
        }
        if path.is_dir() {
            modules.extend(read_modules(&path, &module));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            modules.insert(module, std::fs::read_to_string(&path).unwrap());
        }
    }
    modules
}

/// Returns the `crate::` and `super::` paths in `source` as absolute paths. Comments and an inline
/// test module are skipped.
fn list_references(module: &[String], source: &str) -> Vec<ModulePath> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let words =
        lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)));
    let paths = words.filter(|word| word.starts_with("crate::") || word.starts_with("super::"));
    let resolve_path = |path: &str| {
        let mut resolved = module.to_vec();
        for segment in path.split("::") {
            match segment {
                "crate" => resolved.clear(),
                "super" => _ = resolved.pop(),
                name => resolved.push(name.to_owned()),
            }
        }
        resolved
    };
    paths.map(resolve_path).collect()
}

fn build_graph(modules: &BTreeMap<ModulePath, String>) -> DependencyGraph {
    let mut graph = DependencyGraph::new();
    for (module, source) in modules {
        for target in list_references(module, source) {
            let Some(depth) = module.iter().zip(&target).position(|(own, other)| own != other)
            else {
                continue;
            };
            graph.entry(module[..=depth].to_vec()).or_default().insert(target[..=depth].to_vec());
        }
    }
    graph
}

/// Removes modules without dependencies until none is left, and returns the remaining modules. Each
/// of them is in a cycle or depends on one.
fn find_cyclic_modules(mut graph: DependencyGraph) -> Vec<String> {
    loop {
        let modules: BTreeSet<_> = graph.keys().cloned().collect();
        graph.retain(|_, dependencies| !dependencies.is_disjoint(&modules));
        if graph.len() == modules.len() {
            return modules.iter().map(|module| module.join("::")).collect();
        }
    }
}

#[test]
fn no_sibling_modules_depend_on_each_other_in_a_cycle() {
    for directory in list_source_directories() {
        let graph = build_graph(&read_modules(&directory, &[]));
        assert!(!graph.is_empty(), "{} has no module references", directory.display());
        assert_eq!(find_cyclic_modules(graph), [""; 0], "in {}", directory.display());
    }
}

#[test]
fn a_cycle_through_a_descendant_is_detected() {
    let modules = [("a", "use crate::b::Item;"), ("b/child", "use super::super::a;"), ("c", "")];
    let modules = modules
        .map(|(path, source)| (path.split('/').map(String::from).collect(), source.to_owned()));
    assert_eq!(find_cyclic_modules(build_graph(&modules.into())), ["a", "b"]);
}

#[test]
fn the_core_crate_uses_no_file_process_environment_or_clock() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/core/src");
    for (module, source) in read_modules(&directory, &[]) {
        for api in ["std::fs", "std::process", "std::env", "::now()"] {
            assert!(!source.contains(api), "{} uses {api}", module.join("::"));
        }
    }
}
