"""What all figures share."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hcaloc_py.files import replacing

LABELS = ("azimuth (deg)", "range (km)", "depth (m)")


def panels(rows: int, columns: int, height: float = 3.4) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(11, rows * height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for each in axes.flat:
        each.grid(alpha=0.25)
        each.ticklabel_format(useOffset=False)
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plan_km(azimuth_deg: np.ndarray, range_km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """East and north."""
    return range_km * np.sin(np.radians(azimuth_deg)), range_km * np.cos(np.radians(azimuth_deg))


def save(figure: Figure, path: Path, mark: str = "hcaloc") -> None:
    """`mark` goes in the image's metadata, by which a later run knows it for its own."""
    options: dict = (
        {"pil_kwargs": {"comment": mark}} if path.suffix.lower() == ".jpg" else {"metadata": {"Title": mark}}
    )
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=110, **options)
