"""Sound and spectra that are already in memory, as recordings."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import SoundFile
from hcaloc_py.formats.takes import Take
from hcaloc_py.formats.timeline import Timeline, lay_out
from hcaloc_py.frontend.inputs import Reading, Recording, refuse, sound_source
from hcaloc_py.frontend.spectra import SpectraRecording

_SOUND, _SPECTRA = Path("the sound"), Path("the dict of spectra")  # as messages call them
_STRETCH = 2**14  # samples
_SAMPLES_SEEN = 4096


def spectra_in_memory(arrays: Mapping[str, Any], site: Site, reading: Reading) -> Recording:
    return Recording(SpectraRecording(_SPECTRA, site, arrays), reading.start_time)


def sound_in_memory(given: Any, site: Site, reading: Reading) -> Recording:
    return Recording(sound_source(timeline_of(given, reading), site, refuse), reading.start_time)


def timeline_of(given: Any, reading: Reading) -> Timeline:
    """Of (sample, channel) values in any unit. They are not copied, so they may be a memory map."""
    try:
        samples = np.asarray(given)
    except ValueError:
        samples = np.asarray(None)
    if samples.ndim != 2 or samples.dtype.kind not in "iuf" or not samples.size:
        raise HcalocError(
            "a recording is a path, a list of paths, a dict of spectra, or real sound of shape (sample, channel). "
            f"This is {samples.dtype} of shape {samples.shape}."
        )
    if samples.shape[1] > samples.shape[0]:
        raise HcalocError(f"{_SOUND} has shape {samples.shape}, and must be (sample, channel). Transpose it.")
    if not (reading.sample_rate_hz and 0 < reading.sample_rate_hz < np.inf):
        raise HcalocError("sound in memory states no rate. Give sample_rate_hz, above zero.")

    def stretches(first: int) -> Iterator[np.ndarray]:
        yield from (samples[start : start + _STRETCH] for start in range(first, len(samples), _STRETCH))

    # A power of two changes no digit, and keeps the squares of any unit within single precision.
    seen = abs(samples[:: len(samples) // _SAMPLES_SEEN + 1].astype(float))
    usual = np.median(seen[seen > 0]) if (seen > 0).any() else 1
    file = SoundFile(
        _SOUND, "array", reading.sample_rate_hz, samples.shape[1], len(samples), stretches, 2.0 ** -np.frexp(usual)[1]
    )
    return lay_out([Take((file,), (0,), file.samples, None)], refuse)
