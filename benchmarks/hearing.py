"""Time and memory of the commands that hear a real sea or show a page, on 50 channels of 16 bits at 6 kHz."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import CONF, OUT, Row, run_hcaloc, timed, timing_row
from hcaloc_py import api

_SHORT_MINUTES, _LONG_MINUTES = 3, 30
_SOURCES = {
    "tones": "spectrum=tones",
    "broadband": "spectrum=broadband",
    "calls": "spectrum=sweeps, band_hz=[110, 275], level_db=20, call_interval_s=60",
}


def _in_python(function: Callable, model: Path, *arguments: Any, **options: Any) -> None:
    function(api.load_model(model), *arguments, **options)


def hearing() -> list[Row]:
    config, rows = CONF / "free.toml", []
    with tempfile.TemporaryDirectory(dir=OUT) as folder:
        model, wav, page = (Path(folder, name) for name in ("model", "pass.wav", "page.html"))
        api.save_model(api.model_from_config(config), model)
        for minutes in (_SHORT_MINUTES, _LONG_MINUTES):
            for kind, source in _SOURCES.items():
                course = "--range-km", 12, "--heading-deg", 150, "--duration-s", 60 * minutes
                run_hcaloc("simulate", "--config", config, *course, "--source", source, wav)
                work = {
                    f"locate_{kind}": partial(
                        run_hcaloc, "locate", "--model", model, wav, *["--spectrum", "calls"] * (kind == "calls")
                    )
                }
                if kind == "tones":
                    written = "-o", page, "--force"
                    work["survey"] = partial(run_hcaloc, "survey", "--sensors", config, wav, *written)
                    work["python_survey"] = partial(api.survey, wav, config)
                    work["explain"] = partial(run_hcaloc, "explain", "--model", model, wav, "--time", 90, *written)
                    work["python_explain"] = partial(_in_python, api.explain, model, wav, 90)
                rows += [timing_row(f"{name}_{minutes}_minutes", timed(each)) for name, each in work.items()]
        arrays = [CONF / f"{name}.toml" for name in ("free", "wind", "sea")]
        rows.append(timing_row("design", timed(partial(run_hcaloc, "design", *arrays, "-o", page, "--force"))))
        return [*rows, timing_row("python_design", timed(partial(api.design, arrays)))]
