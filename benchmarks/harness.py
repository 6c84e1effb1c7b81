"""Time a piece of work in a process of its own, and keep the results."""

import csv
import multiprocessing
import os
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from hcaloc_py.evaluation.csv_text import rows_text
from hcaloc_py.files import write_text

CONF = Path(__file__).parents[1] / "egs" / "hca" / "s5" / "conf"
OUT = Path(__file__).parent / "out"
CORES = len(os.sched_getaffinity(0))

Row = dict[str, Any]


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float
    answer: Any


def _resident_mb() -> float:
    """Of this process and all that it started."""
    total, own = 0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def fastest(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The least time of `repeats` runs in this process, and the last answer."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def _measure(work: Callable[[], Any], repeats: int) -> Timed:
    peaks, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            peaks.append(_resident_mb())

    threading.Thread(target=watch, daemon=True).start()
    seconds, answer = fastest(work, repeats)
    done.set()
    return Timed(seconds, max(*peaks, _resident_mb()), answer)


def timed(work: Callable[[], Any], repeats: int = 1) -> Timed:
    """The best of `repeats`. `work` is a function of a module, or a partial of one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, work, repeats).result()


def run_hcaloc(*arguments: object) -> None:
    subprocess.run(["hcaloc", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def timing_row(name: str, result: Timed) -> Row:
    return {"benchmark": name, "seconds": result.seconds, "peak_mb": result.peak_mb}


def ratio_row(name: str, ours: Timed, baseline: Timed, note: str) -> Row:
    return {
        "benchmark": name,
        "ours_s": ours.seconds,
        "baseline_s": baseline.seconds,
        "ratio": baseline.seconds / ours.seconds,
        "ours_peak_mb": ours.peak_mb,
        "baseline_peak_mb": baseline.peak_mb,
        "note": note,
    }


def require(agrees: bool, what: str) -> None:
    if not agrees:
        raise SystemExit(f"The two sides disagree: {what}")


def record(name: str, rows: list[Row]) -> None:
    """Add to a table in OUT, in the place of earlier rows of the same benchmarks."""
    path = OUT / name
    earlier = list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
    write_text(path, rows_text(list({row["benchmark"]: row for row in [*earlier, *rows]}.values())))
    print(rows_text(rows), flush=True)
