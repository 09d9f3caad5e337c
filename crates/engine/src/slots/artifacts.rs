//! Classifies the untracked files and directories that installs, builds and tests leave.

use std::path::Path;

use tickoff_util::text::contains_word;

use crate::detection::has_extension;

const DEPENDENCY_DIRECTORIES: &str = "node_modules bower_components .pnpm-store .yarn .venv venv \
    .tox .nox .eggs vendor deps .bundle Pods .dart_tool";
const CACHE_DIRECTORIES: &str = ".gradle .build _build .turbo .nx .stack-work dist-newstyle";
/// Files by which CMake, Ninja, Maven and MSBuild mark their build directories.
const BUILD_MARKERS: &str = "CMakeCache.txt build.ninja maven-status project.assets.json";
const OBJECT_EXTENSIONS: &str = "o a d lo la obj gch pch";
const BUILD_SCRIPT_NAMES: &str = "Makefile makefile GNUmakefile CMakeLists.txt meson.build \
    configure justfile Justfile pom.xml setup.py .gitignore";
const BUILD_SCRIPT_EXTENSIONS: &str = "sh mk cmake ac am gradle kts csproj props";

/// How long an untracked path stays valid, from the longest to the shortest.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum ArtifactKind {
    /// A cache whose tool validates every entry, as Cargo does, so that it is never stale.
    Cache,
    /// Installed packages, which are valid until a manifest changes.
    Dependencies,
    /// The output of a build tool that tracks every input, which a hand-written Makefile may not.
    /// It is valid until a file is deleted or a build script changes.
    BuildOutput,
    /// Any other path, which is valid only for the tree that it was generated from.
    Other,
}

/// Classifies the untracked absolute `path` by its name and the marker files in it.
pub fn classify_artifact(path: &Path) -> ArtifactKind {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !path.is_dir() {
        return ArtifactKind::Other;
    }
    // This precedes the test for a cache, because uv writes `CACHEDIR.TAG` into its environments.
    if contains_word(DEPENDENCY_DIRECTORIES, &name)
        || path.extension().is_some_and(|extension| extension == "egg-info")
        || path.join("pyvenv.cfg").exists()
    {
        return ArtifactKind::Dependencies;
    }
    // `__pycache__` must not match: if it outlived its sources, Python would import its parent
    // directory as an empty package.
    let has_cache_name =
        name.to_lowercase().ends_with("cache") || contains_word(CACHE_DIRECTORIES, &name);
    if has_cache_name || path.join("CACHEDIR.TAG").exists() {
        return ArtifactKind::Cache;
    }
    let is_gradle_output = name == "build"
        && ["build.gradle", "build.gradle.kts"]
            .iter()
            .any(|script| path.with_file_name(script).exists());
    if name == "target"
        || is_gradle_output
        || BUILD_MARKERS.split(' ').any(|marker| path.join(marker).exists())
    {
        return ArtifactKind::BuildOutput;
    }
    ArtifactKind::Other
}

/// Returns whether `path` holds the state of a build that skips unchanged sources.
pub fn is_incremental_build(path: &Path) -> bool {
    match classify_artifact(path) {
        ArtifactKind::Cache => !path.to_string_lossy().trim_end_matches('/').ends_with("cache"),
        kind => kind == ArtifactKind::BuildOutput,
    }
}

/// Returns whether a change to the tracked file at `path` can change a build's set of outputs.
pub fn is_build_script(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    contains_word(BUILD_SCRIPT_NAMES, &name)
        || has_extension(path, BUILD_SCRIPT_EXTENSIONS)
        || name.contains("config.")
}

/// Returns whether `path`, or a directory between it and `root`, is a tool's state. git lists the
/// contents of a directory that ignores itself, as `.pytest_cache` and uv's `.venv` do.
pub fn is_in_tool_state(root: &Path, path: &Path) -> bool {
    path.ancestors().any(|ancestor| ancestor != "" && is_tool_state(&root.join(ancestor)))
}

/// Returns whether a tool writes `path` for its own use, so that it is not an agent's edit.
pub fn is_tool_state(path: &Path) -> bool {
    const NAMES: &str = "__pycache__ .DS_Store .coverage .eslintcache .hypothesis \
        .next .nuxt .svelte-kit .nyc_output";
    const EXTENSIONS: &str = "pyc class tmp swp pid tsbuildinfo";
    matches!(classify_artifact(path), ArtifactKind::Cache | ArtifactKind::Dependencies)
        || contains_word(NAMES, &path.file_name().unwrap_or_default().to_string_lossy())
        || has_extension(path, EXTENSIONS)
        || has_extension(path, OBJECT_EXTENSIONS)
}
