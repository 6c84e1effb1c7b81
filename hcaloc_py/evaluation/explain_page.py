"""The page of `hcaloc explain`."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hcaloc_py.evaluation.drawing import LABELS, png_of, ring, source_colour, surface_map
from hcaloc_py.evaluation.metrics import SIGMAS_95
from hcaloc_py.evaluation.templates import rendered
from hcaloc_py.systems.explanation import Arrays, Explanation

_BLUE, _FIT = source_colour(0), "#D55E00"
_PRIOR: dict = {"color": "0.88", "linewidth": 0, "zorder": 0}
_DOTS: dict = {"fmt": ".", "color": _BLUE, "elinewidth": 0.8}
_ARRAY_LABELS = "east (m)", "north (m)", "gain (dB)", "phase (deg)"


def _row(count: int, height: float = 2.7, left: float = 0.07) -> tuple[Figure, np.ndarray]:
    """With fixed margins, since to lay a figure out takes as long as to draw it."""
    figure = Figure(figsize=(11, height))
    margins = {"left": left, "right": 0.98, "bottom": 0.55 / height, "top": 1 - 0.2 / height, "wspace": 0.1 * count}
    panes = figure.subplots(1, count, squeeze=False, gridspec_kw=margins)[0]
    for axes in panes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panes


def _ambiguity(arrays: Arrays) -> Figure:
    figure, (axes,) = _row(1, 4)
    mesh = surface_map(axes, arrays["ranges_km"], arrays["depths_m"], arrays["ambiguity"])
    figure.colorbar(mesh, label="share of the power", fraction=0.06, pad=0.02)
    for number, (range_km, depth_m, _) in enumerate(arrays["peaks"], 1):
        axes.annotate(str(number), (range_km, depth_m), (12, 4), textcoords="offset points", color=_BLUE, weight="bold")
    ring(axes, arrays["best_fit"][1:], _FIT, 18)
    for place in arrays["sidelobes"][:, 1:3]:
        ring(axes, place, _BLUE, 13)
    return figure


def _bearing(arrays: Arrays) -> Figure:
    figure, (axes,) = _row(1, 2.3)
    axes.plot(arrays["azimuths_deg"], arrays["bearing_scan"], color=_BLUE, linewidth=1)
    axes.plot(arrays["best_fit"][0], 1.1, "v", color=_FIT, clip_on=False)
    axes.set(xlabel=LABELS[0], ylabel="power over the noise", xlim=(0, 360), xticks=range(0, 361, 45))
    return figure


def _tones(arrays: Arrays) -> Figure:
    figure, (snr, fit) = _row(2)
    snr.plot(arrays["frequencies_hz"], arrays["tone_snr_db"], "o", color=_BLUE)
    fit.plot(arrays["frequencies_hz"], arrays["tone_fit"], "o", color=_BLUE, clip_on=False)
    snr.set(xlabel="frequency (Hz)", ylabel="SNR at a sensor (dB)", xlim=fit.get_xlim())
    fit.set(xlabel="frequency (Hz)", ylabel="fit", ylim=(0, 1.02))
    return figure


def _by_sensor(labels: list[str], values: np.ndarray, errors: np.ndarray, spreads: np.ndarray) -> Figure:
    figure, panes = _row(len(labels))
    for axes, label, own, error, spread in zip(panes, labels, values, errors, spreads):
        axes.errorbar(1 + np.arange(len(own)), own, SIGMAS_95 * error, **_DOTS)
        axes.axhspan(-SIGMAS_95 * spread, SIGMAS_95 * spread, **_PRIOR)
        axes.axhline(0, color="k", linewidth=0.7)
        axes.set(xlabel="sensor", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def _residuals(arrays: Arrays) -> Figure:
    ratio, error = arrays["sensor_residual"], arrays["sensor_residual_se"].clip(max=1)
    values, errors = np.array([abs(ratio) - 1, np.angle(ratio, deg=True)]), np.array([error, np.degrees(error)])
    return _by_sensor(["amplitude, less 1", "phase (deg)"], values, errors, np.zeros(2))


def _ocean(arrays: Arrays) -> Figure:
    names, widths, offsets = arrays["ocean_names"], arrays["ocean_half_widths"], arrays["ocean_offsets"]
    figure, (axes,) = _row(1, 0.9 + 0.27 * len(names), left=0.38)
    labels = [
        f"{name}: {offset:+.2g} \N{PLUS-MINUS SIGN} {error:.2g}, prior \N{PLUS-MINUS SIGN}{width:.2g}"
        for name, offset, error, width in zip(names, offsets, arrays["ocean_errors"], widths)
    ]
    axes.axvspan(-1, 1, **_PRIOR)
    axes.errorbar(offsets / widths, labels, xerr=SIGMAS_95 * arrays["ocean_errors"] / widths, **_DOTS)
    axes.set(xlabel="offset from the config, in half-widths of the prior", ylim=(len(names) - 0.5, -0.5))
    return figure


def explain_html(explanation: Explanation, name: str, time_utc: str) -> str:
    arrays = explanation.arrays
    figures = {
        "The ambiguity surface in the fitted ocean, at the fitted bearing. The large ring is the best fit, small rings "
        "are other peaks that were fitted, and numbers rank the surface's own.": _ambiguity(arrays)
    }
    if not explanation.config.array_shape.vertical:
        figures["The bearing scan, as a share of its peak. The triangle is the fitted bearing."] = _bearing(arrays)
    figures["Each tone's SNR, and the share of it that the fit explains. A tone that is absent has no dot."] = _tones(
        arrays
    )
    figures["Each sensor's signal over the fitted replica, with 95% intervals. One that is left out has no dot."] = (
        _residuals(arrays)
    )
    if len(arrays["ocean_names"]):
        figures["The fitted ocean, with 95% intervals. The prior is grey."] = _ocean(arrays)
    if (free := arrays["array_errors"].any(axis=1)).any():
        parts = (arrays[f"array_{part}"][free] for part in ("offsets", "errors", "spreads"))
        figures["The fitted array less its table, with 95% intervals. The prior's is grey."] = _by_sensor(
            np.compress(free, _ARRAY_LABELS).tolist(), *parts
        )
    return rendered(
        "explain",
        f"{name} at {time_utc or f'{explanation.time_s:.1f} s'}",
        [(caption, png_of(figure)) for caption, figure in figures.items()],
        explanation=explanation,
        arrays=arrays,
        elsewhere=(abs(arrays["best_fit"] - arrays["position"]) > arrays["errors"])[1:].any(),
        checks=zip(arrays["check_subjects"], arrays["check_values"], arrays["check_limits"]),
    )
