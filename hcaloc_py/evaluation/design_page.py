"""The page of `hcaloc design`: a column of maps for each array, on shared colour scales."""

from collections.abc import Callable

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from hcaloc_py.evaluation.design import Design
from hcaloc_py.evaluation.drawing import GROUND, LABELS, literal, plain_ticks, plan_km, png_of
from hcaloc_py.evaluation.metrics import COORDINATES
from hcaloc_py.evaluation.templates import rendered
from hcaloc_py.inference.performance import Forecast, Levels

_SNR, _SIDELOBE = "SNR in a bin (dB)", "highest sidelobe"
_ABSENT = ListedColormap(["0.85", GROUND])  # not heard, and no place for a source
_ARC_STEPS = 3  # of a cell of the plan, so that its edges look round
# Draws an array's axes, and gives the corners of its cells and how many rows of them each row of a map takes.
_Frame = Callable[[Axes, Design], tuple[np.ndarray, np.ndarray, int]]


def _maps(forecast: Forecast, with_snr: bool) -> dict[str, np.ndarray]:
    titles = *(f"{name} bound ({unit})" for name, unit in COORDINATES), _SIDELOBE
    maps = dict(zip(titles, np.where(forecast.heard, [*np.moveaxis(forecast.bound, -1, 0), forecast.sidelobe], np.nan)))
    return ({_SNR: forecast.snr_db} if with_snr else {}) | maps


def _scale(title: str, values: np.ndarray) -> Normalize:
    if title == _SIDELOBE:
        return Normalize(0, 1)
    low, high = np.quantile(values, [0.01, 0.99])
    return Normalize(low, high) if title == _SNR else LogNorm(low / 1.1, high * 1.1)


def _section(axes: Axes, design: Design) -> tuple[np.ndarray, np.ndarray, int]:
    source, (depths, ranges) = design.config.source, design.section.heard.shape
    axes.set(xlabel=LABELS[1], ylabel=LABELS[2], ylim=source.depth_m[::-1])
    return np.linspace(*source.range_km, ranges + 1), np.linspace(*source.depth_m, depths + 1), 1


def _plan(axes: Axes, design: Design) -> tuple[np.ndarray, np.ndarray, int]:
    site, (bearings, ranges) = design.config, design.plan.heard.shape
    edges_deg = np.linspace(0, 360, _ARC_STEPS * bearings + 1)[:, None] - 180 / bearings
    axes.plot(*site.array.offsets_m.T / 1000, "k.", markersize=1.5)
    axes.set(xlabel="east (km)", ylabel="north (km)", aspect="equal")
    return *plan_km(edges_deg, np.linspace(*site.source.range_km, ranges + 1)), _ARC_STEPS


def _sheet(rows: int, columns: int, width: float, height: float) -> tuple[Figure, np.ndarray]:
    """Axes of this many inches, and a colour bar for each row. To lay so many out automatically takes seconds."""
    left, right, below, above, beside, between = 0.8, 0.9, 0.55, 0.55, 0.5, 0.15
    widths = [width] * columns + [0.15]
    size = left + sum(widths) + columns * beside + right, below + rows * height + (rows - 1) * between + above
    margins = {"left": left / size[0], "right": 1 - right / size[0], "bottom": below / size[1]}
    margins |= {"top": 1 - above / size[1], "wspace": beside / np.mean(widths), "hspace": between / height}
    figure = Figure(figsize=size)
    return figure, figure.subplots(rows, columns + 1, squeeze=False, width_ratios=widths, gridspec_kw=margins)


def _figure(designs: list[Design], forecasts: list[Forecast], frame: _Frame, fixed: int, with_snr: bool) -> Figure:
    """`fixed` is the coordinate that the maps are at one value of."""
    maps = [_maps(forecast, with_snr) for forecast in forecasts]
    values = {title: np.concatenate([own[title][np.isfinite(own[title])] for own in maps]) for title in maps[0]}
    titles = [title for title in values if len(values[title])] or [_SIDELOBE]
    figure, grid = _sheet(len(titles), len(designs), *((2.7, 1.6) if frame is _section else (2.3, 2.3)))
    for title, (*row, bar) in zip(titles, grid):
        # Bright is good throughout.
        style = {"cmap": colormaps["viridis" if title == _SNR else "viridis_r"], "norm": _scale(title, values[title])}
        for axes, design, forecast, own in zip(row, designs, forecasts, maps):
            x, y, repeats = frame(axes, design)
            absent = np.where(forecast.heard, np.nan, np.isnan(forecast.snr_db))
            axes.pcolormesh(x, y, absent.repeat(repeats, axis=0), cmap=_ABSENT, vmin=0, vmax=1)
            mesh = axes.pcolormesh(x, y, own[title].repeat(repeats, axis=0), **style)
            if forecast.heard.any() and np.isnan(own[title]).all():
                axes.text(0.5, 0.65, "no azimuth", transform=axes.transAxes, ha="center", color="0.4")
            axes.set(ylabel=axes.get_ylabel() * (axes is row[0]))
            axes.xaxis.set_visible(title == titles[-1])
        scale = figure.colorbar(mesh, bar, label=title)
        if isinstance(style["norm"], LogNorm):
            plain_ticks(scale.ax.yaxis)
    for axes, design, forecast in zip(grid[0], designs, forecasts):
        where = f"{COORDINATES[fixed][0]} {forecast.positions[0, 0, fixed]:.4g} {COORDINATES[fixed][1]}"
        axes.set_title(f"{literal(design.name)}\n{where}", y=1)
    return figure


def design_html(designs: list[Design], levels: Levels | None) -> str:
    key = "Bright is good. Grey: the source is not heard. Tan: in the seabed, behind land or off the chart."
    section = _figure(designs, [each.section for each in designs], _section, 0, bool(levels))
    plan = _figure(designs, [each.plan for each in designs], _plan, 2, bool(levels))
    images = [(f"Over range and depth. {key}", png_of(section)), (f"Over bearing and range. {key}", png_of(plan))]
    title = ", ".join(each.name for each in designs)
    return rendered("design", title, images, designs=designs, rows=[each.summary for each in designs], levels=levels)
