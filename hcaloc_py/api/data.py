"""Simulated data as arrays: an experiment's sets, and sound."""

from collections.abc import Iterator, Mapping
from itertools import starmap
from typing import Any

import numpy as np
from pydantic import ValidationError

from hcaloc_py.api.acoustics import checked_offsets
from hcaloc_py.api.given import AnyConfig, load_config
from hcaloc_py.config.load import merged, refusal, under_condition, validate
from hcaloc_py.config.soundscape import Emission, Passage
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.truth import Columns
from hcaloc_py.numerics import hermitian
from hcaloc_py.observation import Observation
from hcaloc_py.simulation.tracks import Track

_MOST_SAMPLES = 10**9  # over all channels: 4 GB


def covariances(observation: Observation) -> np.ndarray:
    """(window, frequency, sensor, sensor): the mean of p p^H over each window's snapshots."""
    snapshots = observation.windows(slice(None))
    return snapshots @ hermitian(snapshots) / np.float32(observation.count * observation.span)


def dataset(
    config: AnyConfig, split: str = "train", *, covariance: bool = False, condition: str | None = None
) -> Iterator[dict[str, Any]]:
    """Each track of `train`, `valid` or `test` in turn, with the keys of a .npz, its `name` and its `truth`."""
    from hcaloc_py.systems.learning import observed_tracks

    world = load_config(config)
    if condition is not None:
        if condition not in world.conditions:
            raise HcalocError(f"the config has no condition {condition!r}. It has: {', '.join(world.conditions)}.")
        world = under_condition(world, condition)
    elif split == "test" and world.measured:
        raise HcalocError(f"this experiment is tested on measured data. Read it from {world.measured.files[0]}.")

    def arrays(track: Track, observation: Observation) -> dict[str, Any]:
        own = {"name": track.name, "truth": track.truth, "all_truth": np.array([each.truth for each in track.members])}
        own |= {"frequencies_hz": observation.frequencies_hz, "time_s": observation.estimate_times_s}
        if covariance:
            return own | {"covariance": covariances(observation), "snapshots": observation.count * observation.span}
        return own | {"spectra": observation.windows(slice(None)).copy()}

    return starmap(arrays, observed_tracks(world, split))


def simulate(
    config: AnyConfig,
    *,
    duration_s: float = 180,
    sample_rate_hz: int | None = None,
    snr_db: float | None = None,
    ocean: Mapping[str, float] | None = None,
    seed: int = 0,
    **source: Any,
) -> tuple[np.ndarray, Columns]:
    """(sample, sensor) sound, and its truth. `source` has the keys of `hcaloc simulate --source`."""
    from hcaloc_py.simulation.render import Course, Renderer

    site = load_config(config)
    if snr_db is not None:
        site = validate(merged(site.model_dump(), {"signal": {"snr_db": snr_db}}), "an option")
    try:
        passage = Passage.model_validate({"speed_m_s": 0, "heading_deg": 0, "depth_rate_m_s": 0} | source)
    except ValidationError as error:
        raise refusal(error, "the source", section=Passage) from error
    rate_hz = round(site.signal.sample_rate_hz if sample_rate_hz is None else sample_rate_hz)
    if not (seed >= 0 and rate_hz > 0 and 1 <= duration_s * rate_hz <= _MOST_SAMPLES / site.array.count):
        raise HcalocError(
            f"give a seed of 0 or more, and from 1 to {_MOST_SAMPLES // site.array.count:,} samples. "
            "`hcaloc simulate` writes a longer recording to a file."
        )
    course = Course.straight(**passage.model_dump(exclude=set(Emission.model_fields)))
    renderer = Renderer(site, [(course, passage)], duration_s, rate_hz, checked_offsets(site, ocean), seed)
    sound, done = np.empty((renderer.samples, site.array.count), np.float32), 0
    for chunk in renderer.chunks():
        sound[done : done + len(chunk)] = chunk
        done += len(chunk)
    return sound, course.truth(duration_s)
