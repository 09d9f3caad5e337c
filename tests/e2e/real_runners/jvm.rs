//! Maven and Gradle.

use super::*;
use crate::real_toolchains::write_maven_project;

const CASES: [&str; 3] =
    ["Failed app.SumTest::adds", "Skipped app.SumTest::isSlow", "Passed app.TextTest::runs"];
const LOCATION: &str = "src/test/java/app/SumTest.java:2";

fn write_test_class(project: &TestProject, name: &str, methods: &str) {
    let source = format!("package app; import org.junit.*; public class {name} {{\n{methods}\n}}");
    project.write_file(&format!("src/test/java/app/{name}.java"), source);
}

fn create_project() -> TestProject {
    let project = TestProject::new("");
    let methods = "@Test public void adds() { Assert.assertEquals(1, 2); }
                   @Test @Ignore public void isSlow() {}";
    write_test_class(&project, "SumTest", methods);
    write_test_class(&project, "TextTest", "@Test public void runs() {}");
    project
}

#[test]
#[ignore = "needs scripts/test"]
fn maven_tolerates_failing_tests_on_request_but_not_a_crash() {
    const SCRIPT: &str = "mvn --batch-mode test";
    let project = create_project();
    write_maven_project(&project);
    run_continuing(&project, SCRIPT)
        .assert_exit_code(0)
        .assert_cases(&CASES)
        .assert_first_failure(LOCATION, "expected:<1> but was:<2>")
        .assert_explains_exit_code(false);
    run_selection(&project, SCRIPT, &["app.SumTest::adds"])
        .assert_exit_code(1)
        .assert_cases(&CASES[..2])
        .assert_explains_exit_code(true);

    write_test_class(&project, "TextTest", "@Test public void runs() { System.exit(3); }");
    run_continuing(&project, SCRIPT).assert_error_contains("Maven's test process did not finish");
}

#[test]
#[ignore = "needs scripts/test"]
fn gradle_reports_up_to_date_tests_again_and_its_other_failures_are_errors() {
    const SCRIPT: &str = "gradle --offline --no-daemon test";
    let project = create_project();
    let build = "apply plugin: 'java'
        def jars = files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar')
        dependencies { testImplementation jars }";
    project.write_file("build.gradle", build);
    run_continuing(&project, SCRIPT)
        .assert_exit_code(1)
        .assert_cases(&CASES)
        .assert_first_failure(LOCATION, "expected:<1> but was:<2>")
        .assert_explains_exit_code(true);

    for _ in 0..2 {
        run_default(&project, &format!("{SCRIPT} --tests '*TextTest'")).assert_cases(&CASES[2..]);
    }

    write_test_class(&project, "TextTest", "no Java");
    run_continuing(&project, SCRIPT).assert_error_contains(":compileTestJava");
}
