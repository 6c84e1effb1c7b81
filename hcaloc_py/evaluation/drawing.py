"""What all figures share."""

import io
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import LogLocator, NullFormatter

from hcaloc_py.files import replacing

LABELS = ("azimuth (deg)", "range (km)", "depth (m)")
GROUND = "#d9c7a3"
_DPI = 110


def panels(rows: int, columns: int, height: float = 3.4) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(11, rows * height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for each in axes.flat:
        each.grid(alpha=0.25)
        each.ticklabel_format(useOffset=False)
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def source_colour(index: int) -> str:
    """Okabe and Ito's, which people with colour blindness can tell apart. Their yellow is darkened."""
    colours = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933"
    return colours[index % len(colours)]


def legend_above(figure: Figure, title: str | None = None) -> None:
    """One entry for each label in any of its axes."""
    entries: dict = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels()):
            entries.setdefault(label, handle)
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=7, frameon=False, title=title)


def literal(text: str) -> str:
    """A user's text, which Matplotlib must not take for mathematics."""
    return text.encode(errors="backslashreplace").decode().replace("$", r"\$")


def plain_ticks(axis: Axis) -> None:
    """For a logarithmic axis whose limits are set: decimals, and enough of them over less than a decade."""
    decades = abs(np.log10(np.divide(*axis.get_view_interval())))
    axis.set_major_locator(LogLocator(subs=(1,) if decades > 2.5 else (1, 3) if decades > 1.3 else (1, 2, 3, 5, 7)))
    axis.set_major_formatter("{x:.3g}")
    axis.set_minor_formatter(NullFormatter())


def surface_map(axes: Axes, ranges_km: np.ndarray, depths_m: np.ndarray, values: np.ndarray) -> AxesImage:
    """A (depth, range) surface on even cells. It is framed with a margin, so that a peak at its edge shows whole."""
    half_km, half_m = (np.ptp(each) / (len(each) - 1) / 2 for each in (ranges_km, depths_m))
    extent = ranges_km[0] - half_km, ranges_km[-1] + half_km, depths_m[-1] + half_m, depths_m[0] - half_m
    image = axes.imshow(
        values, "Greys", aspect="auto", interpolation="bicubic", extent=extent, vmin=np.quantile(values, 0.2)
    )
    axes.set(xlabel=LABELS[1], ylabel=LABELS[2], xlim=np.add(extent[:2], np.ptp(ranges_km) * np.array([-0.015, 0.015])))
    axes.set(ylim=np.add(extent[2:], np.ptp(depths_m) * np.array([0.04, -0.04])))
    axes.grid(False)
    return image


def ring(axes: Axes, place: np.ndarray, colour: str, size: float, label: str | None = None) -> None:
    """It marks a place, and leaves it to be seen. Rings of different sizes at one place all show."""
    axes.plot(*place, "o", color=colour, markersize=size, fillstyle="none", markeredgewidth=1.5, label=label)


def plan_km(azimuth_deg: np.ndarray, range_km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """East and north."""
    return range_km * np.sin(np.radians(azimuth_deg)), range_km * np.cos(np.radians(azimuth_deg))


def save(figure: Figure, path: Path, mark: str | None = None) -> None:
    """`mark` goes in the image's metadata, by which a later run knows it for its own.

    One with no mark is in an experiment's own folder, and is saved as PDF too.
    """
    for each in [path] if mark else [path, path.with_suffix(".pdf")]:
        kind, title = each.suffix[1:].lower(), mark or each.stem
        # With no date, a rerun gives the same bytes.
        metadata = {"Title": title} | ({"CreationDate": None} if kind == "pdf" else {})
        options: dict = {"pil_kwargs": {"comment": title}} if kind == "jpg" else {"metadata": metadata}
        # Journals refuse Type 3 fonts. In a vector file, the resolution is only that of its colour maps.
        with replacing(each) as scratch, rc_context({"pdf.fonttype": 42}):
            figure.savefig(scratch, format=kind, dpi=300 if kind in ("pdf", "svg") else _DPI, **options)
        figure.set_layout_engine("none")  # it has been laid out, which is half the work


def png_of(figure: Figure) -> bytes:
    figure.savefig(stream := io.BytesIO(), format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    return stream.getvalue()
