"""The picture of a located track."""

from collections import Counter

import numpy as np
from matplotlib.figure import Figure

from hcaloc_py.config.schema import Config
from hcaloc_py.evaluation.drawing import COLOURS, LABELS, panels, plan_km
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS, SIGMAS_95
from hcaloc_py.evaluation.truth import Columns


def track_figure(track: Columns, config: Config, system: str) -> Figure:
    figure, grid = panels(2, 2, 3.6)
    plan, *histories = grid.flat
    times_s, colour = track["time_s"], COLOURS[system]
    limits = (0, 360), config.source.range_km, config.source.depth_m
    for axes, name, error, label, limit in zip(histories, POSITION_COLUMNS, ERROR_COLUMNS, LABELS, limits):
        values, located = track[name].copy(), np.isfinite(track[name])
        if name == "azimuth_deg":
            values[located] = np.unwrap(values[located], period=360)
            axes.yaxis.set_major_formatter(lambda value, _: f"{value % 360:g}")
        axes.errorbar(times_s, values, SIGMAS_95 * track[error], fmt=".", color=colour, elinewidth=0.6, markersize=4)
        axes.plot(
            times_s[~located],
            np.zeros(np.sum(~located)),
            "|",
            color="0.5",
            transform=axes.get_xaxis_transform(),
        )
        axes.set(xlabel="time (s)", ylabel=label, ylim=None if located.any() else limit)
        axes.yaxis.set_inverted(name == "depth_m")

    if config.array_shape.vertical:
        dots = plan.scatter(track["range_km"], track["depth_m"], 14, times_s)
        plan.set(xlabel=LABELS[1], ylabel=LABELS[2], xlim=limits[1], ylim=limits[2][::-1])
        histories[0].set(title="A vertical array cannot tell azimuth")
    else:
        dots = plan.scatter(*plan_km(track["azimuth_deg"], track["range_km"]), 14, times_s)
        if "mirror_azimuth_deg" in track:
            plan.plot(
                *plan_km(track["mirror_azimuth_deg"], track["range_km"]),
                "x",
                color="0.5",
                label="mirror, as likely",
            )
        plan.plot(*config.array.offsets_m.T / 1000, "k.", markersize=2, label="array")
        plan.set(xlabel="east (km)", ylabel="north (km)", aspect="equal", adjustable="datalim")
        plan.legend(frameon=False)
    figure.colorbar(dots, label="time (s)")
    counts = ", ".join(f"{count} {status}" for status, count in Counter(track["status"].tolist()).items())
    figure.suptitle(f"{system}: {counts}. Bars are 95% intervals.")
    return figure
