"""Time and memory of the commands that users call, at the usual size and far beyond it."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import OUT, Row, timed
from benchmarks.pipelines import run_stages

_QUICK = "base = 'free.toml'\nconditions.impulsive = false\nsteered.examples = 20_000\n"
_SIZES = {
    "usual": "tracks.test = 10",
    "frames_x10": "tracks = { test = 10, frames = 530 }",
    "examples_x10": "tracks.test = 10\nsteered.examples = 200_000",
    "sensors_200": "tracks.test = 10\narray.sensors = 200",
    "frequencies_128": "tracks.test = 10\nsignal.tones = 128",
}


def _hcaloc(*arguments: object) -> None:
    subprocess.run(["hcaloc", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def _row(name: str, work: partial, repeats: int = 1) -> Row:
    result = timed(work, repeats)
    return {"benchmark": name, "seconds": result.seconds, "peak_mb": result.peak_mb}


def _config(recipe: Path, name: str) -> str:
    changes = _SIZES[name]
    quick = _QUICK.replace("steered.examples = 20_000", "") if "examples" in changes else _QUICK
    (recipe / f"conf/{name}.toml").write_text(f"{quick}\nsystems = ['refined']\n{changes}")
    return f"conf/{name}.toml"


def locate() -> list[Row]:
    rows = [_row("help", partial(_hcaloc, "--help"), 5)]
    with tempfile.TemporaryDirectory(dir=OUT) as folder:
        recipe, wav = Path(folder), Path(folder, "pass.wav")
        _hcaloc("init", recipe)
        run_stages(recipe, _config(recipe, "usual"), 0, 3)
        for minutes in (2, 6, 60):
            course = ["--range-km", 12, "--heading-deg", 150, "--duration-s", 60 * minutes]
            _hcaloc("simulate", "--config", recipe / "conf/free.toml", *course, wav)
            work = partial(_hcaloc, "locate", "--model", recipe / "exp/usual/refined", wav)
            rows.append(_row(f"locate_{minutes}_minutes", work, 2))
    return rows


def sizes() -> list[Row]:
    with tempfile.TemporaryDirectory(dir=OUT) as folder:
        recipe = Path(folder)
        _hcaloc("init", recipe)
        return [_row(f"recipe_{name}", partial(run_stages, recipe, _config(recipe, name), 0, 4)) for name in _SIZES]
