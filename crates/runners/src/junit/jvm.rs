//! Locates the reports of Maven and Gradle, and configures both through their variables.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use walkdir::WalkDir;

use super::file_snapshot::{FileSnapshot, SKIPPED_DIRECTORIES};
use crate::environment::get_variable;
use crate::settings::RecordSettings;
use crate::source_location::SourceLocation;
use tickoff_core::testing::{TestCase, TestId};
use tickoff_sys::fs;
use tickoff_sys::process::SpawnContext;
use tickoff_util::text::{compile_regex, contains_word, truncate_line};

const BUILD_FILES: &str =
    "pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts";
/// Bounds the cost of the search in a project that has no build file.
const MAX_BUILD_FILE_DEPTH: usize = 3;
const REPORT_GLOB: &str =
    "**/{target/surefire-reports,target/failsafe-reports,build/test-results/*}/TEST-*.xml";
const OUTPUT_DIRECTORIES: [&str; 2] = ["target", "build"];
const TEST_SOURCE_DIRECTORIES: [&str; 4] =
    ["src/test/java", "src/test/kotlin", "src/test/groovy", "src/test/scala"];
/// A larger selection runs all tests, because the size of a variable is limited.
const MAX_SELECTED_CLASS_COUNT: usize = 200;
const MAX_CAUSE_CHARACTERS: usize = 300;

pub struct JvmReports {
    project_root: PathBuf,
    snapshot: FileSnapshot,
}

impl JvmReports {
    /// Returns `None` if the project uses neither Maven nor Gradle.
    pub fn prepare(project_root: &Path) -> Result<Option<Self>> {
        if !has_build_file(project_root) {
            return Ok(None);
        }
        let snapshot = FileSnapshot::take(project_root, REPORT_GLOB)?;
        invalidate_gradle_results(&snapshot);
        Ok(Some(Self { project_root: project_root.to_owned(), snapshot }))
    }

    /// Omits the reports inside another output directory, which belong to builds that tests ran.
    pub fn list_fresh_files(&self) -> Vec<PathBuf> {
        let mut files = self.snapshot.list_fresh_files();
        files.retain(|path| {
            let names = path.strip_prefix(&self.project_root).unwrap_or(path).iter();
            names.filter(|name| OUTPUT_DIRECTORIES.iter().any(|output| name == output)).count() == 1
        });
        files
    }
}

/// Gradle skips a test task whose outputs are up to date, and its tests would seem to have vanished.
/// Without its internal results in `binary`, it runs the task or restores it from its cache.
fn invalidate_gradle_results(snapshot: &FileSnapshot) {
    let reports = snapshot.list_previous_files().filter(|path| !is_maven_report(path));
    for directory in reports.filter_map(Path::parent).collect::<BTreeSet<_>>() {
        // `build/tmp` distinguishes Gradle's own output from a copy that is test data.
        if directory.join("../../tmp").is_dir() {
            _ = fs::remove_path(&directory.join("binary"));
        }
    }
}

fn has_build_file(project_root: &Path) -> bool {
    let entries = WalkDir::new(project_root).max_depth(MAX_BUILD_FILE_DEPTH).into_iter();
    let entries = entries.filter_entry(|entry| {
        let mut skipped_names = SKIPPED_DIRECTORIES.iter().chain(&OUTPUT_DIRECTORIES);
        entry.depth() == 0 || !skipped_names.any(|name| entry.file_name() == *name)
    });
    entries.flatten().any(|entry| contains_word(BUILD_FILES, &entry.file_name().to_string_lossy()))
}

pub fn is_maven_report(path: &Path) -> bool {
    path.parent().is_some_and(|parent| {
        parent.ends_with("surefire-reports") || parent.ends_with("failsafe-reports")
    })
}

/// Applies `settings` through system properties. Unlike a shim, these reach `mvnw` and `gradlew`.
pub fn extend_environment(settings: &RecordSettings, context: &mut SpawnContext) {
    let mut append_option = |name, option: &str| {
        let mut value = get_variable(context, name).unwrap_or_default();
        value.extend([" ", option].map(OsStr::new));
        context.env.push((name, Some(value)));
    };
    if settings.continues_after_failures {
        append_option("MAVEN_OPTS", "-Dmaven.test.failure.ignore=true");
        append_option("GRADLE_OPTS", "-Dorg.gradle.continue=true");
    }
    if let Some(classes) = settings.selection.as_deref().and_then(format_class_list) {
        append_option("MAVEN_OPTS", &format!("-Dtest={classes}"));
        append_option(
            "MAVEN_OPTS",
            "-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false",
        );
    }
}

/// Returns Surefire's patterns for the classes in `selection`, or `None` to run all tests.
pub(super) fn format_class_list(selection: &[TestId]) -> Option<String> {
    // `-Dtest` overrides Surefire's includes, so it must not name an integration test.
    static UNIT_TEST_CLASS: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"^((?:[a-z][a-z0-9_]*\.)*(?:Test[0-9A-Za-z_]*|[0-9A-Za-z_]*(?:Test|Tests|TestCase)))$",
        )
    });
    let is_selectable =
        |id: &TestId| UNIT_TEST_CLASS.is_match(&id.suite) && !id.suite.ends_with("IT");
    let classes: BTreeSet<_> = selection.iter().map(|id| id.suite.as_str()).collect();
    let has_valid_size = (1..=MAX_SELECTED_CLASS_COUNT).contains(&classes.len());
    (has_valid_size && selection.iter().all(is_selectable))
        .then(|| Vec::from_iter(classes).join(","))
}

/// Returns the failures in `log` that leave no trace in the reports or in the exit code.
pub fn find_build_errors(log: &str) -> Vec<String> {
    let mut errors = Vec::new();
    // Before version 3, Surefire ignores a crash or a timeout together with the failing tests.
    if ["SurefireBooterForkException", "There was a timeout"].iter().any(|text| log.contains(text))
    {
        errors.push("Maven's test process did not finish".into());
    }
    // Gradle has one exit code for all failures, and describes each in a paragraph.
    let sections = log.split("* What went wrong:").skip(1);
    let causes = sections.filter_map(|section| section.split("* Try:").next());
    let other_causes = causes.filter(|cause| !cause.contains("There were failing tests"));
    errors.extend(
        other_causes
            .map(|cause| format!("Gradle failed: {}", truncate_line(cause, MAX_CAUSE_CHARACTERS))),
    );
    errors
}

/// Finds the test's own class in its stack trace, and returns that frame's location.
pub fn find_stack_location(
    case: &TestCase,
    report_path: &Path,
    project_root: &Path,
) -> Option<String> {
    let class_name = case.id.suite.split('$').next()?;
    let frame = case.message.lines().find_map(|line| {
        let (method, position) =
            line.trim().strip_prefix("at ")?.strip_suffix(')')?.rsplit_once('(')?;
        // Since Java 9, the class loader and the module may precede the class.
        let member = method.rsplit('/').next()?.strip_prefix(class_name)?;
        member.starts_with(['.', '$']).then_some(position)
    })?;
    let (file_name, line_number) = frame.split_once(':')?;
    let package = class_name.rsplit_once('.').map_or("", |(package, _)| package).replace('.', "/");
    TEST_SOURCE_DIRECTORIES.iter().find_map(|directory| {
        let path = format!("{directory}/{package}/{file_name}");
        SourceLocation::parse(&path, line_number)?.resolve(report_path.parent()?, project_root)
    })
}
