"""Run `hcaloc job ...` through $train_cmd."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.process import error_line, started, thread_limits


@dataclass(frozen=True)
class Queue:
    command: str  # $train_cmd
    jobs: int  # --nj

    def logs(self, stem: Path) -> list[Path]:
        return [Path(f"{stem}.{job}.log") for job in range(1, self.jobs + 1)]

    def run_split(self, log_stem: Path, arguments: list[str], watch: Callable[[], object]) -> None:
        """Run one single-threaded job for each share of the work."""
        head = [f"JOB=1:{self.jobs}", f"{log_stem}.JOB.log"]
        self._run(head, [*arguments, "JOB", str(self.jobs)], self.logs(log_stem), 1, watch)

    def run_threaded(self, log: Path, arguments: list[str], watch: Callable[[], object]) -> None:
        """Run one job that has all the cores."""
        self._run(["--num-threads", str(self.jobs), str(log)], arguments, [log], self.jobs, watch)

    def _run(
        self,
        head: list[str],
        arguments: list[str],
        logs: list[Path],
        threads: int,
        watch: Callable[[], object],
    ) -> None:
        for log in logs:
            log.unlink(missing_ok=True)
        # Queues do not pass the environment on, so the thread limit travels in the command.
        limits = [f"{name}={value}" for name, value in thread_limits(threads).items()]
        command = [*shlex.split(self.command), *head, "env", *limits, "hcaloc", "job", *arguments]
        with tempfile.TemporaryFile("w+", errors="replace") as messages:
            try:
                with started(command, stdout=messages, stderr=messages, stdin=subprocess.DEVNULL) as process:
                    while process.poll() is None:
                        with suppress(subprocess.TimeoutExpired):
                            process.wait(0.5)
                        watch()
            except FileNotFoundError as error:
                raise HcalocError(f"cmd.sh: train_cmd names {command[0]}, which was not found.") from error
            messages.seek(0)
            if process.returncode:
                raise _failure(logs, messages.read())


def _failure(logs: list[Path], launcher_output: str) -> HcalocError:
    for log in filter(os.path.isfile, logs):
        text = log.read_text(errors="replace")
        if "# Ended (code 0)" not in text and "with status 0" not in text:
            return HcalocError(f"a job failed: {error_line(text).removeprefix('Error: ')}\nIts log: {log.resolve()}")
    return HcalocError(f"train_cmd (see cmd.sh) failed: {error_line(launcher_output)}")
