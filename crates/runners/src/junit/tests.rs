use std::path::Path;

use proptest::prelude::*;
use quick_xml::escape::escape;

use super::JunitCollector;
use super::jvm::{find_build_errors, format_class_list};
use super::parser::parse_report;
use crate::error::ReportError;
use crate::limits::ReadBudget;
use crate::settings::RecordSettings;
use crate::test_support::*;
use tickoff_core::testing::{TestId, TestReport, TestStatus};

const SUREFIRE_REPORT: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="app.AppTest" tests="4" errors="0" skipped="1" failures="1">
  <properties><property name="java.version" value="17"/></properties>
  <testcase name="adds" classname="app.AppTest">
    <failure message="expected:&lt;1&gt;" type="AssertionError">AssertionError: expected:&lt;1&gt;
	at org.junit.Assert.fail(Assert.java:89)
	at app//app.AppTest.lambda$adds$0(AppTest.java:7)</failure>
    <rerunFailure message="again"><stackTrace>again</stackTrace></rerunFailure>
    <system-out><![CDATA[<testcase name="printed"/>]]></system-out>
  </testcase>
  <testcase name="connects" classname="app.AppTest"><flakyError message="refused"/></testcase>
  <testcase name="slow" classname="app.AppTest"><skipped/></testcase>
</testsuite>"#;

fn list_results(xml: &str) -> Vec<String> {
    format_results(&parse_report(xml.as_bytes()).unwrap())
}

fn format_suite(cases: &str) -> String {
    format!("<testsuite name='s'>{cases}</testsuite>")
}

#[test]
fn reruns_and_captured_output_are_not_results() {
    assert_eq!(
        list_results(SUREFIRE_REPORT),
        ["Failed app.AppTest::adds", "Passed app.AppTest::connects", "Skipped app.AppTest::slow"]
    );
}

#[test]
fn the_dialects_of_common_writers_are_read() {
    for (cases, expected) in [
        ("<testsuite name='t'><testcase name='a'/></testsuite>", "Passed s > t::a"),
        ("<testcase name='a' file='a_spec.rb'><error/></testcase>", "Failed a_spec.rb::a"),
        ("<testcase name='a' status='notrun'/>", "Skipped s::a"),
        ("<testcase name='a' status='fail'/>", "Failed s::a"),
        ("<testcase name='a'><failure/><skipped/></testcase>", "Failed s::a"),
        ("<testcase name='a'><skipped/><error/></testcase>", "Failed s::a"),
        ("<testcase name='a'><skipped type='todo'/><failure/></testcase>", "Skipped s::a"),
        ("<j:testcase xmlns:j='j' name='a&#233;&amp;'/>", "Passed s::aé&"),
        ("<testcase name='a &nbsp;'/>", "Passed s::a &nbsp;"),
        ("<testcase name='a'><properties><error/></properties></testcase>", "Passed s::a"),
    ] {
        let xml = format!("<!DOCTYPE testsuites><testsuites>{}</testsuites>", format_suite(cases));
        assert_eq!(list_results(&xml), [expected], "{cases}");
    }
}

#[test]
fn a_failure_has_its_message_and_location() {
    let case = "<testcase name='a' file='a.py' line='3'>\
                <failure message='1 != 2'>&#27;&#0;&x;<![CDATA[<trace>]]></failure></testcase>";
    let case = parse_report(format_suite(case).as_bytes()).unwrap().cases.remove(0);
    assert_eq!(case.message, "1 != 2\n\x1b&#0;&x;<trace>");
    assert_eq!(case.location.unwrap(), "a.py:3");
}

#[test]
fn a_failure_outside_a_test_is_an_error() {
    for (content, expected) in [
        ("<error message='no database'/>", "the suite s failed: no database"),
        (
            "<testcase name='a'><error message='collection failure'/></testcase>",
            "s::a did not run: collection failure",
        ),
        ("<testsuite errors='1'/>", "a JUnit report counts failures, but names no failing test"),
    ] {
        assert_eq!(parse_report(format_suite(content).as_bytes()).unwrap().errors, [expected]);
    }
}

