"""Whether `ok` can be trusted: every system that fits the field, on the shipped sites and on seeded random ones."""

import json
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import CONF, CORES, OUT, Row, record
from benchmarks.sites import GEOMETRIES, random_site
from benchmarks.trials import Counts, run_trials
from hcaloc_py import api
from hcaloc_py.evaluation.metrics import POSITION_COLUMNS
from hcaloc_py.systems.base import system_of
from hcaloc_py.systems.builtin import Focalized

SEED = 2029  # the verdict's constants were set on seeds 1, 2027 and 2028
SITES, TRACKS = 30, 20
_SYSTEMS = ("mfp", "focalized", "steered", "refined", "tracked")
# Networks are small, to save time. A worse guess makes the verdict's work harder.
_QUICK = f"systems = {list(_SYSTEMS)}\nsteered.examples = 6000\n"
_QUICK += "steered.network = { hidden_layers = 2, hidden_units = 64, epochs = 3, minibatch = 64 }\n"
_FEWEST_ROWS = 50  # that tell a site's coverage


def _toml(table: dict[str, Any], prefix: str = "") -> str:
    lines = (
        _toml(value, f"{prefix}{key}.") if isinstance(value, dict) else f"{prefix}{key} = {json.dumps(value)}\n"
        for key, value in table.items()
    )
    return "".join(lines)


def _configs(folder: Path) -> Iterator[tuple[str, str]]:
    """Each site's name and config. `paper`, `mini` and `sweep` have the site of `free`."""
    page = (CONF.parents[3] / "docs" / "walkthrough.md").read_text()
    for name, text in re.findall(r"```\w+ file=(\S+)\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(text)
    yield "walkthrough", "base = 'site.toml'\n"
    yield "own", f"base = '{CONF}/own.toml'\ndata_dir = '.'\n"
    for name in ("free", "mismatch", "faint"):
        yield name, f"base = '{CONF}/{name}.toml'\n"
    if os.environ.get("SAGA_ROOT"):
        yield "elba", f"base = '{CONF}/elba.toml'\nmeasured = false\n"
    for index in range(SITES):
        yield f"{GEOMETRIES[index % len(GEOMETRIES)]}_{index}", _toml(random_site(SEED, index))


def _site(recipe: Path, config: Path) -> Counts:
    """Where a network learns nothing, its systems are left out."""
    run = [recipe / "run.sh", "--config", config, "--stop-stage", "3", "--nj", "1"]
    trained = subprocess.run(run, capture_output=True, text=True)
    if trained.returncode:
        print(f"{config.stem}: {trained.stderr.splitlines()[-1]}", flush=True)
    folders = [recipe / "exp" / config.stem / name for name in _SYSTEMS[1:]]
    models = [api.load_model(folder) for folder in folders if (folder / "model.json").exists()]
    models = models or [api.model_from_config(config)]
    models.insert(0, replace(models[0], system="mfp"))
    return run_trials(list(map(system_of, models)), Focalized(models[1]), TRACKS)


def _percent(counts: Counter, part: str, whole: str) -> float:
    return 100 * counts[part] / counts[whole] if counts[whole] else np.nan


def _row(name: str, counts: Counts, system: str) -> Row:
    within, outside = counts[system, "within"], counts[system, "outside"]
    row: Row = {"benchmark": name, "ok_rows": int(within["ok"]), "coverage": _percent(within, "held", "intervals")}
    row |= {f"coverage_of_{column}": _percent(within, f"held_{column}", "ok") for column in POSITION_COLUMNS[1:]}
    row |= {"over_5_sigma": _percent(within, "far", "ok"), "outside_coverage": _percent(outside, "held", "intervals")}
    trials = ("within", "highest", "clearly_highest", "outside", "noise", "shuffled")
    return row | {f"ok_{trial}": _percent(counts[system, trial], "ok", "rows") for trial in trials}


def verdict() -> list[Row]:
    """Percentages, over all sites. Each site's own are in verdict_sites.csv."""
    recipe = OUT / "verdict"  # kept, so that a second run trains nothing
    if not recipe.exists():
        subprocess.run(["hcaloc", "init", recipe], check=True, stdout=subprocess.DEVNULL)
    (folder := recipe / "sites").mkdir(exist_ok=True)
    configs = []
    for name, text in _configs(folder):
        configs.append(folder / f"{name}.toml")
        configs[-1].write_text(text + _QUICK)
    sites: dict[str, Counts] = {}
    with ProcessPoolExecutor(CORES) as pool:
        for config, counts in zip(configs, pool.map(partial(_site, recipe), configs)):
            sites[config.stem] = counts
            names = dict.fromkeys(system for system, _ in counts)
            record("verdict_sites.csv", [_row(f"{config.stem} {system}", counts, system) for system in names])
    rows = []
    for system in _SYSTEMS:
        own = [counts for counts in sites.values() if (system, "within") in counts]
        total = {key: sum((counts[key] for counts in own), Counter()) for key in own[0] if key[0] == system}
        within = [counts[system, "within"] for counts in own]
        coverage = np.array([_percent(each, "held", "intervals") for each in within if each["ok"] >= _FEWEST_ROWS])
        spread = {"sites": len(coverage), "sites_90_to_98": int(np.sum((coverage >= 90) & (coverage <= 98)))}
        rows.append(_row(system, total, system) | spread | {"lowest_coverage": coverage.min()})
    return rows
