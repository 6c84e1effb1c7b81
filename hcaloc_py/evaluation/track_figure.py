"""The picture of a located track."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from hcaloc_py.config.schema import Site
from hcaloc_py.evaluation.drawing import LABELS, legend_above, literal, panels, source_colour
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS, SIGMAS_95
from hcaloc_py.evaluation.plan_view import PlanView
from hcaloc_py.evaluation.truth import Columns
from hcaloc_py.systems.base import system_named

_REJECTED = "0.68"
_NAMED_SOURCES = 7  # in the legend: after so many, colours repeat
_VECTOR_ROWS = 3000  # more are drawn as pixels, so that a PDF still opens quickly
_TRUTH: dict = {"color": "k", "linewidth": 0.8, "label": "truth", "zorder": 3}


def _as_clock(axis: Axis) -> None:
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7, tz="UTC"))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))


def _groups(track: Columns, colour: str) -> Iterator[tuple[np.ndarray, dict]]:
    """The rows of each colour, and their style. `colour` is that of a lone source."""
    ok, numbers = track["status"] == "ok", np.nan_to_num(track["source"]).astype(int)
    common = {"rasterized": len(ok) > _VECTOR_ROWS}
    if (rejected := ~ok & np.isfinite(track["range_km"])).any():
        yield rejected, common | {"color": _REJECTED, "label": "not ok", "zorder": 1}
    heard = np.unique(numbers[ok])
    for first, number in enumerate(heard[:_NAMED_SOURCES]):
        own = {
            "color": source_colour(first),
            "label": f"source {number}" + ", ..." * (first + _NAMED_SOURCES < len(heard)),
        }
        yield (
            ok & np.isin(numbers, heard[first::_NAMED_SOURCES]),
            common | (own if len(heard) > 1 else {"color": colour}),
        )


def _cut_deg(azimuth_deg: np.ndarray) -> float:
    """Where to cut the circle: in the widest gap between these."""
    known = np.sort(azimuth_deg[np.isfinite(azimuth_deg)] % 360)
    if not len(known):
        return 0
    gaps = np.diff(known, append=known[0] + 360)
    return float(known[gaps.argmax()] + gaps.max() / 2)


def _line(axes: Axes, x: np.ndarray, y: np.ndarray, breaks: np.ndarray) -> None:
    """Of the truth. A source that stays put, or is heard once, is a cross."""
    known = np.isfinite(x + y)
    lone = known.any() and not (np.ptp(x[known]) or np.ptp(y[known]))
    axes.plot(*(np.insert(each, breaks, np.nan) for each in (x, y)), "+" if lone else "-", **_TRUTH)


def _histories(
    panes: list[Axes], track: Columns, site: Site, times: np.ndarray, true: np.ndarray, groups: list[tuple]
) -> None:
    for column, (axes, limits) in enumerate(zip(panes, site.source.limits.T)):
        values, truth, label = track[POSITION_COLUMNS[column]], true[..., column], LABELS[column]
        half, jump = SIGMAS_95 * track[ERROR_COLUMNS[column]], np.inf
        if column == 0 and site.array_shape.vertical:
            values, truth, half, label, limits = track["fit"], truth[:, :0], 0 * half, "fit", np.array([0, 1])
            axes.set(title="A vertical array cannot tell azimuth")
        elif column == 0:
            truth, jump = site.array_shape.reported_deg(truth), 180
            cut_deg = _cut_deg(np.append(values[track["status"] == "ok"], truth))
            values, truth = ((each - cut_deg) % 360 + cut_deg % 360 for each in (values, truth))
            axes.yaxis.set_major_formatter(lambda value, _: f"{round(value, 6) % 360:g}")
        for rows, style in groups:
            axes.plot(times[rows], values[rows], ".", markersize=4, **style)
            # The intervals of rejected rows mean little, and would set the scale.
            if style["color"] != _REJECTED:
                ends = values[rows] + half[rows] * np.array([[-1], [1], [np.nan]])
                axes.plot(times[rows].repeat(3), ends.T.ravel(), linewidth=0.6, **style)
        for own in truth.T:
            _line(axes, times, own, np.flatnonzero((abs(np.diff(own)) > jump) | (np.diff(times) < 0)) + 1)
        if len(empty := np.setdiff1d(times, times[np.isfinite(values)])):
            edge: dict = {"transform": axes.get_xaxis_transform(), "rasterized": len(empty) > _VECTOR_ROWS}
            axes.plot(empty, 0 * empty, "|", color="0.5", label="no position", **edge)
        axes.set(ylabel=label, ylim=None if np.isfinite(np.append(values, truth)).any() else limits)
        axes.yaxis.set_inverted(column == 2)
        axes.sharex(panes[0])


def track_figure(track: Columns, site: Site, system: str, truth: np.ndarray | None = None) -> Figure:
    """`truth` is (row, source, 3), with the bearings of the sound."""
    figure, grid = panels(2, 2, 3.8)
    plan, *panes = grid.flat
    times, time_label, shape = track["time_s"], "time (s)", site.array_shape
    if clocked := "time_utc" in track and all(track["time_utc"]):
        times, time_label = dates.date2num(np.char.rstrip(track["time_utc"], "Z").astype("datetime64")), "time (UTC)"
    true = np.empty((len(times), 0, 3)) if truth is None else truth
    groups = list(_groups(track, system_named(system).colour))
    _histories(panes, track, site, times, true, groups)
    half = max(0.53 * np.ptp(times), 5 / 86400 if clocked else 5)  # Matplotlib would spread one time over years
    panes[0].set_xlim((times.min() + times.max()) / 2 + np.array([-half, half]))
    for axes in panes:
        axes.set(xlabel=time_label)
    if clocked:
        _as_clock(panes[0].xaxis)

    view, lead_deg = PlanView.on_the_globe(plan, site), np.nan_to_num(track["lead_deg"])

    def placed(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        azimuth_deg, range_km, depth_m = positions.T
        return (range_km, depth_m) if shape.vertical else view.xy(azimuth_deg + lead_deg, range_km)

    x, y = placed(np.column_stack([track[name] for name in POSITION_COLUMNS]))
    for rows, style in groups:
        if "label" in style:
            plan.plot(x[rows], y[rows], ".", **style)
            continue
        dots = plan.scatter(x[rows], y[rows], 14, times[rows], rasterized=style["rasterized"], zorder=2)
        dots.set_clim(panes[0].get_xlim())
        scale = figure.colorbar(dots, label=time_label)
        if clocked:
            _as_clock(scale.ax.yaxis)
    for own in true.swapaxes(0, 1):
        _line(plan, *placed(own), np.flatnonzero(np.diff(times) < 0) + 1)
    if shape.vertical:
        plan.set(xlabel=LABELS[1], ylabel=LABELS[2], xlim=site.source.range_km, ylim=site.source.depth_m[::-1])
    else:
        if "mirror_azimuth_deg" in track:
            ok = track["status"] == "ok"
            mirrors = view.xy((track["mirror_azimuth_deg"] - lead_deg)[ok], track["range_km"][ok])
            plan.plot(*mirrors, "x", color="0.35", markersize=4, label="mirror, as likely", zorder=1.5)
        view.finish()
    counts = ", ".join(f"{count} {status}" for status, count in Counter(track["status"].tolist()).items())
    legend_above(figure, f"{literal(system)}: {counts}. Bars are 95% intervals.")
    return figure
