"""Records pytest's results with a plugin.

The plugin is registered directly. A name in PYTEST_PLUGINS or PYTEST_ADDOPTS would fail in every
process that inherits those variables and replaces PYTHONPATH.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Generator
from typing import Any

from _tickoff_record import Record
from pluggy import HookimplMarker

hookimpl = HookimplMarker("pytest")

# The options with which pytest starts a session and runs no tests.
QUERY_OPTIONS = ("cacheshow", "collectonly", "setuponly", "show_fixtures_per_test", "showfixtures")
EXIT_OK = 0
EXIT_TESTS_FAILED = 1
EXIT_NO_TESTS_COLLECTED = 5


def instrument(config_module: Any) -> None:
    """Wraps the function of `_pytest.config` through which every pytest run starts."""
    if not hasattr(config_module, "_prepareconfig"):
        return
    prepare_config = config_module._prepareconfig

    def prepare_recorded_config(args: Any = None, *other_args: Any, **kwargs: Any) -> Any:
        record = Record.start("pytest")
        if record is None:
            return prepare_config(args, *other_args, **kwargs)
        if record.disables_early_stops:
            args = disable_early_stops(sys.argv[1:] if args is None else args)
        try:
            config = prepare_config(args, *other_args, **kwargs)
        except config_module.ConftestImportFailure as error:
            record.add_error(f"pytest cannot load a conftest.py: {error}")
            record.finish(explains_exit_code=False)
            raise
        except BaseException:
            record.discard()
            raise
        if record.has_selection and hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0  # The workers of xdist would collect every test.
        plugin = RecordingPlugin(record, config)
        config.pluginmanager.register(plugin)
        config.add_cleanup(plugin.finish_record)
        return config

    config_module._prepareconfig = prepare_recorded_config


def disable_early_stops(args: Any) -> Any:
    """Adds options instead of changing the configuration, because xdist's workers parse `args`."""
    if not isinstance(args, list):
        return args
    index = args.index("--") if "--" in args else len(args)
    return [*args[:index], "--maxfail=0", "--continue-on-collection-errors", *args[index:]]


def get_rank(report: Any) -> int:
    """The report with the highest rank determines the status of a test."""
    if report.outcome == "rerun":
        return 3  # pytest-rerunfailures repeats the test.
    if report.failed:
        return 2
    return 1 if report.skipped or hasattr(report, "wasxfail") else 0


def get_failure_message(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr)


def describe_subtest(report: Any) -> str | None:
    """Returns the label of a subtest's report, and None for any other report."""
    subtest: Any = getattr(report, "context", None)
    if not hasattr(subtest, "kwargs"):
        return None
    parts = [] if subtest.msg is None else [str(subtest.msg)]
    parts.extend(f"{name}={value}" for name, value in sorted(subtest.kwargs.items()))
    return ", ".join(parts)


