"""Cases for the options that affect how work is checked and merged."""

from functools import partial

from case import Case
from fixture import Environment, generate_task_ids
from report import Metrics
from repos import create_repo_with_files
from runners import TICKOFF, build_markdown_files

UNITTEST = "python3 -B -S -m unittest"
ADD_TEST = """
echo 'VALUE = 1' >feature.py
printf '%s\\n' 'import unittest, feature' 'class Test(unittest.TestCase):' \\
  '    def test_value(self): self.assertEqual(feature.VALUE, 1)' >test_feature.py
"""
EDIT_ALL_TESTS = "sed -i 's/= 1$/= 2/; s/, 1)$/, 2)/' value.py test_value.py"
EDIT_ONE_TEST = """
sed -i 's/^OTHER = 1$/OTHER = 2/' value.py
sed -i 's/OTHER, 1)$/OTHER, 2)/' test_value.py
"""
ADD_CHANGELOG_ENTRY = 'echo "- Add $TICKOFF_TASK_ID" >>CHANGELOG.md'
# The first agent's work fails the check. The stub's arguments name its model.
FAIL_UNTIL_ESCALATED = "case $* in *opus*) rm -f fault ;; *) echo x >fault ;; esac"
DOCTOR_AGENT = """#!/bin/sh
case $* in
  --version) echo 2.1.358 ;;
  auth*) echo '{"loggedIn":true,"authMethod":"claude.ai"}' ;;
  *) echo '{"response":{"response":{"current_permission_mode":"auto"}}}' ;;
esac
"""


def measure_options(options: str, work: str, expected_output: str, count: int) -> Metrics:
    tasks = generate_task_ids(count)
    files = build_markdown_files(tasks) | {"CHANGELOG.md": "# Changelog\n\n- Start\n"}
    with Environment(create_repo_with_files(10), files) as environment:
        environment.install_shell_agent(work)
        seconds = environment.time_command(f"{TICKOFF} {options}", expected_output)
        environment.verify_tasks(tasks)
    return {"s": seconds}


def measure_junit_report(count: int) -> Metrics:
    """Every tenth test fails, on the base too."""
    test_cases = "".join(
        f'<testcase classname="Suite{n // 50}" name="test{n}">'
        f"{'' if n % 10 else '<failure>Expected 1</failure>'}</testcase>\n"
        for n in range(count)
    )
    tasks = generate_task_ids(2)
    files = build_markdown_files(tasks) | {"results.txt": f"<testsuite>{test_cases}</testsuite>"}
    with Environment(create_repo_with_files(10), files) as environment:
        options = "--check 'cp results.txt junit.xml' --check-report junit.xml"
        seconds = environment.time_command(f"{TICKOFF} {options}", "known failure")
        environment.verify_tasks(tasks)
    return {"s": seconds}


def measure_unittest(options: str, work: str, expected_output: str, count: int) -> Metrics:
    module = "import unittest, value\n\n\nclass Test(unittest.TestCase):\n" + "".join(
        f"    def test_{n}(self):\n        self.assertEqual(value.VALUE, 1)\n" for n in range(count)
    )
    module += "    def test_other(self):\n        self.assertEqual(value.OTHER, 1)\n"
    sources = {"value.py": "VALUE = 1\nOTHER = 1\n", "test_value.py": module}
    files = build_markdown_files(["T01"]) | sources
    with Environment(create_repo_with_files(10), files) as environment:
        environment.install_shell_agent(work)
        environment.set_query_response("VERDICT: approve")
        command = f"{TICKOFF} --check '{UNITTEST}' {options}"
        seconds = environment.time_command(command, expected_output)
        environment.verify_tasks(["T01"])
        return {"s": seconds, "the check alone": environment.time_command(UNITTEST, "OK")}


def measure_sandbox(count: int) -> Metrics:
    metrics = {}
    tasks = generate_task_ids(3)
    for name, option in [("s", "--sandbox"), ("the same without --sandbox", "")]:
        with Environment(create_repo_with_files(count), build_markdown_files(tasks)) as environment:
            metrics[name] = environment.time_command(f"{TICKOFF} --check true {option}")
            environment.verify_tasks(tasks)
    return metrics


def measure_doctor(count: int) -> Metrics:
    with Environment(create_repo_with_files(count), build_markdown_files(["T01"])) as environment:
        environment.install_program("claude", DOCTOR_AGENT)
        return {
            "s": environment.time_command("tickoff doctor plan.md --check true"),
            "init": environment.time_command("tickoff init", "Wrote"),
        }


CASES = [
    *(
        Case(f"checks: {name}", 3, "tasks", partial(measure_options, options, work, output))
        for name, options, work, output in [
            ("speculative starts", "--check true --order auto", "", "Landed"),
            ("`--check-batch 4`", "--check true --check-batch 4 -j 4 --order free", "", "Landed"),
            (
                "conflicts in a changelog",
                "--no-check -j 4 --order free",
                ADD_CHANGELOG_ENTRY,
                "Landed",
            ),
            (
                "`--escalate`",
                "--check 'test ! -e fault' --order file --repairs 0 --escalate opus",
                FAIL_UNTIL_ESCALATED,
                "escalat",
            ),
        ]
    ),
    Case("checks: `--check-report` with known failures", 2000, "tests", measure_junit_report),
    Case(
        "checks: `--require-tests`",
        200,
        "tests",
        partial(measure_unittest, "--require-tests", ADD_TEST, " proved"),
    ),
    *(
        Case(
            f"checks: a review of {name}",
            200,
            "tests",
            partial(measure_unittest, "", work, "review"),
        )
        for name, work in [
            ("one edited test", EDIT_ONE_TEST),
            ("edits to all tests", EDIT_ALL_TESTS),
        ]
    ),
    Case("checks: 3 tasks with `--sandbox`", 500, "files", measure_sandbox),
    Case("checks: `doctor`", 1000, "files", measure_doctor),
]
