"""Write a rendered recording and its truth."""

import shutil
from pathlib import Path

import numpy as np
import soundfile

from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.csv_text import csv_text
from hcaloc_py.files import replacing, write_text
from hcaloc_py.formats.outputs import SOUND_MARK, mark_w64
from hcaloc_py.propagation.family import from_uniform
from hcaloc_py.simulation.render import Course, Renderer
from hcaloc_py.systems.checked_config import load_config

_MAX_WAV_BYTES = 2**32 - 2**16


def synthesise(
    config_path: Path,
    output: Path,
    truth: Path,
    range_km: float | None,
    depth_m: float | None,
    duration_s: float,
    sample_rate_hz: int | None,
    snr_db: float | None,
    broadband: bool,
    unknown_ocean: bool,
    seed: int,
    **course: float,
) -> None:
    config = load_config(config_path)
    if snr_db is not None:
        config = config.model_copy(update={"signal": config.signal.model_copy(update={"snr_db": snr_db})})
    course["range_km"] = sum(config.source.range_km) / 2 if range_km is None else range_km
    course["depth_m"] = sum(config.source.depth_m) / 2 if depth_m is None else depth_m
    if not np.isfinite([*course.values(), duration_s, config.signal.snr_db]).all():
        raise HcalocError("an option is NaN. Give numbers.")
    rate_hz, rng = sample_rate_hz or round(config.signal.sample_rate_hz), np.random.default_rng(seed)
    widths = config.half_widths() if unknown_ocean else {}
    draws = from_uniform(list(widths), rng.uniform(-1, 1, len(widths)))
    ocean = {name: draw * width for draw, (name, width) in zip(draws.tolist(), widths.items())}
    size = 2 * config.array.count * duration_s * rate_hz
    if size > shutil.disk_usage(next(folder for folder in output.resolve().parents if folder.exists())).free:
        raise HcalocError(f"{output} would take {size / 1e9:.1f} GB, more than is free. Make it shorter.")

    passage = Course.straight(**course)
    renderer = Renderer(config, passage, duration_s, rate_hz, broadband, ocean, seed)
    with replacing(output) as scratch:
        write_sound(scratch, renderer, output)
        write_text(truth, csv_text(passage.truth(duration_s)))


def write_sound(path: Path, renderer: Renderer, shown: Path) -> None:
    """In 16 bits. `shown` is the name that a message gives it."""
    kind, sensors = path.suffix[1:].upper(), len(renderer.scenario.gains)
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
