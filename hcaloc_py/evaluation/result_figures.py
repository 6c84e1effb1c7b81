"""Figures of estimates against the truth."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hcaloc_py.config.geometry import ArrayShape
from hcaloc_py.evaluation.drawing import LABELS, panels, plan_km
from hcaloc_py.evaluation.metrics import COORDINATES, SIGMAS_95
from hcaloc_py.systems.base import system_named


class TrackResult(NamedTuple):
    """Each is (frame, 3)."""

    truth: np.ndarray
    positions: np.ndarray
    errors: np.ndarray


def paper_figure(tracks: list[TrackResult]) -> Figure:
    figure, ((depth, azimuth, ranges),) = panels(1, 3, 3.6)
    for track, colour in zip(tracks, ("#0072B2", "#E69F00", "#009E73")):
        dots = {"s": 4, "color": colour, "linewidths": 0, "label": f"source at {track.truth[0, 2]:.3g} m"}
        for axes, column in ((depth, 2), (azimuth, 0)):
            axes.scatter(track.positions[:, 1], track.positions[:, column], **dots)
            axes.plot(track.truth[:, 1], track.truth[:, column], "k", linewidth=0.7)
            axes.set(xlabel=f"estimated {LABELS[1]}", ylabel=f"estimated {LABELS[column]}")
        ranges.scatter(track.truth[:, 1], track.positions[:, 1], **dots)
    ranges.plot(tracks[0].truth[:, 1], tracks[0].truth[:, 1], "k", linewidth=0.7, label="truth")
    ranges.set(xlabel=f"true {LABELS[1]}", ylabel=f"estimated {LABELS[1]}", title="Fig. 7: range")
    depth.set(title="Fig. 5: depth against range", ylim=(1.25 * depth.get_ylim()[1], 0))
    azimuth.set(title="Fig. 6: azimuth against range")
    ranges.legend(markerscale=3, frameon=False)
    return figure


def error_figure(errors: dict[str, np.ndarray]) -> Figure:
    shown = [column for column in range(3) if any(np.isfinite(each[:, column]).any() for each in errors.values())]
    figure, (row,) = panels(1, len(shown))
    shares = np.linspace(0.05, 1, 191)
    for axes, column in zip(row, shown):
        for system, each in errors.items():
            axes.semilogx(
                np.nanquantile(each[:, column], shares), 100 * shares, color=system_named(system).colour, label=system
            )
        axes.set(xlabel=f"error in {LABELS[column]}", ylim=(0, 101))
    row[0].set(ylabel="frames (%)")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    return figure


def tracks_figure(systems: dict[str, list[TrackResult]], shape: ArrayShape) -> Figure:
    count = len(next(iter(systems.values())))
    figure, grid = panels(count, 4, 2.6)
    for system, tracks in systems.items():
        colour = system_named(system).colour
        for (plan, *rest), (truth, positions, errors) in zip(grid, tracks):
            wide, few = SIGMAS_95 * errors, slice(None, None, len(truth) // 25 + 1)
            bearing = np.nan_to_num(positions[few, 0])
            plan.plot(*plan_km(np.nan_to_num(shape.reported_deg(truth[:, 0])), truth[:, 1]), "k", linewidth=0.7)
            plan.plot(*plan_km(bearing, positions[few, 1]), ".", color=colour, markersize=4, label=system)
            sides = np.array([[-1], [1]])
            plan.plot(*plan_km(bearing, positions[few, 1] + sides * wide[few, 1]), color=colour, linewidth=0.8)
            plan.plot(*plan_km(bearing + sides * wide[few, 0], positions[few, 1]), color=colour, linewidth=0.8)
            plan.set(xlabel="east (km)", ylabel="north (km)", aspect="equal", adjustable="datalim")
            plan.locator_params(nbins=3)
            differences = shape.differences(positions, truth)
            for axes, label, difference, half in zip(rest, LABELS, differences.T, wide.T):
                axes.fill_between(
                    np.arange(len(truth)),
                    difference - half,
                    difference + half,
                    color=colour,
                    alpha=0.2,
                    linewidth=0,
                )
                axes.plot(difference, color=colour, linewidth=1)
                axes.axhline(0, color="k", linewidth=0.7)
                axes.set(xlabel="frame", ylabel=f"error in {label}")
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=2,
        frameon=False,
        markerscale=3,
    )
    return figure


def ambiguity_figure(
    ranges_km: np.ndarray,
    depths_m: np.ndarray,
    power: np.ndarray,
    truth: np.ndarray,
    marks: dict[str, np.ndarray],
) -> Figure:
    figure, ((axes,),) = panels(1, 1, 3.8)
    decibels = 10 * np.log10(np.maximum(power / power.max(), 1e-6))
    mesh = axes.pcolormesh(
        ranges_km, depths_m, decibels, cmap="Greys", vmin=np.quantile(decibels, 0.2), shading="gouraud"
    )
    axes.plot(
        *truth[1:],
        "o",
        color="#D55E00",
        markersize=16,
        markerfacecolor="none",
        markeredgewidth=1.5,
        label="truth",
    )
    for (system, position), marker in zip(marks.items(), "x+1"):
        axes.plot(
            *position[1:], marker, color=system_named(system).colour, markersize=10, markeredgewidth=2, label=system
        )
    axes.set(xlabel=LABELS[1], ylabel=LABELS[2], xlim=ranges_km[[0, -1]], ylim=depths_m[[-1, 0]])
    axes.grid(False)
    figure.colorbar(mesh, label="dB from the peak")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def sweep_figure(sweep: dict[float, list[dict[str, Any]]]) -> Figure:
    figure, (row,) = panels(1, 3, 3.8)
    for axes, (name, unit), label in zip(row, COORDINATES, LABELS):
        for rows in zip(*sweep.values()):
            system = rows[0]["system"]
            style = "--" if system_named(system).needs_truth else ".-"
            axes.plot(
                list(sweep),
                [each[f"{name}_mae_{unit}"] for each in rows],
                style,
                color=system_named(system).colour,
                label=system,
            )
        axes.set(xlabel="SNR in a tone's bin (dB)", ylabel=f"MAE of {label}", yscale="log")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    return figure
