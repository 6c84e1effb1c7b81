"""Figures of an experiment's ocean, array and training."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hcaloc_py.config.schema import Site
from hcaloc_py.evaluation.drawing import LABELS, panels
from hcaloc_py.propagation.kraken import water_profile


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

    east, north = site.array.offsets_m.T
    plan.plot(east, north, "k.")
    for sensor in range(0, len(east), len(east) // 5 + 1) if not site.array_shape.vertical else ():
        plan.annotate(str(sensor + 1), (east[sensor], north[sensor]), (4, 4), textcoords="offset points")
    plan.set(
        title=f"{len(east)} sensors from above",
        xlabel="east (m)",
        ylabel="north (m)",
        aspect="equal",
        adjustable="datalim",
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
