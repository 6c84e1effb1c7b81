"""Figures of an experiment's ocean, array and training."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hcaloc_py.config.schema import Site
from hcaloc_py.evaluation.drawing import LABELS, panels
from hcaloc_py.propagation.kraken import water_profile

_LABEL_REACH = 0.07  # of the array's extent: about where a label's centre lies


def _label_ways(offsets_m: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """A few sensors, each with the direction in which its label is farthest from all sensors and labels."""
    angles, taken_m = np.linspace(0, 2 * np.pi, 16, False), offsets_m
    ways, reach_m = np.column_stack([np.cos(angles), np.sin(angles)]), _LABEL_REACH * np.ptp(offsets_m, axis=0).max()
    for sensor in range(0, len(offsets_m), len(offsets_m) // 5 + 1):
        places_m = offsets_m[sensor] + reach_m * ways
        best = np.sum(1 / (np.sum((places_m[:, None] - taken_m) ** 2, axis=2) + 1e-9) ** 2, axis=1).argmin()
        taken_m = np.vstack([taken_m, places_m[best]])
        yield sensor, ways[best]


def setting_figure(site: Site) -> Figure:
    figure, ((water, seabed, plan),) = panels(1, 3, 3.8)
    ocean = site.ocean
    depths, speeds = map(list, zip(*water_profile(ocean)))
    sensors_m = site.array.depths_m(ocean.water_depth_m)
    water.plot(speeds, depths, color="#0072B2")
    water.axhspan(*site.source.depth_m, color="#E69F00", alpha=0.15, linewidth=0, label="source depths")
    water.plot(np.interp(sensors_m, depths, speeds), sensors_m, "k.", label="sensors", clip_on=False)
    water.set(title="Water", xlabel="sound speed (m/s)", ylabel=LABELS[2], ylim=(ocean.water_depth_m, 0))
    water.legend(frameon=False)

    for layer in ocean.sediment:
        depths += [depths[-1], depths[-1] + layer.thickness_m]
        speeds += [layer.top_speed_m_s, layer.bottom_speed_m_s]
    floor_m = 1.2 * depths[-1]
    seabed.axhspan(ocean.water_depth_m, depths[-1], color="#d9c7a3", linewidth=0, label="sediment")
    seabed.axhspan(depths[-1], floor_m, color="#a89778", linewidth=0, label="half-space")
    seabed.plot([*speeds, *[ocean.halfspace.speed_m_s] * 2], [*depths, depths[-1], floor_m], color="#0072B2")
    seabed.set(title="Water and seabed", xlabel="sound speed (m/s)", ylim=(floor_m, 0))
    seabed.legend(frameon=False, loc="upper right")

    offsets_m, vertical = site.array.offsets_m, site.array.upright
    if vertical:  # from the side, along the way that it leans
        offsets_m = np.column_stack([offsets_m @ np.linalg.svd(offsets_m)[2][0], -sensors_m])
        plan.set(title=f"{len(offsets_m)} sensors from the side", xlabel="offset (m)", ylabel="height (m)")
    else:
        plan.set(title=f"{len(offsets_m)} sensors from above", xlabel="east (m)", ylabel="north (m)")
    plan.plot(*offsets_m.T, "k.")
    room_m = 1.5 * _LABEL_REACH * np.ptp(offsets_m, axis=0).max()
    plan.update_datalim([offsets_m.min(axis=0) - room_m, offsets_m.max(axis=0) + room_m])
    plan.set(aspect="equal", adjustable="datalim")
    for sensor, way in _label_ways(offsets_m):
        plan.annotate(
            str(sensor + 1), offsets_m[sensor], 11 * way, textcoords="offset points", ha="center", va="center"
        )
    return figure


def learning_figure(curve: list[dict], network: str, scaled: bool) -> Figure:
    figure, ((loss, errors),) = panels(1, 2, 3.2)
    epochs = [record["epoch"] for record in curve]
    loss.semilogy(epochs, [record["train_mse"] for record in curve], ".-", label="training, during the epoch")
    loss.semilogy(epochs, [sum(record["valid_mse"]) for record in curve], ".-", label="validation, after it")
    labels = ("azimuth", "range", "depth") if scaled else LABELS
    errors.semilogy(epochs, [record["valid_mae"][:3] for record in curve], ".-", label=labels)
    loss.set(ylabel="MSE, summed over outputs")
    errors.set(ylabel="validation MAE" + ", in scaled outputs" * scaled)
    for axes in (loss, errors):
        axes.set(xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False)
    return figure