#[test]
fn byte_order_marks_and_declared_encodings_are_decoded() {
    let format_document = |encoding| {
        format!(
            "<?xml version='1.0' encoding='{encoding}'?>{}",
            format_suite("<testcase name='é'/>")
        )
    };
    let with_bom = format!("\u{feff}{}", format_document("UTF-16"));
    for bytes in [
        with_bom.clone().into_bytes(),
        with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format_document("UTF-16").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format_document("UTF-16").into_bytes(),
        encoding_rs::WINDOWS_1252.encode(&format_document("ISO-8859-1")).0.into_owned(),
    ] {
        assert_eq!(format_results(&parse_report(&bytes).unwrap()), ["Passed s::é"]);
    }
}

#[test]
fn malformed_documents_are_rejected_with_their_cause() {
    for (xml, expected) in [
        ("", "the file has no <testsuites> or <testsuite> element"),
        ("{\"tests\": 1}", "the file has no <testsuites> or <testsuite> element"),
        ("<coverage/>", "line 1: expected <testsuites> or <testsuite>, found <coverage>"),
        ("<testsuite>\n<testcase>\n</testsuite>", "invalid JUnit XML at line 3"),
        ("<testsuite><testcase name=a/></testsuite>", "invalid JUnit XML at line 1"),
        ("<!DOCTYPE t [<!ENTITY a 'b'>]><testsuite/>", "entity declarations are not supported"),
        (&"<testsuite>".repeat(100_000), "elements are nested more than 100 deep"),
    ] {
        let cause = format!("{:#}", parse_report(xml.as_bytes()).unwrap_err());
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn every_truncated_document_is_rejected() {
    for length in 0..SUREFIRE_REPORT.len() {
        assert!(parse_report(&SUREFIRE_REPORT.as_bytes()[..length]).is_err(), "{length}");
    }
}

#[test]
fn a_large_document_is_parsed() {
    let xml = format_suite(&"<testcase name='a'><failure>b</failure></testcase>".repeat(50_000));
    assert_eq!(parse_report(xml.as_bytes()).unwrap().cases.len(), 50_000);
}

#[test]
fn maven_selects_only_plain_unit_test_classes() {
    for (suites, expected) in [
        ("b.BTest a.TestA b.BTest", Some("a.TestA,b.BTest")),
        ("a.ATest a.TestServerIT", None),
        ("a.ATest$Nested", None),
        ("-Dx=ATest", None),
        ("", None),
    ] {
        let ids =
            split_arguments(suites).into_iter().map(|suite| TestId { suite, name: "a".into() });
        assert_eq!(format_class_list(&Vec::from_iter(ids)).as_deref(), expected, "{suites}");
    }
}

#[test]
fn gradle_failures_other_than_failing_tests_are_errors() {
    let log = "* What went wrong:\nExecution failed for task ':a:test'.\n> There were failing tests.\n\
               * Try:\n* What went wrong:\nExecution failed for task ':b:compileJava'.\n* Try:\n> --scan";
    assert_eq!(
        find_build_errors(log),
        ["Gradle failed: Execution failed for task ':b:compileJava'."]
    );
}

fn write_files(root: &Path, paths: &str, content: &str) {
    for path in paths.split_whitespace().map(|path| root.join(path)) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
}

/// Collects the reports of a command that writes `content` to `fresh_paths`.
fn collect_reports(
    globs: &str,
    stale_paths: &str,
    (fresh_paths, content): (&str, &str),
    has_command_passed: bool,
) -> Result<Vec<TestReport>, ReportError> {
    let directory = tempfile::tempdir().unwrap();
    let project_root = directory.path().canonicalize().unwrap();
    write_files(&project_root, stale_paths, "<testsuite/>");
    let settings = RecordSettings { project_root, ..RecordSettings::default() };
    let collector = JunitCollector::prepare(&split_arguments(globs), &settings).unwrap();
    write_files(&settings.project_root, fresh_paths, content);
    collector.collect(has_command_passed, Path::new("missing.log"), &mut ReadBudget::default())
}

#[test]
fn only_fresh_matching_files_are_read_and_each_once() {
    for (globs, stale_paths, fresh_paths, expected_count) in [
        ("out/*.xml", "out/a.xml out/b.xml", "out/b.xml out/c.xml out/d/e.xml", 2),
        ("./a.xml **/a.xml", "", "a.xml b/a.xml node_modules/a.xml", 2),
        ("a.xml", "a.xml", "", 0),
        ("", "", "target/surefire-reports/TEST-A.xml", 0),
        (
            "",
            "a/pom.xml",
            "a/target/failsafe-reports/TEST-A.xml a/target/it/target/surefire-reports/TEST-A.xml",
            1,
        ),
        ("", "settings.gradle", "a/build/test-results/test/TEST-A.xml", 1),
    ] {
        let reports = collect_reports(globs, stale_paths, (fresh_paths, SUREFIRE_REPORT), false);
        assert_eq!(reports.unwrap().len(), expected_count, "{fresh_paths}");
    }
}

#[test]
fn a_passing_command_must_write_a_file_for_each_glob() {
    let error =
        collect_reports("a.xml b.xml", "b.xml", ("a.xml", SUREFIRE_REPORT), true).unwrap_err();
    assert_eq!(error.path, Path::new("b.xml"));
}

#[test]
fn a_jvm_failure_is_located_in_its_test_class() {
    let stale_paths = "pom.xml a/src/test/java/app/AppTest.java";
    let fresh_file = ("a/target/surefire-reports/TEST-A.xml", SUREFIRE_REPORT);
    let report = collect_reports("", stale_paths, fresh_file, false).unwrap().remove(0);
    assert_eq!(report.cases[0].location.as_deref(), Some("a/src/test/java/app/AppTest.java:7"));
    assert!(report.explains_exit_code);
}

#[test]
fn a_repeated_name_is_a_retry_only_if_the_command_passed() {
    let xml = format_suite("<testcase name='a'><failure/></testcase><testcase name='a'/>");
    for (has_command_passed, expected) in
        [(true, &["Passed s::a"][..]), (false, &["Failed s::a", "Passed s::a"])]
    {
        let reports = collect_reports("a.xml", "", ("a.xml", &xml), has_command_passed).unwrap();
        assert_eq!(format_results(&reports[0]), expected);
    }
}

proptest! {
    #![proptest_config(build_fuzz_config())]

    #[test]
    fn written_cases_are_read_back(cases in prop::collection::vec(("[ -~é日]{0,12}", generate_status()), 0..6)) {
        let elements = cases.iter().map(|(name, status)| {
            let name = escape(name);
            let child = match status {
                TestStatus::Passed => format!("<system-out>{name}</system-out>"),
                TestStatus::Failed => format!("<failure message='{name}'>{name}</failure>"),
                TestStatus::Skipped => "<skipped/>".into(),
            };
            format!("<testcase name='{name}'>{child}</testcase>")
        });
        let expected = cases.iter().map(|(name, status)| format!("{status:?} s::{name}"));
        prop_assert_eq!(list_results(&format_suite(&String::from_iter(elements))), Vec::from_iter(expected));
    }

    #[test]
    fn a_corrupted_document_that_counts_failures_never_passes(xml in generate_mutations(SUREFIRE_REPORT.into())) {
        if let Ok(report) = parse_report(&[b"<testsuites failures='1'>", &xml[..], b"</testsuites>"].concat()) {
            prop_assert!(!report.errors.is_empty() || report.iter_with_status(TestStatus::Failed).next().is_some());
        }
    }
}
