"""Runs and times one command."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

TIMEOUT_SECONDS = 3600


class BenchmarkError(Exception):
    """A run failed, so it yields no measurement."""


class Process:
    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path):
        self.name = command[0]
        self.log = log
        with log.open("wb") as output:
            self.start_time = time.monotonic()
            self.child = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        # Popen's own timed wait polls, which would add up to 50 ms to a time.
        self.pidfd = os.pidfd_open(self.child.pid)

    def exits_within(self, seconds: float) -> bool:
        if time.monotonic() - self.start_time > TIMEOUT_SECONDS:
            raise self.create_error("timed out")
        return bool(select.select([self.pidfd], [], [], seconds)[0])

    def wait_for_exit(self, exit_code: int = 0) -> float:
        """Returns the elapsed seconds. The process is not reaped, so it remains in /proc."""
        while not self.exits_within(10):
            pass
        seconds = time.monotonic() - self.start_time
        status = os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOWAIT)
        assert status
        if status.si_code != os.CLD_EXITED or status.si_status != exit_code:
            raise self.create_error(f"ended with status {status.si_status}")
        return seconds

    def read_output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for_output(self, text: str) -> None:
        while text not in self.read_output():
            if self.exits_within(0.05) or time.monotonic() - self.start_time > 60:
                raise self.create_error(f"did not print `{text}`")

    def read_cpu_seconds(self) -> tuple[float, float]:
        """Returns the CPU seconds of the process, and those of its reaped children."""
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        user, system, *children = (int(n) / os.sysconf("SC_CLK_TCK") for n in fields[11:15])
        return user + system, sum(children)

    def create_error(self, reason: str) -> BenchmarkError:
        return BenchmarkError(f"{self.name} {reason}\n{self.read_output()[-2000:]}")

    def close(self) -> None:
        """Terminates the process group, so that it cannot affect the next benchmark."""
        os.killpg(self.child.pid, signal.SIGTERM)
        select.select([self.pidfd], [], [], 10)
        os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()
        os.close(self.pidfd)
