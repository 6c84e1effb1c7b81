"""Write a rendered recording and its truth."""

import re
import shutil
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from pydantic import ValidationError

from hcaloc_py.config.load import refusal
from hcaloc_py.config.schema import MAX_SOURCES
from hcaloc_py.config.soundscape import Emission, Passage
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.csv_text import csv_text
from hcaloc_py.files import replacing, write_text
from hcaloc_py.formats.outputs import SOUND_MARK, mark_w64
from hcaloc_py.propagation.family import from_uniform
from hcaloc_py.simulation.render import Course, Renderer
from hcaloc_py.systems.checked_config import load_config

_MAX_WAV_BYTES = 2**32 - 2**16


def _passage(text: str, defaults: dict[str, Any]) -> Passage:
    """From the value of a --source option, which is the inside of a TOML inline table."""
    quoted = re.sub(r"(spectrum\s*=\s*)(\w+)", r'\1"\2"', text.lower())
    try:
        return Passage.model_validate(defaults | tomllib.loads(f"source = {{{quoted}}}")["source"])
    except tomllib.TOMLDecodeError as error:
        raise HcalocError(
            f"--source {text!r} is not KEY=VALUE pairs with commas between. Write it as "
            "'azimuth_deg=200, level_db=10, frequencies_hz=[120, 155]'."
        ) from error
    except ValidationError as error:
        raise refusal(error, f"--source {text!r}" if text else "an option", section=Passage) from error


def _truth(courses: list[Course], duration_s: float) -> dict[str, np.ndarray]:
    """Of several sources, in the order of time and then of their numbers."""
    tables = [course.truth(duration_s) for course in courses]
    columns = {title: np.column_stack([table[title] for table in tables]).ravel() for title in tables[0]}
    numbers = np.tile(np.arange(len(courses)) + 1, len(tables[0]["time_s"]))
    return columns | ({"source": numbers} if len(courses) > 1 else {})


def synthesise(
    config_path: Path,
    output: Path,
    truth: Path,
    duration_s: float,
    sample_rate_hz: int | None,
    snr_db: float | None,
    broadband: bool,
    unknown_ocean: bool,
    seed: int,
    sources: Sequence[str],
    **course: float | None,
) -> None:
    """`course` and `broadband` are of the one source, or the defaults of each of `sources`."""
    config = load_config(config_path)
    if snr_db is not None:
        config = config.model_copy(update={"signal": config.signal.model_copy(update={"snr_db": snr_db})})
    given: dict[str, Any] = {"range_km": sum(config.source.range_km) / 2, "depth_m": sum(config.source.depth_m) / 2}
    given |= {name: value for name, value in course.items() if value is not None}
    if not np.isfinite([*given.values(), duration_s, config.signal.snr_db]).all():
        raise HcalocError("an option is NaN. Give numbers.")
    if len(sources) > MAX_SOURCES:
        raise HcalocError(f"--source is given {len(sources)} times, and the limit is {MAX_SOURCES}.")
    passages = [_passage(text, given | {"spectrum": "broadband" if broadband else "tones"}) for text in sources or [""]]
    rate_hz, rng = sample_rate_hz or round(config.signal.sample_rate_hz), np.random.default_rng(seed)
    widths = config.half_widths() if unknown_ocean else {}
    draws = from_uniform(list(widths), rng.uniform(-1, 1, len(widths)))
    ocean = {name: draw * width for draw, (name, width) in zip(draws.tolist(), widths.items())}
    size = 2 * config.array.count * duration_s * rate_hz
    if size > shutil.disk_usage(next(folder for folder in output.resolve().parents if folder.exists())).free:
        raise HcalocError(f"{output} would take {size / 1e9:.1f} GB, more than is free. Make it shorter.")

    courses = [Course.straight(**each.model_dump(exclude=set(Emission.model_fields))) for each in passages]
    renderer = Renderer(config, list(zip(courses, passages)), duration_s, rate_hz, ocean, seed)
    with replacing(output) as scratch:
        write_sound(scratch, renderer, output)
        write_text(truth, csv_text(_truth(courses, duration_s)))


def write_sound(path: Path, renderer: Renderer, shown: Path) -> None:
    """In 16 bits. `shown` is the name that a message gives it."""
    kind, sensors = path.suffix[1:].upper(), renderer.sensors
    kind = "RF64" if kind == "WAV" and 2 * sensors * renderer.samples > _MAX_WAV_BYTES else kind
    try:
        with soundfile.SoundFile(path, "w", renderer.rate_hz, sensors, "PCM_16", format=kind) as sound:
            if kind != "W64":
                sound.comment = SOUND_MARK
            for chunk in renderer.chunks():
                sound.write(np.rint(chunk.clip(-1, 1) * 32767).astype(np.int16))
    except soundfile.LibsndfileError as error:
        raise HcalocError(f"{shown}: cannot write it. Free some space or choose a writable folder.") from error
    if kind == "W64" and path.is_file():
        mark_w64(path)
