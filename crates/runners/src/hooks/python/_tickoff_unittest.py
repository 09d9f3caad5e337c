"""Records the results of `TextTestRunner`, which `python -m unittest` and Django use."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from _tickoff_record import Record

# The module of the placeholder tests for a module that fails to import or skips itself.
LOADER_MODULE = "unittest.loader"
FRAME_PATTERN = re.compile(r'^  File "(.+)", line (\d+).*\n(?:    .*\n)*', re.MULTILINE)


def instrument(main_module: Any) -> None:
    """Wraps the runner, and the methods of `unittest.main` that load the tests and exit."""
    runner_class = main_module.runner.TextTestRunner
    run, run_tests = runner_class.run, main_module.TestProgram.runTests
    create_tests = main_module.TestProgram.createTests
    # The record that `unittest.main` has started for the runner that it is about to call.
    program_records: list[Record] = []

    def run_recorded(runner: Any, test: Any) -> Any:
        if program_records:
            return RecordedRun(program_records.pop()).run_suite(run, runner, test)
        record = Record.start("unittest")
        if record is None:
            return run(runner, test)
        result = RecordedRun(record).run_suite(run, runner, test)
        record.finish(explains_exit_code=record.has_failures)
        return result

    def create_recorded_tests(program: Any, *args: Any, **kwargs: Any) -> None:
        # This record remains, unfinished, only if importing a test module ends the process.
        record = Record.start("unittest") if program.exit else None
        create_tests(program, *args, **kwargs)
        if record is not None:
            record.discard()

    def run_recorded_tests(program: Any) -> None:
        record = Record.start("unittest") if program.exit else None
        if record is None:
            run_tests(program)
            return
        program_records.append(record)
        try:
            run_tests(program)
        except SystemExit as exit_request:
            if program_records:
                program_records.pop().discard()  # The program has another kind of runner.
            elif hasattr(program, "result"):
                finish_program(record, exit_request)
            raise

    runner_class.run = run_recorded
    main_module.TestProgram.createTests = create_recorded_tests
    main_module.TestProgram.runTests = run_recorded_tests


def finish_program(record: Record, exit_request: SystemExit) -> None:
    is_failure_ignored = record.has_failures and record.can_ignore_failures()
    # Python 3.12 and later exit with 5 if no test has run.
    has_selection_passed = record.has_selection and record.is_complete() and not record.has_failures
    if is_failure_ignored or has_selection_passed:
        exit_request.code = 0
    record.finish(explains_exit_code=record.has_failures and not is_failure_ignored)


def is_suite(test: Any) -> bool:
    return hasattr(test, "addTest")


def iterate_tests(test: Any) -> Iterator[Any]:
    if is_suite(test):
        for child in test:
            yield from iterate_tests(child)
    elif hasattr(test, "id"):
        yield test


class RecordedRun:
    def __init__(self, record: Record) -> None:
        self.record = record
        # The suite and name of each test that has no result yet, by its unittest id.
        self.pending_tests: dict[str, tuple[str, str]] = {}
        self.suites_by_module: dict[str, str] = {}

    def run_suite(self, run: Any, runner: Any, suite: Any) -> Any:
        if self.record.disables_early_stops:
            runner.failfast = False
        with self.record.abandon_on_error():
            if self.record.has_selection:
                self.remove_unselected_tests(suite)
            self.pending_tests = {test.id(): self.get_id(test) for test in iterate_tests(suite)}
        make_result = runner._makeResult
        runner._makeResult = lambda: self.observe_successes(make_result())
        try:
            result = run(runner, suite)
        finally:
            del runner._makeResult
        with self.record.abandon_on_error():
            self.add_other_results(result)
        return result

    def get_id(self, test: Any) -> tuple[str, str]:
        module_name = type(test).__module__
        if module_name not in self.suites_by_module:
            path = getattr(sys.modules.get(module_name), "__file__", None)
            project_path = path and self.record.get_project_path(os.path.realpath(path))
            self.suites_by_module[module_name] = project_path or module_name
        prefix = f"{module_name}.{type(test).__qualname__}."
        if not test.id().startswith(prefix):
            return self.suites_by_module[module_name], test.id()
        name = f"{type(test).__qualname__}::{test.id()[len(prefix) :]}"
        return self.suites_by_module[module_name], name

    def remove_unselected_tests(self, suite: Any) -> None:
        def is_retained(test: Any) -> bool:
            if is_suite(test) or not hasattr(test, "id") or type(test).__module__ == LOADER_MODULE:
                return True
            return self.record.is_selected(*self.get_id(test))

        if hasattr(suite, "_tests"):
            suite._tests = [test for test in suite._tests if is_retained(test)]
            for test in suite._tests:
                self.remove_unselected_tests(test)

    def observe_successes(self, result: Any) -> Any:
        """Returns `result`, which itself lists only the tests that have not passed."""
        add_success = result.addSuccess

        def add_recorded_success(test: Any) -> None:
            add_success(test)
            with self.record.abandon_on_error():
                self.add_case(test, "passed")

        result.addSuccess = add_recorded_success
        return result

    def add_other_results(self, result: Any) -> None:
        # Django's --debug-sql adds a third element.
        for test, traceback, *_ in result.failures + result.errors:
            self.add_result(test, "failed", traceback)
        for test in result.unexpectedSuccesses:
            self.add_result(test, "failed", "unexpected success")
        for test, _ in result.skipped + result.expectedFailures:
            self.add_result(test, "skipped", "")
        if self.pending_tests:
            count = len(self.pending_tests)
            self.record.add_error(f"unittest stopped early, and did not finish {count} tests")

    def add_result(self, test: Any, status: str, traceback: str) -> None:
        details = self.parse_traceback(traceback)
        fixture = re.fullmatch(r"setUp(?:Class|Module) \((.+)\)", test.id())
        if type(test).__module__ == LOADER_MODULE and status == "failed":
            self.pending_tests.pop(test.id(), None)
            self.record.add_error(f"unittest cannot load {test._testMethodName}: {details[0]}")
        elif type(test).__name__ == "_SubTest":
            if status == "failed":
                suite, name = self.get_id(test.test_case)
                label = test.id()[len(test.test_case.id()) :]
                self.record.add_case(suite, name + label, status, *details)
            if test.test_case.id() in self.pending_tests:
                self.add_case(test.test_case, status, *details)
        elif fixture:
            prefix = fixture[1] + "."
            for test_id in [key for key in self.pending_tests if key.startswith(prefix)]:
                self.record.add_case(*self.pending_tests.pop(test_id), status, *details)
        else:
            self.add_case(test, status, *details)

    def add_case(
        self, test: Any, status: str, message: str = "", location: str | None = None
    ) -> None:
        self.pending_tests.pop(test.id(), None)
        self.record.add_case(*self.get_id(test), status, message, location)

    def parse_traceback(self, traceback: str) -> tuple[str, str | None]:
        """Returns the exception's text, and the innermost position that is in the project."""
        message, location = traceback, None
        for frame in FRAME_PATTERN.finditer(traceback):
            message = traceback[frame.end() :]
            path = self.record.get_project_path(os.path.abspath(frame[1]))
            location = f"{path}:{frame[2]}" if path else location
        return message, location