class RecordingPlugin:
    def __init__(self, record: Record, config: Any) -> None:
        self.record = record
        self.config = config
        self.root_directory = os.path.realpath(str(config.rootdir))
        self.start_directory = os.getcwd()
        self.session: Any = None
        self.failed_report_count = 0
        self.has_other_failure = False
        self.finished_count = 0
        # The report that determines the status of each test that has not finished.
        self.decisive_reports: dict[tuple[str, object], Any] = {}

    def split_node_id(self, node_id: str) -> tuple[str, str]:
        path, _, name = node_id.partition("::")
        if getattr(self.config.option, "dist", None) == "loadgroup":
            name = re.sub(r"@[^\]]*$", "", name)
        return self.record.get_project_path(os.path.join(self.root_directory, path)) or path, name

    def get_failure_location(self, report: Any) -> str | None:
        """Returns the innermost position of the traceback that is in the project, or the test's."""
        entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", [])
        frames = [getattr(entry, "reprfileloc", None) for entry in entries]
        frames.append(getattr(report.longrepr, "reprcrash", None))
        positions = [(self.start_directory, frame.path, frame.lineno) for frame in frames if frame]
        if report.location and report.location[1] is not None:
            positions.insert(0, (self.root_directory, report.location[0], report.location[1] + 1))
        for directory, path, line_number in reversed(positions):
            project_path = self.record.get_project_path(os.path.join(directory, path))
            if project_path:
                return f"{project_path}:{line_number}"
        return None

    def add_case(self, report: Any, name_suffix: str = "") -> None:
        suite, name = self.split_node_id(report.nodeid)
        if hasattr(report, "wasxfail") or report.skipped:
            self.record.add_case(suite, name + name_suffix, "skipped")
        elif report.failed:
            message, location = get_failure_message(report), self.get_failure_location(report)
            self.record.add_case(suite, name + name_suffix, "failed", message, location)
        else:
            self.record.add_case(suite, name + name_suffix, "passed")

    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session

    @hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        """Avoids importing the files that have no selected test."""
        # pytest fails if it does not find a test that an argument names.
        if not self.record.has_selection or any("::" in str(arg) for arg in self.config.args):
            return None
        import pytest
        from _pytest.reports import CollectReport

        is_file = isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)
        if is_file and self.split_node_id(collector.nodeid)[0] not in self.record.selected_suites:
            return CollectReport(collector.nodeid, "passed", None, [])
        return None

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            suite, _ = self.split_node_id(report.nodeid)
            self.record.add_error(f"pytest cannot collect {suite}: {report.longrepr}")

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.record.has_selection:
            is_selected = self.record.is_selected
            items[:] = [item for item in items if is_selected(*self.split_node_id(item.nodeid))]

    def pytest_runtest_logreport(self, report: Any) -> None:
        with self.record.abandon_on_error():
            self.add_report(report)

    def add_report(self, report: Any) -> None:
        """Receives a report for the setup, call and teardown of a test, and for each subtest."""
        is_failure = report.failed and not hasattr(report, "wasxfail")
        self.failed_report_count += is_failure
        subtest_label = describe_subtest(report)
        if subtest_label is not None:
            # Passing subtests have no case, because their labels often differ between runs.
            if not is_failure:
                return
            self.add_case(report, f" [{subtest_label}]")
        if report.when not in ("setup", "call", "teardown"):
            self.record.add_error(f"pytest crashed in {report.nodeid}: {report.longrepr}")
            return

        # The reports of xdist's workers are interleaved.
        key = (report.nodeid, getattr(report, "node", None))
        previous = self.decisive_reports.get(key)
        if report.when == "setup" or previous is None or get_rank(report) > get_rank(previous):
            self.decisive_reports[key] = report
        if report.when == "teardown":
            decisive_report = self.decisive_reports.pop(key)
            if decisive_report.outcome != "rerun":
                self.finished_count += 1
                self.add_case(decisive_report)

    @hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        yield
        missing_count = session.testscollected - self.finished_count
        if missing_count > 0:
            self.record.add_error(f"pytest stopped early, and did not finish {missing_count} tests")
        # pytest-cov counts a missed threshold, which a selection cannot reach, as a failed test.
        if self.record.has_selection and self.record.is_complete():
            session.testsfailed = self.failed_report_count
        self.has_other_failure = session.testsfailed > self.failed_report_count
        if self.record.can_ignore_failures() and not self.has_other_failure:
            session.testsfailed = 0

    def pytest_sessionfinish(self, session: Any) -> None:
        if self.record.has_selection and session.exitstatus == EXIT_NO_TESTS_COLLECTED:
            session.exitstatus = EXIT_OK

    def finish_record(self) -> None:
        is_query = any(getattr(self.config.option, name, False) for name in QUERY_OPTIONS)
        if self.session is None or is_query:
            self.record.discard()
            return
        exit_code = int(self.session.exitstatus)
        is_normal_exit = exit_code in (EXIT_OK, EXIT_TESTS_FAILED, EXIT_NO_TESTS_COLLECTED)
        if not is_normal_exit and not self.record.errors:
            self.record.add_error(f"pytest stopped with exit code {exit_code}")
        self.record.finish(
            explains_exit_code=exit_code == EXIT_TESTS_FAILED
            and self.record.has_failures
            and not self.has_other_failure
            and not self.record.can_ignore_failures()
        )
