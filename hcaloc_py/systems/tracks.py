"""From each window's estimates, loudest first, to a track with a row for each source at each time."""

from dataclasses import replace

import numpy as np

from hcaloc_py.inference.association import numbers
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.systems.base import System


def joined_layers(blocks: list[list[Estimates]]) -> list[Estimates]:
    """Consecutive blocks, some of which have fewer sources."""
    return [
        Estimates.joined([each[n] if n < len(each) else Estimates.silent(len(each[0].status)) for each in blocks])
        for n in range(max(map(len, blocks)))
    ]


def tracks_of(
    system: System, layers: list[Estimates], times_s: np.ndarray, runs: list[np.ndarray], span: int
) -> Estimates:
    """Rows in the order of window and source. `runs` are the windows of each stretch that has no gap."""
    rows = _reported(layers, system.site.source.max_count)
    if system.separates and system.site.source.max_count > 1:
        source = numbers(system.site, times_s[rows.window], rows)
    else:
        source = (rows.status != Status.NO_SOURCE).astype(int)
    rows = replace(rows, source=source).select(np.lexsort((source, rows.window)))
    # A lone source's track goes on through the windows in which it is not heard.
    owner = rows.source if rows.source.max() > 1 else np.ones(len(source), int)
    run_of = np.searchsorted([run[0] for run in runs], rows.window, "right")
    order = np.lexsort((rows.window, owner, run_of))
    groups = np.split(order, np.flatnonzero(np.diff(owner[order]) | np.diff(run_of[order])) + 1)
    finished = Estimates.joined([_finished(system, rows.select(group), span) for group in groups])
    return replace(finished.select(order.argsort()), window=rows.window, source=rows.source)


def _reported(layers: list[Estimates], most: int) -> Estimates:
    """Up to `most` sources in each window, those that are `ok` first. A window with none keeps one row."""
    status = np.array([layer.status for layer in layers])
    ranks = np.argsort((status != Status.OK).astype(int) + (status == Status.NO_SOURCE), 0, "stable").argsort(0)
    window, layer = np.nonzero(((ranks == 0) | ((ranks < most) & (status != Status.NO_SOURCE))).T)
    return replace(Estimates.joined(layers).select(layer * status.shape[1] + window), window=window)


def _finished(system: System, rows: Estimates, span: int) -> Estimates:
    """The smoother takes rows as equally spaced, so it is given those that are missing too."""
    places = rows.window - rows.window[0]
    chosen = np.full(places[-1] + 1, len(places))
    chosen[places] = np.arange(len(places))
    return system.finish(Estimates.joined([rows, Estimates.silent(1)]).select(chosen), span).select(places)
