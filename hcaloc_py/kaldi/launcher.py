"""The default $train_cmd: runs jobs on this machine, and takes the arguments of Kaldi's run.pl."""

import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.process import started

_USAGE = "usage: hcaloc launch [--max-jobs-run N] [queue options] [JOB=FIRST:LAST] LOG COMMAND..."


def launch(arguments: list[str]) -> None:
    options = {}
    while len(arguments) > 1 and arguments[0].startswith("-"):
        # Options are for a cluster's queue. Each has one value, but for -V and -pe.
        taken = {"-V": 1, "-pe": 3}.get(arguments[0], 2)
        options[arguments[0]] = arguments[1]
        arguments = arguments[taken:]
    array = re.fullmatch(r"(\w+)=(\d+)(?::(\d+))?", arguments[0]) if arguments else None
    jobs = [arguments]
    if array:
        numbers = range(int(array[2]), int(array[3] or array[2]) + 1)
        jobs = [[word.replace(array[1], str(number)) for word in arguments[1:]] for number in numbers]
    at_once = options.get("--max-jobs-run", str(len(jobs)))
    if not jobs or len(jobs[0]) < 2 or not at_once.isdigit() or not int(at_once):
        raise HcalocError(_USAGE)
    if len({job[0] for job in jobs}) < len(jobs):
        raise HcalocError("the jobs would share one log. Put the job variable in the log's name.")
    with ThreadPoolExecutor(int(at_once)) as pool:
        failed = [job[0] for job, status in zip(jobs, pool.map(_run, jobs)) if status]
    if failed:
        raise HcalocError(f"{len(failed)} of {len(jobs)} jobs failed; see {failed[0]}")


def _run(job: list[str]) -> int:
    log = Path(job[0])
    # As in run.pl, a word with spaces stays one word, and the shell reads the others: '|' makes a pipe.
    command = " ".join(word if re.fullmatch(r"\S+", word) else shlex.quote(word) for word in job[1:])
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(f"# {command}\n# Started at {time.ctime()}\n")
    start = time.monotonic()
    with log.open("a") as stream:
        with started(["bash", "-c", command], stdout=stream, stderr=subprocess.STDOUT) as process:
            status = process.wait()
        seconds = round(time.monotonic() - start)
        stream.write(f"# Accounting: time={seconds} threads=1\n")  # Kaldi's training reports read this line
        stream.write(f"# Ended (code {status}) at {time.ctime()}, elapsed time {seconds} seconds\n")
    return status
