"""Run `hcaloc job ...` through $train_cmd."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.process import error_line, started, thread_limits, wait_watching

_FULL_BYTES = 20e6
_BLAS_SETTING = r"(OPENBLAS|MKL|NPY)_\w+=[\w,.-]+"


@dataclass(frozen=True)
class Queue:
    command: str  # $train_cmd
    jobs: int  # --nj
    plugins: tuple[str, ...] = ()  # --plugin: modules, and files as URIs, in which a shell finds nothing to read

    @property
    def local(self) -> bool:
        return Path(shlex.split(self.command)[0]).name in ("hcaloc", "run.pl")

    def logs(self, stem: Path, jobs: int) -> list[Path]:
        return [Path(f"{stem}.{job}.log") for job in range(1, jobs + 1)]

    def run(
        self,
        log_stem: Path,
        arguments: list[str],
        watch: Callable[[], object] = lambda: None,
        jobs: int = 1,
        threads: int = 1,
        gpu: bool = False,
    ) -> None:
        """Run `hcaloc job ARGUMENTS --share JOB JOBS --threads THREADS`, for each job."""
        logs = self.logs(log_stem, jobs)
        for log in logs:
            log.unlink(missing_ok=True)
        options = ["--num-threads", str(threads)] * (threads > 1) + ["--gpu", "1"] * gpu
        # Queues do not pass the environment on, so what sets BLAS's threads and rounding travels in the command.
        blas = {name: value for name, value in os.environ.items() if re.fullmatch(_BLAS_SETTING, f"{name}={value}")}
        limits = [f"{name}={value}" for name, value in (blas | thread_limits(threads)).items()]
        # A queue would put its number in the place of JOB.
        arguments = [*arguments, *(f"--plugin={each.replace('JOB', '%4AOB')}" for each in self.plugins)]
        job = ["env", *limits, "hcaloc", "job", *arguments, "--share", "JOB", str(jobs), "--threads", str(threads)]
        command = [*shlex.split(self.command), *options, f"JOB=1:{jobs}", f"{log_stem}.JOB.log", *job]
        with tempfile.TemporaryFile("w+", errors="replace") as messages:
            try:
                with started(
                    command, group=True, stdout=messages, stderr=messages, stdin=subprocess.DEVNULL
                ) as process:
                    wait_watching(process, watch)
            except FileNotFoundError as error:
                raise HcalocError(
                    f"cmd.sh: train_cmd names {command[0]}, which was not found. For a script of Kaldi's, set "
                    "KALDI_ROOT to a Kaldi checkout."
                ) from error
            messages.seek(0)
            if process.returncode:
                raise _failure(logs, messages.read())


def _failure(logs: list[Path], launcher_output: str) -> HcalocError:
    if shutil.disk_usage(logs[0].parents[-2]).free < _FULL_BYTES:  # then the logs may be cut short too
        return HcalocError(f"a job failed, and the disk of {logs[0].resolve()} is full. Free some space and run again.")
    for log in filter(os.path.isfile, logs):
        text = log.read_text(errors="replace")
        if "# Ended (code 0)" not in text and "with status 0" not in text:
            return HcalocError(f"a job failed: {error_line(text).removeprefix('Error: ')}\nIts log: {log.resolve()}")
    return HcalocError(f"train_cmd (see cmd.sh) failed: {error_line(launcher_output)}")
