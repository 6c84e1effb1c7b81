"""Figures of estimates against the truth."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hcaloc_py.config.schema import Site
from hcaloc_py.evaluation.drawing import LABELS, legend_above, panels, plan_km, ring, surface_map
from hcaloc_py.evaluation.metrics import COORDINATES, SIGMAS_95
from hcaloc_py.evaluation.plan_view import PlanView
from hcaloc_py.systems.base import system_named

_COINCIDENT = 0.12  # curves whose medians differ by this share lie on each other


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
        for (system, each), width in zip(errors.items(), _nested_widths(errors, column)):
            quantiles = np.nanquantile(each[:, column], shares)
            axes.semilogx(quantiles, 100 * shares, color=system_named(system).colour, linewidth=width, label=system)
        axes.set(xlabel=f"error in {LABELS[column]}", ylim=(0, 101))
    row[0].set(ylabel="frames (%)")
    legend_above(figure)
    return figure


def _nested_widths(errors: dict[str, np.ndarray], column: int) -> np.ndarray:
    """A curve is wider than any later one that would cover it."""
    medians, widths = np.log([np.nanmedian(each[:, column]) + 1e-12 for each in errors.values()]), np.zeros(len(errors))
    for index in reversed(range(len(widths))):
        widths[index] = 1.6 + 1.15 * widths[abs(medians - medians[index]) < _COINCIDENT].max(initial=0)
    return widths


def tracks_figure(systems: dict[str, list[TrackResult]], site: Site) -> Figure:
    """Earlier systems are drawn wider, and under the later."""
    first, shape = next(iter(systems.values())), site.array_shape
    columns = [1, 2] if shape.vertical else [0, 1, 2]
    figure, grid = panels(len(first), 1 + len(columns), 2.6)

    def placed(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (positions[:, 1], positions[:, 2]) if shape.vertical else plan_km(*positions.T[:2])

    for number, (plan, *rest) in enumerate(grid):
        for later, (system, tracks) in zip(range(len(systems))[::-1], systems.items()):
            (truth, positions, errors), colour = tracks[number], system_named(system).colour
            few, differences = positions[:: len(truth) // 8 + 1], shape.differences(positions, truth).T
            plan.plot(*placed(few), "o", color=colour, markersize=3 + 4 * later, label=system)
            for axes, own, half in zip(rest, differences[columns], SIGMAS_95 * errors.T[columns]):
                axes.fill_between(np.arange(len(own)), own - half, own + half, color=colour, alpha=0.2, linewidth=0)
                axes.plot(own, color=colour, linewidth=1 + later / 2)
        true = np.column_stack([shape.reported_deg(truth[:, 0]), truth[:, 1:]])
        plan.plot(*placed(true), "k", linewidth=0.7, label="truth")
        if shape.vertical:
            plan.plot(np.zeros(site.array.count), site.sensor_depths_m[0], "k.", markersize=3, label="array")
            plan.set(xlabel=LABELS[1], ylabel=LABELS[2], ylim=(site.ocean.water_depth_m, 0))
        else:
            PlanView(plan, site).finish()
        for axes, column in zip(rest, columns):
            axes.axhline(0, color="k", linewidth=0.7)
            axes.set(xlabel="frame", ylabel=f"error in {LABELS[column]}")
    legend_above(figure)
    return figure


def ambiguity_figure(
    ranges_km: np.ndarray, depths_m: np.ndarray, power: np.ndarray, truth: np.ndarray, marks: dict[str, np.ndarray]
) -> Figure:
    figure, ((axes,),) = panels(1, 1, 3.8)
    decibels = 10 * np.log10(np.maximum(power / power.max(), 1e-6))
    figure.colorbar(surface_map(axes, ranges_km, depths_m, decibels), label="dB from the peak")
    ring(axes, truth[1:], "k", 18, "truth")
    for number, (system, position) in enumerate(marks.items()):
        ring(axes, position[1:], system_named(system).colour, 23 + 5 * number, system)
    for line in axes.lines:
        line.set_clip_on(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, markerscale=0.45)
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
