"""Progress bars, fed by what jobs write to their logs."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from hcaloc_py.kaldi.jobs import Queue

_DONE = "finished: "


def report_done(what: str) -> None:
    print(_DONE + what, flush=True)


@contextmanager
def progress(
    label: str, total: int, unit: str, initial: int = 0, delay_s: float = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the count done so far. In a log, the bar is drawn once a minute."""
    interval_s = 0.3 if sys.stderr.isatty() else 60
    options = {"mininterval": interval_s, "maxinterval": 2 * interval_s, "miniters": 1, "smoothing": 0}
    with tqdm(desc=f"  {label}", total=total, unit=unit, initial=initial, ncols=100, delay=delay_s, **options) as bar:
        yield lambda done: bar.update(max(0, done - bar.n))


@contextmanager
def shares(label: str, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done so far. Work that is over within a second draws no bar."""
    with progress(label, 100, "%", delay_s=1 if shown else math.inf) as show:
        yield lambda share: show(round(100 * share))


def run_counted(queue: Queue, log_stem: Path, arguments: list[str], label: str, total: int, unit: str) -> None:
    """Run jobs that call `report_done` `total` times between them."""

    def count() -> int:
        return sum(
            log.read_text(errors="replace").count(_DONE) for log in queue.logs(log_stem, queue.jobs) if log.exists()
        )

    with progress(label, total, unit) as show:
        queue.run(log_stem, arguments, lambda: show(count()), queue.jobs)
