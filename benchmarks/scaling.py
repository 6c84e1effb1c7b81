"""Time and memory of the commands that users call, at the usual size and far beyond it."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import CONF, CORES, OUT, Row, record, require, run_hcaloc, timed, timing_row
from benchmarks.limits import locate_limit
from benchmarks.pipelines import new_recipe, run_stages
from hcaloc_py.config.schema import Site
from hcaloc_py.propagation.tabulate import fit_surrogate
from hcaloc_py.systems.checked_config import load_config

_QUICK = "base = 'free.toml'\nsystems = ['refined']\nconditions = false\n"
_QUICK += "tracks.test = 10\nsteered.examples = 20_000"
_OCEANS = "uncertainty = { water_depth_m = 1, upper_speed_m_s = 3, seabed_speed_m_s = 30 }\n"
_SIZES = {
    "usual": "",
    "frames_x10": "tracks.frames = 530",
    "examples_x10": "steered.examples = 200_000",
    "sensors_200": "array.sensors = 200",
    "frequencies_128": "signal.tones = 128",
    "oceans_10": _OCEANS,
    "oceans_100": f"{_OCEANS}tracks.test = 100",
}


def _config(recipe: Path, name: str, changes: str) -> str:
    (recipe / "conf/quick.toml").write_text(_QUICK)
    (recipe / f"conf/{name}.toml").write_text(f"base = 'quick.toml'\n{changes}")
    return f"conf/{name}.toml"


def _locate_in_python(model: Path, wav: Path) -> None:
    from hcaloc_py import api

    api.locate(api.load_model(model), wav)


def locate() -> list[Row]:
    rows = [timing_row("help", timed(partial(run_hcaloc, "--help"), 5))]
    with new_recipe() as recipe:
        config, model, wav = recipe / _config(recipe, "usual", ""), recipe / "exp/usual/refined", recipe / "pass.wav"
        run_stages(recipe, str(config), 0, 3)
        for minutes in (2, 6, 60):
            course = ["--range-km", 12, "--heading-deg", 150, "--duration-s", 60 * minutes]
            run_hcaloc("simulate", "--config", config, *course, wav)
            command = timed(partial(run_hcaloc, "locate", "--model", model, wav), 2)
            rows.append(timing_row(f"locate_{minutes}_minutes", command))
            rows.append(timing_row(f"python_{minutes}_minutes", timed(partial(_locate_in_python, model, wav), 2)))
        record("limits.csv", [locate_limit(load_config(config), wav, command)])
    return rows


def sea() -> list[Row]:
    """The default family of oceans, and a pass of ten minutes in `sea`, from its config and with calibration."""
    config = CONF / "sea.toml"
    rows = [timing_row("default_family", timed(partial(fit_surrogate, Site(), CORES), 2))]
    with tempfile.TemporaryDirectory(dir=OUT) as folder:
        course = ["--unknown-ocean", "--range-km", 12, "--heading-deg", 150, "--duration-s", 600]
        run_hcaloc("simulate", "--config", config, *course, wav := Path(folder, "pass.wav"))
        return [*rows, timing_row("sea_10_minutes", timed(partial(run_hcaloc, "locate", "--config", config, wav), 2))]


def _refuse(recipe: Path, config: str) -> None:
    result = subprocess.run([recipe / "run.sh", "--config", config], capture_output=True, text=True)
    require("tracks.frames" in result.stderr, "the size was not refused")


def sizes() -> list[Row]:
    with new_recipe() as recipe:
        absurd = _config(recipe, "absurd", "tracks.frames = 1_000_000_000")
        return [timing_row("refusal", timed(partial(_refuse, recipe, absurd), 3))] + [
            timing_row(f"recipe_{name}", timed(partial(run_stages, recipe, _config(recipe, name, changes), 0, 4)))
            for name, changes in _SIZES.items()
        ]
