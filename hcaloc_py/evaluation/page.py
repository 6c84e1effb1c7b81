"""The result tables as text, and the report as one self-contained page."""

import json
import math
from typing import Any

from matplotlib.figure import Figure

from hcaloc_py.config.schema import Config
from hcaloc_py.evaluation.metrics import COORDINATES
from hcaloc_py.evaluation.templates import rendered, shown
from hcaloc_py.systems.base import system_named

Row = dict[str, Any]
Captioned = tuple[str, str, Figure]  # a file name, a caption and the figure

TABLE_I: Row = {
    "system": "Table I of the paper",
    "azimuth_mae_deg": 0.05,
    "range_mae_km": 0.02,
    "depth_mae_m": 0.05,
    "azimuth_mre_percent": 0.9,
    "range_mre_percent": 0.2,
    "depth_mre_percent": 0.9,
}
_SPREAD = ("mae", "median", "p95")


def _several(rows: list[Row]) -> bool:
    return any(row.get("source", 1) > 1 for row in rows)


def _label(row: Row, rows: list[Row]) -> str:
    return f"{row['system']} {row['source']}" if _several(rows) and "source" in row else row["system"]


def _counts(rows: list[Row]) -> dict[str, str]:
    """The last columns, and their titles."""
    own = {"found_percent": "found %", "ghost_percent": "ghosts %", "switches": "switches"}
    extra = own if _several(rows) else {"found_percent": "found %", "surplus_percent": "second %"}
    return {"flagged_percent": "flagged %"} | extra | {"ms_per_frame": "ms/frame"}


def text_table(rows: list[Row]) -> str:
    """With several true sources, each system has a row for each."""
    counts, width = _counts(rows), max(10, *(len(_label(row, rows)) for row in rows))
    titles = ["MAE", "median", "p95"] * 3 + list(counts.values())
    keys = [*(f"{name}_{kind}_{unit}" for name, unit in COORDINATES for kind in _SPREAD), *counts]
    lines = [
        " " * width + "".join(f"{f'{name} ({unit})':^30}" for name, unit in COORDINATES),
        f"{'system':{width}}" + "".join(f"{title:>10}" for title in titles),
        *(f"{_label(row, rows):{width}}" + "".join(f"{shown(row[key]):>10}" for key in keys) for row in rows),
    ]
    return "\n".join(line.rstrip() for line in lines)


def page_html(
    name: str,
    config: Config,
    tables: dict[str, list[Row]],
    images: list[tuple[str, bytes]],
    versions: dict[str, str],
) -> str:
    if config.tracks.kind == "paper" and not config.measured:
        tables = tables | {"test": [TABLE_I, *tables["test"]]}
    return rendered(
        "report",
        name,
        images,
        config=config,
        bounded=any(system_named(system).needs_truth for system in config.systems),
        bin_snr_db=10 * math.log10(config.signal.bin_snr),
        spread=_SPREAD,
        tables=tables,
        label=_label,
        counts=_counts,
        changes={condition: json.dumps(change) for condition, change in config.conditions.items()},
        settings=config.model_dump_json(indent=1),
        versions=versions,
    )
