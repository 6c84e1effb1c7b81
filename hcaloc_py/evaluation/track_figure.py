"""The picture of a located track."""

from collections import Counter

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from hcaloc_py.config.schema import Site
from hcaloc_py.evaluation.drawing import LABELS, panels, plan_km
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS, SIGMAS_95
from hcaloc_py.evaluation.truth import Columns
from hcaloc_py.systems.base import system_named


def _as_clock(axis: Axis) -> None:
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7, tz="UTC"))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))


def track_figure(track: Columns, site: Site, system: str) -> Figure:
    figure, grid = panels(2, 2, 3.6)
    plan, *histories = grid.flat
    times, time_label, colour = track["time_s"], "time (s)", system_named(system).colour
    if clocked := "time_utc" in track and all(track["time_utc"]):
        times, time_label = dates.date2num(np.char.rstrip(track["time_utc"], "Z").astype("datetime64")), "time (UTC)"
    limits = (0, 360), site.source.range_km, site.source.depth_m
    for axes, name, error, label, limit in zip(histories, POSITION_COLUMNS, ERROR_COLUMNS, LABELS, limits):
        values, located = track[name].copy(), np.isfinite(track[name])
        if name == "azimuth_deg":
            values[located] = np.unwrap(values[located], period=360)
            axes.yaxis.set_major_formatter(lambda value, _: f"{value % 360:g}")
        axes.errorbar(times, values, SIGMAS_95 * track[error], fmt=".", color=colour, elinewidth=0.6, markersize=4)
        axes.plot(
            times[~located],
            np.zeros(np.sum(~located)),
            "|",
            color="0.5",
            transform=axes.get_xaxis_transform(),
        )
        axes.set(xlabel=time_label, ylabel=label, ylim=None if located.any() else limit)
        axes.yaxis.set_inverted(name == "depth_m")
        axes.sharex(histories[0])

    if site.array_shape.vertical:
        dots = plan.scatter(track["range_km"], track["depth_m"], 14, times)
        plan.set(xlabel=LABELS[1], ylabel=LABELS[2], xlim=limits[1], ylim=limits[2][::-1])
        histories[0].set(title="A vertical array cannot tell azimuth")
    else:
        dots = plan.scatter(*plan_km(track["azimuth_deg"], track["range_km"]), 14, times)
        if "mirror_azimuth_deg" in track:
            plan.plot(
                *plan_km(track["mirror_azimuth_deg"], track["range_km"]),
                "x",
                color="0.5",
                label="mirror, as likely",
            )
        plan.plot(*site.array.offsets_m.T / 1000, "k.", markersize=2, label="array")
        plan.set(xlabel="east (km)", ylabel="north (km)", aspect="equal", adjustable="datalim")
        plan.legend(frameon=False)
    scale = figure.colorbar(dots, label=time_label)
    if clocked:
        half_days = max(0.55 * np.ptp(times), 5 / 86400)  # Matplotlib would spread one time over years
        histories[0].set_xlim((times.min() + times.max()) / 2 + np.array([-half_days, half_days]))
        dots.set_clim(histories[0].get_xlim())
        _as_clock(histories[0].xaxis)
        _as_clock(scale.ax.yaxis)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(track["status"].tolist()).items())
    figure.suptitle(f"{system}: {counts}. Bars are 95% intervals.")
    return figure
