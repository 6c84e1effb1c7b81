"""Start Kaldi's programs and our jobs so that none outlives the process that started it."""

import ctypes
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.install import find_binaries

_PR_SET_PDEATHSIG = 1
_prctl = getattr(ctypes.CDLL(None), "prctl", None)  # Linux only
# nnet3 frees and allocates its large matrices at every minibatch. Keeping them on the heap, in huge pages,
# saves the page faults.
_KEEP_MEMORY = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8000000000"


def end_with_parent() -> None:
    """Have the kernel send this process SIGTERM when its parent ends, even by SIGKILL."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


@contextmanager
def started(command: Sequence[str], group: bool = False, **options: Any) -> Iterator[subprocess.Popen]:
    """With `group`, an error here also ends whatever the command has started: Kaldi's scripts pass no signal on."""
    process = subprocess.Popen(command, preexec_fn=end_with_parent, process_group=0 if group else None, **options)
    try:
        yield process
    except BaseException:
        with suppress(ProcessLookupError):
            os.kill(-process.pid if group else process.pid, signal.SIGTERM)
        raise
    finally:
        if process.stdin:
            with suppress(BrokenPipeError):
                process.stdin.close()
        process.wait()


def wait_watching(process: subprocess.Popen, watch: Callable[[], object]) -> None:
    while process.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.3)
        watch()


def thread_limits(threads: int) -> dict[str, str]:
    return {f"{library}_NUM_THREADS": str(threads) for library in ("OPENBLAS", "OMP", "MKL")}


def error_line(log: str) -> str:
    """The line of a log that best says what went wrong."""
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("#")]
    # Kaldi recovers from some of the errors that it logs, so the last is the one, but for those that only wrap it.
    marked = [line for line in lines if re.match(r"ERROR|ASSERTION_FAILED|Error: ", line)]
    marked = [line for line in marked if not re.search(r"Error running command|with status -?\d+$", line)] or marked
    return marked[-1] if marked else lines[-1] if lines else "it printed nothing, so it may have been killed"


def kaldi_environment(threads: int, gpu: bool = False) -> dict[str, str]:
    binaries = find_binaries(gpu)
    if not binaries:
        raise HcalocError(f"Kaldi is not installed. Run `hcaloc install-kaldi{' --gpu' * gpu}`, or set KALDI_ROOT.")
    path = os.pathsep.join([*map(str, binaries), os.environ.get("PATH", os.defpath)])
    return os.environ | thread_limits(threads) | {"PATH": path, "GLIBC_TUNABLES": _KEEP_MEMORY}


def kaldi_version() -> str:
    """Kaldi has no --version, but stamps each message with it."""
    command = ["nnet3-info", os.devnull]
    message = subprocess.run(command, env=kaldi_environment(1), capture_output=True, text=True).stderr
    if found := re.search(r"nnet3-info\[([^]]+)\]", message):
        return found[1]
    raise HcalocError(f"Kaldi's nnet3-info does not run: {error_line(message)}. Install or compile Kaldi again.")


@contextmanager
def piped_to(
    command: Sequence[str],
    folder: Path,
    threads: int = 1,
    stdout: IO[bytes] | None = None,
    log: bool = False,
    gpu: bool = False,
) -> Iterator[IO[bytes]]:
    """Run a Kaldi program in `folder` and yield its input. With `log`, its messages go to our stderr.

    Kaldi reads pipes and options out of file names, so users' paths reach it only as the working folder.
    """
    env = kaldi_environment(threads, gpu)
    with tempfile.TemporaryFile("w+", errors="replace") as messages:
        streams: dict = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": None if log else messages}
        with started(command, cwd=folder, env=env, **streams) as process, suppress(BrokenPipeError):
            assert process.stdin
            yield process.stdin
        if process.returncode:
            messages.seek(0)
            cause = "" if log else f": {error_line(messages.read())}"
            raise HcalocError(f"{command[0]} failed in {folder} with status {process.returncode}{cause}")


def run_kaldi(command: Sequence[str], folder: Path, text: str = "") -> str:
    """Run a Kaldi program on `text` and return what it prints."""
    with tempfile.TemporaryFile() as output:
        with piped_to(command, folder, stdout=output) as pipe:
            pipe.write(text.encode())
        output.seek(0)
        return output.read().decode()
